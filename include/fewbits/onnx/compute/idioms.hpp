// Idioms that span a few nodes, such as the parts of a normalisation that is spelt out.
#pragma once

#include <fewbits/onnx/graph/flow.hpp>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Operators that put values side by side, or add them.
inline bool combines(const graph_node& node) {
  return node.has(trait::moves_data) || node.has(trait::adds);
}

/// Operators that work element by element, or only move elements.
inline bool is_arithmetic(const graph_node& node) {
  return node.has(trait::elementwise) || node.has(trait::moves_data);
}

/// What a value is a plain copy of.
inline const graph_value* original_of(const graph_value* value) {
  while (value != nullptr && value->producer != nullptr &&
         value->producer->is(op::Cast, op::Identity)) {
    value = value->producer->input(0);
  }
  return value;
}

/// Whether a Mul has the same value on both sides, even if the exporter worked it out twice.
inline bool multiplies_by_itself(const graph_node& node) {
  if (!node.is(op::Mul)) return false;
  const graph_value* const left = original_of(node.input(0));
  const graph_value* const right = original_of(node.input(1));
  if (left == nullptr || right == nullptr) return false;
  return left == right ||
         (left->producer != nullptr && right->producer != nullptr && left->producer->is(op::Sub) &&
          right->producer->is(op::Sub) && left->producer->inputs == right->producer->inputs);
}

/// The values that reach a sum, a root or a logarithm by plain arithmetic.
inline value_set values_to_be_reduced(graph_index& index) {
  value_set found;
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

/// The nodes that find the mean of a variance, given the one that squares it or the value less it.
inline std::vector<const graph_node*> centring_before(const graph_node& square) {
  const auto maker = [](const graph_value* value, op which) -> const graph_node* {
    value = original_of(value);
    const graph_node* node = value != nullptr ? value->producer : nullptr;
    return node != nullptr && node->is(which) ? node : nullptr;
  };
  if (const graph_node* mean = maker(square.input(0), op::ReduceMean)) return {mean};
  const graph_node* const difference = maker(square.input(0), op::Sub);
  if (difference == nullptr) return {};
  const graph_node* const mean = maker(difference->input(1), op::ReduceMean);
  if (mean == nullptr) return {};
  return {mean, difference};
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

/// Whether a node in the body of a Loop or a Scan adds to a state that it hands to the next round.
inline bool accumulates(const graph_node& node) {
  const graph_scope& body = *node.scope;
  if (!node.is(op::Add, op::Sub, op::Sum) || body.owner == nullptr) return false;
  const body_slots slots(*body.owner);
  for (std::size_t slot = 0; slot < body.outputs.size(); ++slot) {
    const graph_value* const state = slots.fed_by(body, slot);
    if (state != nullptr && original_of(body.outputs[slot]) == node.output(0) &&
        std::count(node.inputs.begin(), node.inputs.end(), state) != 0) {
      return true;
    }
  }
  return false;
}

} // namespace fewbits::rewriter::detail::compute
