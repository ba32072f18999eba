// Correctly rounded parsing.
//
// The standard library finds the double nearest to the text. Rounding that again goes wrong only
// if it is a tie between two codes and the text is not, so a possible tie is compared with the
// text, digit by digit.
#pragma once

#include "../types.hpp"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <system_error>

namespace fewbits {
namespace detail {

/// Hands out the digits of a number's significand, from the first that is not zero.
class significant_digits {
public:
  significant_digits(std::string_view number, bool hex) noexcept
      : rest_(number.substr(0, number.find_first_of(hex ? "pP" : "eE"))) {
    const std::size_t start = rest_.find_first_not_of("-0.");
    rest_.remove_prefix(smaller(start, rest_.size()));
  }

  bool all_zeros() const noexcept { return rest_.find_first_not_of("0.") == rest_.npos; }

  /// Zeros follow the last digit.
  unsigned next() noexcept {
    if (!rest_.empty() && rest_.front() == '.') rest_.remove_prefix(1);
    if (rest_.empty()) return 0;
    unsigned digit = 0;
    std::from_chars(&rest_.front(), &rest_.front() + 1, digit, 16);
    rest_.remove_prefix(1);
    return digit;
  }

private:
  std::string_view rest_;
};

// These two give the sign of |text| - |nearest|, for a `nearest` of at most 17 significant bits.

inline int compare_decimal(std::string_view text, double nearest) noexcept {
  // No multiple of 2^-150 that is this short has more digits than are printed here.
  char buffer[160];
  const char* end =
      std::to_chars(buffer, buffer + sizeof buffer, nearest, std::chars_format::scientific, 140)
          .ptr;
  significant_digits written(text, false);
  significant_digits exact({buffer, static_cast<std::size_t>(end - buffer)}, false);
  for (bool leading = true; !written.all_zeros() || !exact.all_zeros(); leading = false) {
    const unsigned a = written.next(), b = exact.next();
    // The two are very close, so 9... against 1... is just short of a power of ten.
    if (leading && a == 9 && b == 1) return -1;
    if (a != b) return a > b ? 1 : -1;
  }
  return 0;
}

inline int compare_hex(std::string_view text) noexcept {
  significant_digits written(text, true);
  std::uint64_t leading = 0;
  for (int i = 0; i != 16; ++i) leading = leading << 4 | written.next();
  // After the double's own bits come zeros if the text is above it, and ones if it is below.
  const std::uint64_t tail = leading << leading_zeros(leading) << 20;
  if (tail == 0 && written.all_zeros()) return 0;
  return tail >> 63 == 0 ? 1 : -1;
}

/// Parses to a double that rounds, to any format, as the text does.
inline std::from_chars_result parse_to_odd(const char* first, const char* last, double& value,
                                           std::chars_format format) noexcept {
  const std::from_chars_result result = std::from_chars(first, last, value, format);
  if (result.ec != std::errc{}) return result;

  // libstdc++ drops the sign of "-nan" when it reads hexadecimal.
  value = std::copysign(value, *first == '-' ? -1.0 : 1.0);

  const auto x = decode(code_of(value), binary64());
  // A format has at most 16 bits and float's range, so a tie has at most 17, from 2^-150 to 2^129.
  const bool may_be_tie = x.kind == category::nonzero && x.significand << 17 == 0 &&
                          x.exponent >= -150 && x.exponent <= 128;
  if (may_be_tie) {
    const std::string_view text(first, static_cast<std::size_t>(result.ptr - first));
    const int side =
        format == std::chars_format::hex ? compare_hex(text) : compare_decimal(text, value);
    const int direction = x.negative ? -side : side;
    value = round_to_odd(value, direction > 0, direction < 0);
  }
  return result;
}

/// Whether `x` is of a kind that the format has, and neither overflows it nor vanishes in it.
constexpr bool is_in_range(double value, const layout& to) noexcept {
  const auto x = decode(code_of(value), binary64());
  if (x.kind == category::nan) return to.has_nan;
  if (x.kind == category::infinite) return to.has_infinity;
  if (x.kind == category::zero) return to.has_zero;
  if (x.negative && to.sign_bit == 0) return false;
  const std::int64_t code = round_magnitude(x, to, {}, 0);
  return code >= (to.has_zero ? 1 : 0) && code <= static_cast<std::int64_t>(to.max_code);
}

} // namespace detail

/// Like `std::from_chars` for a float, and rounded once, to nearest even. The error is
/// `result_out_of_range`, with `value` unchanged, for a number that overflows or rounds to zero,
/// and for an infinity, NaN, zero or sign that the format lacks.
template <class F>
std::from_chars_result from_chars(const char* first, const char* last, basic_float<F>& value,
                                  std::chars_format format = std::chars_format::general) noexcept {
  double parsed = 0;
  const std::from_chars_result result = detail::parse_to_odd(first, last, parsed, format);
  if (result.ec != std::errc{}) return result;
  if (!detail::is_in_range(parsed, detail::layout_of<basic_float<F>>())) {
    return {result.ptr, std::errc::result_out_of_range};
  }
  value = basic_float<F>(parsed);
  return result;
}

} // namespace fewbits
