// Stores a weight narrow, and widens it again in the graph.
//
// The widened value keeps the weight's name, so consumers, outputs and annotations need no change.
#pragma once

#include "../graph/builder.hpp"
#include "../graph/layout.hpp"
#include "weights.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The oldest opset that has the operators which widen a weight.
inline int opset_to_store(weight_form form, const weight_format& format) {
  constexpr int broadcasting_mul = 7;
  constexpr int range = 11;
  constexpr int blocked_dequantize = 21;
  constexpr int dequantize_by_channel = 13;
  int needed = element(onnx_type(format.scheme)).cast_opset;
  if (form == weight_form::dequantize) needed = std::max(needed, dequantize_by_channel);
  if (format.scheme.is_integer) needed = std::max(needed, first_opset_with_integer_constants);
  if (format.scale != scaling::none) needed = std::max(needed, broadcasting_mul);
  if (scaling_of(format.scheme) != scaling::block) return needed;
  return std::max(needed, form == weight_form::dequantize ? blocked_dequantize : range);
}

/// A weight's tensor in the narrow type. Its values are produced when the model is saved.
inline onnx::TensorProto narrow_tensor(graph_index& index, const weight& stored) {
  onnx::TensorProto tensor = stored.tensor;
  tensor.set_data_type(onnx_type(stored.narrow->format.scheme));
  const integers& dims = stored.narrow->dims;
  if (!dims.empty()) tensor.mutable_dims()->Assign(dims.begin(), dims.end());
  index.source().payloads->assign(tensor, stored.narrow->elements);
  return tensor;
}

inline void set_constant(graph_node& constant, onnx::TensorProto tensor) {
  constant.proto->clear_attribute();
  set_attribute(*constant.proto, attribute("value", std::move(tensor)));
}

/// ONNX Runtime fails to load a DequantizeLinear that leads to a Transpose with no `perm`.
inline void spell_out_transposes(const graph_value& weight) {
  for (const layout_use& reader : uses_through_layout(weight)) {
    const graph_node& node = *reader.at.node;
    const int rank = reader.value().rank();
    // Another call of a function may give its nodes another rank.
    if (!node.is(op::Transpose) || node.scope->root != weight.scope->root || rank <= 0 ||
        find_attribute(*node.proto, "perm") != nullptr) {
      continue;
    }
    set_attribute(*node.proto,
                  attribute("perm", permutation_of(node, static_cast<std::size_t>(rank))));
  }
}

/// The axis along which one scale is repeated. ONNX Runtime's optimiser corrupts or refuses a
/// DequantizeLinear with a lone scale that a shape operator follows, and TensorRT takes several
/// scales only along the output channels. Where there are none, the shortest axis costs least.
inline int axis_for_repeated_scale(const graph_value& weight, const integers& dims) {
  const std::optional<weight_axes> axes = axes_of(weight, dims);
  if (axes && axes->channel != no_axis) {
    const auto rearranges = [](const use& reader) { return !rearrangements_at(reader).empty(); };
    if (dims[static_cast<std::size_t>(axes->channel)] > 1 ||
        std::none_of(weight.uses.begin(), weight.uses.end(), rearranges)) {
      return axes->channel;
    }
  }
  const auto shortest = std::min_element(dims.begin(), dims.end(),
                                         [](auto a, auto b) { return a > 1 && (b <= 1 || a < b); });
  return static_cast<int>(shortest - dims.begin());
}

class weight_storer {
public:
  weight_storer(graph_index& index, weight& stored)
      : index_(index), weight_(stored), wide_(*stored.value),
        dims_(stored.narrow->dims.empty() ? stored.report.shape : stored.narrow->dims),
        build_(index, *wide_.scope, wide_.name), format_(stored.narrow->format) {}

  /// Returns the narrow value.
  graph_value* store(weight_form form) {
    // A subgraph's initializer may share a name with an outer value, but a node's output may not.
    const graph_scope* parent = wide_.scope->parent();
    if (parent != nullptr && parent->find(wide_.name) != nullptr) {
      index_.rename(wide_, index_.fresh_name(wide_.name));
    }
    graph_value* const narrow = move_tensor();
    if (form == weight_form::dequantize) {
      dequantize(narrow);
      spell_out_transposes(wide_);
    } else if (format_.scale != scaling::none) {
      const value_list factors{build_.cast(narrow, float32), broadcast_scales()};
      if (dims_ == weight_.report.shape) {
        finish("Mul", factors);
      } else {
        finish("Reshape",
               {build_.emit("Mul", factors), build_.ints("shape", weight_.report.shape)});
      }
    } else {
      build_.emit_as(&wide_, "Cast", {narrow}, {attribute("to", weight_.tensor.data_type())});
    }
    if (format_.scheme.is_integer) weight_.report.stays_narrow = false;
    return narrow;
  }

private:
  static constexpr int float32 = onnx::TensorProto::FLOAT;

  /// Puts the narrow tensor where the wide one was, under a new name.
  graph_value* move_tensor() {
    onnx::TensorProto tensor = narrow_tensor(index_, weight_);
    graph_value* const narrow = build_.value(element(tensor.data_type()).name);
    narrow->type = type_of(tensor);
    weight_.report.bytes_after = byte_count(tensor);
    if (graph_node* constant = wide_.producer) {
      graph_index::set_output(*constant, 0, narrow);
      set_constant(*constant, std::move(tensor));
      return narrow;
    }
    if (wide_.is_input) graph_index::add_input(*narrow, narrow->type); // as IR 3 demands
    index_.remove_input(wide_);
    index_.remove_initializer(wide_);
    index_.set_initializer(*narrow, std::move(tensor));
    return narrow;
  }

  /// Scaling is done in float32 whatever the weight's type: a scale may be too small for float16,
  /// and ONNX Runtime cannot multiply bfloat16.
  void finish(const char* op_type, const value_list& inputs,
              const attribute_list& attributes = {}) {
    const int type = weight_.tensor.data_type();
    if (type == float32) {
      build_.emit_as(&wide_, op_type, inputs, attributes);
    } else {
      build_.emit_as(&wide_, "Cast", {build_.emit(op_type, inputs, attributes)},
                     {attribute("to", type)});
    }
  }

  graph_value* constant(const char* role, int type, const integers& dims, payload values) {
    weight_.report.bytes_after += values.size;
    return build_.constant(role, type, dims, std::move(values));
  }

  [[nodiscard]] integers block_dims() const {
    integers dims = dims_;
    dims[format_.axis] =
        static_cast<std::int64_t>(format_.scheme.groups_across(std::size_t(dims[format_.axis])));
    return dims;
  }

  /// The scales, in a shape that Mul lines up with the weight.
  graph_value* broadcast_scales() {
    const payload values = weight_.narrow->scales;
    if (format_.scale == scaling::tensor) return constant("scale", float32, {}, values);
    const std::int64_t length = dims_[format_.axis];
    if (format_.scale == scaling::channel) {
      integers dims(dims_.size() - format_.axis, 1);
      dims.front() = length;
      return constant("scale", float32, dims, values);
    }
    if (scaling_of(format_.scheme) == scaling::channel) {
      return constant("scale", float32, block_dims(), values);
    }
    // Each position along the axis picks its block's scale, which serves a short last block too.
    graph_value* const positions = build_.emit("Range", {build_.scalar("start", std::int64_t{0}),
                                                         build_.scalar("length", length),
                                                         build_.scalar("step", std::int64_t{1})});
    graph_value* const size = build_.scalar("block", static_cast<std::int64_t>(format_.block_size));
    return build_.emit(
        "Gather",
        {constant("scale", float32, block_dims(), values), build_.emit("Div", {positions, size})},
        {attribute("axis", static_cast<int>(format_.axis))});
  }

  /// Always per axis or in blocks, with the axis and a zero point spelt out: the one shape that
  /// TensorRT reads as ONNX does and that ONNX Runtime's optimiser leaves whole.
  void dequantize(graph_value* narrow) {
    const bool has_one_scale = format_.scale == scaling::none || format_.scale == scaling::tensor;
    const int axis =
        has_one_scale ? axis_for_repeated_scale(wide_, dims_) : static_cast<int>(format_.axis);
    integers dims{dims_[static_cast<std::size_t>(axis)]};
    attribute_list attributes{attribute("axis", axis)};
    if (format_.scale == scaling::block) {
      dims = block_dims();
      attributes.push_back(attribute("block_size", static_cast<std::int64_t>(format_.block_size)));
    }
    const payload scales = has_one_scale ? repeated_scale(dims.front()) : weight_.narrow->scales;
    finish("DequantizeLinear",
           {narrow, constant("scale", float32, dims, scales),
            constant("zero_point", narrow->element_type(), dims,
                     payload_of_zeros(scales.size / sizeof(float)))},
           attributes);
  }

  [[nodiscard]] payload repeated_scale(std::int64_t count) const {
    const float scale = format_.scale == scaling::tensor
                            ? values_from<float>(weight_.narrow->scales.read_all()).front()
                            : 1;
    return payload_of(std::vector<float>(static_cast<std::size_t>(count), scale));
  }

  graph_index& index_;
  weight& weight_;
  graph_value& wide_;
  const integers& dims_;
  builder build_;
  const weight_format& format_;
};

} // namespace fewbits::rewriter::detail
