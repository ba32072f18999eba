// Which group of a compressed-tensors config a loader applies to a weight, and whether that suits
// it.
#pragma once

#include "library.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

/// Whether a group would decode a weight with scales as it is meant.
inline bool suits(const document& group, const tensor& weight) {
  const document& told = member(group, "weights");
  const writable_matrix_view& view = weight.source->scaled->view;
  const scheme& held = view.held;
  const std::string_view strategy = string_in(member(told, "strategy"));
  const config_hints hints = read_group(told);
  // Otherwise a loader spreads the scales over their rows, however many there are.
  const bool has_size =
      is_listed(strategy, "group tensor_group block") || count_in(member(told, "group_size")) != 0;
  const std::size_t columns =
      std::min(has_size ? hints.tile_columns : scheme::whole, view.columns());
  return count_in(member(told, "num_bits")) == std::size_t(held.bits) &&
         (member(told, "type") != "float") == held.is_integer &&
         hints.has_zero_points == held.has_zero_points() &&
         columns == std::min(held.block, view.columns());
}

class config_groups {
public:
  explicit config_groups(const document& quantization) {
    for (const document& group : member(quantization, "config_groups")) {
      const document& targets = member(group, "targets");
      entry& made = entries_.emplace_back(entry{&group, module_list(targets)});
      for (const document& target : targets) {
        const bool is_pattern = starts_with(string_in(target), "re:");
        made.is_for_experts =
            made.is_for_experts || (is_pattern && contains(string_in(target), "experts"));
        made.has_name = made.has_name || !is_pattern;
      }
    }
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  /// The one by which transformers decodes all that it joins or cuts up.
  [[nodiscard]] const document& for_experts() const {
    const entry* const found = first([](const entry& next) { return next.is_for_experts; });
    return or_first(found != nullptr ? found
                                     : first([](const entry& next) { return next.has_name; }));
  }

  /// The one by which it decodes all else, under `dequantize`.
  [[nodiscard]] const document& for_the_rest() const {
    return or_first(first([](const entry& next) { return !next.is_for_experts; }));
  }

  /// Whether a group that names a weight suits it or, if none does, one for all linear layers.
  /// Nothing if no group is known to be its own.
  [[nodiscard]] std::optional<bool> suit_by_name(const tensor& weight) {
    std::optional<bool> by_name, by_class;
    for (entry& next : entries_) {
      const std::optional<bool> is_named = next.targets.has(module_of(weight.name));
      if (!is_named) return std::nullopt;
      if (!*is_named && !next.targets.has_class("Linear")) continue;
      std::optional<bool>& found = *is_named ? by_name : by_class;
      found = found.value_or(false) || suits(*next.group, weight);
    }
    return by_name ? by_name : by_class;
  }

private:
  struct entry {
    const document* group;
    module_list targets;
    bool is_for_experts = false, has_name = false;
  };

  template <class Test>
  [[nodiscard]] const entry* first(const Test& test) const {
    const auto found = std::find_if(entries_.begin(), entries_.end(), test);
    return found != entries_.end() ? &*found : nullptr;
  }

  [[nodiscard]] const document& or_first(const entry* found) const {
    static const document none;
    if (found != nullptr) return *found->group;
    return entries_.empty() ? none : *entries_.front().group;
  }

  std::vector<entry> entries_;
};

} // namespace fewbits::safetensors::detail
