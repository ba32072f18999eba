// The shortest text that reads back as the same value.
#pragma once

#include "parse.hpp"

#include <charconv>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

namespace fewbits {
namespace detail {

/// integer * 10^exponent, as `parse_to_odd` would read it and as the nearest double.
inline std::pair<double, double> read_decimal(long integer, int exponent) noexcept {
  char text[48];
  char* end = std::to_chars(text, text + 24, integer).ptr;
  *end++ = 'e';
  end = std::to_chars(end, text + sizeof text, exponent).ptr;
  std::pair<double, double> value;
  parse_to_odd(text, end, value.first, std::chars_format::general);
  std::from_chars(text, end, value.second);
  return value;
}

/// The double whose own shortest text is the one to print for `x`.
/// `format` is the notation, if one was asked for.
template <class F, class... Format>
double shortest_stand_in(basic_float<F> x, Format... format) noexcept {
  using T = basic_float<F>;
  const auto exact = cast<double>(x);
  if (!isfinite(x) || exact == 0 || ((format == std::chars_format::hex) || ...)) return exact;

  const auto cost = [&](double candidate) {
    char text[80];
    const char* end = std::to_chars(text, text + sizeof text, candidate, format...).ptr;
    return std::pair(end - text, std::fabs(candidate - exact));
  };
  double best = exact;
  const long sign = exact < 0 ? -1 : 1;
  long nines = 0;
  const auto top_exponent = static_cast<int>(std::floor(std::log10(std::fabs(exact))));
  for (int digits = 1; digits <= std::numeric_limits<T>::max_digits10; ++digits) {
    // Try the decimals on both sides: the nearer can fail where the farther reads back, because
    // the gap below a power of two is half the gap above it. Try the next decades too, since 0.01
    // is shorter than 0.008, and 99 than 104.
    const int exponent = top_exponent + 1 - digits;
    const auto below = static_cast<long>(std::floor(exact / std::pow(10.0, exponent)));
    nines = 10 * nines + 9;
    for (const auto& [integer, power] : {std::pair(below, exponent),
                                         {below + 1, exponent},
                                         {sign, top_exponent + 1},
                                         {sign * nines, exponent - 1}}) {
      const auto [as_parsed, candidate] = read_decimal(integer, power);
      const bool reads_back = is_in_range(as_parsed, layout_of<T>()) && T(as_parsed) == x;
      if (reads_back && cost(candidate) < cost(best)) best = candidate;
    }
  }
  return best;
}

} // namespace detail

/// Like `std::to_chars` for a float: the shortest text that `from_chars` reads back as `value`.
/// So 0.1015625 in float8_e4m3fn prints as "0.1". Of texts that are equally long, the nearest to
/// `value` is printed: "448", not "450".
template <class F>
std::to_chars_result to_chars(char* first, char* last, basic_float<F> value) noexcept {
  return std::to_chars(first, last, detail::shortest_stand_in(value));
}

/// The same, in a given notation.
template <class F>
std::to_chars_result to_chars(char* first, char* last, basic_float<F> value,
                              std::chars_format format) noexcept {
  return std::to_chars(first, last, detail::shortest_stand_in(value, format), format);
}

/// The exact value, rounded to `precision` digits as printf would.
template <class F>
std::to_chars_result to_chars(char* first, char* last, basic_float<F> value,
                              std::chars_format format, int precision) noexcept {
  return std::to_chars(first, last, cast<double>(value), format, precision);
}

} // namespace fewbits
