// Tells a model's layers from what comes before and after them, and their weights from its other
// constants.
//
//     input -> standardise or front end -> layer -> ... -> layer -> decode boxes -> output
//              before                      inside                   after
//
// Training makes the inside bear small errors, and keeps its values modest. Neither holds outside,
// where values have their own units.
#pragma once

#include "front_ends.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace fewbits::rewriter::detail {

class layer_map {
public:
  /// Needs the types.
  explicit layer_map(graph_index& index)
      : nodes_(index.nodes()), borders_(index), constants_(constant_floats_in(index, borders_)),
        front_ends_(index, borders_, constants_) {
    for (const graph_node* node : nodes_) {
      if (!is_layer(*node)) continue;
      has_layers_ = true;
      from_layer_.add(node->outputs);
      to_layer_.add(node->inputs);
    }
    from_layer_.spread_as_data(borders_);
    to_layer_.spread_back(borders_,
                          [](const graph_node& node) { return !node.has(trait::ignores_values); });
    sort_constants(index);
    find_values_with_units();
  }

  [[nodiscard]] const border_crossings& borders() const { return borders_; }

  /// Whether its floats all come from stored ones, though an input may choose among them.
  [[nodiscard]] bool is_constant(const graph_value* value) const { return constants_.has(value); }

  /// Whether it comes from a layer or an embedding.
  [[nodiscard]] bool is_activation(const graph_value* value) const {
    return from_layer_.has(value);
  }

  /// Whether some or all of it comes from the model's inputs by way of no layer.
  [[nodiscard]] bool holds_input(const graph_value* value) const {
    return !from_layer_.has(value) || joined_inputs_.has(value);
  }

  [[nodiscard]] bool leads_to_layer(const graph_value* value) const { return to_layer_.has(value); }

  /// Whether a node is a Fourier transform or a filter bank that is written as a layer.
  [[nodiscard]] bool is_front_end(const graph_node& node) const { return front_ends_.has(node); }

  /// Whether a node does arithmetic before the first layer or after the last, in a model that has
  /// any, or moves values to or from such a node.
  [[nodiscard]] bool works_outside(const graph_node& node) const {
    return is_outside(node) && with_units_.has(node.output(0));
  }

  /// What the nodes that read a constant make of it. Of several, the last counts.
  enum class purpose {
    weights,   // a layer's, or an embedding
    inside,    // a bias, a gain or the like
    offset,    // it meets a model's results or attention's scores, whose units are their own
    input,     // it meets the model's inputs
    front_end, // a Fourier basis or a filter bank
  };

  [[nodiscard]] purpose purpose_of(const graph_value& constant) const {
    for (std::size_t at = purposes_.size(); at-- > 0;) {
      if (purposes_[at].has(&constant)) return static_cast<purpose>(at);
    }
    // A model that only hands a tensor out makes nothing of its error.
    if (!results_.has(&constant)) return purpose::inside;
    return has_layers_ ? purpose::offset : purpose::weights;
  }

  /// Whether a node picks elements of a constant by their places.
  [[nodiscard]] bool is_table(const graph_value& constant) const { return tables_.has(&constant); }

private:
  [[nodiscard]] bool is_layer(const graph_node& node) const {
    return (node.has(trait::heavy) && !is_front_end(node)) ||
           node.is(op::ConvInteger, op::MatMulInteger, op::ms_EmbedLayerNormalization) ||
           (is_quantized_op(node) && !node.is(op::QuantizeLinear, op::DequantizeLinear));
  }

  [[nodiscard]] bool is_before(const graph_node& node) const {
    return has_layers_ &&
           std::all_of(node.outputs.begin(), node.outputs.end(),
                       [this](const graph_value* result) { return holds_input(result); });
  }

  [[nodiscard]] bool is_outside(const graph_node& node) const {
    return is_before(node) ||
           (has_layers_ && !is_layer(node) &&
            std::none_of(node.outputs.begin(), node.outputs.end(),
                         [this](const graph_value* result) { return to_layer_.has(result); }));
  }

  void find_values_with_units() {
    const auto moves = [](const graph_node& node) {
      return node.has(trait::rounds_nothing) || node.has(trait::moves_data) || node.is(op::Cast);
    };
    value_set operands;
    for (const graph_node* node : nodes_) {
      if (!is_outside(*node) || moves(*node) || constants_.has(node->output(0)) ||
          node->has(trait::ignores_values)) {
        continue;
      }
      with_units_.add(node->outputs);
      operands.add(node->inputs);
    }
    // A sequence cannot be cast, so its type is left to its other users.
    const auto hands_on = [&](const graph_node& node) {
      return moves(node) && !node.has(trait::packs) && !constants_.has(node.output(0));
    };
    operands.spread_back(borders_,
                         [&](const graph_node& node) { return is_before(node) && hands_on(node); });
    with_units_.spread_forward(borders_, [&](const use& reader) {
      return is_outside(*reader.node) && hands_on(*reader.node) &&
             may_be_float(reader.node->input(reader.slot));
    });
    for (const graph_node* node : nodes_) {
      if (is_before(*node) && hands_on(*node) && operands.has(node->output(0))) {
        with_units_.add(node->outputs);
      }
    }
  }

  /// Adds the embeddings to the activations. The other tables are read for their very values: as
  /// the model's results, or to be added to scores or taken from inputs.
  value_set find_embeddings(const value_set& scores) {
    value_set exact;
    for (const graph_node* node : nodes_) {
      if (node->is(op::Sub, op::Div) && front_ends_.is_signal(node->input(0)))
        exact.add(node->input(1));
    }
    exact.spread_back(borders_, [](const graph_node& node) { return node.has(trait::rearranges); });
    value_set found;
    for (graph_node* node : nodes_) {
      graph_value* const rows = node->output(0);
      if (!constants_.has(node->input(0)) || !is_lookup({node, 0}) || scores.has(rows) ||
          exact.has(rows) || (from_layer_.has(rows) && !to_layer_.has(rows))) {
        continue;
      }
      found.add(rows);
      from_layer_.add(rows);
    }
    from_layer_.spread_as_data(borders_);
    return found;
  }

  /// An input keeps its units when it is put beside an embedding, on its way to a layer's weights.
  /// A cache of keys leads to none.
  void find_joined_inputs() {
    value_set operands;
    for (graph_node* node : nodes_) {
      if (node->has(trait::heavy) && constants_.has(node->input(1))) operands.add(node->input(0));
    }
    operands.spread_back(borders_, [this](const graph_node& node) {
      return !is_layer(node) && !node.has(trait::ignores_values);
    });
    const auto is_input = [this](const graph_value* value) {
      return may_be_float(value) && !constants_.has(value) && !from_layer_.has(value);
    };
    for (const graph_node* node : nodes_) {
      if (node->is(op::Concat) && operands.has(node->output(0)) &&
          std::any_of(node->inputs.begin(), node->inputs.end(), is_input)) {
        joined_inputs_.add(node->outputs);
      }
    }
    all_floats_in reads_only_such(joined_inputs_, constants_);
    joined_inputs_.spread_forward(borders_, [&](const use& reader) {
      const graph_node& node = *reader.node;
      return !is_layer(node) && operands.has(node.output(0)) &&
             (node.is(op::Concat) || reads_only_such(node));
    });
  }

  void sort_constants(graph_index& index) {
    value_set scores;
    for (const graph_node* node : nodes_) {
      if (node->is(op::Softmax)) scores.add(node->input(0));
    }
    scores.spread_back(borders_, [](const graph_node& node) {
      return node.has(trait::adds) || node.has(trait::moves_data) || node.is(op::Cast);
    });
    const value_set embeddings = find_embeddings(scores);
    find_joined_inputs();
    const auto purpose_at = [&](const use& at) {
      const graph_node& node = *at.node;
      if (is_front_end(node)) return purpose::front_end;
      if (is_factor(at) || (is_lookup(at) && (is_layer(node) || embeddings.has(node.output(0))))) {
        return purpose::weights;
      }
      if (is_before(node)) return purpose::input;
      return is_outside(node) || scores.has(node.output(0)) ? purpose::offset : purpose::inside;
    };
    for (graph_node* node : nodes_) {
      if (node->is(op::Gather, op::GatherElements, op::GatherND) &&
          constants_.has(node->input(0))) {
        tables_.add(node->input(0));
      }
      if (node->callee != nullptr || !node->bodies.empty() || node->has(trait::ignores_values) ||
          constants_.has(node->output(0))) {
        continue;
      }
      for (std::size_t slot = 0; slot < node->inputs.size(); ++slot) {
        if (!constants_.has(node->inputs[slot])) continue;
        purposes_[std::size_t(purpose_at({node, slot}))].add(node->inputs[slot]);
      }
    }
    for (graph_value* output : index.main().outputs) {
      if (constants_.has(output)) results_.add(output);
    }
    const auto passes = [this](const graph_node& node) { return constants_.has(node.output(0)); };
    for (value_set& found : purposes_) found.spread_back(borders_, passes);
    tables_.spread_back(borders_, passes);
    results_.spread_back(borders_, passes);
  }

  std::vector<graph_node*> nodes_;
  border_crossings borders_;
  value_set constants_;
  front_ends front_ends_;
  bool has_layers_ = false;
  value_set from_layer_, to_layer_, tables_, results_, joined_inputs_;
  value_set with_units_; // what arithmetic outside the layers reads or makes
  std::array<value_set, std::size_t(purpose::front_end) + 1> purposes_;
};

} // namespace fewbits::rewriter::detail
