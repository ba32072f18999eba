// Names and numbers as people read and write them.
#pragma once

#include "controls.hpp"

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

namespace fewbits::rewriter::detail {

/// Joins strings, integers and the names of controls.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined](const auto& part) {
    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(part)>>) {
      joined += std::to_string(part);
    } else if constexpr (std::is_same_v<std::decay_t<decltype(part)>, control>) {
      joined += name_control(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

/// A name from a model in quotation marks, cut short if it would swamp the message.
inline std::string quote(std::string_view name) {
  constexpr std::size_t longest = 200;
  return text("'", name.substr(0, longest), name.size() > longest ? "...'" : "'");
}

/// The first of `count` names, as in "'a' and 2 more".
inline std::string first_and_more(std::string_view first, std::size_t count) {
  return count > 1 ? text(quote(first), " and ", count - 1, " more") : quote(first);
}

/// Each `word_of(item)`, as in "a, b, c".
template <class Items, class WordOf>
std::string with_commas(const Items& items, const WordOf& word_of) {
  std::string list;
  for (const auto& item : items) list += text(list.empty() ? "" : ", ", word_of(item));
  return list;
}

/// Numbers or words as "[2, 3]".
template <class Items>
std::string list_text(const Items& items) {
  return text("[", with_commas(items, [](const auto& item) { return item; }), "]");
}

/// A number with printf's rules, such as "%.3g".
inline std::string formatted(const char* format, double number) {
  std::array<char, 64> buffer{};
  static_cast<void>(std::snprintf(buffer.data(), buffer.size(), format, number));
  return buffer.data();
}

/// Appends a byte in two lower-case digits, such as "0a".
inline void append_hex(std::string& words, unsigned char byte) {
  constexpr const char* digits = "0123456789abcdef";
  words += {digits[byte / 16], digits[byte % 16]};
}

/// A size such as "90.4 MB".
inline std::string size_text(std::uint64_t bytes) {
  if (bytes < 1000) return std::to_string(bytes) + " B";
  auto size = static_cast<double>(bytes) / 1000;
  for (const char* unit : {" kB", " MB", " GB"}) {
    if (size < 999.5) return formatted("%.3g", size) + unit;
    size /= 1000;
  }
  return formatted("%.1f TB", size);
}

/// A count and its noun, such as "1 tensor" or "2 tensors".
inline std::string counted(std::uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// A whole decimal number with nothing around it.
inline std::optional<std::uint64_t> parse_count(std::string_view digits) {
  std::uint64_t number = 0;
  const char* const first = digits.data();
  const char* const last = first + digits.size();
  const auto [stop, problem] = std::from_chars(first, last, number);
  return problem == std::errc() && stop == last ? std::optional(number) : std::nullopt;
}

/// Whether `name` is among the words of `list`, which are separated by single spaces.
constexpr bool is_listed(std::string_view name, std::string_view list) {
  if (name.empty() || name.find(' ') != std::string_view::npos) return false;
  for (auto at = list.find(name); at != std::string_view::npos; at = list.find(name, at + 1)) {
    const auto end = at + name.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

} // namespace fewbits::rewriter::detail
