// Names and bytes as C++ source. Whatever a model calls its tensors, the result is only data.
#pragma once

#include "../../files/payload.hpp"
#include "../../support/error.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter::detail {

/// Keywords, the macros that systems define in lower case, and the names that a header uses.
inline bool is_reserved_word(std::string_view word) {
  return is_listed(
      word,
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t char32_t class compl concept const const_cast consteval constexpr constinit "
      "continue contract_assert co_await co_return co_yield decltype default delete do double "
      "dynamic_cast else enum explicit export extern false float for friend goto if inline int "
      "long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected "
      "public register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid typename "
      "typeof union unsigned using virtual void volatile wchar_t while xor xor_eq "
      "errno i386 linux math_errhandling stderr stdin stdout unix fewbits main std storage");
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Whether this can follow the word `namespace`, as "models::digits" can.
inline bool is_namespace_name(std::string_view name) {
  const std::string_view first = name.substr(0, name.find("::"));
  const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
  return !first.empty() && is_letter(first.front()) && !is_reserved_word(first) &&
         std::all_of(first.begin(), first.end(), is_allowed) &&
         (first == name || is_namespace_name(name.substr(first.size() + 2)));
}

/// Makes identifiers in lower case, where few macros are, and never the same one twice.
class identifiers {
public:
  std::string make(std::string_view name) {
    constexpr std::size_t longest = 200;
    std::string stem;
    bool is_after_gap = false;
    for (const char c : name.substr(0, longest)) {
      const bool is_gap = !is_letter(c) && !is_digit(c);
      if (!is_gap && is_after_gap && !stem.empty()) stem += '_';
      if (!is_gap) stem += is_letter(c) ? static_cast<char>(c | 0x20) : c;
      is_after_gap = is_gap;
    }
    if (stem.empty()) stem = "tensor";
    if (is_digit(stem.front()) || is_reserved_word(stem)) stem.insert(0, "tensor_");
    std::string made = stem;
    while (!taken_.insert(made).second) made = text(stem, "_", ++repeats_[stem] + 1);
    return made;
  }

private:
  std::set<std::string> taken_;
  std::map<std::string, std::size_t> repeats_;
};

/// A name in quotation marks that can neither end a comment nor join the next line to it.
inline std::string quote_for_comment(std::string_view name) {
  std::string shown = quote(name);
  const auto is_unsafe = [](char c) {
    return c < ' ' || c > '~' || c == '\\' || c == '?' || c == '*';
  };
  std::replace_if(shown.begin(), shown.end(), is_unsafe, '_');
  return shown;
}

/// Lines of string literals that spell little-endian codes of 1, 2 or 4 bytes, for a processor of
/// either byte order. A compiler reads these many times faster than a list of numbers.
inline payload literal_payload(std::string codes, std::size_t width) {
  constexpr std::size_t bytes_in_line = 32;
  const std::string_view start = width == 1 ? "  \"" : width == 2 ? " u\"" : " U\"";
  const auto size_of_line = [=](std::size_t bytes) {
    // Two digits for each byte, \x for each code, and then a quotation mark and a newline.
    return start.size() + 2 * bytes + 2 * (bytes / width) + 2;
  };
  const std::size_t line_size = size_of_line(bytes_in_line);
  const std::size_t rest = codes.size() % bytes_in_line;
  const std::size_t size =
      codes.size() / bytes_in_line * line_size + (rest != 0 ? size_of_line(rest) : 0);

  const auto held = std::make_shared<const std::string>(std::move(codes));
  const auto read = [=](std::uint64_t offset, std::size_t count, char* target) {
    std::string lines;
    for (std::size_t line = offset / line_size; line * line_size < offset + count; ++line) {
      const std::string_view bytes =
          std::string_view(*held).substr(line * bytes_in_line, bytes_in_line);
      lines += start;
      for (std::size_t code = 0; code < bytes.size(); code += width) {
        lines += "\\x";
        for (std::size_t at = code + width; at-- > code;) {
          append_hex(lines, static_cast<unsigned char>(bytes[at]));
        }
      }
      lines += "\"\n";
    }
    lines.copy(target, count, offset % line_size);
  };
  return {size, read};
}

} // namespace fewbits::rewriter::detail
