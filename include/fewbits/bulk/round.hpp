// The rounding routine of types/round.hpp, for vectors of 16- or 32-bit lanes.
#pragma once

#include "../types/round.hpp"
#include "lanes.hpp"
#include "widen.hpp"

namespace fewbits::detail {

/// 1 in the lanes that a directed mode rounds away from zero, and 0 in the others.
template <class V>
FEWBITS_INLINE V rounds_away(const V& x, const policy& how) noexcept {
  if (how.direction == rounding::toward_zero) return 0;
  return (how.direction == rounding::upward ? ~x : x) >> (V::width - 1);
}

/// Divides by 2^bits and rounds. `x` gives the signs; `random` matters only if stochastic.
template <class V>
FEWBITS_INLINE V shift_rounded(const V& value, const V& bits, const V& x, const policy& how,
                               const V& random) noexcept {
  if constexpr (V::width == 32) {
    if (how.stochastic) {
      // Add random bits below the point and truncate. Only 31 bits of the fraction count.
      const V fraction_bits = min(bits, 31);
      const V noise = shift_down(random >> 1, V(31) - fraction_bits);
      const V halved_sum = (shift_down(value, bits - fraction_bits) + noise) >> 1;
      return shift_down(halved_sum, fraction_bits - 1);
    }
  }
  if (how.direction == rounding::toward_zero) return shift_down(value, bits);
  if (how.is_directed()) {
    // For a positive integer n, ceil(n / d) is floor((n - 1) / d) + 1.
    const V up = min(value, rounds_away(x, how));
    return shift_down(value - up, bits) + up;
  }
  const V ties_up = shift_nearest(value, bits);
  if (how.direction == rounding::nearest_away) return ties_up;
  // If that came out odd, try again with one less. Only an exact tie notices, and it goes down.
  return shift_nearest(value - (ties_up & 1), bits);
}

/// Gives overflow, infinity and NaN their codes. `code` has not been bounded yet, so for an
/// infinity or a NaN it is beyond `max_code`, and clamping is often all that they need.
template <class V>
FEWBITS_INLINE V settle_specials(V code, const V& x, const layout& from, const layout& to,
                                 const policy& how) noexcept {
  const V magnitude = x & from.magnitude_mask;
  const std::uint64_t overflow = how.overflow_code(to);
  const bool limit_varies = how.is_directed() && overflow != to.max_code;

  code = min(code, limit_varies ? rounds_away(x, how) + to.max_code : V(overflow));
  if (how.infinity_code(to) == to.nan_code && (limit_varies || overflow != to.nan_code)) {
    return if_greater(magnitude, from.max_code, to.nan_code, code);
  }
  if (limit_varies || how.infinity_code(to) != overflow) {
    code = if_equal(magnitude, from.infinity_code, how.infinity_code(to), code);
  }
  if (limit_varies || overflow != to.nan_code) {
    V nan = to.nan_code;
    if (keeps_nan_payload(to)) {
      nan = nan | ((x & (from.implicit_bit - 1)) >> (from.mantissa_bits - to.mantissa_bits));
    }
    code = if_greater(magnitude, from.infinity_code, nan, code);
  }
  return code;
}

/// Rounds the magnitude of `x` to a code of `to`, as if those never ran out.
template <class V>
FEWBITS_INLINE V round_magnitudes(const V& x, const layout& from, const layout& to,
                                  const policy& how, const V& random) noexcept {
  const V magnitude = x & from.magnitude_mask;
  const auto extra_bits = static_cast<unsigned>(from.mantissa_bits - to.mantissa_bits);
  if (to.bias > from.bias) {
    // One binade more at the bottom: raise the exponent field by one, or double a subnormal.
    const V raised = magnitude + min(magnitude, from.implicit_bit);
    return shift_rounded(min(raised, from.magnitude_mask), V(extra_bits), x, how, random);
  }
  // Lower the exponent field by the difference of the biases, but not below 1. For a normal
  // result that leaves the target's code, with extra mantissa bits. For a subnormal one it leaves
  // 1.mantissa, with the field's 1 as the leading bit, and each step not taken is a bit to drop.
  const auto all_steps = static_cast<unsigned>(from.bias - to.bias);
  const V steps = min(floored_difference(magnitude >> from.mantissa_bits, 1), all_steps);
  const V lowered = magnitude - (steps << from.mantissa_bits);
  return shift_rounded(lowered, V(extra_bits + all_steps) - steps, x, how, random);
}

/// Gives a code the sign of `x`, where the target has room for it.
template <class V>
FEWBITS_INLINE V with_sign(const V& code, const V& x, const layout& from,
                           const layout& to) noexcept {
  V sign = (x >> (from.width - to.width)) & to.sign_bit;
  if (to.kind == encoding::fnuz) sign = if_equal(code, 0, 0, sign);
  if (!to.has_nan) sign = if_greater(x & from.magnitude_mask, from.infinity_code, 0, sign);
  return code | sign;
}

/// Converts an IEEE format that fills the lanes to a signed one with fewer mantissa bits, no
/// greater top exponent, and a bias that is at most one greater.
template <class V>
FEWBITS_INLINE V narrow(const V& x, const layout& from, const layout& to, const policy& how,
                        const V& random = 0) noexcept {
  const V code = round_magnitudes(x, from, to, how, random);
  return with_sign(settle_specials(code, x, from, to, how), x, from, to);
}

/// Rounds floats to a format of `encoding::exponent_only`.
template <class Isa>
FEWBITS_INLINE words<Isa> narrow_to_exponent(const words<Isa>& x, const layout& to,
                                             const policy& how, const words<Isa>& random) noexcept {
  using V = words<Isa>;
  constexpr layout from = binary32();
  const V magnitude = x & float_magnitude;

  // The least code can lie among float's subnormals, so normalise those. Exponent fields count
  // from two below that code: underflow stays positive, and even codes stay even.
  // Read as an integer, a subnormal's bits are its value times 2^149.
  constexpr int spare = 2;
  const V normalised = floored_difference(Isa::int_to_float(magnitude), exponent_step(149 - spare));
  const V raised =
      if_greater(from.implicit_bit, magnitude, normalised, magnitude + exponent_step(spare));
  const V unrounded = floored_difference(raised, exponent_step(127 - to.bias));

  // Keep the top bit clear, by rounding only the parity of the field and the mantissa.
  constexpr std::uint32_t parity_and_mantissa = 0x00ff'ffff;
  const V rounded = ((unrounded >> 24) << 1) +
                    shift_rounded(unrounded & parity_and_mantissa, V(23), x, how, random);

  V code = settle_specials(floored_difference(rounded, spare), x, from, to, how);
  if (how.overflow == saturation::none) code = if_greater(spare, rounded, to.nan_code, code);
  return if_equal(floored_difference(x, float_sign), 0, code, to.nan_code);
}

} // namespace fewbits::detail
