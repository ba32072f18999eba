// std::format, where the standard library has it.
#pragma once

#include "print.hpp"

#if __has_include(<version>)
#include <version>
#endif
#if defined(__cpp_lib_format)
#include <format>
#endif

namespace fewbits::detail {

/// Takes a double's format specification. With no precision and no type it prints the shortest
/// text, as `to_chars` does; otherwise it formats the exact value. ForDouble is the formatter of
/// the standard library or of fmt.
template <class ForDouble>
class shortest_formatter {
public:
  template <class Context>
  constexpr auto parse(Context& context) {
    const auto first = context.begin();
    const auto last = for_double_.parse(context);
    int depth = 0; // Of braces, within which an argument may be named.
    for (auto next = first; next != last; ++next) {
      const auto c = *next;
      depth += (c == '{') - (c == '}');
      const bool asks_for_digits = c == '.' || (c >= 'A' && c <= 'G') || (c >= 'a' && c <= 'g');
      if (asks_for_digits && depth == 0) shortest_ = false;
      // What came before the alignment was the fill, which may be any character.
      if (c == '<' || c == '>' || c == '^') shortest_ = true;
    }
    return last;
  }

  template <class Format, class Context>
  auto format(basic_float<Format> x, Context& context) const {
    return for_double_.format(shortest_ ? shortest_stand_in(x) : cast<double>(x), context);
  }

private:
  ForDouble for_double_;
  bool shortest_ = true;
};

} // namespace fewbits::detail

#if defined(__cpp_lib_format)
template <class Format, class Char>
struct std::formatter<fewbits::basic_float<Format>, Char>
    : fewbits::detail::shortest_formatter<std::formatter<double, Char>> {};
#endif
