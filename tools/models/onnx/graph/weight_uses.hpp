// Follows a model's constants through what is worked out from them alone, up to the operators that
// apply them to data.
#pragma once

#include "channels.hpp"
#include "flow.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

namespace fewbits::rewriter::detail {

/// Whether an operator multiplies by this input, as it does by its weights.
inline bool is_factor(const use& at) {
  const graph_node& node = *at.node;
  if (node.has(trait::recurrent)) return at.slot == 1 || at.slot == 2;
  if (node.has(trait::matrix_product)) return at.slot <= 1;
  if (node.is(op::Einsum)) return node.inputs.size() > 1;
  return at.slot == 1 &&
         (node.has(trait::convolution) || node.is(op::ConvTranspose, op::ms_NhwcConv));
}

/// Whether an operator takes rows from this input, and has more than a point or a box in each.
inline bool is_lookup(const use& at) {
  const graph_node& node = *at.node;
  if (node.is(op::ms_EmbedLayerNormalization)) return at.slot >= 2 && at.slot <= 4;
  if (at.slot != 0 || !node.is(op::Gather, op::GatherND)) return false;
  constexpr std::uint64_t shortest_row = 8;
  const std::optional<integers> dims = known_dims(*node.input(0));
  if (!dims) return node.input(0)->rank() < 0 || node.input(0)->rank() >= 2;
  if (dims->size() < 2) return false;
  const std::optional<weight_axes> axes = axes_at(at, *dims);
  return element_count(*dims) >= shortest_row * (axes ? axes->outputs : 1);
}

inline bool may_be_float(const graph_value* value) {
  return value != nullptr && (value->element_type() == 0 || element(value->element_type()).number);
}

/// Says whether all of a node's floats are constants or members of a set that is growing. A node
/// may be asked about once for each of its inputs, so each input is passed only once.
class all_floats_in {
public:
  all_floats_in(const value_set& members, const value_set& constants)
      : members_(members), constants_(constants) {}

  bool operator()(const graph_node& node) {
    std::size_t& passed = passed_[&node];
    for (; passed < node.inputs.size(); ++passed) {
      const graph_value* const input = node.inputs[passed];
      if (may_be_float(input) && !members_.has(input) && !constants_.has(input)) return false;
    }
    return true;
  }

private:
  const value_set &members_, &constants_;
  std::unordered_map<const graph_node*, std::size_t> passed_;
};

/// The values whose floats all come from stored ones, though an input may choose among them.
inline value_set constant_floats_in(graph_index& index, const border_crossings& borders) {
  value_set found;
  for (graph_value* value : index.values()) {
    if (value->is_stored()) found.add(value);
  }
  all_floats_in has_no_data(found, found);
  found.spread_forward(borders, [&](const use& reader) {
    const graph_node& node = *reader.node;
    if (node.is(op::CastLike)) return reader.slot == 0;
    const bool is_setting = reader.slot != 0 && !may_be_float(node.input(reader.slot));
    return !is_setting && !is_factor(reader) && !is_lookup(reader) &&
           !node.has(trait::ignores_values) && has_no_data(node) &&
           (may_be_float(node.input(0)) || found.has(node.input(0)) || node.is(op::Where));
  });
  return found;
}

} // namespace fewbits::rewriter::detail
