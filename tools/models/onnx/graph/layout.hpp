// Follows a value through the operators that only rearrange it, to those that use it.
//
//     w -> Transpose -> Reshape -> MatMul
//
// Here the MatMul reads `w` as much as if nothing stood between them. So keeping the MatMul keeps
// `w`, and the axes of `w` get their meaning from it.
#pragma once

#include "parts.hpp"

#include <cstddef>
#include <optional>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter::detail {

/// A use of a value, or of a rearrangement of it.
struct layout_use {
  use at;
  /// The position, in the same list, of the use that made what this one reads. Unset for the value
  /// itself.
  std::optional<std::size_t> through;

  [[nodiscard]] const graph_value& value() const { return *at.node->inputs[at.slot]; }
};

/// The values that hold the elements of one input of a node: its outputs if it only rearranges
/// them, or the parameter of the function that it calls.
inline std::vector<graph_value*> rearrangements_at(const use& reader) {
  const graph_node& node = *reader.node;
  if (node.callee != nullptr && reader.slot < node.callee->inputs.size()) {
    return {node.callee->inputs[reader.slot]};
  }
  return reader.slot == 0 && node.has(trait::rearranges) ? node.outputs
                                                         : std::vector<graph_value*>();
}

/// Every use of a value and of its rearrangements, however far away, depth first.
inline std::vector<layout_use> uses_through_layout(const graph_value& start) {
  std::vector<layout_use> found;
  std::vector<layout_use> pending;
  std::unordered_set<const graph_value*> seen;
  const auto enter = [&](const graph_value* value, std::optional<std::size_t> through) {
    if (value == nullptr || !seen.insert(value).second) return;
    for (auto next = value->uses.rbegin(); next != value->uses.rend(); ++next) {
      pending.push_back({*next, through});
    }
  };
  enter(&start, std::nullopt);
  while (!pending.empty()) {
    found.push_back(pending.back());
    pending.pop_back();
    const std::vector<graph_value*> results = rearrangements_at(found.back().at);
    for (auto next = results.rbegin(); next != results.rend(); ++next) {
      enter(*next, found.size() - 1);
    }
  }
  return found;
}

} // namespace fewbits::rewriter::detail
