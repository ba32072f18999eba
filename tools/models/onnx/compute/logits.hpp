// Finds the nodes that work out scores or logits too large for 16 bits to tell apart.
//
// A Softmax goes by differences, and at 1000 float16 moves in steps of 0.5. Some trained models add
// that much to all of a row, which changes nothing in float32.
#pragma once

#include "../storage/frailty.hpp"
#include "rescaling.hpp"

#include <cstddef>

namespace fewbits::rewriter::detail::compute {

/// The results of those nodes: from the layers that make the queries and keys, or from the head.
inline value_set values_in_large_logits(graph_index& index, const frailty& frail,
                                        const rescaling& rescaled) {
  // Limits are far above real values. For the scores of seven published models that bear float16
  // they stay below 3e4, and for their logits below 400. Pythia's are 4e6 and 1150.
  constexpr float largest_score = 1e5F, largest_logit = 512;
  constexpr std::size_t smallest_vocabulary = 1024;
  const layer_map& layers = frail.layers();
  const value_sizes& sizes = frail.sizes();
  const auto has_weights = [&layers](const graph_node& node) {
    return node.has(trait::heavy) &&
           (layers.is_constant(node.input(0)) || layers.is_constant(node.input(1)));
  };
  value_set found, before_softmax;
  for (const graph_node* node : index.nodes()) {
    if (node->is(op::Softmax)) before_softmax.add(node->input(0));
  }
  before_softmax.spread_back(layers.borders(), is_arithmetic);
  for (const graph_node* node : index.nodes()) {
    graph_value* const result = node->output(0);
    if (!node->has(trait::heavy) || result == nullptr) continue;
    const float limit = sizes.limit_of(*result) * rescaled.factor_of(*node);
    const layer_facts facts = sizes.facts_of(*node);
    if (has_weights(*node)) {
      if (facts.follows_normalisation && facts.outputs >= smallest_vocabulary &&
          limit > largest_logit && !layers.leads_to_layer(result)) {
        found.add(result);
      }
    } else if (before_softmax.has(result) && limit > largest_score) {
      found.add(result);
    }
  }
  value_set held = found;
  held.spread_forward(layers.borders(), [&before_softmax](const use& reader) {
    return !reader.node->has(trait::heavy) &&
           (before_softmax.has(reader.node->output(0)) || reader.node->is(op::Softmax));
  });
  found.spread_back(layers.borders(), [&](const graph_node& node) {
    return !has_weights(node) && !node.has(trait::bounded) && !node.has(trait::sums) &&
           !node.has(trait::ignores_values);
  });
  for (const graph_node* node : index.nodes()) {
    if (found.has(node->output(0)) && !node->has(trait::bounded)) held.add(node->outputs);
  }
  return held;
}

} // namespace fewbits::rewriter::detail::compute
