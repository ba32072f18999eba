// Reading from a stream. Writing needs nothing: a value prints as the float that it is.
#pragma once

#include "parse.hpp"

#include <cstdlib>
#include <istream>
#include <limits>
#include <locale>
#include <ostream>
#include <string>

namespace fewbits {
namespace detail {

/// Takes the characters that continue a decimal number, "inf" or "nan", spelt for `from_chars`.
template <class Char, class Traits>
std::string take_number(std::basic_istream<Char, Traits>& in) {
  const auto& characters = std::use_facet<std::ctype<Char>>(in.getloc());
  const Char point = std::use_facet<std::numpunct<Char>>(in.getloc()).decimal_point();
  std::string text;
  const auto take = [&](std::string_view allowed) {
    if (in.eof() || Traits::eq_int_type(in.peek(), Traits::eof())) return false;
    const Char next = Traits::to_char_type(in.peek());
    const char plain = characters.narrow(characters.tolower(next), '?');
    const char c = next == point ? '.' : plain == '.' ? '?' : plain;
    if (allowed.find(c) == allowed.npos) return false;
    text += c;
    in.ignore();
    return true;
  };
  const auto take_digits = [&] {
    while (take("0123456789")) {
    }
  };
  const auto take_word = [&](std::string_view word) {
    std::size_t taken = 0;
    while (taken != word.size() && take(word.substr(taken, 1))) ++taken;
    return taken != 0;
  };

  if (take("+-") && text == "+") text.clear();
  if (take_word("infinity") || take_word("nan")) {
    take(""); // Sets eofbit at the end, as the search for another digit does.
    return text;
  }
  take_digits();
  if (take(".")) take_digits();
  if (take("e")) {
    take("+-");
    take_digits();
  }
  return text;
}

/// Whether a decimal number that a double cannot hold is too large, rather than too small.
inline bool is_huge(const std::string& text) {
  const std::size_t e = smaller(text.find('e'), text.size());
  const std::size_t point = smaller(text.find('.'), e), first = text.find_first_of("123456789");
  const double exponent = e == text.size() ? 0 : std::strtod(&text[e + 1], nullptr);
  return static_cast<double>(point) - static_cast<double>(first) + exponent > 0;
}

} // namespace detail

/// Reads a decimal number, "inf" or "nan", rounded once. As for a float, malformed text sets
/// failbit and stores zero, and a number that is too small rounds to zero. One that the type
/// cannot hold otherwise sets failbit and stores the largest or lowest value.
template <class Char, class Traits, class F>
std::basic_istream<Char, Traits>& operator>>(std::basic_istream<Char, Traits>& in,
                                             basic_float<F>& value) {
  using T = basic_float<F>;
  constexpr detail::layout to = detail::layout_of<T>();
  if (!typename std::basic_istream<Char, Traits>::sentry(in)) return in;

  const std::string text = detail::take_number(in);
  const char* const end = text.data() + text.size();
  double parsed = 0;
  const auto [stop, error] =
      detail::parse_to_odd(text.data(), end, parsed, std::chars_format::general);
  if (error == std::errc::invalid_argument || stop != end) {
    value = T{};
    in.setstate(std::ios_base::failbit);
    return in;
  }
  if (error == std::errc::result_out_of_range) { // Even for a double.
    parsed = detail::is_huge(text) ? std::numeric_limits<double>::max() : 0;
    if (text.front() == '-') parsed = -parsed;
  }

  const bool fits = detail::is_in_range(parsed, to) || (to.has_zero && T(parsed) == T{});
  value = fits ? T(parsed) : cast<T, saturation::finite>(parsed);
  if (!fits) in.setstate(std::ios_base::failbit);
  return in;
}

} // namespace fewbits
