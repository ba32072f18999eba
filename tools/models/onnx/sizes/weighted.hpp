// Finds a layer's weights, and says what they show of its result and of how it bears rounding.
#pragma once

#include "operators.hpp"
#include "sizes.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// The matrix that a layer reads at an input, which is `source` in some shape.
inline std::optional<layer_weights> weights_at(const use& at, const graph_value& source) {
  constexpr std::uint64_t longest_line = 1U << 20;
  const graph_node& node = *at.node;
  const std::optional<typed_payload> values = stored_floats(source);
  const std::optional<integers> dims = known_dims(source);
  if (!values || !dims) return std::nullopt;
  const std::uint64_t total = values->bytes.size / size_of(values->type);
  if (total != element_count(*dims)) return std::nullopt;
  std::optional<weight_axes> axes = axes_of(source, *dims);
  if (node.is(op::ms_MatMulNBits)) {
    axes = {no_axis, no_axis, std::uint64_t(int_attribute(*node.proto, "N", 0))};
  } else if (dims->size() == 1) {
    axes = {no_axis, 0, 1};
  }
  if (!axes || axes->outputs == 0 || total % axes->outputs != 0 ||
      std::max(axes->outputs, total / axes->outputs) > longest_line) {
    return std::nullopt;
  }
  layer_weights layer{{*values, axes->outputs, total / axes->outputs}};
  if (node.has(trait::convolution) && dims->size() > 2 && axes->summed == 1) {
    const auto groups = std::uint64_t(int_attribute(*node.proto, "group", 1));
    if (groups == 0 || layer.values.rows % groups != 0 || axes->channel != 0 ||
        axes->outputs != std::uint64_t(dims->front())) {
      return std::nullopt;
    }
    layer.axis = 1 - static_cast<int>(dims->size());
    layer.taps = stride_of(*dims, 1);
    layer.groups = groups;
  } else if (dims->size() == 2) {
    layer.axis = at.slot == 1 ? -1 : 0;
    layer.values.is_transposed = axes->summed == 0;
  }
  return layer;
}

/// The most that the estimate grows by in a trained layer, with any normalisation folded in.
inline float ordinary_gain(const graph_node& node, const layer_weights& layer) {
  if (node.has(trait::matrix_product) || node.is(op::Einsum)) return 2;
  return layer.groups == 1 ? 8.0F : 32.0F;
}

/// The estimate takes the inputs to be independent and ignores what biases and activations cut
/// off, so in trained layers it grows though the data does not: most of all in convolutions, and
/// in their dead channels. Only a larger gain in most channels is handed on to the next layer.
inline value_size without_drift(const value_size& result, const value_size& input, float ordinary) {
  constexpr float after_relu = 0.7F;
  const float before = input.usual(), after = result.usual();
  if (after <= 1 || after <= before) return result;
  const bool grows = after > ordinary * before && result.median() > ordinary * input.median();
  const float kept = std::max(after_relu * (grows ? after : before), 1.0F);
  return result.each([share = kept / after](channel_size x, std::size_t) {
    return channel_size{x.usual * share, x.rest};
  });
}

/// Adds what the weights show to the facts, which say already where the layer lies.
inline void judge_layer(const layer_weights& layer, const value_size& input,
                        const weight_sums& sums, layer_facts& facts) {
  constexpr std::size_t block = 32;
  const std::size_t in_group = layer.inputs() / layer.groups;
  const auto consider = [&](const std::vector<double>& sizes) {
    const auto in = [&](std::size_t count) {
      return static_cast<float>(magnification(sums.squares, sizes, std::min(count, in_group)));
    };
    facts.in_blocks = std::max(facts.in_blocks, in(block));
    facts.in_rows = std::max(facts.in_rows, in(in_group));
  };
  std::vector<double> sizes;
  sizes.reserve(input.channels.size());
  for (const channel_size& one : input.channels) sizes.push_back(double{one.usual} * one.usual);
  consider(sizes);
  for (std::size_t at = 0; facts.is_head && at < sizes.size(); ++at) {
    const double weights = std::sqrt(sums.squares[at] / static_cast<double>(layer.values.rows));
    facts.largest_term = std::max(facts.largest_term,
                                  input.limit_of(input.channels[at]) * static_cast<float>(weights));
  }
  if (!facts.reads_input) return;
  // Nothing else tells of the inputs' units, so each is taken to matter as much as the others.
  const std::size_t weights_of_input = layer.values.rows / layer.groups * layer.taps;
  const auto each = static_cast<double>(weights_of_input);
  // No unit is a trillion times another, so such weights have decayed for want of use.
  const double dead = 1e-24 * *std::max_element(sums.squares.begin(), sums.squares.end());
  for (std::size_t at = 0; at < sizes.size(); ++at) {
    const double squares = sums.squares[at] > dead ? sums.squares[at] : 0;
    sizes[at] = squares > 0 ? 1 / squares : 0;
    if (squares > 0) {
      facts.least_weights = std::min(facts.least_weights, float(std::sqrt(squares / each)));
      facts.most_weights = std::max(facts.most_weights, float(std::sqrt(squares / each)));
    }
  }
  consider(sizes);
}

/// A limit that is too loose gives way to an estimate. Not all the inputs swing widest at once.
inline value_size as_layer_input(const value_size& given) {
  if (given.layers < value_size::too_many_layers) return given;
  return given.each([](channel_size x, std::size_t) {
    return channel_size{x.usual, x.usual * widest_swing / 4};
  });
}

inline value_size result_of_layer(const graph_node& node, const layer_weights& layer,
                                  const value_size& input, const weight_sums& sums) {
  // MatMulNBits' scales stand for a block of integers each, which use about half their range.
  const bool is_packed = node.is(op::ms_MatMulNBits);
  const float block = is_packed ? float(int_attribute(*node.proto, "block_size", 1)) : 1;
  const float steps = is_packed ? std::exp2(float(int_attribute(*node.proto, "bits", 4)) - 2) : 1;
  const bool is_tight = input.layers < value_size::too_many_layers && !node.has(trait::convolution);
  const auto length = static_cast<double>(layer.values.columns);
  value_size made{std::vector<channel_size>(layer.values.rows), layer.axis};
  made = made.each([&](channel_size, std::size_t row) {
    // After an activation function the inputs have one sign, and so may a trained output's weights.
    const bool adds_up = input.layers != 0 && node.has(trait::matrix_product);
    const double mean = adds_up ? sums.mean[row] / 2 : 0;
    const auto usual = steps * static_cast<float>(std::sqrt(block * sums.usual[row] + mean * mean));
    const auto limit =
        steps * block * static_cast<float>(std::sqrt(length * sums.gain[row]) + sums.rest[row]);
    if (is_tight) return channel_size{usual, limit};
    return channel_size{usual,
                        std::max(usual * widest_swing, node.has(trait::convolution) ? 0 : limit)};
  });
  if (is_tight) {
    made.layers = input.layers + 1;
  } else {
    made = without_drift(made, input, ordinary_gain(node, layer));
  }
  return layer.axis != 0 ? made : made.merged();
}

} // namespace fewbits::rewriter::detail
