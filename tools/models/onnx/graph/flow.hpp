// Follows values through the graph, and across the borders of subgraphs and functions.
#pragma once

#include "builder.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// How the slots of a node line up with those of its subgraphs. The node's inputs always have the
/// slots of the body's. In a Loop, the state follows a count and a condition:
///
///     node inputs    count  condition  state...
///     body outputs          condition  state...  scans...
///     node outputs                     state...  scans...
struct body_slots {
  std::size_t first_state_input = 0;
  std::size_t first_result = 0; // the body's output that becomes the node's first
  std::size_t states = 0;       // the values that come round again
  bool repeats = false;

  explicit body_slots(const graph_node& node) : repeats(node.is(op::Loop, op::Scan)) {
    if (!repeats) return;
    if (node.is(op::Loop)) {
      first_state_input = 2;
      first_result = 1;
    }
    const auto inputs = static_cast<std::int64_t>(node.inputs.size());
    const auto others = node.is(op::Loop) ? 2 : int_attribute(*node.proto, "num_scan_inputs", 0);
    states = static_cast<std::size_t>(inputs - std::clamp<std::int64_t>(others, 0, inputs));
  }

  /// The input of the next round that an output of the body may reach, or null. This pairs a Scan's
  /// scanned outputs with its scanned inputs too, which errs on the side of float32.
  [[nodiscard]] graph_value* fed_by(const graph_scope& body, std::size_t output_slot) const {
    const std::size_t slot = output_slot + first_state_input - first_result;
    return repeats && slot < body.inputs.size() ? body.inputs[slot] : nullptr;
  }
};

/// The pairs of values that are the same data on the two sides of a border.
class border_crossings {
public:
  explicit border_crossings(graph_index& index) {
    for (const graph_node* node : index.nodes()) {
      if (node->callee != nullptr) connect(*node, *node->callee);
      for (const graph_scope* body : node->bodies) connect(*node, *body);
    }
  }

  template <class Visit>
  void forward(const graph_value& value, const Visit& visit) const {
    for_each_of(forward_, value, visit);
  }
  template <class Visit>
  void backward(const graph_value& value, const Visit& visit) const {
    for_each_of(backward_, value, visit);
  }

private:
  using edges = std::unordered_map<const graph_value*, value_list>;

  template <class Visit>
  static void for_each_of(const edges& all, const graph_value& value, const Visit& visit) {
    const auto found = all.find(&value);
    if (found == all.end()) return;
    for (graph_value* other : found->second) visit(other);
  }

  void connect(const graph_node& node, const graph_scope& inner) {
    const body_slots slots(node);
    for (std::size_t slot = 0; slot < inner.inputs.size(); ++slot) {
      add(node.input(slot), inner.inputs[slot]);
    }
    for (std::size_t slot = slots.first_result; slot < inner.outputs.size(); ++slot) {
      add(inner.outputs[slot], node.output(slot - slots.first_result));
      add(inner.outputs[slot], slots.fed_by(inner, slot));
    }
  }

  void add(graph_value* from, graph_value* to) {
    if (from == nullptr || to == nullptr) return;
    forward_[from].push_back(to);
    backward_[to].push_back(from);
  }

  edges forward_, backward_;
};

/// A set of values that grows by following the graph.
class value_set {
public:
  [[nodiscard]] bool has(const graph_value* value) const {
    return value != nullptr && value->id < members_.size() && members_[value->id];
  }

  void add(graph_value* value) {
    if (value == nullptr || has(value)) return;
    if (value->id >= members_.size()) members_.resize(2 * value->id + 1);
    members_[value->id] = true;
    pending_.push_back(value);
  }

  void add(const value_list& values) {
    for (graph_value* value : values) add(value);
  }

  /// Calls `follow` once on each member, those that it adds included.
  template <class Follow>
  void close(const Follow& follow) {
    while (!pending_.empty()) {
      graph_value* const value = pending_.back();
      pending_.pop_back();
      follow(*value);
    }
  }

  /// Adds all that is computed from the members by nodes for which `passes(use)` holds.
  template <class Passes>
  void spread_forward(const border_crossings& borders, const Passes& passes) {
    close([&](const graph_value& value) {
      borders.forward(value, [this](graph_value* other) { add(other); });
      for (const use& reader : value.uses) {
        const graph_node& node = *reader.node;
        if (node.callee == nullptr && node.bodies.empty() && passes(reader)) add(node.outputs);
      }
    });
  }

  /// Adds all that the members are computed from by nodes for which `passes(node)` holds.
  template <class Passes>
  void spread_back(const border_crossings& borders, const Passes& passes) {
    close([&](const graph_value& value) {
      borders.backward(value, [this](graph_value* other) { add(other); });
      const graph_node* const maker = value.producer;
      if (maker != nullptr && maker->callee == nullptr && maker->bodies.empty() && passes(*maker)) {
        add(maker->inputs);
      }
    });
  }

  /// Adds all that is computed from the members' values, as against their shapes.
  void spread_as_data(const border_crossings& borders) {
    spread_forward(borders,
                   [](const use& reader) { return !reader.node->has(trait::reads_shape); });
  }

private:
  std::vector<bool> members_;
  value_list pending_;
};

/// The values that a network computes: all that lies downstream of a heavy operator.
inline value_set activations(graph_index& index, const border_crossings& borders) {
  value_set found;
  for (const graph_node* node : index.nodes()) {
    if (node->has(trait::heavy)) found.add(node->outputs);
  }
  found.spread_as_data(borders);
  return found;
}

} // namespace fewbits::rewriter::detail
