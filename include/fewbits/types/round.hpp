// The one rounding routine, which defines every conversion. It is integer arithmetic throughout,
// so no floating-point mode or compiler flag can change a result.
#pragma once

#include "format.hpp"

#include <cstdint>
#include <type_traits>

namespace fewbits {

/// What becomes of a value beyond the target's range. NaN stays NaN under every policy.
/// Where the target has no infinity, read "NaN" for it. A target that has neither always clamps.
enum class saturation {
  none,     ///< Overflow gives infinity, as in IEEE 754.
  finite,   ///< Overflow and infinity give the largest finite value.
  keep_inf, ///< Overflow gives the largest finite value. Infinity stays.
};

/// The rounding directions of IEEE 754. A finite value that is rounded toward zero never
/// overflows: it stops at the largest finite value.
enum class rounding { nearest_even, nearest_away, toward_zero, upward, downward };

namespace detail {

/// All that a caller chooses about a conversion.
struct policy {
  saturation overflow = saturation::none;
  rounding direction = rounding::nearest_even;
  bool stochastic = false; ///< Overrides `direction`, which stays at its default.

  FEWBITS_ANYWHERE constexpr bool is_nearest_even() const noexcept {
    return direction == rounding::nearest_even && !stochastic;
  }
  FEWBITS_ANYWHERE constexpr bool is_directed() const noexcept {
    return direction != rounding::nearest_even && direction != rounding::nearest_away;
  }
  FEWBITS_ANYWHERE constexpr bool truncates(bool negative) const noexcept {
    return direction == rounding::toward_zero ||
           direction == (negative ? rounding::upward : rounding::downward);
  }
  /// The code for a finite value that rounds away from zero and beyond the largest.
  FEWBITS_ANYWHERE constexpr std::uint64_t overflow_code(const layout& to) const noexcept {
    return overflow == saturation::none ? to.infinity_code : to.max_code;
  }
  FEWBITS_ANYWHERE constexpr std::uint64_t infinity_code(const layout& to) const noexcept {
    return overflow == saturation::finite ? to.max_code : to.infinity_code;
  }
};

enum class category { zero, nonzero, infinite, nan };

/// An exact value, free of any format. Word is a 32- or 64-bit unsigned integer.
template <class Word>
struct unpacked {
  static constexpr int width = 8 * sizeof(Word);

  category kind = category::zero;
  bool negative = false;
  int exponent = 0;     ///< Of the significand's top bit.
  Word significand = 0; ///< Top bit set. For a NaN, the payload, aligned to the top.
};

/// Unpacks integer * 2^exponent.
template <class Word>
FEWBITS_ANYWHERE constexpr unpacked<Word> normalize(bool negative, Word integer,
                                                    int exponent) noexcept {
  if (integer == 0) return {category::zero, negative};
  const int zeros = leading_zeros(integer);
  return {category::nonzero, negative, exponent + unpacked<Word>::width - 1 - zeros,
          integer << zeros};
}

template <class Word>
FEWBITS_ANYWHERE constexpr bool is_nan_code(Word code, const layout& f) noexcept {
  const Word magnitude = code & Word(f.magnitude_mask);
  if (f.kind == encoding::fnuz) return magnitude == 0 && (code & Word(f.sign_bit)) != 0;
  return magnitude > Word(f.has_infinity ? f.infinity_code : f.max_code);
}

template <class Word>
FEWBITS_ANYWHERE constexpr unpacked<Word> decode(Word code, const layout& from) noexcept {
  constexpr int width = unpacked<Word>::width;
  const bool negative = (code & Word(from.sign_bit)) != 0;
  const Word magnitude = code & Word(from.magnitude_mask);
  const Word mantissa = code & Word(from.implicit_bit - 1);
  const int biased_exponent = static_cast<int>(magnitude >> from.mantissa_bits);

  if (is_nan_code(code, from)) {
    const Word payload = from.has_infinity ? mantissa << (width - from.mantissa_bits) : 0;
    return {category::nan, negative && from.kind != encoding::fnuz, 0, payload};
  }
  if (magnitude > Word(from.max_code)) return {category::infinite, negative};
  if (biased_exponent == 0 && from.has_zero) {
    return normalize(negative, mantissa, from.min_exponent - from.mantissa_bits);
  }
  return {category::nonzero, negative, biased_exponent - from.bias,
          (mantissa | Word(from.implicit_bit)) << (width - 1 - from.mantissa_bits)};
}

/// Decides whether a magnitude moves up to the next code. `fraction` is how far it has come
/// toward that code, with the top bit worth a half.
template <class Word>
FEWBITS_ANYWHERE constexpr bool rounds_up(Word fraction, bool odd, bool negative, const policy& how,
                                          std::uint32_t random) noexcept {
  constexpr int width = unpacked<Word>::width;
  constexpr Word half = Word{1} << (width - 1);
  if (how.stochastic) return ((fraction >> (width - 31)) + (random >> 1)) >> 31 != 0;
  if (how.direction == rounding::nearest_even) return fraction > half - Word(odd);
  if (how.direction == rounding::nearest_away) return fraction >= half;
  return fraction != 0 && !how.truncates(negative);
}

/// Rounds a finite, non-zero magnitude to a code as if the codes never ran out: overflow gives one
/// above `max_code`, and underflow in a format with no zero gives a negative one.
template <class Word>
FEWBITS_ANYWHERE constexpr std::make_signed_t<Word>
round_magnitude(const unpacked<Word>& x, const layout& to, const policy& how,
                std::uint32_t random) noexcept {
  using Code = std::make_signed_t<Word>;
  constexpr int width = unpacked<Word>::width;

  // Subnormals keep the least exponent and give up significand bits instead.
  const int exponent = to.has_zero ? larger(x.exponent, to.min_exponent) : x.exponent;
  const int dropped_bits = width - 1 - to.mantissa_bits + (exponent - x.exponent);

  Word kept = 0;
  Word fraction = 0;
  if (dropped_bits < width) {
    kept = x.significand >> dropped_bits;
    fraction = x.significand << (width - dropped_bits);
  } else {
    // The low bit stands for any that are shifted out, so that a near tie is not taken for a tie.
    const int excess = smaller(dropped_bits - width, width - 1);
    fraction = (x.significand >> excess) | Word(excess != 0);
  }

  // A normal value's leading 1 adds one to the exponent field, and so does a carry from rounding.
  const Code code = Code(exponent + to.bias - 1) * Code(to.implicit_bit) + Code(kept);
  return code + Code(rounds_up(fraction, (code & 1) != 0, x.negative, how, random));
}

/// Wide IEEE targets keep the top of the payload, as the processors' own conversions do.
FEWBITS_ANYWHERE constexpr bool keeps_nan_payload(const layout& to) noexcept {
  return to.has_infinity && to.bytes > 1;
}

template <class Word>
FEWBITS_ANYWHERE constexpr Word encode(const unpacked<Word>& x, const layout& to, const policy& how,
                                       std::uint32_t random = 0) noexcept {
  using Code = std::make_signed_t<Word>;
  const Word sign = x.negative ? Word(to.sign_bit) : 0;

  if (x.kind == category::nan) {
    if (!to.has_nan) return Word(to.max_code);
    if (!keeps_nan_payload(to)) return sign | Word(to.nan_code);
    return sign | Word(to.nan_code) | x.significand >> (unpacked<Word>::width - to.mantissa_bits);
  }

  Code code = to.has_zero ? 0 : -1;
  if (x.kind == category::infinite) code = Code(how.infinity_code(to));
  if (x.kind == category::nonzero) {
    const auto limit = Code(how.truncates(x.negative) ? to.max_code : how.overflow_code(to));
    code = smaller(round_magnitude(x, to, how, random), limit);
  }

  if (!to.has_zero) {
    if (x.negative && x.kind != category::zero) return Word(to.nan_code);
    if (code < 0) return how.overflow == saturation::none ? Word(to.nan_code) : 0;
  }
  if (to.kind == encoding::fnuz && code == 0) return 0;
  return sign | Word(code);
}

} // namespace detail
} // namespace fewbits
