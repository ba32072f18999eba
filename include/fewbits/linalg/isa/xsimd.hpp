// Any architecture that xsimd supports. dispatch.hpp says what each function does.
#pragma once

#include "../../bulk/isa/xsimd.hpp"
#include "../../scaled/elements.hpp"

#include <cstring>

namespace fewbits::detail {
namespace {

template <class Isa>
struct xsimd_operations {
  using isa = Isa;
  using u16 = shorts<Isa>;
  using u32 = words<Isa>;
  using f32 = reals<Isa>;
  static constexpr std::size_t registers = 16, rows_in_batch = 2, most_fused = 4;

  /// Goes through Isa::run, which may have a control register to set.
  template <class Job, class Ops = xsimd_operations>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    Isa::run(with<Job, Ops>{job}, begin, end);
  }

  template <class A, class B>
  static f32 multiply_add(const A& a, const B& b, const f32& sum) {
    return f32(xsimd::fma(Isa::template view<float>(a), Isa::template view<float>(b), sum.v));
  }

  static void totals(const f32& a, const f32& b, const f32& c, const f32& d, float* out) {
    // Each sum of two zips halves the lanes that belong to one vector.
    const auto zipped = [](auto x, auto y) { return xsimd::zip_lo(x, y) + xsimd::zip_hi(x, y); };
    float sums[u32::size];
    zipped(zipped(a.v, c.v), zipped(b.v, d.v)).store_unaligned(sums);
    for (std::size_t i = 4; i < u32::size; ++i) sums[i % 4] += sums[i];
    std::memcpy(out, sums, 4 * sizeof(float));
  }

  static u16 signed_bytes(const void* source) { return (Isa::load_bytes(source) ^ 0x80) - 0x80; }
  template <class T>
  static floats<Isa> values(const T* source) {
    return read_values<Isa>(source, 0);
  }

  template <class Element>
  static floats<Isa> nibble_values(const std::uint8_t* source, const floats<Isa>& scales) {
    std::uint8_t bytes[Isa::step] = {};
    std::memcpy(bytes, source, Isa::step / 2);
    const u16 pairs = Isa::load_bytes(bytes);
    const floats<Isa> x = values_of_codes<Element>(u16(xsimd::zip_lo(pairs.v, (pairs >> 4).v)));
    return {Isa::multiply(x.first, scales.first), Isa::multiply(x.second, scales.second)};
  }
  static f32 nibble_order(const f32& a) { return a; }
  template <class V>
  static V natural_order(const V& a) {
    return a;
  }

  static void columns(const std::uint8_t* source, std::size_t stride, u32 (&four)[4]) {
    std::uint8_t rows[u32::size * 16];
    for (std::size_t r = 0; r != u32::size; ++r)
      std::memcpy(rows + 16 * r, source + r * stride, 16);
    for (std::size_t i = 0; i != 4; ++i) four[i] = u32::load(rows + 4 * u32::size * i);
    // Each round of zips rotates the bits of a word's place, until its row's are the lowest.
    for (std::size_t turned = 1; turned != u32::size; turned *= 2) {
      const auto a = four[0].v, b = four[1].v, c = four[2].v, d = four[3].v;
      four[0].v = xsimd::zip_lo(a, c);
      four[1].v = xsimd::zip_hi(a, c);
      four[2].v = xsimd::zip_lo(b, d);
      four[3].v = xsimd::zip_hi(b, d);
    }
  }

private:
  template <class Job, class Ops>
  struct with {
    Job job;

    template <class>
    FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
      job.template vectors<Ops>(begin, end);
    }
  };
};

} // namespace
} // namespace fewbits::detail
