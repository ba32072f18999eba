// The editor: changing the batch size.
#pragma once

#include "batch_trial.hpp"
#include "prune.hpp"
#include "values.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// Chooses the batch axis of each input so that a new size passes as many nodes as it can. The
/// first input's is settled. For each of the others, every axis of the old `size` is tried, and
/// `no_axis`.
inline batch_outcome find_batch_axes(graph_index& index, std::vector<batch_input>& inputs,
                                     std::int64_t size) {
  std::vector<onnx::TypeProto> old_types(index.value_count());
  for (const graph_value* value : index.values()) old_types[value->id] = value->type;
  batch_outcome best = batch_trial(index, old_types, size).run(inputs);

  constexpr std::size_t most_nodes_to_infer = 1'000'000;
  std::size_t trials_left = most_nodes_to_infer / (index.node_count() + 1);
  for (bool has_improved = true; has_improved;) {
    has_improved = false;
    for (auto input = inputs.begin() + 1; input != inputs.end(); ++input) {
      const auto& dims = old_types[input->value->id].tensor_type().shape().dim();
      for (int axis = no_axis; axis < dims.size(); ++axis) {
        if (best.obstacle == nullptr || trials_left == 0) return best;
        if (axis == input->axis || (axis != no_axis && dims[axis].dim_value() != size)) continue;
        --trials_left;
        const int before = std::exchange(input->axis, axis);
        batch_outcome tried = batch_trial(index, old_types, size).run(inputs);
        if (tried.is_better_than(best)) {
          best = std::move(tried);
          has_improved = true;
        } else {
          input->axis = before;
        }
      }
    }
  }
  return best;
}

/// Gives a Reshape its new shape, or a Resize sizes that read the batch from its input's Shape.
inline void replace_operand(graph_index& index, const carried_operand& operand) {
  graph_node& node = *operand.node;
  builder build(index, *node.scope, node.output(0)->name);
  const std::size_t slot = node.is(op::Reshape) ? 1 : 3;
  graph_value& old = *node.input(slot);
  if (node.is(op::Reshape)) {
    erase_attributes(*node.proto, "allowzero");
    graph_index::set_input(node, slot, build.ints("shape", operand.values));
  } else {
    const auto entry = operand.values.begin() + static_cast<std::ptrdiff_t>(operand.entry);
    value_list parts;
    if (operand.entry != 0) parts.push_back(build.ints("outer", {operand.values.begin(), entry}));
    parts.push_back(build.emit(
        "Gather", {build.emit("Shape", {node.input(0)}), build.ints("axis", {operand.axis})}));
    if (entry + 1 != operand.values.end()) {
      parts.push_back(build.ints("inner", {entry + 1, operand.values.end()}));
    }
    graph_index::set_input(node, slot, build.emit("Concat", parts, {attribute("axis", 0)}));
  }
  if (old.is_used()) return;
  if (old.producer != nullptr) {
    remove_with_outputs(index, *old.producer);
  } else {
    index.remove(old);
  }
}

inline void require_no_obstacle(const batch_outcome& outcome) {
  if (const graph_node* node = outcome.obstacle) {
    fail(node->is(op::Reshape) ? "fixed-reshape" : "fixed-batch",
         describe(*node) + " has the old batch size built in, or mixes the samples",
         text("Other sizes would fail or go wrong there, so export the model with dynamic axes. ",
              control::set_dimension, " changes an input's shape and nothing else."));
  }
}

inline std::vector<finding> warnings_of(const batch_outcome& outcome) {
  if (outcome.operands.empty()) return {};
  const std::size_t others = outcome.operands.size() - 1;
  return {{severity::warning, "carried-batch",
           text(describe(*outcome.operands.front().node),
                others != 0 ? text(" (and ", others, " more)") : "",
                " had the old batch size built in, and now takes the new one"),
           "That rests on the shapes alone, so try the model on a batch of samples that differ."}};
}

/// Whether a function has a node whose operands may have to change, or differ between its calls.
inline bool has_batch_in_functions(graph_index& index) {
  const std::vector<graph_node*> nodes = index.nodes();
  return std::any_of(nodes.begin(), nodes.end(), [](const graph_node* node) {
    return !node->scope->root->is_main() &&
           (node->is(op::Reshape, op::Resize) || node->has(trait::recurrent));
  });
}

} // namespace detail

void editor::set_batch_size(const dimension& size) {
  using namespace detail;
  std::vector<batch_input> inputs;
  dimension old;
  for (const value_ref input : graph().inputs()) {
    const auto shape = summarize(*own(input).input_info).shape;
    if (input.is_stored() || !shape || shape->empty()) continue;
    if (inputs.empty()) old = shape->front();
    inputs.push_back({&own(input), shape->front() == old ? 0 : no_axis});
  }
  if (inputs.empty()) {
    refuse_edit("no input has a first axis", text(control::inspect, " shows the shapes."));
  }
  const auto* name = std::get_if<std::string>(&old);
  if (name != nullptr && !name->empty()) return set_dimension(*name, size);
  require_valid_size(size);

  const std::int64_t fixed = name == nullptr ? std::get<std::int64_t>(old) : 0;
  if (fixed > 0 && static_cast<std::uint64_t>(fixed) <= limits::elements && size != old) {
    if (has_batch_in_functions(*index_)) inline_and_infer(*index_);
    detail::infer_shapes(*index_);
    const batch_outcome outcome = find_batch_axes(*index_, inputs, fixed);
    if (outcome.obstacle == nullptr) {
      for (const carried_operand& operand : outcome.operands) replace_operand(*index_, operand);
    }
    levels_->reset(*index_);
    types_are_stale_ = true;
    require_no_obstacle(outcome);
    append(lasting_warnings_, warnings_of(outcome));
  }
  for (const batch_input& input : inputs) {
    if (input.axis != no_axis) change(input.declared(), size);
  }
}

} // namespace fewbits::rewriter
