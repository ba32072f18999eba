// Chooses how a weight's scales are laid out, from the operator that reads it.
#pragma once

#include <fewbits/onnx/graph/index.hpp>
#include <fewbits/weights/options.hpp>
#include <fewbits/weights/scale_layout.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace fewbits::rewriter::detail {

/// The axis of a weight that its operator's output channels run along, and the one that it sums
/// over.
struct weight_axes {
  int channel;
  int summed;
};

/// The axes that an operator gives to a weight of rank 2 or more, if it is one that has them.
inline std::optional<weight_axes> axes_at(const use& reader, int rank) {
  const graph_node& node = *reader.node;
  const onnx::NodeProto& proto = *node.proto;
  if (reader.slot <= 1 &&
      (node.is("Gemm MatMul") || is_contrib_op(proto, "Attention FusedGemm FusedMatMul"))) {
    const bool transposed = int_attribute(proto, reader.slot == 0 ? "transA" : "transB", 0) != 0;
    const bool by_column = (reader.slot == 1) != transposed;
    return by_column ? weight_axes{rank - 1, rank - 2} : weight_axes{rank - 2, rank - 1};
  }
  if (node.is("Conv DeformConv") || is_contrib_op(proto, "FusedConv")) return weight_axes{0, 1};
  if (node.is("ConvTranspose")) return weight_axes{1, 0};
  if (node.is("GRU LSTM RNN")) return weight_axes{rank - 2, rank - 1};
  if (node.is("Gather")) {
    const std::int64_t axis = int_attribute(proto, "axis", 0);
    const auto rows = static_cast<int>((axis % rank + rank) % rank);
    return weight_axes{rows, rows == rank - 1 ? rank - 2 : rank - 1};
  }
  return std::nullopt;
}

/// The axes that the first such operator gives, looking through casts, transposes and calls.
inline std::optional<weight_axes> axes_of(const graph_value& value, int rank, int hops = 3) {
  for (const use& reader : value.uses) {
    if (const auto axes = axes_at(reader, rank)) return axes;
    const graph_node& node = *reader.node;
    const graph_value* next = node.is("Cast Identity Transpose") ? node.output(0) : nullptr;
    if (node.callee != nullptr && reader.slot < node.callee->inputs.size()) {
      next = node.callee->inputs[reader.slot];
    }
    const auto axes = next != nullptr && hops > 0 ? axes_of(*next, rank, hops - 1) : std::nullopt;
    if (!axes) continue;
    if (!node.is("Transpose")) return axes;
    const integers order = ints_attribute(*node.proto, "perm");
    const auto before = [&](int axis) {
      const auto at = static_cast<std::size_t>(axis);
      return at < order.size() && order[at] >= 0 && order[at] < rank ? static_cast<int>(order[at])
                                                                     : rank - 1 - axis;
    };
    return weight_axes{before(axes->channel), before(axes->summed)};
  }
  return std::nullopt;
}

/// One scale spelt as one per position of the shortest axis that has several. ONNX Runtime's
/// optimiser corrupts or refuses a DequantizeLinear with a lone scale that a shape operator
/// follows.
inline int axis_for_repeated_scale(const integers& dims) {
  const auto shortest = std::min_element(dims.begin(), dims.end(),
                                         [](auto a, auto b) { return a > 1 && (b <= 1 || a < b); });
  return static_cast<int>(shortest - dims.begin());
}

/// The layout that was asked for or, where that would spend more on scales than it saves, the next
/// coarser one. The weight has rank 2 or more, and is not empty.
inline scale_layout choose_layout(const graph_value& weight, const integers& dims, scaling scale,
                                  std::uint64_t block_size) {
  constexpr std::uint64_t fewest_per_scale = 8;
  const auto rank = static_cast<int>(dims.size());
  const auto first_long =
      std::find_if(dims.begin(), dims.end() - 1, [](auto dim) { return dim > 1; });
  const weight_axes axes =
      axes_of(weight, rank)
          .value_or(weight_axes{static_cast<int>(first_long - dims.begin()), rank - 1});

  const scale_layout blocks = scale_layout::along(dims, axes.summed, block_size);
  if (scale == scaling::block && blocks.length >= std::min(block_size, fewest_per_scale))
    return blocks;
  const scale_layout channels = scale_layout::along(dims, axes.channel);
  const bool pays = channels.length > 1 && channels.outer * channels.inner >= fewest_per_scale;
  if (scale != scaling::tensor && pays) return channels;
  return scale_layout::whole(channels.outer * channels.length * channels.inner);
}

} // namespace fewbits::rewriter::detail
