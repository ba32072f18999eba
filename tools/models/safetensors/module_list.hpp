// A list of modules in a compressed-tensors config: names, and Python's regular expressions after
// "re:", which match from the start of a name.
#pragma once

#include "documents.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

/// A place in a text that may be compared only so often. That ends a match which would backtrack
/// for ever.
struct metered_place {
  using iterator_category = std::bidirectional_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char* at = nullptr;
  std::size_t* steps_left = nullptr;

  reference operator*() const { return *at; }
  metered_place& operator++() { return *this = {at + 1, steps_left}; }
  metered_place& operator--() { return *this = {at - 1, steps_left}; }
  metered_place operator++(int) { return {at++, steps_left}; }
  metered_place operator--(int) { return {at--, steps_left}; }
  bool operator!=(const metered_place& other) const { return !(*this == other); }
  bool operator==(const metered_place& other) const {
    if (steps_left != nullptr && --*steps_left == 0) {
      throw std::regex_error(std::regex_constants::error_complexity);
    }
    return at == other.at;
  }
};

class module_list {
public:
  explicit module_list(const document& entries) {
    for (const document& entry : entries) {
      const std::string_view words = string_in(entry);
      if (starts_with(words, "re:")) {
        add_pattern(words.substr(3));
      } else {
        names_.emplace(words);
      }
    }
  }

  /// Whether a module is on the list. Nothing if that hangs on a pattern which cannot be tried.
  [[nodiscard]] std::optional<bool> has(std::string_view module) {
    if (names_.count(module) != 0) return true;
    constexpr std::size_t longest_name = 1000; // matching takes some stack for each character
    if (module.size() > longest_name && !patterns_.empty()) return std::nullopt;
    for (auto pattern = patterns_.begin(); pattern != patterns_.end();) {
      std::size_t steps_left = 1'000'000;
      try {
        const char* const first = module.data();
        if (std::regex_search(metered_place{first, &steps_left},
                              metered_place{first + module.size(), &steps_left}, *pattern,
                              std::regex_constants::match_continuous)) {
          return true;
        }
        ++pattern;
      } catch (const std::regex_error&) {
        pattern = patterns_.erase(pattern);
        is_whole_ = false;
      }
    }
    return is_whole_ ? std::optional(false) : std::nullopt;
  }

  /// Whether the list has a class of modules, such as "Linear".
  [[nodiscard]] bool has_class(std::string_view name) const { return names_.count(name) != 0; }

private:
  /// Whether ECMAScript, if it takes a pattern at all, reads it as Python does, on a small stack.
  static bool is_common(std::string_view pattern) {
    for (std::size_t at = 0; (at = pattern.find('\\', at)) != std::string_view::npos; at += 2) {
      if (contains("AZzNUac", pattern.substr(at + 1, 1))) return false;
    }
    constexpr std::size_t longest = 10'000;
    constexpr int most_groups = 100;
    return pattern.size() <= longest &&
           std::count(pattern.begin(), pattern.end(), '(') <= most_groups &&
           !contains(pattern, "){") && !contains(pattern, "{,") && !contains(pattern, "[]") &&
           !contains(pattern, "[^]");
  }

  void add_pattern(std::string_view pattern) {
    constexpr std::size_t most_patterns = 1000;
    if (patterns_.size() == most_patterns || !is_common(pattern)) {
      is_whole_ = false;
      return;
    }
    try {
      patterns_.emplace_back(pattern.begin(), pattern.end());
    } catch (const std::regex_error&) {
      is_whole_ = false;
    }
  }

  std::set<std::string, std::less<>> names_;
  std::vector<std::regex> patterns_;
  bool is_whole_ = true; // whether every pattern is among those
};

} // namespace fewbits::safetensors::detail
