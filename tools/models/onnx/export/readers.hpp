// The operators that read a weight as a matrix: which of its axes are rows, and which scales they
// bring.
#pragma once

#include "../graph/layers.hpp"
#include "packed.hpp"
#include "trail.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

/// One way in which a weight is read.
struct reading {
  arrangement order;
  weight_parts parts;
  const graph_node* node = nullptr;
  std::optional<stored_matrices> matrices{}; ///< Unset for floats with no scales.
  std::vector<use> uses{};                   ///< Where all of it is read so.
};

constexpr std::size_t no_slot = ~std::size_t{0};

/// Where an operator on integers has a weight, and that weight's scales and zero points.
struct integer_operand {
  op reader;
  std::size_t slot, scales, zero_points;
};

inline constexpr std::array<integer_operand, 13> integer_operands{{
    {op::QLinearMatMul, 0, 1, 2},
    {op::QLinearMatMul, 3, 4, 5},
    {op::QLinearConv, 3, 4, 5},
    {op::MatMulInteger, 0, no_slot, 2},
    {op::MatMulInteger, 1, no_slot, 3},
    {op::ConvInteger, 1, no_slot, 3},
    {op::ms_QGemm, 0, 1, 2},
    {op::ms_QGemm, 3, 4, 5},
    {op::ms_DynamicQuantizeMatMul, 1, 2, 3},
    {op::ms_MatMulIntegerToFloat, 1, 3, 5},
    {op::ms_QAttention, 1, 4, 7},
    {op::ms_DynamicQuantizeLSTM, 1, 8, 9},
    {op::ms_DynamicQuantizeLSTM, 2, 10, 11},
}};

inline const integer_operand* integer_operand_at(const use& at) {
  for (const integer_operand& known : integer_operands) {
    if (known.slot == at.slot && at.node->is(known.reader)) return &known;
  }
  return nullptr;
}

/// QLinearAdd and its kin in ONNX Runtime, as well as the standard ones.
inline bool is_qlinear(const graph_node& node) {
  return node.is(op::ms_QGemm) || node.proto->op_type().rfind("QLinear", 0) == 0;
}

/// Whether a float at this input is a scale or a zero point, of a weight or of an activation.
inline bool is_scale_slot(const use& at) {
  const graph_node& node = *at.node;
  if (node.is(op::QuantizeLinear, op::DequantizeLinear, op::ms_QuantizeLinear,
              op::ms_DequantizeLinear)) {
    return at.slot != 0;
  }
  if (node.is(op::ms_MatMulNBits, op::ms_GatherBlockQuantized, op::ms_MatMulBnb4,
              op::ms_MatMulIntegerToFloat)) {
    return at.slot == 2 || at.slot == 3;
  }
  return node.is(op::ms_QEmbedLayerNormalization) ? at.slot >= 8 : is_qlinear(node);
}

inline bool is_factor_slot(const use& at) {
  return is_factor(at) || (at.node->is(op::ms_MatMulNBits) && at.slot == 1) ||
         integer_operand_at(at) != nullptr;
}

inline std::vector<int> axes_but(const trail& weight, int one, int another = no_axis) {
  std::vector<int> rest;
  for (int axis = 0; axis < static_cast<int>(weight.axes.size()); ++axis) {
    if (axis != one && axis != another) rest.push_back(axis);
  }
  return rest;
}

/// A kernel, or a table.
inline reading along(const trail& weight, int axis) {
  return {weight.arranged({axis}, axes_but(weight, axis)), weight.parts};
}

/// Matrices, one after another.
inline reading stacked(const trail& weight, weight_axes axes) {
  std::vector<int> rows = axes_but(weight, axes.channel, axes.summed);
  rows.push_back(axes.channel);
  return {weight.arranged(rows, {axes.summed}), weight.parts};
}

/// The kernel is [groups * inputs, outputs, ...], for so many inputs and outputs in a group.
inline std::optional<reading> read_by_conv_transpose(trail weight, const graph_node& node) {
  const std::int64_t groups = int_attribute(*node.proto, "group", 1);
  integers dims = lengths_of(weight.axes);
  if (groups <= 0 || dims[0] % groups != 0) return std::nullopt;
  dims[0] /= groups;
  dims.insert(dims.begin(), groups);
  if (!weight.reshape(dims)) return std::nullopt;
  weight.axes[2] = flattened({weight.axes[0], weight.axes[2]});
  weight.axes.erase(weight.axes.begin());
  return along(weight, 1);
}

inline std::optional<reading> read_by_einsum(const trail& weight, const use& at) {
  std::optional<einsum_axes> axes = einsum_axes_at(at, static_cast<int>(weight.axes.size()));
  if (!axes) return std::nullopt;
  axes->batch.insert(axes->batch.end(), axes->outputs.begin(), axes->outputs.end());
  return reading{weight.arranged(axes->batch, axes->summed), weight.parts};
}

/// The scale of a weight in Cast(product of integers) * (input's scale * weight's scale), however
/// that is bracketed.
inline std::optional<operand> scale_after(const graph_node& cast) {
  std::optional<use> product = only_use(cast, op::Mul);
  for (int step = 0; step < 2 && product; ++step, product = only_use(*product->node, op::Mul)) {
    const use factor = other_of(*product);
    if (std::optional<operand> found = operand_at(factor)) return found;
    if (graph_node* const both = made_by(factor.node->input(factor.slot), op::Mul)) {
      const std::optional<operand> first = operand_at({both, 0}), second = operand_at({both, 1});
      // Of two that are constant, the input's has one value, and comes first by custom.
      return first && (!second || first->count() > second->count()) ? first : second;
    }
  }
  return std::nullopt;
}

/// The last of the Adds that give a product of integers its bias, or else the product.
inline const graph_node& with_bias(const graph_node& product) {
  const graph_node* last = &product;
  while (const std::optional<use> sum = only_use(*last, op::Add)) last = sum->node;
  return *last;
}

/// Whether all that is computed from a node's results is known to be integers.
inline bool stays_integer(const graph_node& start) {
  std::vector<const graph_node*> pending{&start};
  std::unordered_set<const graph_node*> seen;
  while (!pending.empty()) {
    const graph_node& node = *pending.back();
    pending.pop_back();
    for (const graph_value* result : node.outputs) {
      if (result == nullptr) continue;
      const int type = result->element_type();
      if (type == data_type::UNDEFINED || element(type).number) return false;
      for (const use& at : result->uses) {
        if (seen.insert(at.node).second) pending.push_back(at.node);
      }
    }
  }
  return true;
}

inline std::optional<reading> read_as_integers(trail weight, const use& at,
                                               const integer_operand& slots) {
  graph_node& node = *at.node;
  const std::size_t rank = weight.axes.size();
  const bool is_kernel = node.is(op::QLinearConv, op::ConvInteger);
  const weight_axes axes =
      is_kernel ? weight_axes{0, 1} : factor_axes(node, at.slot != 0, static_cast<int>(rank));
  std::optional<operand> scales = operand_at({&node, slots.scales});
  if (slots.scales != no_slot && !scales) return std::nullopt;
  if (slots.scales == no_slot && !stays_integer(node)) {
    const std::optional<use> cast = only_use(with_bias(node), op::Cast);
    if (cast) scales = scale_after(*cast->node);
    if (!scales) return std::nullopt;
    // It is broadcast over the result, which has a batch where a kernel has its outputs.
    integers& dims = scales->dims;
    if (dims.size() < rank) dims.insert(dims.begin(), rank - dims.size(), 1);
    if (is_kernel) std::swap(dims[0], dims[1]);
    const auto outputs = dims[dims.size() - rank + std::size_t(axes.channel)];
    if (scales->count() != std::uint64_t(outputs)) return std::nullopt;
  }
  const bool is_recurrent = node.is(op::ms_DynamicQuantizeLSTM) && rank == 3;
  // Its scales are [directions] or [directions, outputs].
  if (is_recurrent) std::swap(weight.axes[0], weight.axes[1]);
  const int listed = is_recurrent ? 1 : axes.channel;
  if (!weight.take(scales, {&node, slots.zero_points}, {std::size_t(listed)})) return std::nullopt;
  if (is_recurrent) std::swap(weight.axes[0], weight.axes[1]);
  return is_kernel ? along(weight, 0) : stacked(weight, axes);
}

/// For MatMulNBits, and GatherBlockQuantized on bytes. Only the first `columns` count.
inline std::optional<reading> read_as_packed(const trail& weight, graph_node& node,
                                             const packed_rows& shape, std::int64_t columns) {
  const std::optional<operand> scales = operand_at({&node, 2}), zeros = operand_at({&node, 3});
  if (!weight.is_packed_as_stored() || !scales || (!zeros && node.input(3) != nullptr) ||
      node.input(4) != nullptr || int_attribute(*node.proto, "weight_prepacked", 0) != 0) {
    return std::nullopt;
  }
  std::optional<stored_matrices> matrices =
      matrices_of(shape, weight.parts.elements, *scales, zeros);
  if (!matrices) return std::nullopt;
  matrices->view = matrices->view.part(0, matrices->view.rows(), 0, std::size_t(columns));
  reading made{arrangement::as_stored({shape.rows, columns}), weight.parts, &node, matrices};
  made.parts.scales = spread{*scales};
  return made;
}

inline std::optional<reading> read_by_block_lookup(trail weight, graph_node& node) {
  constexpr std::int64_t usual_block = 128;
  const std::size_t rank = weight.axes.size();
  const std::size_t axis = axis_attribute(node, "gather_axis", 0, rank);
  if (axis == rank) return std::nullopt;
  if (weight.parts.type != data_type::UINT8) {
    if (!weight.take_linear(node, 2, "quantize_axis", usual_block)) return std::nullopt;
    return along(weight, static_cast<int>(axis));
  }
  const std::int64_t bits = int_attribute(*node.proto, "bits", 4);
  if (rank != 2 || axis != 0 || axis_attribute(node, "quantize_axis", 1, rank) != 1 || bits <= 0) {
    return std::nullopt;
  }
  const integers dims = lengths_of(weight.axes);
  const packed_rows shape{dims[0], dims[1] * 8 / bits,
                          int_attribute(*node.proto, "block_size", usual_block), bits, false};
  // A Slice takes off the padding.
  const std::optional<use> slice = only_use(node, op::Slice);
  const bool trims = slice && lone_integer(*slice->node, 1) == 0 &&
                     lone_integer(*slice->node, 3) == -1 && slice->node->input(4) == nullptr;
  const std::int64_t end = trims ? lone_integer(*slice->node, 2).value_or(0) : 0;
  return read_as_packed(weight, node, shape, end > 0 && end < shape.columns ? end : shape.columns);
}

inline std::optional<reading> read_as_codebook(const trail& weight, graph_node& node) {
  const auto number = [&node](const char* name) { return int_attribute(*node.proto, name, 0); };
  const std::optional<operand> scales = operand_at({&node, 2});
  if (!weight.is_packed_as_stored() || !scales || int_attribute(*node.proto, "transB", 1) == 0) {
    return std::nullopt;
  }
  const packed_rows shape{number("N"), number("K"), number("block_size"), 4, false};
  const std::optional<stored_matrices> matrices =
      codebook_matrices(shape, number("quant_type"), weight.parts.elements, *scales);
  if (!matrices) return std::nullopt;
  reading made{arrangement::as_stored({shape.rows, shape.columns}), weight.parts, &node, matrices};
  made.parts.scales = spread{*scales};
  return made;
}

/// QEmbedLayerNormalization has three tables and two vectors, and then their scales and their zero
/// points.
inline bool take_embedding_scales(trail& weight, const use& at) {
  const std::optional<operand> scale = operand_at({at.node, at.slot + 6});
  return scale && weight.take(scale, {at.node, at.slot + 11}, {});
}

inline bool is_fused_table(const use& at) {
  return at.slot >= 2 && at.slot <= 4 &&
         at.node->is(op::ms_EmbedLayerNormalization, op::ms_QEmbedLayerNormalization);
}

inline std::optional<reading> read_as_fused_table(trail table, const use& at) {
  if (at.node->has(trait::quantized) && !take_embedding_scales(table, at)) return std::nullopt;
  return along(table, 0);
}

/// Narrow rows may get their scales once they have been looked up.
inline std::optional<reading> read_by_lookup(trail weight, const graph_node& node) {
  const std::size_t rank = weight.axes.size(), axis = axis_attribute(node, "axis", 0, rank);
  if (axis == rank) return std::nullopt;
  const bool is_scaled = is_wide_float(weight.parts.type) || weight.parts.scales;
  const std::optional<use> restore =
      is_scaled ? std::nullopt : only_use(node, op::DequantizeLinear);
  const std::optional<use> cast = is_scaled ? std::nullopt : only_use(node, op::Cast);
  const std::optional<use> product = cast ? only_use(*cast->node, op::Mul) : std::nullopt;
  if (restore) {
    const std::optional<operand> scale = operand_at({restore->node, 1});
    if (!scale || scale->count() != 1 || !weight.dequantize(*restore->node)) return std::nullopt;
  } else if (product) {
    const use factor = other_of(*product);
    graph_node* const pick = made_by(factor.node->input(factor.slot), op::Gather);
    const bool is_alike = pick != nullptr && pick->input(1) == node.input(1) &&
                          axis_attribute(*pick, "axis", 0, rank) == axis;
    const std::optional<operand> scales = operand_at(is_alike ? use{pick, 0} : factor);
    if (!scales || (is_alike ? scales->dims.size() != rank : scales->count() != 1) ||
        !weight.take(scales, {factor.node, no_slot}, {})) {
      return std::nullopt;
    }
  }
  if (!weight.parts.scales && !element(weight.parts.type).number) return std::nullopt;
  return along(weight, static_cast<int>(axis));
}

/// Whether the node is the end of a weight's way, as the matrix that it multiplies by or looks up.
inline bool reads_as_matrix(const use& at, std::size_t rank) {
  const graph_node& node = *at.node;
  if (node.is(op::ms_MatMulNBits, op::ms_MatMulBnb4)) return at.slot == 1;
  if (rank < 2) return false;
  if (is_fused_table(at)) return true;
  if (at.slot == 0 && node.is(op::ms_GatherBlockQuantized)) return true;
  // An index into a stack of matrices picks some for a later operator.
  if (at.slot == 0 && node.is(op::Gather)) return axis_attribute(node, "axis", 0, rank) + 2 >= rank;
  return is_factor_slot(at);
}

/// For a use that `reads_as_matrix`. Nothing if it is not understood.
inline std::optional<reading> reading_at(const trail& weight, const use& at) {
  graph_node& node = *at.node;
  const auto number = [&node](const char* name, std::int64_t otherwise = 0) {
    return int_attribute(*node.proto, name, otherwise);
  };
  if (node.is(op::ms_MatMulNBits)) {
    const packed_rows shape{number("N"), number("K"), number("block_size"), number("bits", 4),
                            true};
    return read_as_packed(weight, node, shape, shape.columns);
  }
  if (node.is(op::ms_MatMulBnb4)) return read_as_codebook(weight, node);
  if (is_fused_table(at)) return read_as_fused_table(weight, at);
  if (node.is(op::ms_GatherBlockQuantized)) return read_by_block_lookup(weight, node);
  if (node.is(op::Gather)) return read_by_lookup(weight, node);
  if (const integer_operand* slots = integer_operand_at(at)) {
    return read_as_integers(weight, at, *slots);
  }
  if (node.is(op::Einsum)) return read_by_einsum(weight, at);
  if (node.is(op::ConvTranspose)) return read_by_conv_transpose(weight, node);
  if (node.has(trait::convolution)) return along(weight, 0);
  const std::optional<weight_axes> axes = axes_at(at, static_cast<int>(weight.axes.size()));
  if (!axes || number(at.slot == 0 ? "transBatchA" : "transBatchB") != 0) return std::nullopt;
  return stacked(weight, *axes);
}

/// Whether an input is an operand of an elementwise operator, before its scale and zero point.
inline bool is_followed_by_scale(const use& at) {
  const std::string& type = at.node->proto->op_type();
  if (type == "QLinearConcat") return at.slot % 3 == 2;
  if (type == "QLinearWhere") return at.slot == 1 || at.slot == 4;
  return is_listed(type, "QLinearAdd QLinearMul") && (at.slot == 0 || at.slot == 3);
}

/// Gives a bias of integers the scales that its operator has for it. False if it is no such bias.
inline bool take_bias_scales(trail& bias, const use& at) {
  graph_node& node = *at.node;
  if (node.is(op::ms_QEmbedLayerNormalization)) {
    return (at.slot == 5 || at.slot == 6) && take_embedding_scales(bias, at);
  }
  if (is_followed_by_scale(at)) {
    const std::optional<operand> scale = operand_at({&node, at.slot + 1});
    return scale && bias.take(scale, {&node, at.slot + 2}, {});
  }
  if (!(node.is(op::QLinearConv) && at.slot == 8) && !(node.is(op::ms_QGemm) && at.slot == 6)) {
    return false;
  }
  // It is added to the products of the integers, so it has the scales of both.
  const auto of_input = constant_floats(*node.scope->index, node.input(1));
  const std::optional<operand> of_weight = operand_at({&node, 4});
  if (!of_input || of_input->size() != 1 || !of_weight) return false;
  bias.parts.tensor_scale = of_input->front() * float_attribute(*node.proto, "alpha", 1);
  return bias.take(of_weight, {&node, no_slot}, {bias.axes.size() - 1});
}

} // namespace fewbits::rewriter::detail::exporting
