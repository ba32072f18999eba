// Converts a code of one format into a code of another. round.hpp defines the result; here are
// shorter ways to it for the commonest conversions, which are those to and from float.
#pragma once

#include "float16_unit.hpp"
#include "round.hpp"

#include <cstdint>

namespace fewbits::detail {

/// Whether `f` is `wider` with the end of its mantissa cut off.
FEWBITS_INLINE constexpr bool is_prefix_of(const layout& f, const layout& wider) noexcept {
  return f.has_infinity && f.exponent_bits == wider.exponent_bits && f.bias == wider.bias;
}

FEWBITS_INLINE constexpr std::uint32_t widen_to_float(std::uint32_t code, const layout& from,
                                                      const policy& how) noexcept {
  using word = std::uint32_t;
  constexpr layout to = binary32();
  const int added_bits = to.mantissa_bits - from.mantissa_bits;
  const bool keeps_infinity = how.overflow != saturation::finite;
  if (is_prefix_of(from, to) && (keeps_infinity || is_nan_code(code, from))) {
    return code << added_bits;
  }
#if FEWBITS_HAS_FLOAT16_UNIT
  if (from == binary16() && keeps_infinity && is_for_run_time(code) &&
      FEWBITS_USUALLY(float16_unit::can_widen(code))) {
    return bit_cast<word>(float16_unit::widen(static_cast<std::uint16_t>(code)));
  }
#endif
  const word magnitude = code & word(from.magnitude_mask);
  if (FEWBITS_USUALLY(magnitude >= word(from.implicit_bit) && magnitude <= word(from.max_code))) {
    const word sign = (code & word(from.sign_bit)) << (32 - from.width);
    return sign | ((magnitude << added_bits) + (word(to.bias - from.bias) << to.mantissa_bits));
  }
  return encode(decode(code, from), to, how);
}

/// value / 2^bits, to nearest even.
FEWBITS_INLINE constexpr std::uint32_t shift_to_even(std::uint32_t value, int bits) noexcept {
  return (value + ((std::uint32_t{1} << (bits - 1)) - 1) + (value >> bits & 1)) >> bits;
}

/// Rounds to nearest even, to float16 or bfloat16, with no saturation.
FEWBITS_INLINE constexpr std::uint32_t narrow_to_half(std::uint32_t code,
                                                      const layout& to) noexcept {
  using word = std::uint32_t;
  constexpr layout from = binary32();
  const int dropped_bits = from.mantissa_bits - to.mantissa_bits;
  if (is_prefix_of(to, from)) {
    const word quiet = code >> dropped_bits | word(to.nan_code - to.infinity_code);
    return is_nan_code(code, from) ? quiet : shift_to_even(code, dropped_bits);
  }
#if FEWBITS_HAS_FLOAT16_UNIT
  if (is_for_run_time(code) && FEWBITS_USUALLY(float16_unit::can_narrow())) {
    return float16_unit::narrow(bit_cast<float>(code));
  }
#endif
  const word sign = code >> 16 & word(to.sign_bit);
  const word magnitude = code & word(from.magnitude_mask);
  const word lowered = magnitude - (word(from.bias - to.bias) << from.mantissa_bits);
  const word beyond = word(to.infinity_code) << dropped_bits;
  if (FEWBITS_USUALLY(lowered >= word(from.implicit_bit) && lowered < beyond)) {
    return sign | shift_to_even(lowered, dropped_bits);
  }
  return encode(decode(code, from), to, {});
}

template <class Word>
FEWBITS_INLINE constexpr Word transcode(Word code, const layout& from, const layout& to,
                                        const policy& how, std::uint32_t random = 0) noexcept {
  const auto low = static_cast<std::uint32_t>(code);
  if (to == binary32() && from.bytes <= 4 && from.has_zero) return widen_to_float(low, from, how);
  if (from == binary32() && (to == binary16() || to == brain16()) && how.is_nearest_even()) {
    const Word half = narrow_to_half(low, to);
    const bool saturates = how.overflow == saturation::finite ||
                           (how.overflow == saturation::keep_inf &&
                            (code & Word(from.magnitude_mask)) != Word(from.infinity_code));
    return half - Word(saturates && (half & Word(to.magnitude_mask)) == Word(to.infinity_code));
  }
  return encode(decode(code, from), to, how, random);
}

} // namespace fewbits::detail
