// Idioms that span a few nodes, such as the parts of a normalisation that is spelt out.
#pragma once

#include "../graph/layers.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Operators that put values side by side, or add them.
inline bool combines(const graph_node& node) {
  return node.has(trait::moves_data) || node.has(trait::adds);
}

/// Whether a product of matrices has one value on both sides, so that its diagonal sums squares.
inline bool sums_own_squares(const graph_node& node, const chain_starts& chains) {
  return node.is(op::Einsum, op::Gemm, op::MatMul) &&
         chains.source_of(node.input(0)) == chains.source_of(node.input(1));
}

/// The squares that are summed with no reduction: by an Add of two, as in re * re + im * im, or by
/// a layer, as in a filter bank. The square of a Relu is an activation like any other.
inline value_list squares_that_are_summed(graph_index& index, const border_crossings& borders) {
  const chain_starts chains;
  value_set squares;
  for (const graph_node* node : index.nodes()) {
    const bool is_square = multiplies_by_itself(*node, chains) ||
                           (node->is(op::Pow) && chains.original_of(node->input(1))->is_stored());
    if (is_square && chains.maker_of(node->input(0), op::Relu) == nullptr)
      squares.add(node->outputs);
  }
  squares.spread_forward(borders, [&chains](const use& reader) {
    const graph_node& node = *reader.node;
    return node.has(trait::moves_data) || node.is(op::Cast) ||
           (node.is(op::Mul, op::Div) &&
            chains.original_of(node.input(1 - reader.slot))->is_stored());
  });
  value_list summed;
  for (const graph_node* node : index.nodes()) {
    value_list terms;
    std::copy_if(node->inputs.begin(), node->inputs.end(), std::back_inserter(terms),
                 [&squares](const graph_value* input) { return squares.has(input); });
    if (node->has(trait::heavy) || (node->has(trait::adds) && terms.size() >= 2)) {
      summed.insert(summed.end(), terms.begin(), terms.end());
    }
  }
  return summed;
}

/// The values that reach a sum, a root or a logarithm by plain arithmetic.
inline value_set values_to_be_reduced(graph_index& index, const border_crossings& borders) {
  value_set found;
  found.add(squares_that_are_summed(index, borders));
  for (const graph_node* node : index.nodes()) {
    if (node->has(trait::sums) || node->is(op::Log, op::Sqrt)) found.add(node->input(0));
  }
  found.close([&found](const graph_value& value) {
    if (value.producer != nullptr && is_arithmetic(*value.producer)) {
      found.add(value.producer->inputs);
    }
  });
  return found;
}

/// The nodes that make a value as a mean: a reduction, and a few steps that scale or spread it.
/// None if it is no mean.
inline std::vector<const graph_node*> averaging_of(const graph_value* value,
                                                   const chain_starts& chains) {
  constexpr std::size_t most_steps = 6;
  std::vector<const graph_node*> steps;
  while (value != nullptr && value->producer != nullptr && steps.size() != most_steps) {
    const graph_node& node = *steps.emplace_back(value->producer);
    if (node.is(op::GlobalAveragePool, op::ReduceMean, op::ReduceSum)) return steps;
    const auto is_stored = [&](std::size_t slot) {
      return node.input(slot) != nullptr && chains.source_of(node.input(slot))->is_stored();
    };
    if (node.is(op::Mul) && is_stored(0)) {
      value = node.input(1);
    } else if (node.has(trait::rearranges) || node.is(op::Expand) ||
               (node.is(op::Div, op::Mul) && is_stored(1))) {
      value = node.input(0);
    } else {
      break;
    }
  }
  return {};
}

/// The mean and any Sub before a node that squares mean(x) or x - mean(x), as in a variance.
inline std::vector<const graph_node*> centring_before(const graph_node& square,
                                                      const chain_starts& chains) {
  const graph_node* const difference = chains.maker_of(square.input(0), op::Sub);
  std::vector<const graph_node*> steps =
      averaging_of(difference != nullptr ? difference->input(1) : square.input(0), chains);
  if (difference != nullptr && !steps.empty()) steps.push_back(difference);
  return steps;
}

/// The one node that reads the values of a node's first output, or null.
inline const graph_node* sole_reader(const graph_node& node) {
  const graph_value* const result = node.output(0);
  const graph_node* found = nullptr;
  if (result == nullptr || result->is_output()) return nullptr;
  for (const use& reader : result->uses) {
    if (reader.node->has(trait::reads_shape)) continue;
    if (found != nullptr) return nullptr;
    found = reader.node;
  }
  return found;
}

/// By `id`, the nodes in the body of a Loop or a Scan that add to a state and hand that on to the
/// next round.
inline std::vector<bool> accumulators(graph_index& index, const chain_starts& chains) {
  std::vector<bool> found(index.node_count());
  for (const graph_scope* body : index.scopes()) {
    if (body->owner == nullptr) continue;
    const body_slots slots(*body->owner);
    for (std::size_t slot = 0; slot < body->outputs.size(); ++slot) {
      const graph_value* const state = slots.fed_by(*body, slot);
      const graph_node* const node = chains.original_of(body->outputs[slot])->producer;
      if (state != nullptr && node != nullptr && node->is(op::Add, op::Sub, op::Sum) &&
          std::count(node->inputs.begin(), node->inputs.end(), state) != 0) {
        found[node->id] = true;
      }
    }
  }
  return found;
}

} // namespace fewbits::rewriter::detail::compute
