// std::numeric_limits, derived from a format's description.
#pragma once

#include "basic_float.hpp"

#include <limits>

namespace fewbits::detail {

/// The exponent of the greatest power of ten that is at most `x`, which is positive.
constexpr int floor_log10(double x) noexcept {
  int exponent = 0;
  for (; x >= 10; ++exponent) x /= 10;
  for (; x < 1; --exponent) x *= 10;
  return exponent;
}

} // namespace fewbits::detail

// C++23 deprecates has_denorm, which a specialisation must still provide.
#if defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#endif

/// As for float, a function whose `has_` flag is false returns a value with all bits zero.
template <class Format>
class std::numeric_limits<fewbits::basic_float<Format>> {
  using T = fewbits::basic_float<Format>;
  static constexpr fewbits::detail::layout f = fewbits::detail::layout_of<T>();

  template <std::uint64_t Code>
  FEWBITS_ANYWHERE static constexpr T value() noexcept {
    return fewbits::detail::from_code<T>(Code);
  }

public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = f.sign_bit != 0;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = f == fewbits::detail::binary16();
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr float_round_style round_style = round_to_nearest;

  static constexpr bool has_infinity = f.has_infinity;
  static constexpr bool has_quiet_NaN = f.has_nan;
  static constexpr bool has_signaling_NaN = f.has_infinity && f.mantissa_bits >= 2;
  static constexpr float_denorm_style has_denorm =
      f.mantissa_bits > 0 ? denorm_present : denorm_absent;
  static constexpr bool has_denorm_loss = false;

  FEWBITS_ANYWHERE static constexpr T min() noexcept {
    return value<(f.has_zero ? f.implicit_bit : 0)>();
  }
  FEWBITS_ANYWHERE static constexpr T max() noexcept { return value<f.max_code>(); }
  FEWBITS_ANYWHERE static constexpr T lowest() noexcept { return is_signed ? T(-max()) : min(); }
  FEWBITS_ANYWHERE static constexpr T denorm_min() noexcept {
    return value<(f.has_zero ? 1 : 0)>();
  }
  FEWBITS_ANYWHERE static constexpr T epsilon() noexcept {
    return T(1.0F / (1 << Format::mantissa_bits));
  }
  FEWBITS_ANYWHERE static constexpr T round_error() noexcept { return T(0.5F); }
  FEWBITS_ANYWHERE static constexpr T infinity() noexcept {
    return value<(has_infinity ? f.infinity_code : 0)>();
  }
  FEWBITS_ANYWHERE static constexpr T quiet_NaN() noexcept {
    return value<(has_quiet_NaN ? f.nan_code : 0)>();
  }
  FEWBITS_ANYWHERE static constexpr T signaling_NaN() noexcept {
    return value<(has_signaling_NaN ? f.infinity_code + f.implicit_bit / 4 : 0)>();
  }

  static constexpr int radix = 2;
  static constexpr int digits = f.mantissa_bits + 1;
  static constexpr int digits10 = fewbits::detail::floor_log10(1 << (digits - 1));
  static constexpr int max_digits10 = fewbits::detail::floor_log10(1 << digits) + 2;
  static constexpr int min_exponent = f.min_exponent + 1;
  static constexpr int max_exponent = f.max_exponent + 1;
  static constexpr int min_exponent10 =
      -fewbits::detail::floor_log10(1 / fewbits::cast<double>(min()));
  static constexpr int max_exponent10 = fewbits::detail::floor_log10(fewbits::cast<double>(max()));
};

#if defined(__GNUC__)
#pragma GCC diagnostic pop
#endif
