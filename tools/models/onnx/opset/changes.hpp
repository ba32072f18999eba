// Every change to an operator of the default domain after which a node would be invalid or would
// give another result. Changes that only add types, or attributes whose default is the old
// behaviour, need no entry.
#pragma once

#include "raise.hpp"
#include "rewrites.hpp"

#include <cmath>
#include <vector>

namespace fewbits::rewriter::detail {

struct operator_change {
  int opset;
  std::vector<op> operators;
  void (*rewrite)(opset_step&);
  bool needs_types = false; // or ranks, which can differ between the calls of a function
};

/// In order of opset, but for the last.
inline const std::vector<operator_change>& operator_changes() {
  using namespace rewrites;
  using s = opset_step;
  constexpr bool needs_types = true;
  // clang-format off
  static const std::vector<operator_change> changes{
      {2, {op::GlobalLpPool, op::LpPool},
       [](s& step) {
         const float p = float_attribute(step.proto, "p", 2);
         if (!(p >= 0 && p < 1e6F) || std::floor(p) != p) {
           step.refuse("its p is not a whole number");
         }
         step.set("p", static_cast<int>(p));
         if (step.node.is(op::LpPool) && !step.has("kernel_shape")) {
           step.refuse("it has no kernel_shape");
         }
       }},
      {2, {op::Pad},
       [](s& step) {
         step.set("pads", ints_attribute(step.proto, "paddings"));
         step.drop("paddings");
       }},
      {2, {op::Split},
       [](s& step) {
         if (step.node.input(1) == nullptr) {
           return graph_index::set_inputs(step.node, {step.input(0)});
         }
         // Only version 13 takes the sizes as an input again.
         if (step.target < 13) step.refuse("its sizes are an input");
         step.set_input(1, step.cast(step.input(1), onnx::TensorProto::INT64));
       }},
      {4, {op::Concat}, [](s& step) { step.keep_default("axis", 1); }},
      {5, {op::Reshape},
       [](s& step) {
         step.move_to_input("shape", 1);
         step.drop("consumed_inputs");
       }},
      {6, {op::Cast}, cast_6},
      {6, {op::Selu},
       [](s& step) {
         step.keep_default("alpha", 1.6732F);
         step.keep_default("gamma", 1.0507F);
       }},
      {6, {op::Tile}, tile_6, needs_types},
      {6,
       {op::Abs, op::Add, op::BatchNormalization, op::Ceil, op::Clip, op::Div, op::Dropout, op::Elu,
        op::Exp, op::Floor, op::HardSigmoid, op::InstanceNormalization, op::LeakyRelu, op::Log,
        op::Max, op::Mean, op::Min, op::Mul, op::Neg, op::PRelu, op::Reciprocal, op::Relu, op::Selu,
        op::Sigmoid, op::Sqrt, op::Sub, op::Sum, op::Tanh},
       [](s& step) { step.drop("consumed_inputs"); }},
      {7,
       {op::Add, op::And, op::Div, op::Equal, op::Gemm, op::Greater, op::Less, op::Mul, op::Or,
        op::Pow, op::Sub, op::Xor},
       broadcast_7, needs_types},
      {7, {op::BatchNormalization, op::Dropout}, [](s& step) { step.drop("is_test"); }},
      {7, {op::GRU, op::LSTM, op::RNN}, [](s& step) { step.drop("output_sequence"); }},
      {7, {op::PRelu}, prelu_7, needs_types},
      {7, {op::Upsample}, upsample_7},
      {9, {op::BatchNormalization}, batch_normalization_9},
      {9, {op::MeanVarianceNormalization}, mean_variance_normalization_9},
      {9, {op::Upsample},
       [](s& step) {
         step.set_input(1, step.floats("scales", floats_attribute(step.proto, "scales")));
         step.drop("scales");
       }},
      {10, {op::Affine}, affine_10, needs_types},
      {10, {op::Crop}, crop_10},
      {10, {op::Dropout}, dropout_10, needs_types},
      {10, {op::DynamicSlice}, [](s& step) { step.proto.set_op_type("Slice"); }},
      {10, {op::ImageScaler}, image_scaler_10, needs_types},
      {10, {op::ParametricSoftplus}, [](s& step) { scaled_activation_10(step, "Softplus"); },
       needs_types},
      {10, {op::ScaledTanh}, [](s& step) { scaled_activation_10(step, "Tanh"); }, needs_types},
      {10, {op::Scale},
       [](s& step) { step.become("Mul", {step.input(0), step.like_data("scale", 1)}); },
       needs_types},
      {10, {op::Slice},
       [](s& step) {
         if (!step.has("starts")) return; // a row above made it of a DynamicSlice or a Crop
         step.move_to_input("starts", 1);
         step.move_to_input("ends", 2);
         step.move_to_optional_input("axes", 3);
       }},
      {10, {op::TopK},
       [](s& step) {
         step.set_input(1, step.ints("k", {int_attribute(step.proto, "k", 0)}));
         step.drop("k");
       }},
      // An Upsample keeps its name through version 10 if it can, since it is known not to shrink.
      {10, {op::Upsample},
       [](s& step) {
         if (step.target == 10) step.proto.set_op_type("Resize");
       }},
      {11, {op::Clip}, clip_11, needs_types},
      {11, {op::Pad}, pad_11, needs_types},
      {11, {op::Resize, op::Upsample}, resize_11},
      {11, {op::Scatter}, [](s& step) { step.proto.set_op_type("ScatterElements"); }},
      {12, {op::Dropout},
       [](s& step) {
         if (step.has("ratio")) {
           step.set_input(1, step.scalar("ratio", float_attribute(step.proto, "ratio", 0)));
         }
         step.drop("ratio");
       }},
      {13, {op::Erf}, erf_13},
      {13, {op::Hardmax, op::LogSoftmax, op::Softmax}, softmax_13, needs_types},
      {13, {op::MeanVarianceNormalization}, spell_out_normalized_axes},
      {13, {op::ReduceSum, op::Squeeze}, [](s& step) { step.move_to_optional_input("axes", 1); }},
      {13, {op::Resize}, resize_13, needs_types},
      {13, {op::Split}, [](s& step) { step.move_to_optional_input("split", 1); }},
      {13, {op::Unsqueeze}, [](s& step) { step.move_to_input("axes", 1); }},
      {14, {op::BatchNormalization}, batch_normalization_14},
      {16, {op::RoiAlign},
       [](s& step) { step.set("coordinate_transformation_mode", "output_half_pixel"); }},
      {18, {op::MeanVarianceNormalization}, spell_out_normalized_axes},
      {18,
       {op::ReduceL1, op::ReduceL2, op::ReduceLogSum, op::ReduceLogSumExp, op::ReduceMax,
        op::ReduceMean, op::ReduceMin, op::ReduceProd, op::ReduceSumSquare},
       [](s& step) { step.move_to_optional_input("axes", 1); }},
      {18, {op::Split},
       [](s& step) {
         if (step.node.input(1) != nullptr) return;
         graph_index::set_inputs(step.node, {step.input(0)});
         step.set("num_outputs", step.proto.output_size());
       }},
      {20, {op::DFT},
       [](s& step) {
         step.set_input(2, step.scalar("axis", int_attribute(step.proto, "axis", 1)));
         step.drop("axis");
       }},
      {20, {op::GridSample}, grid_sample_20},
      {21, {op::GroupNormalization}, group_normalization_21, needs_types},
      // Last, since it copies its body, and the copy has no types for other rewrites to use.
      {9, {op::Scan}, scan_9},
  };
  // clang-format on
  return changes;
}

} // namespace fewbits::rewriter::detail
