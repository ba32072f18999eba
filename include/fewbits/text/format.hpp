// std::format, where the standard library has it.
#pragma once

#include "print.hpp"

#if __has_include(<version>)
#include <version>
#endif

#if defined(__cpp_lib_format)
#include <algorithm>
#include <format>

/// Takes a double's format specification. With no precision and no type it prints the shortest
/// text, as `to_chars` does; otherwise it formats the exact value.
template <class Format, class Char>
struct std::formatter<fewbits::basic_float<Format>, Char> : std::formatter<double, Char> {
  constexpr auto parse(std::basic_format_parse_context<Char>& context) {
    auto first = context.begin();
    const auto last = std::formatter<double, Char>::parse(context);
    // Any character may be the fill, so look only past the alignment.
    const auto align =
        std::find_if(first, last, [](Char c) { return c == '<' || c == '>' || c == '^'; });
    if (align != last) first = align;
    shortest_ = std::none_of(first, last, [](Char c) {
      return c == '.' || (c >= 'A' && c <= 'G') || (c >= 'a' && c <= 'g');
    });
    return last;
  }

  template <class Context>
  auto format(fewbits::basic_float<Format> x, Context& context) const {
    const double value =
        shortest_ ? fewbits::detail::shortest_stand_in(x) : fewbits::cast<double>(x);
    return std::formatter<double, Char>::format(value, context);
  }

private:
  bool shortest_ = true;
};
#endif
