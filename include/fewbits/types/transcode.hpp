// Converts a code of one format into a code of another. round.hpp defines the result; here are
// shorter ways to it for the commonest conversions, which are those to and from float.
#pragma once

#include "float16_unit.hpp"
#include "round.hpp"

#include <cstdint>

namespace fewbits::detail {

/// Whether `f` is `wider` with the end of its mantissa cut off.
FEWBITS_ANYWHERE constexpr bool is_prefix_of(const layout& f, const layout& wider) noexcept {
  return f.has_infinity && f.exponent_bits == wider.exponent_bits && f.bias == wider.bias;
}

/// value / 2^bits, to nearest even.
FEWBITS_ANYWHERE constexpr std::uint32_t shift_to_even(std::uint32_t value, int bits) noexcept {
  return (value + ((std::uint32_t{1} << (bits - 1)) - 1) + (value >> bits & 1)) >> bits;
}

// The next two convert `code` in place and return true, or leave it and return false.

FEWBITS_ANYWHERE constexpr bool widen_to_float(std::uint32_t& code, const layout& from,
                                               const policy& how) noexcept {
  using word = std::uint32_t;
  constexpr layout to = binary32();
  const int added_bits = to.mantissa_bits - from.mantissa_bits;
  const bool keeps_infinity = how.overflow != saturation::finite;
  if (is_prefix_of(from, to) && (keeps_infinity || is_nan_code(code, from))) {
    code <<= added_bits;
    return true;
  }
#if FEWBITS_HAS_FLOAT16_UNIT
  if (from == binary16() && keeps_infinity && is_for_run_time(code)) {
    if (FEWBITS_RARELY(!float16_unit::can_widen(code))) return false;
    code = bit_cast<word>(float16_unit::widen(static_cast<std::uint16_t>(code)));
    return true;
  }
#endif
  const word magnitude = code & word(from.magnitude_mask);
  if (FEWBITS_RARELY(magnitude < word(from.implicit_bit))) return false;
  if (FEWBITS_RARELY(magnitude > word(from.max_code))) return false;
  const word sign = (code & word(from.sign_bit)) << (32 - from.width);
  code = sign | ((magnitude << added_bits) + (word(to.bias - from.bias) << to.mantissa_bits));
  return true;
}

/// To float16 or bfloat16, rounding to nearest even.
FEWBITS_ANYWHERE constexpr bool narrow_to_half(std::uint32_t& code, const layout& to,
                                               const policy& how) noexcept {
  using word = std::uint32_t;
  constexpr layout from = binary32();
  const int dropped_bits = from.mantissa_bits - to.mantissa_bits;
  const word magnitude = code & word(from.magnitude_mask);
  const word rebias = word(from.bias - to.bias) << from.mantissa_bits;
  const word largest = (word(to.max_code) << dropped_bits) + rebias;
  if (how.overflow != saturation::none && FEWBITS_RARELY(magnitude > largest)) return false;
  if (is_prefix_of(to, from)) {
    const word quiet = code >> dropped_bits | word(to.nan_code - to.infinity_code);
    code = is_nan_code(code, from) ? quiet : shift_to_even(code, dropped_bits);
    return true;
  }
#if FEWBITS_HAS_FLOAT16_UNIT
  if (is_for_run_time(code)) {
    if (FEWBITS_RARELY(!float16_unit::can_narrow())) return false;
    code = float16_unit::narrow(bit_cast<float>(code));
    return true;
  }
#endif
  const word least = rebias + word(from.implicit_bit);
  if (FEWBITS_RARELY(magnitude - least > largest - least)) return false;
  code = (code >> 16 & word(to.sign_bit)) | shift_to_even(magnitude - rebias, dropped_bits);
  return true;
}

template <class Word>
FEWBITS_ANYWHERE constexpr Word transcode(Word code, const layout& from, const layout& to,
                                          const policy& how, std::uint32_t random = 0) noexcept {
  auto low = static_cast<std::uint32_t>(code);
  if (to == binary32() && from.bytes <= 4 && from.has_zero) {
    if (widen_to_float(low, from, how)) return low;
  } else if (from == binary32() && (to == binary16() || to == brain16()) && how.is_nearest_even()) {
    if (narrow_to_half(low, to, how)) return low;
  }
  return encode(decode(code, from), to, how, random);
}

} // namespace fewbits::detail
