// NEON on AArch64, and with its dot product. dispatch.hpp says what each function does.
#pragma once

#include "../../bulk/isa/neon.hpp"
#include "../../scaled/elements.hpp"
#include "../integer_weights.hpp"

#include <arm_neon.h>

#if defined(__linux__)
#include <sys/auxv.h>
#endif

namespace fewbits::detail {
namespace {

struct neon_operations {
  using isa = neon;
  using float_operations = neon_operations;
  using u16 = neon::u16;
  using u32 = neon::u32;
  using f32 = reals<neon>;
  static constexpr std::size_t registers = 32, rows_in_batch = 2, most_fused = 4;

  template <class Job>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    isa::run<Job, neon_operations>(job, begin, end);
  }

  template <class A, class B>
  static f32 multiply_add(const A& a, const B& b, const f32& sum) {
    return isa::as<f32>(vfmaq_f32(real(sum), real(a), real(b)));
  }

  static void totals(const f32& a, const f32& b, const f32& c, const f32& d, float* out) {
    vst1q_f32(out, vpaddq_f32(vpaddq_f32(real(a), real(b)), vpaddq_f32(real(c), real(d))));
  }

  static u16 signed_bytes(const void* source) {
    return isa::as<u16>(vmovl_s8(vld1_s8(static_cast<const std::int8_t*>(source))));
  }
  template <class T>
  static floats<neon> values(const T* source) {
    return read_values<neon>(source, 0);
  }

  /// Each value is an integer over `integer_factor`, and so a fixed-point number.
  template <class Element>
  static floats<neon> nibble_values(const std::uint8_t* source, const floats<neon>& scales) {
    static constexpr integer_table<Element> table(0);
    std::uint32_t word = 0;
    __builtin_memcpy(&word, source, sizeof word);
    const auto bytes = uint8x8_t(vdup_n_u32(word));
    const uint8x8_t codes = vzip1_u8(bytes & 0x0f, bytes >> 4);
    const int16x8_t integers = vmovl_s8(int8x8_t(vqtbl1_u8(vld1q_u8(table.of), codes)));
    constexpr int fraction_bits = integer_factor<Element>;
    const float32x4_t first =
        vcvtq_n_f32_s32(vshll_n_s16(vget_low_s16(integers), 1), fraction_bits);
    const float32x4_t second = vcvtq_n_f32_s32(vshll_high_n_s16(integers, 1), fraction_bits);
    return {isa::as<u32>(first * real(scales.first)), isa::as<u32>(second * real(scales.second))};
  }
  static f32 nibble_order(const f32& a) { return a; }
  template <class V>
  static V natural_order(const V& a) {
    return a;
  }

  static void columns(const std::uint8_t* source, std::size_t stride, u32 (&four)[4]) {
    const auto row = [&](std::size_t r) { return uint32x4_t(vld1q_u8(source + r * stride)); };
    const uint32x4x2_t even = vzipq_u32(row(0), row(2)), odd = vzipq_u32(row(1), row(3));
    four[0] = isa::as<u32>(vzip1q_u32(even.val[0], odd.val[0]));
    four[1] = isa::as<u32>(vzip2q_u32(even.val[0], odd.val[0]));
    four[2] = isa::as<u32>(vzip1q_u32(even.val[1], odd.val[1]));
    four[3] = isa::as<u32>(vzip2q_u32(even.val[1], odd.val[1]));
  }

  static void square_columns(const std::uint8_t* source, std::size_t stride, u32 (&square)[4]) {
    columns(source, stride, square);
  }

  static u16 as_shorts(const u32& a) { return isa::as<u16>(a.v); }
  static u32 as_words(const u16& a) { return isa::as<u32>(a.v); }
  static u32 from_low_float16(const u32& a) {
    return isa::as<u32>(vcvt_f32_f16(float16x4_t(vmovn_u32(uint32x4_t(a.v)))));
  }

private:
  template <class V>
  static float32x4_t real(const V& a) {
    return float32x4_t(a.v);
  }
};

inline bool has_neon_dot_product() noexcept {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__linux__)
  constexpr unsigned long asimddp = 1UL << 20;
  return (getauxval(AT_HWCAP) & asimddp) != 0;
#else
  return false;
#endif
}

template <bool HasDotProduct>
struct neon_bytes : neon_operations {
  template <class Job>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    isa::run<Job, neon_bytes>(job, begin, end);
  }

  static constexpr int byte_offset = 0;
  static constexpr bool wants_unsigned = false;
  template <class V>
  static u32 dot(const u32& sum, const V& weights, const V& x) {
    const auto a = int8x16_t(weights.v), b = int8x16_t(x.v);
    auto total = int32x4_t(sum.v);
    if constexpr (HasDotProduct) {
#if defined(__ARM_FEATURE_DOTPROD)
      total = vdotq_s32(total, a, b);
#else
      // This is sdot. Its name and its intrinsic need a target that would replace the user's own.
      __asm__(".ifndef .Lfewbits_v0\n"
              ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,"
              "29,30,31\n.equ .Lfewbits_v\\n, \\n\n.endr\n.endif\n"
              ".inst 0x4e809400 | .Lfewbits_%0 | (.Lfewbits_%1 << 5) | (.Lfewbits_%2 << 16)"
              : "+w"(total)
              : "w"(a), "w"(b));
#endif
    } else {
      const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
      total = vpadalq_s16(total, vpaddq_s16(low, vmull_high_s8(a, b)));
    }
    return isa::as<u32>(total);
  }
  static u32 dot(const u32& sum, const u16& w0, const u16& x0, const u16& w1, const u16& x1) {
    return dot(dot(sum, w0, x0), w1, x1);
  }

  static constexpr word_kind word_of_nibbles = word_kind::bytes, word_of_bytes = word_kind::bytes;
  template <word_kind>
  static u32 add_products(const u32& sum, const u32& weights, const u32& x) {
    return dot(sum, weights, x);
  }

  static constexpr std::size_t spread_reach = 4;
  static u32 spread(const float* scales, const u32& places) {
    const auto picks = uint8x16_t((places * 0x0404'0404 + 0x0302'0100).v);
    return isa::as<u32>(vqtbl1q_u8(uint8x16_t(vld1q_f32(scales)), picks));
  }
};

} // namespace
} // namespace fewbits::detail
