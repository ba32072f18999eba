// Rounding to a byte format with the processor's own adder.
//
// Take the power of two that x has in the target: its own, or the least normal one. Add x to that
// power times 2^(23 - mantissa_bits). The sum's last bit is worth one step of the target, so the
// addition rounds x just as the target must, subnormals included, and leaves
//
//     | sign | exponent + constant | 0000000 | rounded significand |
//       high half                              low half
//
// The code is the exponent field plus the significand, whose leading 1 counts as one more binade.
//
// Intel's multiply-add is 25 times slower on a subnormal float, so a conversion does this within
// `subnormals_as_zero`. A job that scales cannot: that would change its quotients. Its division
// is as slow on such data in any case.
#pragma once

#include "lanes.hpp"
#include "round.hpp"
#include "widen.hpp"

namespace fewbits::detail {

/// With no mantissa bit, an even significand is not an even code. The bounds keep the target far
/// from float's subnormals, which may be read as zero, and from float's overflow.
FEWBITS_INLINE constexpr bool rounds_by_adding(const layout& to, const policy& how) noexcept {
  return how.is_nearest_even() && to.mantissa_bits >= 1 && to.bias <= 64 && to.max_exponent < 64;
}

template <class Isa>
FEWBITS_INLINE words<Isa> add_rounding_power(const words<Isa>& x, const layout& to,
                                             const policy& how) noexcept {
  words<Isa> power =
      Isa::at_least(x & (float_sign | float_infinity), power_of_two<Isa>(to.min_exponent));
  // Only this policy minds if a huge finite value gives an infinite sum. 2^72 is beyond every such
  // target, and small enough that the sum stays finite.
  if (how.overflow == saturation::keep_inf) power = Isa::at_most(power, power_of_two<Isa>(72));
  return Isa::multiply_add(power, power_of_two<Isa>(23 - to.mantissa_bits), x);
}

/// A NaN's sum is that NaN made quiet, so the high half alone tells sign, infinity and NaN.
/// The codes are in the order of `halves`.
template <class Isa>
FEWBITS_INLINE shorts<Isa> narrow_by_adding(const floats<Isa>& x, const layout& to,
                                            const policy& how) noexcept {
  constexpr layout high = brain16();
  const word_halves<Isa> sum =
      Isa::halves({add_rounding_power(x.first, to, how), add_rounding_power(x.second, to, how)});
  const auto least_field = static_cast<unsigned>(127 + to.min_exponent + 23 - to.mantissa_bits);
  const shorts<Isa> field =
      (sum.high & high.magnitude_mask) >> (high.mantissa_bits - to.mantissa_bits);
  const shorts<Isa> code = Isa::capped_sum(field - (least_field << to.mantissa_bits), sum.low);
  if (to.has_infinity && how.overflow == saturation::none) {
    // The shift has put the sum's quiet bit just where the target has its own.
    const shorts<Isa> quiet_bit = field & (to.nan_code - to.infinity_code);
    return with_sign(min(code, to.infinity_code) | quiet_bit, sum.high, high, to);
  }
  return with_sign(settle_specials(code, sum.high, high, to, how), sum.high, high, to);
}

} // namespace fewbits::detail
