// Every change to an operator of the default domain after which a node would be invalid or would
// give another result. Changes that only add types, or attributes whose default is the old
// behaviour, need no entry.
#pragma once

#include <fewbits/onnx/opset/rewrites.hpp>

#include <cmath>
#include <string_view>
#include <vector>

namespace fewbits::rewriter::detail {

/// The newest opset whose changes are listed here.
constexpr int newest_reviewed_opset = 27;

struct operator_change {
  int opset;
  std::string_view op_types;
  void (*rewrite)(opset_step&);
  bool needs_types = false; // or ranks, which can differ between the calls of a function
};

/// In order of opset.
inline const std::vector<operator_change>& operator_changes() {
  using namespace rewrites;
  using s = opset_step;
  constexpr bool needs_types = true;
  static const std::vector<operator_change> changes{
      {2, "GlobalLpPool LpPool",
       [](s& step) {
         const float p = float_attribute(step.proto, "p", 2);
         if (!(p >= 0 && p < 1e6F) || std::floor(p) != p)
           step.refuse("its p is not a whole number");
         step.set("p", static_cast<int>(p));
       }},
      {2, "Pad",
       [](s& step) {
         step.set("pads", ints_attribute(step.proto, "paddings"));
         step.drop("paddings");
       }},
      {2, "Split",
       [](s& step) {
         if (step.node.input(1) == nullptr) return;
         // Only version 13 takes the sizes as an input again.
         if (step.target < 13) step.refuse("its sizes are an input");
         step.set_input(1, step.cast(step.input(1), onnx::TensorProto::INT64));
       }},
      {4, "Concat", [](s& step) { step.keep_default("axis", 1); }},
      {5, "Reshape",
       [](s& step) {
         step.move_to_input("shape", 1, true);
         step.drop("consumed_inputs");
       }},
      {6, "Cast", cast_6},
      {6, "Selu",
       [](s& step) {
         step.keep_default("alpha", 1.6732F);
         step.keep_default("gamma", 1.0507F);
       }},
      {6, "Tile", tile_6, needs_types},
      {6,
       "Abs Add BatchNormalization Ceil Clip Div Dropout Elu Exp Floor HardSigmoid "
       "InstanceNormalization LeakyRelu Log Max Mean Min Mul Neg PRelu Reciprocal Relu Selu "
       "Sigmoid "
       "Sqrt Sub Sum Tanh",
       [](s& step) { step.drop("consumed_inputs"); }},
      {7, "Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", broadcast_7, needs_types},
      {7, "BatchNormalization Dropout", [](s& step) { step.drop("is_test"); }},
      {7, "GRU LSTM RNN", [](s& step) { step.drop("output_sequence"); }},
      {7, "PRelu", prelu_7, needs_types},
      {7, "Upsample", upsample_7},
      {9, "BatchNormalization", batch_normalization_9},
      {9, "MeanVarianceNormalization", mean_variance_normalization_9},
      {9, "Upsample",
       [](s& step) {
         step.set_input(1, step.floats("scales", floats_attribute(step.proto, "scales")));
         step.drop("scales");
       }},
      {10, "Affine", affine_10, needs_types},
      {10, "Crop", crop_10},
      {10, "Dropout", dropout_10, needs_types},
      {10, "DynamicSlice", [](s& step) { step.proto.set_op_type("Slice"); }},
      {10, "ImageScaler", image_scaler_10, needs_types},
      {10, "ParametricSoftplus", [](s& step) { scaled_activation_10(step, "Softplus"); },
       needs_types},
      {10, "ScaledTanh", [](s& step) { scaled_activation_10(step, "Tanh"); }, needs_types},
      {10, "Scale",
       [](s& step) { step.become("Mul", {step.input(0), step.like_data("scale", 1)}); },
       needs_types},
      {10, "Slice",
       [](s& step) {
         if (!step.has("starts")) return; // it was a DynamicSlice or a Crop a moment ago
         step.move_to_input("starts", 1, true);
         step.move_to_input("ends", 2, true);
         step.move_to_input("axes", 3);
       }},
      {10, "TopK",
       [](s& step) {
         step.set_input(1, step.ints("k", {int_attribute(step.proto, "k", 0)}));
         step.drop("k");
       }},
      // An Upsample keeps its name through version 10 if it can, since it is known not to shrink.
      {10, "Upsample",
       [](s& step) {
         if (step.target == 10) step.proto.set_op_type("Resize");
       }},
      {11, "Clip", clip_11, needs_types},
      {11, "Pad", pad_11, needs_types},
      {11, "Resize Upsample",
       [](s& step) {
         resize_11(step, step.node.is("Upsample"));
         step.proto.set_op_type("Resize");
       }},
      {11, "Scatter", [](s& step) { step.proto.set_op_type("ScatterElements"); }},
      {12, "Dropout",
       [](s& step) {
         if (step.has("ratio")) {
           step.set_input(1, step.scalar("ratio", float_attribute(step.proto, "ratio", 0)));
         }
         step.drop("ratio");
       }},
      {13, "Erf", erf_13},
      {13, "Hardmax LogSoftmax Softmax", softmax_13, needs_types},
      {13, "MeanVarianceNormalization", spell_out_normalized_axes},
      {13, "ReduceSum Squeeze", [](s& step) { step.move_to_input("axes", 1); }},
      {13, "Split", [](s& step) { step.move_to_input("split", 1); }},
      {13, "Unsqueeze", [](s& step) { step.move_to_input("axes", 1, true); }},
      {14, "BatchNormalization", batch_normalization_14},
      {16, "RoiAlign",
       [](s& step) { step.set("coordinate_transformation_mode", "output_half_pixel"); }},
      {18, "MeanVarianceNormalization", spell_out_normalized_axes},
      {18,
       "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
       "ReduceSumSquare",
       [](s& step) { step.move_to_input("axes", 1); }},
      {18, "Split",
       [](s& step) {
         if (step.node.input(1) != nullptr) return;
         graph_index::set_inputs(step.node, {step.input(0)});
         step.set("num_outputs", step.proto.output_size());
       }},
      {19, "AveragePool", average_pool_19},
      {20, "DFT",
       [](s& step) {
         step.set_input(2, step.scalar("axis", int_attribute(step.proto, "axis", 1)));
         step.drop("axis");
       }},
      {20, "GridSample", grid_sample_20},
      {21, "GroupNormalization", group_normalization_21, needs_types},
      // Last, since it copies its body, and the copy has no types for other rewrites to use.
      {9, "Scan", scan_9},
  };
  return changes;
}

} // namespace fewbits::rewriter::detail
