// Families of operators, by what they do to the size of a value, and idioms that span a few nodes.
#pragma once

#include <fewbits/onnx/graph/flow.hpp>

#include <cstddef>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Operators whose result is of modest size, however large or small their input.
inline bool bounds_its_result(const graph_node& node) {
  return node.is("Acos Asin Atan BatchNormalization Cos Erf GroupNormalization HardSigmoid Hardmax "
                 "InstanceNormalization LayerNormalization Log LpNormalization "
                 "MeanVarianceNormalization RMSNormalization Sigmoid Sign "
                 "SimplifiedLayerNormalization Sin Softmax Softsign Tanh Attention GRU LSTM RNN") ||
         is_contrib_op(*node.proto, "Attention BiasSoftmax EmbedLayerNormalization "
                                    "GroupQueryAttention MultiHeadAttention");
}

/// Operators whose result may be far larger than any of its inputs.
inline bool may_grow(const graph_node& node) {
  return node.is("Cosh CumProd CumSum Det Exp Pow Range ReduceL1 ReduceProd ReduceSum "
                 "ReduceSumSquare Sinh Tan") ||
         is_heavy(node);
}

inline bool sums_elements(const graph_node& node) {
  return node.is("AveragePool CumSum GlobalAveragePool ReduceL1 ReduceLogSum ReduceMean ReduceSum");
}

/// Operators that put values side by side, or add them.
inline bool combines(const graph_node& node) {
  return only_moves_data(node) || node.is("Add Mean Sub Sum");
}

/// Operators that work element by element, or only move elements.
inline bool is_arithmetic(const graph_node& node) {
  return is_elementwise(node) || only_moves_data(node);
}

/// What a value is a plain copy of.
inline const graph_value* original_of(const graph_value* value) {
  while (value != nullptr && value->producer != nullptr && value->producer->is("Cast Identity")) {
    value = value->producer->input(0);
  }
  return value;
}

/// Whether a Mul has the same value on both sides, even if the exporter worked it out twice.
inline bool multiplies_by_itself(const graph_node& node) {
  if (!node.is("Mul")) return false;
  const graph_value* const left = original_of(node.input(0));
  const graph_value* const right = original_of(node.input(1));
  if (left == nullptr || right == nullptr) return false;
  return left == right ||
         (left->producer != nullptr && right->producer != nullptr && left->producer->is("Sub") &&
          right->producer->is("Sub") && left->producer->inputs == right->producer->inputs);
}

/// The values that reach a sum, a root or a logarithm by plain arithmetic.
inline value_set values_to_be_reduced(graph_index& index) {
  value_set found;
  for (const graph_node* node : index.nodes()) {
    if (sums_elements(*node) || node->is("Log Sqrt")) found.add(node->input(0));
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
  const auto maker = [](const graph_value* value, const char* op_type) -> const graph_node* {
    value = original_of(value);
    const graph_node* node = value != nullptr ? value->producer : nullptr;
    return node != nullptr && node->is(op_type) ? node : nullptr;
  };
  if (const graph_node* mean = maker(square.input(0), "ReduceMean")) return {mean};
  const graph_node* const difference = maker(square.input(0), "Sub");
  if (difference == nullptr) return {};
  const graph_node* const mean = maker(difference->input(1), "ReduceMean");
  if (mean == nullptr) return {};
  return {mean, difference};
}

/// The one node that reads the values of a node's first output, or null.
inline const graph_node* sole_reader(const graph_node& node) {
  const graph_value* const result = node.output(0);
  const graph_node* found = nullptr;
  if (result == nullptr || result->is_output()) return nullptr;
  for (const use& reader : result->uses) {
    if (reads_only_shape(*reader.node)) continue;
    if (found != nullptr) return nullptr;
    found = reader.node;
  }
  return found;
}

/// Whether a node in the body of a Loop or a Scan adds to a state that it hands to the next round.
inline bool accumulates(const graph_node& node) {
  const graph_scope& body = *node.scope;
  if (!node.is("Add Sub Sum") || body.owner == nullptr || !body.owner->is("Loop Scan"))
    return false;
  const std::size_t skipped = body.owner->is("Loop") ? 1 : 0;
  for (std::size_t slot = 0; slot < body.outputs.size(); ++slot) {
    if (original_of(body.outputs[slot]) != node.output(0)) continue;
    for (const graph_value* input : node.inputs) {
      if (slot + skipped < body.inputs.size() && input == body.inputs[slot + skipped]) return true;
    }
  }
  return false;
}

} // namespace fewbits::rewriter::detail::compute
