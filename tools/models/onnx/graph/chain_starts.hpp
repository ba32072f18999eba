// Follows a value back through the nodes that only hand it on.
#pragma once

#include "parts.hpp"

#include <unordered_map>
#include <vector>

namespace fewbits::rewriter::detail {

/// Every value on a chain may have readers that ask for its start, so each step is taken only once.
/// An answer is kept, and does not follow later edits.
class chain_starts {
public:
  /// The value before any Casts and Identities.
  [[nodiscard]] const graph_value* original_of(const graph_value* value) const {
    return start_of(value, originals_,
                    [](const graph_node& node) { return node.is(op::Cast, op::Identity); });
  }

  /// The node that makes `original_of(value)`, if that is the operator `which`. Otherwise null.
  [[nodiscard]] const graph_node* maker_of(const graph_value* value, op which) const {
    value = original_of(value);
    const graph_node* node = value != nullptr ? value->producer : nullptr;
    return node != nullptr && node->is(which) ? node : nullptr;
  }

  /// The value before any nodes that give all of its elements, in a shape or type of their own.
  [[nodiscard]] const graph_value* source_of(const graph_value* value) const {
    return start_of(value, sources_, [](const graph_node& node) {
      return node.has(trait::rearranges) && !node.is(op::Slice, op::Split);
    });
  }

private:
  using answers = std::unordered_map<const graph_value*, const graph_value*>;

  static const graph_value* start_of(const graph_value* value, answers& known,
                                     bool (*hands_on)(const graph_node&)) {
    std::vector<const graph_value*> passed;
    while (value != nullptr && value->producer != nullptr && hands_on(*value->producer)) {
      if (const auto found = known.find(value); found != known.end()) {
        value = found->second;
        break;
      }
      passed.push_back(value);
      value = value->producer->input(0);
    }
    for (const graph_value* step : passed) known.emplace(step, value);
    return value;
  }

  mutable answers originals_, sources_;
};

} // namespace fewbits::rewriter::detail
