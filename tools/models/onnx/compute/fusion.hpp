// Steers ONNX Runtime's optimiser clear of a rewrite that would make the model invalid or wrong.
//
// It fuses a normalisation that is spelt out into one node, and takes in a Cast at either place:
//
//     Cast -> [ReduceMean -> Sub ->] Pow -> ReduceMean -> Add -> Sqrt -> Div -> Cast -> Mul
//
// The node's data and gain then differ in type, for which there is mostly no kernel. A Sum of one
// term hides the Cast, where an Identity would be removed first.
#pragma once

#include "../graph/transposed_batches.hpp"
#include "idioms.hpp"
#include "types.hpp"

#include <cstddef>

namespace fewbits::rewriter::detail::compute {

/// The `x` of Sub(x, ReduceMean(x)), or null for any other node.
inline graph_value* centred_by(const graph_node& node, const chain_starts& chains) {
  const graph_node* mean =
      node.is(op::Sub) ? chains.maker_of(node.input(1), op::ReduceMean) : nullptr;
  return mean != nullptr && mean->input(0) == node.input(0) ? node.input(0) : nullptr;
}

inline bool divides_by_deviation(const graph_node& node, const chain_starts& chains) {
  const graph_node* root = node.is(op::Div) ? chains.maker_of(node.input(1), op::Sqrt) : nullptr;
  return root != nullptr && chains.maker_of(root->input(0), op::Add) != nullptr;
}

/// The `x` of Div(x, deviation), or of Mul(x, Div(1, deviation)), which the runtime rewrites as the
/// former. Null for any other node.
inline graph_value* normalised_by(const graph_node& node, const chain_starts& chains) {
  if (divides_by_deviation(node, chains)) return node.input(0);
  for (std::size_t slot = 0; node.is(op::Mul) && slot < 2; ++slot) {
    const graph_node* const inverse = chains.maker_of(node.input(slot), op::Div);
    if (inverse != nullptr && divides_by_deviation(*inverse, chains) &&
        chains.original_of(inverse->input(0))->is_stored()) {
      return node.input(1 - slot);
    }
  }
  return nullptr;
}

/// The operands that `pick` gives, and what they come from once the runtime has inlined the
/// functions and removed the nodes that do nothing.
inline value_set data_of(graph_index& index, const border_crossings& borders,
                         graph_value* (*pick)(const graph_node&, const chain_starts&)) {
  const chain_starts chains;
  value_set found;
  for (const graph_node* node : index.nodes()) found.add(pick(*node, chains));
  found.close([&](const graph_value& value) {
    const graph_node* const maker = value.producer;
    if (value.scope->function != nullptr || (maker != nullptr && maker->callee != nullptr)) {
      borders.backward(value, [&found](graph_value* other) { found.add(other); });
    }
    if (maker != nullptr && maker->is(op::Cast, op::CastLike, op::Dropout, op::Identity) &&
        maker->input(0)->element_type() == value.element_type()) {
      found.add(maker->input(0));
    }
  });
  return found;
}

inline void hide_operand(graph_index& index, graph_node& node, std::size_t slot) {
  graph_value* const operand = node.input(slot);
  graph_value* const hidden = builder(index, *node.scope, operand->name).emit("Sum", {operand});
  hidden->type = operand->type;
  graph_index::set_input(node, slot, hidden);
}

/// Keeps a normalisation from being fused at all, once its Div has been narrowed. The runtime would
/// replace an epsilon that is not float32 with 1e-5, and on a CPU may fail on the Casts of its own.
inline void prevent_fusion_in_16_bits(graph_index& index, graph_node& node,
                                      const chain_starts& chains) {
  if (divides_by_deviation(node, chains)) hide_operand(index, node, 1);
}

inline void prevent_crashes(graph_index& index) {
  for (graph_node* node : index.nodes()) {
    for (const std::size_t slot : {0U, 1U}) {
      if (crashes_optimiser({node, slot})) hide_operand(index, *node, slot);
    }
  }
}

/// Hides each Cast, among the nodes from `first_new_node` on, that would be fused.
inline void prevent_invalid_fusion(graph_index& index, std::size_t first_new_node) {
  prevent_crashes(index);
  constexpr int first_with_layer_normalization = 17;
  const border_crossings borders(index);
  const chain_starts chains;
  const value_set centred = data_of(index, borders, centred_by);
  const value_set divided = data_of(index, borders, normalised_by);
  for (graph_node* cast : index.nodes()) {
    if (!cast->is(op::Cast) || cast->id < first_new_node || cast->input(0)->is_stored()) continue;
    graph_value* const data = cast->output(0);
    // The runtime's own operators, unlike the standard one, take float16 data with a wider gain.
    const bool has_kernel =
        cast->input(0)->element_type() == onnx::TensorProto::FLOAT16 && holds_float32(data) &&
        (!centred.has(data) || index.main().opset() < first_with_layer_normalization);
    const bool is_at_start = (centred.has(data) || divided.has(data)) && !has_kernel;
    const graph_node* const before = chains.original_of(cast->input(0))->producer;
    const bool is_at_end = before != nullptr && normalised_by(*before, chains) != nullptr;
    if (!is_at_start && !is_at_end) continue;
    builder build(index, *cast->scope, data->name);
    graph_value* const hidden = build.detach_output(*cast, 0, "cast");
    hidden->type = data->type;
    build.emit_as(data, "Sum", {hidden});
  }
}

} // namespace fewbits::rewriter::detail::compute
