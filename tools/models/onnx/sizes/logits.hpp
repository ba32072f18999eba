// Finds the nodes that work out scores or logits too large for a narrow type to tell apart.
//
// A Softmax goes by differences, and at 1000 float16 moves in steps of 0.5. Some trained models add
// that much to all of a row, which changes nothing in float32.
#pragma once

#include "../graph/layers.hpp"
#include "sizes.hpp"

#include <unordered_set>

namespace fewbits::rewriter::detail {

/// Those are the nodes from the layers that make the queries and keys to the Softmax, and the head.
inline std::unordered_set<const graph_node*>
makers_of_large_logits(graph_index& index, const layer_map& layers, const value_sizes& sizes) {
  // Limits are far above real values. In published models that bear float16, those of the
  // scores stay below 3e4, and those of the logits below 410. Pythia's are 4e6 and 1150.
  constexpr float largest_score = 3e5F, largest_logit = 512;
  const auto has_weights = [&layers](const graph_node& node) {
    return node.has(trait::heavy) &&
           (layers.is_constant(node.input(0)) || layers.is_constant(node.input(1)));
  };
  std::unordered_set<const graph_node*> found;
  value_set scores;
  for (const graph_node* node : index.nodes()) {
    if (node->is(op::Softmax) && node->input(0) != nullptr &&
        sizes.limit_of(*node->input(0)) > largest_score) {
      found.insert(node);
      scores.add(node->input(0));
    }
    if (sizes.facts_of(*node).is_head && sizes.limit_of(*node->output(0)) > largest_logit) {
      found.insert(node);
    }
  }
  scores.spread_back(layers.borders(), [&](const graph_node& node) {
    if (node.has(trait::bounded) || node.has(trait::sums) || node.has(trait::ignores_values)) {
      return false;
    }
    if (layers.is_activation(node.output(0))) found.insert(&node);
    return !has_weights(node);
  });
  return found;
}

} // namespace fewbits::rewriter::detail
