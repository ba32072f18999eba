// The names of tensors, such as "model.layers.3.mlp.up_proj.weight".
#pragma once

#include "../weights/schemes.hpp"

#include <fewbits/safetensors/options.hpp>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

using namespace rewriter::detail;
using rewriter::control;

constexpr bool starts_with(std::string_view words, std::string_view start) {
  return words.substr(0, start.size()) == start;
}

constexpr bool ends_with(std::string_view words, std::string_view end) {
  return words.size() >= end.size() && words.substr(words.size() - end.size()) == end;
}

constexpr bool contains(std::string_view words, std::string_view part) {
  return words.find(part) != std::string_view::npos;
}

/// All but an ending that it has.
constexpr std::string_view without(std::string_view words, std::string_view end) {
  return ends_with(words, end) ? words.substr(0, words.size() - end.size()) : words;
}

/// The name of the module that a weight belongs to.
constexpr std::string_view module_of(std::string_view name) { return without(name, ".weight"); }

/// What follows the last dot.
constexpr std::string_view last_of(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

/// What comes before the last dot.
constexpr std::string_view parent_of(std::string_view name) {
  return name.substr(0, contains(name, ".") ? name.rfind('.') : 0);
}

/// Whether some last components of a name, such as "attn.qkv", are among the words of a list.
constexpr bool has_ending(std::string_view name, std::string_view list) {
  while (name.size() > list.size() || !is_listed(name, list)) {
    if (!contains(name, ".")) return false;
    name.remove_prefix(name.find('.') + 1);
  }
  return true;
}

/// What lies between the dots.
inline std::vector<std::string_view> components_of(std::string_view name) {
  std::vector<std::string_view> components;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    components.push_back(name.substr(start, end - start));
    start = end + 1;
  }
  return components;
}

constexpr std::size_t leading_digits(std::string_view words) {
  std::size_t count = 0;
  while (count < words.size() && words[count] >= '0' && words[count] <= '9') ++count;
  return count;
}

constexpr bool is_number(std::string_view words) {
  return !words.empty() && leading_digits(words) == words.size();
}

/// An order in which layer 9 comes before layer 10.
inline bool comes_before(std::string_view a, std::string_view b) {
  const auto same = static_cast<std::size_t>(
      std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
  std::size_t start = same; // of the number in which they differ
  while (start != 0 && leading_digits(a.substr(start - 1, 1)) != 0) --start;
  const std::size_t in_a = leading_digits(a.substr(start));
  const std::size_t in_b = leading_digits(b.substr(start));
  return in_a != in_b && in_a != 0 && in_b != 0 ? in_a < in_b : a.substr(same) < b.substr(same);
}

/// Sorts things that have a `name`, for `find_named`.
template <class Named>
void sort_by_name(std::vector<Named>& things) {
  std::sort(things.begin(), things.end(),
            [](const Named& a, const Named& b) { return comes_before(a.name, b.name); });
}

template <class Named>
const Named* find_named(const std::vector<Named>& sorted, std::string_view name) {
  const auto found = std::partition_point(sorted.begin(), sorted.end(), [name](const Named& next) {
    return comes_before(next.name, name);
  });
  return found != sorted.end() && found->name == name ? &*found : nullptr;
}

} // namespace fewbits::safetensors::detail
