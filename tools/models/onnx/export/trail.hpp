// A weight on its way through a graph, and what the nodes that it passes make of it.
#pragma once

#include "quantized.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

/// Each step returns false if it cannot be followed, and may then have changed anything.
struct trail {
  const graph_value* value; ///< That it now is.
  weight_parts parts;
  /// Always of the whole weight, though the value may be a part of it or have more.
  strided_axes axes;
  strided_axes picked{};  ///< The axes that an index has taken away.
  strided_axes earlier{}; ///< As in `arrangement`.
  bool is_whole = true;
  bool is_cast = false;
  bool is_lost = false; ///< The value is computed from it in some unknown way.

  /// Whether it has got scales, and is not just one wide constant times another.
  [[nodiscard]] bool is_restored() const {
    return parts.scales &&
           (!is_wide_float(parts.type) ||
            (is_cast && parts.scales->source.stored->name.find("_scale") != std::string::npos));
  }

  /// Whether scales that meet the value would be for all of the weight, and its first.
  [[nodiscard]] bool can_take_scales() const {
    return is_whole && earlier.empty() && !parts.scales;
  }

  /// Whether it is still the bytes that were stored, in their order.
  [[nodiscard]] bool is_packed_as_stored() const {
    return parts.type == data_type::UINT8 && can_take_scales() && flattened(axes).size() <= 1;
  }

  /// With these axes for the rows, after any that were picked from, and those for the columns.
  [[nodiscard]] arrangement arranged(const std::vector<int>& rows,
                                     const std::vector<int>& columns) const {
    strided_axes all = picked;
    for (const int axis : rows) all.push_back(axes[std::size_t(axis)]);
    if (all.empty()) all.emplace_back();
    const std::size_t row_axes = all.size();
    for (const int axis : columns) all.push_back(axes[std::size_t(axis)]);
    arrangement made = arrangement::of(all, row_axes);
    made.earlier = earlier;
    return made;
  }

  /// Takes an axis away, and puts `count` in its place that the weight has no part in.
  bool pick(std::size_t axis, int count) {
    if (axis >= axes.size() || count < 0) return false;
    const auto place = axes.begin() + static_cast<std::ptrdiff_t>(axis);
    picked.push_back(*place);
    axes.insert(axes.erase(place), std::size_t(count), {});
    is_whole = false;
    return true;
  }

  bool cast(int to) {
    is_cast = true;
    const bool is_integer = is_small_integer(parts.type) && !parts.scales;
    return is_wide_float(to) || (is_integer && to == data_type::INT32) ||
           to == value->element_type();
  }

  void transpose(const graph_node& node) {
    const strided_axes before = std::exchange(axes, {});
    for (const std::int64_t axis : permutation_of(node, before.size())) {
      axes.push_back(before[std::size_t(axis)]);
    }
  }

  /// For a value whose shape is not known.
  bool unsqueeze(const graph_node& node) {
    integers places = constant_integers(*node.scope->index, node.input(1))
                          .value_or(ints_attribute(*node.proto, "axes"));
    const auto rank = static_cast<std::int64_t>(axes.size() + places.size());
    for (std::int64_t& place : places) place += place < 0 ? rank : 0;
    std::sort(places.begin(), places.end());
    for (const std::int64_t place : places) {
      if (place < 0 || std::size_t(place) > axes.size()) return false;
      axes.emplace(axes.begin() + place);
    }
    return !places.empty();
  }

  bool reshape(const graph_value& result) {
    const std::optional<integers> dims = known_dims(result);
    return dims && reshape(*dims);
  }

  bool reshape(const integers& dims) {
    // A slice that leaves one index along an axis picks from it.
    const integers seen = is_whole ? integers() : known_dims(*value).value_or(integers());
    for (std::size_t axis = 0; seen.size() == axes.size() && axis < seen.size(); ++axis) {
      if (seen[axis] == 1 && !axes[axis].empty()) pick(axis, 1);
    }
    // Dividing cannot overflow, whatever shape a model asks for.
    auto rest = static_cast<std::int64_t>(element_count(lengths_of(axes)));
    for (const std::int64_t dim : dims) rest = rest % dim == 0 ? rest / dim : 0;
    if (rest != 1) return false;
    if (std::optional<strided_axes> cut = reshaped_axes(axes, dims)) {
      axes = std::move(*cut);
      return true;
    }
    earlier.push_back(flattened(axes));
    axes = row_major_axes(dims);
    return picked.empty();
  }

  /// Takes the scales and the zero points of an operator. A list of them lies along `blocks.axis`.
  bool take(const std::optional<operand>& scales, const use& zero_points, blocks_along blocks) {
    const auto spread_of = [&](std::optional<operand> source) -> std::optional<spread> {
      if (!source) return std::nullopt;
      source->lay_along(blocks.axis, axes.size());
      return spread_over(axes, *source, blocks);
    };
    if (!can_take_scales() || parts.zero_points) return false;
    parts.scales = spread_of(scales);
    parts.zero_points = spread_of(operand_at(zero_points));
    const graph_value* const zeros = zero_points.node->input(zero_points.slot);
    return parts.scales.has_value() == scales.has_value() &&
           (parts.zero_points || zeros == nullptr || is_filled_with_zeros(zeros));
  }

  /// For QuantizeLinear, DequantizeLinear and GatherBlockQuantized, whose scales are at `slot`.
  bool take_linear(graph_node& node, std::size_t slot, const char* axis, std::int64_t usual_block) {
    const std::optional<operand> scales = operand_at({&node, slot});
    const std::int64_t block = int_attribute(*node.proto, "block_size", usual_block);
    const blocks_along blocks{axis_attribute(node, axis, 1, axes.size()),
                              std::size_t(std::max<std::int64_t>(block, 1))};
    return scales && (blocks.axis < axes.size() || scales->count() == 1) &&
           take(scales, {&node, slot + 1}, blocks);
  }

  bool dequantize(graph_node& node) { return take_linear(node, 1, "axis", 0); }

  bool quantize(graph_node& node) {
    const std::optional<dtype> from = element(parts.type).number;
    if (!from || !dequantize(node)) return false;
    const typed_payload floats{parts.elements, *from};
    parts.type =
        parts.zero_points ? parts.zero_points->source.type : node.output(0)->element_type();
    std::optional<payload> codes = quantized_linearly(floats, parts);
    if (codes) parts = {parts.type, std::move(*codes)};
    return codes.has_value();
  }

  /// Integers of 8 bits may be held to a narrower range before they get their scales.
  bool clip(graph_node& node) {
    const bool is_signed = parts.type == data_type::INT8;
    if (parts.scales || value->element_type() != parts.type ||
        (!is_signed && parts.type != data_type::UINT8))
      return false;
    const auto number = [is_signed](char code) {
      return is_signed ? int(static_cast<std::int8_t>(code)) : int(static_cast<std::uint8_t>(code));
    };
    std::string codes = parts.elements.read_all();
    for (const std::size_t slot : {1U, 2U}) {
      if (node.input(slot) == nullptr) continue;
      const std::optional<operand> limit = operand_at({&node, slot});
      if (!limit || limit->count() != 1 || limit->type != parts.type) return false;
      const char end = limit->bytes.read_all().front();
      for (char& code : codes) {
        if (slot == 1 ? number(code) < number(end) : number(code) > number(end)) code = end;
      }
    }
    parts.elements = payload_in_memory(std::move(codes));
    return true;
  }

  /// Of two wide constants, the smaller is the scale.
  bool multiply(const use& at) {
    if (parts.scales) return multiply_again(other_of(at), parts.scales->source);
    if (!can_take_scales() || parts.type == data_type::INT32) return false;
    parts.scales = factors_at(other_of(at), axes);
    const integers dims = lengths_of(axes);
    return parts.scales && parts.scales->source.scale_type() &&
           (!is_wide_float(parts.type) ||
            (dims.size() >= 2 && parts.scales->source.count() < element_count(dims)));
  }

  bool multiply_again(const use& factor, operand& scales) {
    const auto values =
        constant_floats(*factor.node->scope->index, factor.node->input(factor.slot));
    if (!is_whole || !values || values->size() != 1) return false;
    parts.tensor_scale *= values->front();
    scales.path.push_back(factor);
    return true;
  }

  bool subtract(const use& at) {
    const std::optional<operand> zeros = operand_at(other_of(at));
    if (at.slot != 0 || !zeros || !is_cast || !is_small_integer(parts.type) || !can_take_scales() ||
        parts.zero_points) {
      return false;
    }
    parts.zero_points = spread_over(axes, *zeros);
    return parts.zero_points.has_value();
  }

  /// Becomes the result of a node that only rearranges it or gives it its scales.
  bool pass(const use& at, const graph_value& result) {
    graph_node& node = *at.node;
    if (node.is(op::Mul, op::Sub) && result.rank() > static_cast<int>(axes.size())) return false;
    if (node.is(op::Mul)) return multiply(at);
    if (node.is(op::Sub)) return subtract(at);
    if (node.is(op::Concat)) {
      is_whole = false;
      return true;
    }
    if (at.slot != 0) return false;
    if (node.is(op::Identity)) return true;
    if (node.is(op::Clip)) return clip(node);
    if (node.is(op::Cast, op::CastLike)) return cast(result.element_type());
    if (node.is(op::Transpose)) {
      transpose(node);
      return true;
    }
    if (node.is(op::Unsqueeze) && !known_dims(result)) return unsqueeze(node);
    if (only_reshapes(node)) return reshape(result);
    if (node.is(op::DequantizeLinear, op::ms_DequantizeLinear)) {
      is_cast = true;
      return dequantize(node);
    }
    if (node.is(op::QuantizeLinear, op::ms_QuantizeLinear)) return quantize(node);
    if (node.is(op::Gather)) {
      return pick(axis_attribute(node, "axis", 0, axes.size()), node.input(1)->rank());
    }
    is_whole = false;
    if (node.is(op::Expand) && result.rank() >= static_cast<int>(axes.size())) {
      axes.insert(axes.begin(), std::size_t(result.rank()) - axes.size(), {});
      return true;
    }
    return node.is(op::Pad, op::Slice, op::Split, op::Tile);
  }
};

} // namespace fewbits::rewriter::detail::exporting
