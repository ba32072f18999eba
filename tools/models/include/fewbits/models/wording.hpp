// Names and numbers as people read and write them.
#pragma once

#include <fewbits/models/controls.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace fewbits::rewriter::wording {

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
std::string quote(std::string_view name);

/// The first of `count` names, as in "'a' and 2 more".
std::string first_and_more(std::string_view first, std::size_t count);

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
std::string formatted(const char* format, double number);

/// Appends a byte in two lower-case digits, such as "0a".
inline void append_hex(std::string& words, unsigned char byte) {
  constexpr const char* digits = "0123456789abcdef";
  words += {digits[byte / 16], digits[byte % 16]};
}

/// A size such as "90.4 MB".
std::string size_text(std::uint64_t bytes);

/// A count and its noun, such as "1 tensor" or "2 tensors".
std::string counted(std::uint64_t count, const std::string& noun);

/// A whole decimal number with nothing around it.
std::optional<std::uint64_t> parse_count(std::string_view digits);

/// Whether `name` is among the words of `list`, which are separated by single spaces.
constexpr bool is_listed(std::string_view name, std::string_view list) {
  if (name.empty() || name.find(' ') != std::string_view::npos) return false;
  for (auto at = list.find(name); at != std::string_view::npos; at = list.find(name, at + 1)) {
    const auto end = at + name.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

} // namespace fewbits::rewriter::wording
