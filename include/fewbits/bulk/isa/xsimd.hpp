// Any architecture that xsimd supports. lanes.hpp says what each function does.
#pragma once

#include "../lanes.hpp"
#include "../widen.hpp"

#include <cstring>
#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

namespace fewbits::detail {
namespace {

/// Complete as it stands. xsimd has no narrowing and no float16, so an architecture that has
/// instructions for them derives from this, as Isa, and hides what it does better.
template <class Isa, class Arch>
struct xsimd_isa {
  template <class T>
  using batch = xsimd::batch<T, Arch>;
  template <class T>
  struct vector {
    using type = batch<T>;
  };
  template <class T>
  using of = lanes<Isa, T>;
  using u16 = of<std::uint16_t>;
  using u32 = of<std::uint32_t>;

  static constexpr std::size_t step = batch<std::uint16_t>::size;
  static constexpr bool has_float16 = false;
  static constexpr bool has_look_up = false;
  static constexpr bool has_fixed_rounding = false;
  static constexpr bool multiplies_nan_intact = false;

  template <class Job>
  FEWBITS_KERNEL static void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<Isa>(begin, end);
  }

  template <class T, class V>
  static batch<T> view(const V& a) {
    return xsimd::bitwise_cast<T>(a.v);
  }
  template <class T, class U>
  static of<T> as(const batch<U>& a) {
    return of<T>(xsimd::bitwise_cast<T>(a));
  }

  template <class T>
  static of<T> splat(T value) {
    return of<T>(batch<T>(value));
  }
  template <class T>
  static of<T> load(const void* source) {
    return as<T>(batch<std::uint8_t>::load_unaligned(static_cast<const std::uint8_t*>(source)));
  }
  template <class T>
  static void store(void* target, const of<T>& a) {
    view<std::uint8_t>(a).store_unaligned(static_cast<std::uint8_t*>(target));
  }
  static u16 load_bytes(const void* source) {
    std::uint8_t bytes[2 * step] = {};
    std::memcpy(bytes, source, step);
    return as<std::uint16_t>(xsimd::zip_lo(load<std::uint8_t>(bytes).v, batch<std::uint8_t>(0)));
  }
  static void store_bytes(void* target, const u16& a) {
    std::uint8_t bytes[2 * step];
    unzip(view<std::uint8_t>(a), view<std::uint8_t>(a)).first.store_unaligned(bytes);
    std::memcpy(target, bytes, step);
  }

  template <class V>
  static V minimum(const V& a, const V& b) {
    return V(xsimd::min(a.v, b.v));
  }
  template <class V>
  static V maximum(const V& a, const V& b) {
    return V(xsimd::max(a.v, b.v));
  }
  static u16 floored_difference(const u16& a, const u16& b) { return u16(xsimd::ssub(a.v, b.v)); }
  template <class V>
  static V if_equal(const V& a, const V& b, const V& then, const V& otherwise) {
    return V(xsimd::select(a.v == b.v, then.v, otherwise.v));
  }
  template <class T>
  static of<T> if_greater(const of<T>& a, const of<T>& b, const of<T>& then,
                          const of<T>& otherwise) {
    using S = std::make_signed_t<T>;
    return as<T>(xsimd::select(view<S>(a) > view<S>(b), view<S>(then), view<S>(otherwise)));
  }

  template <class V>
  static V shift_down(const V& a, const V& bits) {
    return V(a.v >> min(bits, V::width - 1).v);
  }
  static u16 shift_nearest(const u16& a, const u16& bits) {
    return (Isa::shift_down(a, bits - 1) + 1) >> 1;
  }

  static word_halves<Isa> halves(const floats<Isa>& x) {
    const auto [low, high] = unzip(view<std::uint16_t>(x.first), view<std::uint16_t>(x.second));
    return {u16(low), u16(high)};
  }
  static u16 in_order(const u16& a) { return a; }
  static void store_bytes_in_order(void* target, const u16& a) { Isa::store_bytes(target, a); }
  static floats<Isa> from_halves(const u16& low, const u16& high) {
    return {as<std::uint32_t>(xsimd::zip_lo(low.v, high.v)),
            as<std::uint32_t>(xsimd::zip_hi(low.v, high.v))};
  }
  static floats<Isa> as_high_halves(const u16& a) { return from_halves(0, a); }

  static u16 to_float16(const floats<Isa>& x) {
    return Isa::halves({float16_code(x.first), float16_code(x.second)}).low;
  }

  static u32 int_to_float(const u32& a) {
    return as<std::uint32_t>(xsimd::batch_cast<float>(view<std::int32_t>(a)));
  }
  static u32 subtract(const u32& a, const u32& b) {
    return as<std::uint32_t>(view<float>(a) - view<float>(b));
  }
  static u32 multiply(const u32& a, const u32& b) {
    return as<std::uint32_t>(view<float>(a) * view<float>(b));
  }
  static u32 divide(const u32& a, const u32& b) {
#if XSIMD_WITH_NEON64
    // There xsimd's own division multiplies by an estimate of the reciprocal.
    return as<std::uint32_t>(batch<float>(vdivq_f32(view<float>(a), view<float>(b))));
#else
    return as<std::uint32_t>(view<float>(a) / view<float>(b));
#endif
  }
  // xsimd::reduce_max is not always inlined, so the linker could take it from another file.
  static std::uint32_t largest_lane(const u32& a) {
    std::uint32_t values[u32::size];
    a.store(values);
    std::uint32_t largest = 0;
    for (const std::uint32_t value : values) largest = larger(largest, value);
    return largest;
  }

private:
  /// The shared rounding needs variable shifts, which are slow or missing in 32-bit lanes. Here a
  /// subnormal is aligned by truncating a float instead, which no rounding mode affects.
  static u32 float16_code(const u32& x) {
    constexpr layout to = binary16();
    constexpr int dropped_bits = binary32().mantissa_bits - to.mantissa_bits;
    constexpr std::uint32_t under_half = (1 << (dropped_bits - 1)) - 1;
    constexpr std::uint32_t one_half = exponent_step(127 - 1),
                            overflow = exponent_step(127 + to.max_exponent + 1),
                            least_normal = exponent_step(127 + to.min_exponent);
    const u32 magnitude = x & float_magnitude;
    const u32 kept = magnitude >> dropped_bits;
    const u32 rebiased = magnitude - exponent_step(127 - to.bias);
    const u32 normal = (rebiased + under_half + (kept & 1)) >> dropped_bits;

    // In these units the least value is 1.
    const u32 units = magnitude + exponent_step(to.mantissa_bits - to.min_exponent);
    const u32 whole = as<std::uint32_t>(xsimd::batch_cast<std::int32_t>(view<float>(units)));
    const u32 fraction = subtract(units, int_to_float(whole)) & float_magnitude;
    const u32 subnormal = whole + ((u32(one_half) - fraction - (whole & 1)) >> 31);

    const u32 nan = (kept & (to.implicit_bit - 1)) | to.nan_code;
    u32 code = if_greater<std::uint32_t>(least_normal, magnitude, subnormal, normal);
    code = if_greater<std::uint32_t>(overflow, magnitude, code, to.infinity_code);
    return if_greater<std::uint32_t>(magnitude, float_infinity, nan, code) |
           ((x ^ magnitude) >> 16);
  }

  /// The even and the odd lanes of a then b. A zip rotates the bits of each lane's number one
  /// place left, so one zip fewer than a full turn rotates them right.
  template <class B>
  static std::pair<B, B> unzip(B a, B b) {
    for (std::size_t turned = 1; turned < B::size; turned *= 2) {
      const B low = xsimd::zip_lo(a, b);
      b = xsimd::zip_hi(a, b);
      a = low;
    }
    return {a, b};
  }
};

struct generic_xsimd : xsimd_isa<generic_xsimd, xsimd::default_arch> {};

} // namespace
} // namespace fewbits::detail
