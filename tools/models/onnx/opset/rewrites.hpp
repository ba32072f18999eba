// The rewrites that take more than moving or renaming an attribute. Each is named for the operator
// and the version that it reaches.
#pragma once

#include "step.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::rewrites {

inline void cast_6(opset_step& step) {
  onnx::TensorProto::DataType type{};
  if (!onnx::TensorProto::DataType_Parse(string_attribute(step.proto, "to", ""), &type)) {
    step.refuse("it names no known type");
  }
  step.set("to", static_cast<int>(type));
}

/// Tile-1 repeats one axis, and names it and the count in two float inputs.
inline void tile_6(opset_step& step) {
  const auto tiles = constant_floats(step.index, step.input(1));
  const auto axis = constant_floats(step.index, step.input(2));
  const int rank = step.input(0)->rank();
  constexpr float most_tiles = 1e15F;
  if (!tiles || !axis || tiles->size() != 1 || axis->size() != 1 ||
      !(axis->front() >= 0 && axis->front() < static_cast<float>(rank)) ||
      !(tiles->front() >= 0 && tiles->front() < most_tiles)) {
    step.refuse("its axis, its count or the rank of its input is unknown");
  }
  integers repeats(static_cast<std::size_t>(rank), 1);
  repeats[static_cast<std::size_t>(axis->front())] = static_cast<std::int64_t>(tiles->front());
  step.become("Tile", {step.input(0), step.ints("repeats", repeats)});
}

/// Lines the second input up with the first from `axis` on. NumPy's rule lines up the ends.
inline void align_second_input(opset_step& step, std::int64_t axis) {
  const int first = step.input(0)->rank();
  const int second = step.input(1)->rank();
  if (first < 0 || second < 0) step.refuse("the ranks of its inputs are unknown");
  if (axis < 0) axis += first;
  if (axis < 0 || axis > first) step.refuse("its axis is out of range");
  if (axis + second >= first) return;
  integers trailing(static_cast<std::size_t>(first - axis - second));
  std::iota(trailing.begin(), trailing.end(), second);
  step.set_input(1, step.emit("Unsqueeze", {step.input(1)}, {attribute("axes", trailing)}));
}

inline void broadcast_7(opset_step& step) {
  if (int_attribute(step.proto, "broadcast", 0) != 0 && step.has("axis")) {
    align_second_input(step, int_attribute(step.proto, "axis", 0));
  }
  step.drop("axis broadcast");
}

/// Until version 7, a list of slopes had one for each channel.
inline void prelu_7(opset_step& step) {
  if (step.input(1)->rank() == 1 && step.input(0)->rank() != 1) align_second_input(step, 1);
}

inline void upsample_7(opset_step& step) {
  step.set("scales", std::vector{1.F, 1.F, float_attribute(step.proto, "height_scale", 1),
                                 float_attribute(step.proto, "width_scale", 1)});
  if (string_attribute(step.proto, "mode", "") == "bilinear") step.set("mode", "linear");
  step.drop("height_scale width_scale");
}

/// With spatial=0, each position has statistics of its own, as if it were a channel.
inline void batch_normalization_9(opset_step& step) {
  const bool is_spatial = int_attribute(step.proto, "spatial", 1) != 0;
  step.drop("spatial");
  if (is_spatial) return;
  for (std::size_t slot = 1; slot < step.node.outputs.size(); ++slot) {
    graph_value* const statistic = step.node.output(slot);
    if (statistic == nullptr) continue;
    step.emit_as(
        statistic, "Reshape",
        {step.detach_output(step.node, slot, "flat"), step.emit("Shape", {step.input(1)})});
  }
  graph_value* const flat = step.ints("flat", {-1});
  for (std::size_t slot = 1; slot < step.node.inputs.size(); ++slot) {
    step.set_input(slot, step.emit("Reshape", {step.input(slot), flat}));
  }
  step.work_on_matrix(1);
}

/// Scan-8 has a batch axis that later versions lack, so the node becomes a Scan over that axis
/// whose body is the Scan over the sequence.
inline void scan_9(opset_step& step) {
  if (step.node.input(0) != nullptr) {
    step.refuse("with sequence_lens its outputs are partly undefined, which no later Scan allows");
  }
  // The body is about to be copied, and must not bring along a Scan that was replaced within it.
  bool is_nested = false;
  for_each_body(step.proto, [&is_nested](onnx::GraphProto& graph) {
    for_each_node(graph, [&is_nested](const auto& inner) { is_nested |= is_op(inner, op::Scan); });
  });
  if (is_nested) step.index.commit();
  const value_list inputs(step.node.inputs.begin() + 1, step.node.inputs.end());
  onnx::GraphProto body;
  body.set_name(step.index.fresh_name("scan_batch"));
  onnx::NodeProto& inner = *body.add_node();
  inner.set_op_type("Scan");
  *inner.mutable_attribute() = step.proto.attribute();
  for (auto& old : *inner.mutable_attribute()) {
    if (old.name() == "directions") old.set_name("scan_input_directions");
  }
  onnx::NodeProto outer;
  outer.set_op_type("Scan");
  outer.set_name(step.proto.name());
  for (const graph_value* input : inputs) {
    outer.add_input(input->name);
    inner.add_input(step.index.fresh_name(input->name + "_item"));
    body.add_input()->set_name(*inner.input().rbegin());
  }
  for (const std::string& output : step.proto.output()) {
    outer.add_output(output);
    inner.add_output(step.index.fresh_name(output + "_item"));
    body.add_output()->set_name(*inner.output().rbegin());
  }
  set_attribute(outer, attribute("num_scan_inputs", static_cast<std::int64_t>(inputs.size())));
  set_attribute(outer, attribute("body", std::move(body)));
  graph_scope& scope = *step.node.scope;
  step.index.remove(step.node);
  step.index.add_nodes(scope, {std::move(outer)});
}

/// The mask had the type of the data, and is now bool.
inline void dropout_10(opset_step& step) {
  graph_value* const mask = step.node.output(1);
  if (mask == nullptr) return;
  if (!mask->is_used()) {
    step.detach_output(step.node, 1, "mask");
    step.index.remove(*mask);
    return;
  }
  const int type = step.input(0)->element_type();
  if (!is_known_type(type)) step.refuse("the type of its mask is unknown");
  step.cast_as(mask, step.detach_output(step.node, 1, "mask"), type);
}

inline void clip_11(opset_step& step) {
  // The old defaults were float32's limits in any type, which is infinity in float16. The new ones
  // are the type's own.
  const int type = step.input(0)->element_type();
  const bool spell_out = type == onnx::TensorProto::DOUBLE || type == onnx::TensorProto::FLOAT16;
  constexpr float largest = std::numeric_limits<float>::max();
  if (spell_out || step.has("min")) step.set_input(1, step.like_data("min", -largest));
  if (spell_out || step.has("max")) step.set_input(2, step.like_data("max", largest));
  step.drop("min max");
}

inline void pad_11(opset_step& step) {
  step.move_to_input("pads", 1);
  if (float_attribute(step.proto, "value", 0) != 0) step.set_input(2, step.like_data("value", 0));
  step.drop("value");
}

/// Resize-10 has asymmetric coordinates. Its nearest neighbour lies below where it enlarges an
/// axis and above where it shrinks one, which later versions can only do in two steps.
inline void resize_11(opset_step& step) {
  const bool only_enlarges = step.node.is(op::Upsample);
  graph_value* const scales = step.input(1);
  graph_value* const roi = step.floats("roi", {});
  const auto known = constant_floats(step.index, scales);
  const auto may_have = [&known](auto is_such) {
    return !known || std::any_of(known->begin(), known->end(), is_such);
  };
  const bool is_nearest = string_attribute(step.proto, "mode", "nearest") == "nearest";
  const bool shrinks = !only_enlarges && may_have([](float scale) { return scale < 1; });
  const bool enlarges = may_have([](float scale) { return scale > 1; });
  step.proto.set_op_type("Resize");
  step.set("coordinate_transformation_mode", "asymmetric");
  if (is_nearest) step.set("nearest_mode", shrinks ? "ceil" : "floor");
  step.set_input(1, roi);
  step.set_input(2, scales);
  if (!is_nearest || !shrinks || !enlarges) return;

  graph_value* const one = step.scalar("one", 1.F);
  graph_value* const result = step.output(0);
  step.set_input(2, step.emit("Min", {scales, one}));
  step.emit_as(result, "Resize",
               {step.detach_output(step.node, 0, "shrunk"), roi, step.emit("Max", {scales, one})},
               {attribute("coordinate_transformation_mode", "asymmetric"),
                attribute("nearest_mode", "floor")});
}

/// Resize-11 had an empty tensor for whichever of the scales and the sizes was not given, where
/// later versions omit it. Its tf_half_pixel_for_nn put each coordinate half a pixel after
/// half_pixel's, which some ways of picking the nearest pixel can make up for.
inline void resize_13(opset_step& step) {
  if (const graph_value* sizes = step.node.input(3)) {
    const auto& dims = sizes->type.tensor_type().shape().dim();
    const bool is_empty = dims.size() == 1 && is_fixed(dims[0]) && dims[0].dim_value() == 0;
    step.set_input(is_empty ? 3 : 2, nullptr);
  }
  if (string_attribute(step.proto, "coordinate_transformation_mode", "") !=
      "tf_half_pixel_for_nn") {
    return;
  }
  const std::string rounding = string_attribute(step.proto, "nearest_mode", "round_prefer_floor");
  if (string_attribute(step.proto, "mode", "nearest") != "nearest" ||
      !is_listed(rounding, "floor round_prefer_floor")) {
    step.refuse("no later mode gives the pixels that tf_half_pixel_for_nn gives here");
  }
  step.set("coordinate_transformation_mode", "half_pixel");
  step.set("nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil");
}

/// Until version 13, these worked on all the axes from `axis` on, taken together.
inline void softmax_13(opset_step& step) {
  const std::int64_t axis = int_attribute(step.proto, "axis", 1);
  const int rank = step.input(0)->rank();
  if (axis != -1 && (rank <= 0 || axis != rank - 1)) step.work_on_matrix(axis);
  step.set("axis", -1);
}

/// Erf-9 took integers too.
inline void erf_13(opset_step& step) {
  const int type = step.input(0)->element_type();
  if (!is_known_type(type) || is_wide_float(type)) return;
  graph_value* const result = step.output(0);
  step.set_input(0, step.cast(step.input(0), onnx::TensorProto::FLOAT));
  step.cast_as(result, step.detach_output(step.node, 0, "float32"), type);
}

/// Training used to be asked for by having more than one output.
inline void batch_normalization_14(opset_step& step) {
  constexpr std::size_t outputs_in_training = 3;
  graph_node& node = step.node;
  const bool trains = std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                                  [](const graph_value* output) { return output != nullptr; });
  const std::size_t wanted = trains ? outputs_in_training : 1;
  while (node.outputs.size() > wanted) {
    graph_value* const saved = node.outputs.back();
    if (saved != nullptr && saved->is_used()) {
      step.refuse("its saved statistics are used, and each runtime has its own idea of them");
    }
    graph_index::set_output(node, node.outputs.size() - 1, nullptr);
    if (saved != nullptr) step.index.remove(*saved);
    node.outputs.pop_back();
    step.proto.mutable_output()->RemoveLast();
  }
  if (!trains) return;
  step.set("training_mode", 1);
  for (std::size_t slot = 1; slot < wanted; ++slot) {
    if (node.output(slot) == nullptr) step.detach_output(node, slot, "running");
  }
}

/// The function body of MeanVarianceNormalization hands the axes to a Constant, so onnx's checker
/// cannot do without them.
inline void spell_out_normalized_axes(opset_step& step) {
  step.keep_default("axes", integers{0, 2, 3});
}

inline void grid_sample_20(opset_step& step) {
  const std::string mode = string_attribute(step.proto, "mode", "");
  if (mode == "bilinear") step.set("mode", "linear");
  if (mode == "bicubic") step.set("mode", "cubic");
}

/// The scale and the bias were per group, and are now per channel.
inline void group_normalization_21(opset_step& step) {
  graph_value* const groups = step.ints("groups", {int_attribute(step.proto, "num_groups", 1)});
  graph_value* const channels =
      step.emit("Shape", {step.input(0)}, {attribute("start", 1), attribute("end", 2)});
  graph_value* const group_size = step.emit("Div", {channels, groups});
  graph_value* const column = step.ints("column", {-1, 1});
  graph_value* const flat = step.ints("flat", {-1});
  for (const std::size_t slot : {1U, 2U}) {
    graph_value* const per_group = step.emit("Reshape", {step.input(slot), column});
    step.set_input(slot,
                   step.emit("Reshape", {step.emit("Expand", {per_group, group_size}), flat}));
  }
  if (step.input(0)->element_type() == onnx::TensorProto::DOUBLE) {
    step.set("stash_type", int{onnx::TensorProto::DOUBLE});
  }
}

// Early exporters used experimental operators. ONNX Runtime has them up to opset 9.

inline void affine_10(opset_step& step) {
  graph_value* const scaled = step.emit("Mul", {step.input(0), step.like_data("alpha", 1)});
  step.become("Add", {scaled, step.like_data("beta", 0)});
}

/// alpha * f(beta * x)
inline void scaled_activation_10(opset_step& step, const char* activation) {
  graph_value* const scaled = step.emit("Mul", {step.input(0), step.like_data("beta", 1)});
  step.become("Mul", {step.emit(activation, {scaled}), step.like_data("alpha", 1)});
}

inline void image_scaler_10(opset_step& step) {
  graph_value* const scale = step.like_data("scale", 1);
  const std::vector<float> bias = floats_attribute(step.proto, "bias");
  if (bias.empty()) return step.become("Mul", {step.input(0), scale});
  const integers per_channel{static_cast<std::int64_t>(bias.size()), 1, 1};
  graph_value* const offsets =
      step.like_data(step.constant("bias", tensor_of(onnx::TensorProto::FLOAT, per_channel, bias)));
  step.become("Add", {step.emit("Mul", {step.input(0), scale}), offsets});
}

/// `border` is left, top, right, bottom; `scale`, if given, is the height and width to keep.
inline void crop_10(opset_step& step) {
  const integers border = ints_attribute(step.proto, "border");
  const integers size = ints_attribute(step.proto, "scale");
  const auto is_sane = [](std::int64_t n) {
    return n >= 0 && n <= std::numeric_limits<int>::max();
  };
  if (border.size() != 4 || (!size.empty() && size.size() != 2) ||
      !std::all_of(border.begin(), border.end(), is_sane) ||
      !std::all_of(size.begin(), size.end(), is_sane)) {
    step.refuse("its border or its scale is malformed");
  }
  const auto from_end = [](std::int64_t margin) {
    return margin == 0 ? std::numeric_limits<std::int64_t>::max() : -margin;
  };
  const integers ends = size.empty() ? integers{from_end(border[3]), from_end(border[2])}
                                     : integers{border[1] + size[0], border[0] + size[1]};
  step.become("Slice", {step.input(0), step.ints("starts", {border[1], border[0]}),
                        step.ints("ends", ends), step.ints("axes", {2, 3})});
}

inline void mean_variance_normalization_9(opset_step& step) {
  const bool across_channels = int_attribute(step.proto, "across_channels", 0) != 0;
  const bool normalize_variance = int_attribute(step.proto, "normalize_variance", 1) != 0;
  const integers axes = across_channels ? integers{0, 1, 2, 3} : integers{0, 2, 3};
  step.drop("across_channels normalize_variance");
  if (normalize_variance) return step.set("axes", axes);
  step.become("Sub",
              {step.input(0), step.emit("ReduceMean", {step.input(0)}, {attribute("axes", axes)})});
}

} // namespace fewbits::rewriter::detail::rewrites
