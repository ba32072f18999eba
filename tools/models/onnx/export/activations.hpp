// Finds how a model quantises the activations around a product, in Q/DQ nodes or in QLinear ones.
//
//     DQ -> product -> bias, norm, ReLU -> Q [-> DQ -> bias, norm, ReLU -> Q]...
#pragma once

#include "../../weights/export/quantized_layer.hpp"
#include "../graph/keep.hpp"
#include "readers.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

inline bool quantizes(const graph_node& node) {
  return node.is(op::QuantizeLinear, op::ms_QuantizeLinear);
}

inline bool dequantizes(const graph_node& node) {
  return node.is(op::DequantizeLinear, op::ms_DequantizeLinear);
}

/// Whether it gives the same before rounding as after.
inline bool only_picks(const graph_node& node) {
  return (node.has(trait::rearranges) && !node.is(op::Cast, op::CastLike)) || node.is(op::MaxPool);
}

/// The values of a constant, which may be stored quantised, in the order in which they are stored.
inline std::optional<std::vector<float>> restored_floats(const graph_value* value) {
  constexpr std::size_t most_steps = 8;
  std::vector<const graph_value*> way;
  for (; value != nullptr && !value->is_stored() && way.size() != most_steps;
       value = value->producer != nullptr ? value->producer->input(0) : nullptr) {
    way.push_back(value);
  }
  const std::optional<onnx::TensorProto> tensor =
      value != nullptr ? stored_tensor(*value) : std::nullopt;
  if (!tensor || !scheme_for(tensor->data_type()) || element_count(*tensor) == 0)
    return std::nullopt;
  trail now{value,
            {tensor->data_type(), value->scope->index->source().payloads->values_of(*tensor)},
            row_major_axes({tensor->dims().begin(), tensor->dims().end()})};
  for (auto next = way.rbegin(); next != way.rend(); now.value = *next++) {
    if (!now.pass({(*next)->producer, 0}, **next) || !now.is_whole) return std::nullopt;
  }
  const std::optional<dtype> number = element(now.parts.type).number;
  if (number && !now.parts.scales) return floats_in({now.parts.elements, *number});
  const std::optional<stored_matrices> stored = matrices_of(now.parts, element_count(*tensor));
  if (!stored) return std::nullopt;
  return floats_in(
      {decoded_payload(std::make_shared<const stored_matrices>(*stored), dtype::float32),
       dtype::float32});
}

inline std::optional<float> restored_float(const graph_value* value) {
  const std::optional<std::vector<float>> values = restored_floats(value);
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

/// The scale at a slot and the zero point after it, if they are one pair for integers of 8 bits.
inline std::optional<activation_format> format_at(const graph_node& node, std::size_t slot,
                                                  const graph_value* integers) {
  const graph_value* const zero = node.input(slot + 1);
  const graph_value* const typed = zero != nullptr ? zero : integers;
  const int type = typed != nullptr ? typed->element_type() : 0;
  const std::optional<float> scale = restored_float(node.input(slot));
  const std::optional<float> point = zero != nullptr ? restored_float(zero) : 0.0F;
  if (!scale || !point || !(*scale > 0) || std::isinf(*scale) ||
      (type != data_type::INT8 && type != data_type::UINT8)) {
    return std::nullopt;
  }
  return activation_format{*scale, int(*point) - (type == data_type::UINT8 ? 128 : 0)};
}

/// The node that restores a product's operand from integers, if there is one.
inline const graph_node* dequantizer_before(const graph_node& product) {
  const graph_node* maker = product.input(0) != nullptr ? product.input(0)->producer : nullptr;
  while (maker != nullptr && (only_picks(*maker) || maker->is(op::Relu)) &&
         maker->input(0) != nullptr) {
    maker = maker->input(0)->producer;
  }
  return maker != nullptr && dequantizes(*maker) ? maker : nullptr;
}

/// Whether a weight meets activations that have fixed scales here.
inline bool meets_quantized_activations(const use& at) {
  if (at.node->is(op::QLinearMatMul, op::QLinearConv, op::ms_QGemm)) return at.slot == 3;
  return at.slot == 1 && at.node->is(op::MatMul, op::Gemm, op::Conv, op::ConvTranspose) &&
         dequantizer_before(*at.node) != nullptr;
}

class layer_finder {
public:
  /// For a use that `meets_quantized_activations`.
  layer_finder(graph_node& product, const arrangement& order)
      : product_(product), last_(&product), channels_(length_of(order.rows)),
        axes_after_(
            product.is(op::Conv, op::ConvTranspose, op::QLinearConv) ? order.shape.size() - 2 : 0),
        is_batch_(axes_after_ == 0 && order.shape.size() != 2) {}

  /// Nothing if something is not understood.
  std::optional<quantized_layer> run() && {
    rounding_stage stage(channels_);
    stage.gains.assign(channels_, float_attribute(*product_.proto, "alpha", 1));
    if (is_batch_ || !(is_qlinear(product_) ? start_qlinear(stage) : start_dequantized(stage)))
      return std::nullopt;
    if (stage.output) {
      last_ = with_integer_limits(product_, stage);
    } else {
      follow_floats(stage);
    }
    layer_.stages.push_back(std::move(stage));
    constexpr std::size_t most_stages = 4;
    while (layer_.stages.back().output && layer_.stages.size() != most_stages &&
           add_later_stage()) {
    }
    layer_.first_node = label_of(product_);
    layer_.last_node = label_of(*last_);
    return std::move(layer_);
  }

private:
  bool start_dequantized(rounding_stage& stage) {
    const graph_node& before = *dequantizer_before(product_);
    if (!take_input(format_at(before, 1, before.input(0)))) return false;
    if (!product_.has(trait::adds_bias) || product_.input(2) == nullptr) return true;
    const auto bias = axes_after_ != 0 ? listed(product_.input(2)) : broadcast(product_.input(2));
    for (std::size_t c = 0; bias && c != channels_; ++c) {
      stage.offsets[c] = double((*bias)[c]) * float_attribute(*product_.proto, "beta", 1);
    }
    return bias.has_value();
  }

  bool start_qlinear(rounding_stage& stage) {
    const bool is_gemm = product_.is(op::ms_QGemm);
    const std::size_t bias_slot = is_gemm ? 6 : 8, output_slot = is_gemm ? 7 : 6;
    if (product_.input(bias_slot) != nullptr) {
      const std::optional<operand> bias = operand_at({&product_, bias_slot});
      if (!bias || bias->type != data_type::INT32 || bias->count() != channels_ ||
          (is_gemm && bias->dims.back() != std::int64_t(channels_))) {
        return false;
      }
      layer_.sum_offsets = values_from<std::int32_t>(bias->bytes.read_all());
    }
    stage.output = format_at(product_, output_slot, product_.output(0));
    return take_input(format_at(product_, 1, product_.input(0))) &&
           (stage.output || product_.input(output_slot) == nullptr);
  }

  bool take_input(const std::optional<activation_format>& format) {
    if (format) layer_.input = *format;
    return format.has_value();
  }

  /// The one node that reads a node's result, past Casts that change nothing.
  static std::optional<use> next_after(const graph_node* node) {
    while (true) {
      const graph_value* const result = node->output(0);
      if (result == nullptr || result->is_output()) return std::nullopt;
      std::optional<use> found;
      for (const use& reader : result->uses) {
        if (reader.node->has(trait::reads_shape)) continue;
        if (found) return std::nullopt;
        found = reader;
      }
      const bool is_idle = found && found->node->is(op::Cast, op::Identity) &&
                           found->node->output(0) != nullptr &&
                           found->node->output(0)->element_type() == result->element_type();
      if (!is_idle) return found;
      node = found->node;
    }
  }

  /// Takes in the arithmetic after the last node, and the rounding after that if there is one.
  void follow_floats(rounding_stage& stage) {
    std::optional<use> next = next_after(last_);
    for (; next && take_in(*next, stage); next = next_after(last_)) last_ = next->node;
    const bool is_direct = next && quantizes(*next->node);
    while (next && next->slot == 0 && only_picks(*next->node)) next = next_after(next->node);
    if (!next || next->slot != 0 || !quantizes(*next->node)) return;
    stage.output = format_at(*next->node, 1, next->node->output(0));
    if (!stage.output) return;
    const graph_node* const end = with_integer_limits(*next->node, stage);
    if (is_direct) last_ = end;
  }

  /// Takes in a Clip of the integers that a node gives, as for fewer than 8 bits. Returns the last.
  static const graph_node* with_integer_limits(const graph_node& node, rounding_stage& stage) {
    const std::optional<use> next = next_after(&node);
    rounding_stage codes(0);
    if (!next || next->slot != 0 || !next->node->is(op::Clip) || !take_limits(*next->node, codes))
      return &node;
    const int lift = node.output(0)->element_type() == data_type::UINT8 ? 128 : 0;
    const auto value = [&](double code) {
      return (code - lift - stage.output->zero_point) * stage.output->scale;
    };
    stage.limit_to(value(codes.lowest), value(codes.highest));
    return next->node;
  }

  bool add_later_stage() {
    const std::optional<use> next = next_after(last_);
    if (!next) return false;
    const graph_node *const before = last_, &node = *next->node;
    const bool is_sum =
        node.proto->op_type() == "QLinearAdd" && (next->slot == 0 || next->slot == 3);
    if (!is_sum && !(dequantizes(node) && next->slot == 0)) return false;
    const auto seen = format_at(node, next->slot + 1, node.input(next->slot)),
               made = layer_.stages.back().output;
    if (!seen || !made || seen->scale != made->scale || seen->zero_point != made->zero_point)
      return false;
    rounding_stage stage(channels_);
    last_ = &node;
    if (is_sum) {
      const std::size_t slot = 3 - next->slot;
      const auto codes = broadcast(node.input(slot));
      const auto format = format_at(node, slot + 1, node.input(slot));
      const int lift = codes && node.input(slot)->element_type() == data_type::UINT8 ? 128 : 0;
      for (std::size_t c = 0; codes && format && c != channels_; ++c) {
        stage.offsets[c] = (double((*codes)[c]) - lift - format->zero_point) * format->scale;
      }
      if (codes && format) stage.output = format_at(node, 6, node.output(0));
      if (stage.output) last_ = with_integer_limits(node, stage);
    } else {
      const std::optional<use> first = next_after(&node);
      if (first && !only_picks(*first->node)) follow_floats(stage);
    }
    // A bias is worth results in 32 bits, and a ReLU alone is not.
    if (!stage.output && (is_sum || stage.offsets == rounding_stage(channels_).offsets)) {
      last_ = before;
      return false;
    }
    layer_.stages.push_back(std::move(stage));
    return true;
  }

  bool take_in(const use& at, rounding_stage& stage) const {
    const graph_node& node = *at.node;
    if (node.is(op::Relu, op::Clip)) return at.slot == 0 && take_limits(node, stage);
    if (std::isfinite(stage.lowest) || std::isfinite(stage.highest)) return false;
    const auto apply = [&stage](std::size_t c, double gain, double offset) {
      stage.gains[c] *= gain;
      stage.offsets[c] = stage.offsets[c] * gain + offset;
    };
    if (node.is(op::Add, op::Mul)) {
      const auto other = broadcast(node.input(other_of(at).slot));
      for (std::size_t c = 0; other && c != channels_; ++c) {
        node.is(op::Add) ? apply(c, 1, (*other)[c]) : apply(c, (*other)[c], 0);
      }
      return other.has_value();
    }
    if (!node.is(op::BatchNormalization) || at.slot != 0 || node.outputs.size() != 1 ||
        node.input(0)->rank() != int(axes_after_) + 2) {
      return false;
    }
    const auto gain = listed(node.input(1)), shift = listed(node.input(2)),
               mean = listed(node.input(3)), variance = listed(node.input(4));
    if (!gain || !shift || !mean || !variance) return false;
    for (std::size_t c = 0; c != channels_; ++c) {
      const double factor = (*gain)[c] / std::sqrt(double((*variance)[c]) +
                                                   float_attribute(*node.proto, "epsilon", 1e-5F));
      apply(c, factor, (*shift)[c] - (*mean)[c] * factor);
    }
    return true;
  }

  static bool take_limits(const graph_node& node, rounding_stage& stage) {
    constexpr float none = std::numeric_limits<float>::infinity();
    const auto limit = [&node](std::size_t slot, const char* name, float otherwise) {
      return node.input(slot) != nullptr ? restored_float(node.input(slot))
                                         : float_attribute(*node.proto, name, otherwise);
    };
    const std::optional<float> low = limit(1, "min", node.is(op::Relu) ? 0 : -none),
                               high = limit(2, "max", none);
    if (!low || !high || !(*low <= *high)) return false;
    stage.limit_to(*low, *high);
    return true;
  }

  /// A constant with one value for each channel.
  [[nodiscard]] std::optional<std::vector<float>> listed(const graph_value* constant) const {
    std::optional<std::vector<float>> values = restored_floats(constant);
    return values && values->size() == channels_ ? values : std::nullopt;
  }

  /// The same, for one that is broadcast over the results.
  [[nodiscard]] std::optional<std::vector<float>> broadcast(const graph_value* constant) const {
    if (const std::optional<float> one = restored_float(constant))
      return std::vector(channels_, *one);
    const integers dims =
        constant != nullptr ? known_dims(*constant).value_or(integers()) : integers();
    const bool is_along =
        dims.size() > axes_after_ && dims[dims.size() - 1 - axes_after_] == std::int64_t(channels_);
    return is_along ? listed(constant) : std::nullopt;
  }

  graph_node& product_;
  const graph_node* last_;
  std::size_t channels_, axes_after_; ///< The channels' axis has so many after it.
  bool is_batch_;                     ///< Of matrices.
  quantized_layer layer_{};
};

} // namespace fewbits::rewriter::detail::exporting
