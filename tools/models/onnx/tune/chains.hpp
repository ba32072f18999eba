// The values that may overflow on other inputs, given those that overflow on the samples.
//
// A sum carries a large value on unchanged. In a residual stream, which term turns large depends on
// the input:
//
//     h1 = Add(h0, MatMul(...))    h2 = Add(h1, MatMul(...))    h3 = Add(h2, MatMul(...))
//
// So if h3 overflows, the chain is every h and every term. A layer, a normalisation or an
// activation function ends a chain, and so does a product that was scaled down to fit.
#pragma once

#include "../compute/rescaling.hpp"
#include "../graph/flow.hpp"

#include <algorithm>
#include <cstddef>

namespace fewbits::rewriter::detail::tuning {

class overflow_chains {
public:
  /// `overflows(value)` says what the samples have shown.
  template <class Overflows>
  overflow_chains(graph_index& index, const compute::rescaling& rescaled,
                  const Overflows& overflows)
      : rescaled_(rescaled), borders_(index), computed_(activations(index, borders_)) {
    // A mask is large by design, and says nothing of the scores that it is added to.
    value_set masked;
    for (graph_value* value : index.values()) {
      if (!computed_.has(value) && overflows(*value)) masked.add(value);
    }
    masked.spread_forward(borders_, [&](const use& reader) {
      const graph_value* const result = reader.node->output(0);
      return result == nullptr || overflows(*result);
    });
    for (graph_value* value : index.values()) {
      if (!masked.has(value) && overflows(*value)) add_to(chains_, value);
    }
    spread(chains_, at_scale::stop);

    // A layer's result may be scaled on its way into the stream, so there a scale ends no chain.
    for (graph_value* value : index.values()) {
      const graph_node* const maker = value->producer;
      if (chains_.has(value) && maker != nullptr && maker->has(trait::adds) &&
          computed_operands(*maker) > 1) {
        streams_.add(value);
      }
    }
    spread(streams_, at_scale::go_on);
  }

  [[nodiscard]] bool has(const graph_value& value) const {
    return chains_.has(&value) || streams_.has(&value);
  }

private:
  /// What a chain does where it goes back to a Mul or a Div with just one computed operand.
  enum class at_scale { stop, go_on };

  /// Whether a node's results are about as large as the largest of its operands.
  static bool carries(const graph_node& node) {
    return node.bodies.empty() && (node.has(trait::adds) || node.has(trait::moves_data) ||
                                   node.has(trait::rearranges) || node.has(trait::rounds_nothing));
  }

  [[nodiscard]] std::ptrdiff_t computed_operands(const graph_node& node) const {
    return std::count_if(node.inputs.begin(), node.inputs.end(),
                         [this](const graph_value* input) { return computed_.has(input); });
  }

  void add_to(value_set& chain, graph_value* value) const {
    if (compute::holds_float32(value) && computed_.has(value)) chain.add(value);
  }

  void spread(value_set& chain, at_scale rule) const {
    const auto add = [&](graph_value* value) { add_to(chain, value); };
    chain.close([&](const graph_value& value) {
      borders_.forward(value, add);
      borders_.backward(value, add);
      for (const use& reader : value.uses) {
        if (carries(*reader.node)) {
          std::for_each(reader.node->outputs.begin(), reader.node->outputs.end(), add);
        }
      }
      const graph_node* const maker = value.producer;
      if (maker == nullptr || rescaled_.added(*maker)) return;
      const bool is_scale = maker->is(op::Mul, op::Div) && computed_operands(*maker) == 1;
      if (carries(*maker) || (is_scale && rule == at_scale::go_on)) {
        std::for_each(maker->inputs.begin(), maker->inputs.end(), add);
      }
    });
  }

  const compute::rescaling& rescaled_;
  border_crossings borders_;
  value_set computed_; // all that lies downstream of a layer
  value_set chains_, streams_;
};

} // namespace fewbits::rewriter::detail::tuning
