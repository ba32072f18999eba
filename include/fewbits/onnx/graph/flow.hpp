// Follows values through the graph, and across the borders of subgraphs and functions.
#pragma once

#include <fewbits/onnx/graph/builder.hpp>

#include <cstddef>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Operators whose outputs hold only elements of their inputs.
inline bool only_moves_data(const graph_node& node) {
  return node.is("Compress Concat ConcatFromSequence DepthToSpace Dropout Expand Flatten Gather "
                 "GatherElements GatherND Identity Optional OptionalGetElement Pad Reshape "
                 "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceInsert Slice "
                 "SpaceToDepth Split SplitToSequence Squeeze Tile Transpose Trilu Unsqueeze Where");
}

inline bool is_elementwise(const graph_node& node) {
  return node.is("Abs Add Cast CastLike Ceil Clip Div Exp Floor Log Max Mean Min Mod Mul Neg Pow "
                 "Reciprocal Round Sign Sqrt Sub Sum");
}

/// Operators that multiply matrices, where nearly all of a network's time goes.
inline bool is_heavy(const graph_node& node) {
  return node.is("Attention Conv ConvTranspose DeformConv Einsum GRU Gemm LSTM MatMul RNN") ||
         is_contrib_op(*node.proto, "Attention FusedConv FusedGemm FusedMatMul GroupQueryAttention "
                                    "MultiHeadAttention NhwcConv");
}

/// Operators that read no more than the shape of their input.
inline bool reads_only_shape(const graph_node& node) { return node.is("Shape Size"); }

/// The pairs of values that are the same data on the two sides of a border.
class border_crossings {
public:
  explicit border_crossings(graph_index& index) {
    for (const graph_node* node : index.nodes()) {
      if (node->callee != nullptr) connect(*node, *node->callee, 0);
      // The first output of a Loop's body is its condition.
      for (const graph_scope* body : node->bodies) connect(*node, *body, node->is("Loop") ? 1 : 0);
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

  void connect(const graph_node& node, const graph_scope& inner, std::size_t skipped) {
    for (std::size_t slot = 0; slot < inner.inputs.size(); ++slot) {
      add(node.input(slot), inner.inputs[slot]);
    }
    for (std::size_t slot = skipped; slot < inner.outputs.size(); ++slot) {
      add(inner.outputs[slot], node.output(slot - skipped));
      // State comes round again.
      if (node.is("Loop Scan") && slot + skipped < inner.inputs.size()) {
        add(inner.outputs[slot], inner.inputs[slot + skipped]);
      }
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

private:
  std::vector<bool> members_;
  value_list pending_;
};

/// The values that a network computes: all that lies downstream of a heavy operator.
inline value_set activations(graph_index& index, const border_crossings& borders) {
  value_set found;
  for (const graph_node* node : index.nodes()) {
    if (is_heavy(*node)) found.add(node->outputs);
  }
  found.spread_forward(borders, [](const use& reader) { return !reads_only_shape(*reader.node); });
  return found;
}

} // namespace fewbits::rewriter::detail
