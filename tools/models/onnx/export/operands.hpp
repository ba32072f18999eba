// The constants that serve as a weight's scales and zero points, and which values each is for.
#pragma once

#include "../../weights/export/arrangement.hpp"
#include "../graph/channels.hpp"
#include "../graph/constants.hpp"

#include <fewbits/scaled/scheme.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

using data_type = onnx::TensorProto;

/// Codes that older releases of the onnx library have no names for.
constexpr int float4_code = 23, e8m0_code = 24;

/// A stored tensor, in the shape that an operator sees.
struct operand {
  const graph_value* stored;
  int type;
  integers dims;
  payload bytes;
  std::vector<use> path; ///< The inputs that it goes through.

  [[nodiscard]] std::uint64_t count() const { return element_count(dims); }

  /// The type, if scales can have it.
  [[nodiscard]] std::optional<dtype> scale_type() const {
    const std::optional<dtype> number =
        type == e8m0_code ? dtype::float8_e8m0fnu : element(type).number;
    return number && scheme().with_scales(*number).has_scales() ? number : std::nullopt;
  }

  /// Makes a list lie along one axis of a tensor, as it would in a broadcast.
  void lay_along(std::size_t axis, std::size_t rank) {
    if (dims.size() == 1 && axis < rank) dims.resize(rank - axis, 1);
  }
};

inline bool only_reshapes(const graph_node& node) {
  return node.is(op::Reshape, op::Flatten, op::Squeeze, op::Unsqueeze);
}

/// The stored tensor behind an input, past a few nodes that change only its shape or its type.
inline std::optional<operand> operand_at(use at) {
  constexpr std::size_t most_steps = 8;
  const graph_value* const seen = at.node->input(at.slot);
  std::vector<use> path{at};
  for (const graph_value* value = seen; value != nullptr && path.size() <= most_steps;) {
    if (const std::optional<onnx::TensorProto> tensor = stored_tensor(*value)) {
      std::optional<integers> dims = known_dims(*seen);
      if (value == seen) dims.emplace(tensor->dims().begin(), tensor->dims().end());
      const std::uint64_t count = element_count(*tensor);
      if (!dims || count == 0 || element_count(*dims) != count) break;
      const payload bytes = value->scope->index->source().payloads->values_of(*tensor);
      return operand{value, tensor->data_type(), std::move(*dims), bytes, std::move(path)};
    }
    graph_node* const node = value->producer;
    if (node == nullptr) break;
    const bool widens = node->is(op::Cast, op::CastLike) &&
                        (is_wide_float(value->element_type()) ||
                         (value->element_type() == data_type::INT32 && node->input(0) != nullptr &&
                          !element(node->input(0)->element_type()).number));
    if (!widens && !node->is(op::Identity) && !only_reshapes(*node)) break;
    path.push_back({node, 0});
    value = node->input(0);
  }
  return std::nullopt;
}

/// A run of a weight's values, along which a scale serves `block` and the next lies `step` away.
struct grouped_run {
  std::size_t length = 1, stride = 1, block = scheme::whole, step = 0;

  bool operator==(const grouped_run& other) const {
    return length == other.length && stride == other.stride && block == other.block &&
           step == other.step;
  }
};

/// Scales or zero points, spread over a weight.
struct spread {
  operand source;
  std::vector<grouped_run> runs{};
};

struct blocks_along {
  std::size_t axis = 0, size = 1;
};

/// Broadcasts an operand over the axes of a weight. Nothing if it does not fit.
inline std::optional<spread> spread_over(const strided_axes& axes, const operand& source,
                                         blocks_along blocks = {}) {
  spread made{source};
  integers dims = source.dims;
  if (dims.size() < axes.size()) dims.insert(dims.begin(), axes.size() - dims.size(), 1);
  std::size_t step = 1;
  for (std::size_t axis = axes.size(); axis-- != 0; dims.pop_back()) {
    const strided_axis runs = flattened({axes[axis]});
    const auto count = static_cast<std::size_t>(dims.back());
    const std::size_t block = axis == blocks.axis ? blocks.size : 1;
    if (count != 1 &&
        (count != (length_of(runs) - 1) / block + 1 || (block != 1 && runs.size() != 1))) {
      return std::nullopt;
    }
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      grouped_run& next = made.runs.emplace_back(grouped_run{run->length, run->stride});
      if (count == 1) continue;
      next.block = block;
      next.step = step;
      step *= (run->length - 1) / block + 1;
    }
  }
  return element_count(dims) == 1 ? std::optional(made) : std::nullopt;
}

/// The node that makes a value, if it is such a one.
inline graph_node* made_by(const graph_value* value, op which) {
  return value != nullptr && value->producer != nullptr && value->producer->is(which)
             ? value->producer
             : nullptr;
}

/// Whether a value is ConstantOfShape's zeros, as PyTorch spells a bias's zero points.
inline bool is_filled_with_zeros(const graph_value* value) {
  if (const graph_node* const cast = made_by(value, op::Cast)) value = cast->input(0);
  const graph_node* const fill = made_by(value, op::ConstantOfShape);
  if (fill == nullptr) return false;
  const onnx::AttributeProto* const item = find_attribute(*fill->proto, "value");
  if (item == nullptr) return true;
  const payload bytes = value->scope->index->source().payloads->values_of(item->t());
  return bytes.read_all().find_first_not_of('\0') == std::string::npos;
}

/// The one use of a node's result, if it has no other and is such a node's.
inline std::optional<use> only_use(const graph_node& node, op which) {
  const graph_value* const result = node.output(0);
  if (result == nullptr || result->is_output() || result->uses.size() != 1) return std::nullopt;
  return result->uses[0].node->is(which) ? std::optional(result->uses[0]) : std::nullopt;
}

/// The other input of a Mul or a Sub.
inline use other_of(const use& at) { return {at.node, at.slot == 0 ? 1U : 0U}; }

inline std::optional<std::int64_t> lone_integer(const graph_node& node, std::size_t slot) {
  const std::optional<integers> values = constant_integers(*node.scope->index, node.input(slot));
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

/// An attribute that names one of so many axes, counted from the first. `rank` if it names none.
inline std::size_t axis_attribute(const graph_node& node, const char* name, std::int64_t otherwise,
                                  std::size_t rank) {
  const std::int64_t given = int_attribute(*node.proto, name, otherwise);
  const auto count = static_cast<std::int64_t>(rank);
  return given < -count || given >= count ? rank
                                          : static_cast<std::size_t>((given + count) % count);
}

/// The scales that a Mul applies: a constant, or Gather(constant, Range(0, length, 1) / block).
inline std::optional<spread> factors_at(const use& at, const strided_axes& axes) {
  if (const std::optional<operand> plain = operand_at(at)) return spread_over(axes, *plain);
  graph_node* const pick = made_by(at.node->input(at.slot), op::Gather);
  const graph_node* const divide = pick != nullptr ? made_by(pick->input(1), op::Div) : nullptr;
  const graph_node* const range =
      divide != nullptr ? made_by(divide->input(0), op::Range) : nullptr;
  if (range == nullptr) return std::nullopt;
  std::optional<operand> scales = operand_at({pick, 0});
  const std::size_t axis = axis_attribute(*pick, "axis", 0, axes.size());
  const std::int64_t block = lone_integer(*divide, 1).value_or(0);
  if (!scales || scales->dims.size() != axes.size() || axis == axes.size() || block <= 0 ||
      lone_integer(*range, 0) != 0 || lone_integer(*range, 2) != 1 ||
      lone_integer(*range, 1) != lengths_of(axes)[axis]) {
    return std::nullopt;
  }
  scales->path.push_back(at);
  return spread_over(axes, *scales, {axis, static_cast<std::size_t>(block)});
}

} // namespace fewbits::rewriter::detail::exporting
