// Finds the values in which an error does more harm than its size suggests. An error in a weight
// only blurs a result. One in a Resize's scale changes a shape, one part in a thousand of a large
// angle is a whole turn, and a divisor that becomes zero makes everything NaN.
//
// Storage and compute both go by this. Each search starts at the operator that has the need, and
// goes back through what its operand is worked out from.
#pragma once

#include "flow.hpp"

#include <algorithm>
#include <cstddef>
#include <vector>

namespace fewbits::rewriter::detail {

/// The first input of the node that makes a value, if that node is a `which`. Else null.
inline const graph_value* operand_if_made_by(op which, const graph_value* value) {
  const bool matches = value != nullptr && value->producer != nullptr && value->producer->is(which);
  return matches ? value->producer->input(0) : nullptr;
}

/// Whether a value is quantised numbers that were cast to be multiplied by a scale:
///
///     weight of 8 bits or fewer, ConvInteger or MatMulInteger -> [Gather] -> Cast -> [Reshape]
inline bool is_awaiting_scale(const graph_value* value) {
  if (const graph_value* reshaped = operand_if_made_by(op::Reshape, value)) value = reshaped;
  const graph_value* source = operand_if_made_by(op::Cast, value);
  if (const graph_value* table = operand_if_made_by(op::Gather, source)) source = table;
  if (source == nullptr) return false;
  if (source->producer != nullptr && source->producer->is(op::ConvInteger, op::MatMulInteger)) {
    return true;
  }
  const int type = source->element_type();
  return source->is_stored() && type != onnx::TensorProto::BOOL && is_known_type(type) &&
         element(type).bits <= 8;
}

inline bool applies_scale(const use& reader) {
  return reader.node->is(op::Mul) && reader.slot <= 1 &&
         is_awaiting_scale(reader.node->input(1 - reader.slot));
}

inline bool is_quantized_op(const graph_node& node) {
  const onnx::NodeProto& proto = *node.proto;
  return node.has(trait::quantized) ||
         (proto.domain() == "com.microsoft" && proto.op_type().rfind("QLinear", 0) == 0);
}

/// Whether a quantised operator takes and gives floats, in the type of its scales.
inline bool has_quantized_weights_only(const graph_node& node) {
  return node.has(trait::quantized) && node.has(trait::uniform);
}

inline bool casts_to_integer(const graph_node& node) {
  if (!node.is(op::Cast, op::CastLike) || node.output(0) == nullptr) return false;
  const int type = node.output(0)->element_type();
  return is_known_type(type) && !element(type).number && type != onnx::TensorProto::BOOL;
}

/// Whether the value at this input steers its operator, as a Resize's scales, a Range's limit or a
/// quantised weight's scale do.
inline bool steers(const use& reader) {
  const graph_node& node = *reader.node;
  const std::size_t slot = reader.slot;
  if (node.has(trait::exact_inputs) || casts_to_integer(node)) return true;
  if (node.has(trait::exact_settings) || is_quantized_op(node)) {
    return slot >= 1;
  }
  if (node.is(op::NonMaxSuppression)) return slot >= 2;
  if (node.is(op::OneHot)) return slot <= 1;
  if (node.is(op::Gather) && slot == 0 && node.output(0) != nullptr) {
    const std::vector<use>& readers = node.output(0)->uses;
    return std::any_of(readers.begin(), readers.end(), applies_scale);
  }
  return applies_scale(reader);
}

inline bool reads_angle(const use& reader) { return reader.node->has(trait::periodic); }

/// Places in an image. Boxes of different classes are often shifted far apart before suppression.
inline bool reads_coordinates(const use& reader) {
  return reader.node->is(op::NonMaxSuppression)
             ? reader.slot == 0
             : reader.node->is(op::GridSample, op::MaxRoiPool, op::RoiAlign) && reader.slot == 1;
}

inline bool reads_divisor(const use& reader) {
  return reader.node->is(op::Div) ? reader.slot == 1 : reader.node->is(op::Reciprocal, op::Log);
}

/// Operators that work element by element, or only move elements.
inline bool is_arithmetic(const graph_node& node) {
  return node.has(trait::elementwise) || node.has(trait::moves_data);
}

class exactness {
public:
  /// Needs the types.
  explicit exactness(graph_index& index)
      : nodes_(index.nodes()), borders_(index), activations_(activations(index, borders_)) {
    // What steers is followed up to the activations, which are approximate already.
    steering_ = trace(steers, is_arithmetic, at_activations::stop);
    // A position is followed up to the last layer, whose small result is then offset or scaled.
    coordinates_ = trace(reads_coordinates, moves_position, at_activations::go_on);
    const auto moves_angle = [this](const graph_node& node) {
      return moves_position(node) || applies_frequencies(node);
    };
    angles_ = trace(reads_angle, moves_angle, at_activations::go_on);
    divisors_ = trace(reads_divisor, passes_on_zero, at_activations::go_on);
  }

  /// Whether a value steers an operator, or is an angle or a coordinate.
  [[nodiscard]] bool must_stay_exact(const graph_value* value) const {
    return steering_.has(value) || coordinates_.has(value) || angles_.has(value);
  }

  /// Whether a zero in a value could be divided by, or have its logarithm taken.
  [[nodiscard]] bool is_divisor(const graph_value* value) const { return divisors_.has(value); }

private:
  enum class at_activations { stop, go_on };

  static bool moves_position(const graph_node& node) {
    return is_arithmetic(node) || node.has(trait::picks_extreme) || node.has(trait::sums) ||
           node.is(op::AffineGrid, op::Resize, op::Upsample);
  }

  static bool passes_on_zero(const graph_node& node) {
    return is_arithmetic(node) && !node.is(op::Exp, op::Log, op::Sign);
  }

  /// A product that is no layer of the network: of positions or inputs and their frequencies, or of
  /// anything and a vector.
  [[nodiscard]] bool applies_frequencies(const graph_node& node) const {
    const auto is_activation = [this](const graph_value* input) { return activations_.has(input); };
    const auto is_vector = [](const graph_value* input) {
      const auto tensor = input != nullptr ? stored_tensor(*input) : std::nullopt;
      return tensor && !is_matrix(tensor->dims());
    };
    return node.is(op::Einsum, op::Gemm, op::MatMul) &&
           (std::none_of(node.inputs.begin(), node.inputs.end(), is_activation) ||
            is_vector(node.input(0)) || is_vector(node.input(1)));
  }

  /// The values at the inputs for which `is_start` holds, and those that they come from by way of
  /// nodes that `passes`. With `go_on`, that takes in the activations that such a node makes, or
  /// that cross the border of a subgraph or a function.
  template <class Passes>
  [[nodiscard]] value_set trace(bool (*is_start)(const use&), const Passes& passes,
                                at_activations rule) const {
    value_set found;
    const auto add = [&](graph_value* value) {
      if (value == nullptr) return;
      if (value->element_type() != 0 && !is_wide_float(value->element_type())) return;
      const graph_node* const maker = value->producer;
      const bool is_at_border =
          maker == nullptr || maker->callee != nullptr || !maker->bodies.empty();
      if (!activations_.has(value) ||
          (rule == at_activations::go_on && (is_at_border || passes(*maker)))) {
        found.add(value);
      }
    };
    for (graph_node* node : nodes_) {
      for (std::size_t slot = 0; slot < node->inputs.size(); ++slot) {
        if (is_start(use{node, slot})) add(node->inputs[slot]);
      }
    }
    found.close([&](const graph_value& value) {
      borders_.backward(value, add);
      if (value.producer == nullptr || !passes(*value.producer)) return;
      for (graph_value* input : value.producer->inputs) add(input);
    });
    return found;
  }

  std::vector<graph_node*> nodes_;
  border_crossings borders_;
  value_set activations_, steering_, coordinates_, angles_, divisors_;
};

} // namespace fewbits::rewriter::detail
