// Finds the values that steer an operator. The least error in one of them changes a shape, an
// index or a decision, where an error in a weight only blurs a result.
#pragma once

#include <fewbits/onnx/graph/flow.hpp>

#include <cstddef>

namespace fewbits::rewriter::detail {

/// Whether a value is whole numbers or 8-bit floats that were cast to be multiplied by a scale.
inline bool is_awaiting_scale(const graph_value* value) {
  if (value != nullptr && value->producer != nullptr && value->producer->is(op::Reshape)) {
    value = value->producer->input(0);
  }
  if (value == nullptr || value->producer == nullptr || !value->producer->is(op::Cast))
    return false;
  const graph_value* source = value->producer->input(0);
  if (source == nullptr) return false;
  if (source->producer != nullptr && source->producer->is(op::ConvInteger, op::MatMulInteger))
    return true;

  const int type = source->element_type();
  return source->is_stored() && type != onnx::TensorProto::BOOL && is_known_type(type) &&
         element(type).bits <= 8;
}

inline bool is_quantized_op(const graph_node& node) {
  const onnx::NodeProto& proto = *node.proto;
  return node.has(trait::quantized) ||
         (proto.domain() == "com.microsoft" && proto.op_type().rfind("QLinear", 0) == 0);
}

inline bool casts_to_integer(const graph_node& node) {
  if (!node.is(op::Cast, op::CastLike) || node.output(0) == nullptr) return false;
  const int type = node.output(0)->element_type();
  return is_known_type(type) && !element(type).number && type != onnx::TensorProto::BOOL;
}

/// Whether the value at this input steers its operator.
inline bool steers(const use& reader) {
  const graph_node& node = *reader.node;
  const std::size_t slot = reader.slot;
  if (node.has(trait::exact_inputs) || casts_to_integer(node)) return true;
  if (node.has(trait::exact_settings) || is_quantized_op(node)) {
    return slot >= 1;
  }
  if (node.is(op::NonMaxSuppression)) return slot >= 2;
  if (node.is(op::OneHot)) return slot <= 1;
  return node.is(op::Mul) && slot <= 1 && is_awaiting_scale(node.input(1 - slot));
}

/// The values at the inputs for which `is_start` holds, and all that they are worked out from by
/// plain arithmetic. The search stops at activations, which are approximate already.
template <class IsStart>
value_set steering_values(graph_index& index, const border_crossings& borders,
                          const value_set& activations, const IsStart& is_start) {
  value_set found;
  const auto add = [&](graph_value* value) {
    if (!activations.has(value)) found.add(value);
  };
  for (graph_node* node : index.nodes()) {
    for (std::size_t slot = 0; slot < node->inputs.size(); ++slot) {
      const graph_value* input = node->inputs[slot];
      const bool may_be_float =
          input != nullptr && (input->element_type() == 0 || is_wide_float(input->element_type()));
      if (may_be_float && is_start(use{node, slot})) add(node->inputs[slot]);
    }
  }
  found.close([&](const graph_value& value) {
    borders.backward(value, add);
    const graph_node* node = value.producer;
    if (node == nullptr || !(node->has(trait::moves_data) || node->has(trait::elementwise))) return;
    for (graph_value* input : node->inputs) add(input);
  });
  return found;
}

} // namespace fewbits::rewriter::detail
