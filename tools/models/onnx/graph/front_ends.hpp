// Finds signal processing that is written as layers:
//
//     input -> Conv(Fourier basis) -> square -> MatMul(filter bank) -> Log
//
// A quiet band lies 60 dB below a loud one, and the logarithm or a root then brings it back up,
// with all the error that the loud one has left in it.
#pragma once

#include "chain_starts.hpp"
#include "exactness.hpp"
#include "weight_uses.hpp"

#include <algorithm>
#include <vector>

namespace fewbits::rewriter::detail {

/// Whether a Mul has the same value on both sides, even if the exporter worked it out twice.
inline bool multiplies_by_itself(const graph_node& node, const chain_starts& chains) {
  if (!node.is(op::Mul)) return false;
  const graph_value* const left = chains.original_of(node.input(0));
  const graph_value* const right = chains.original_of(node.input(1));
  if (left == nullptr || right == nullptr) return false;
  return left == right ||
         (left->producer != nullptr && right->producer != nullptr && left->producer->is(op::Sub) &&
          right->producer->is(op::Sub) && left->producer->inputs == right->producer->inputs);
}

class front_ends {
public:
  front_ends(graph_index& index, const border_crossings& borders, const value_set& constants) {
    const auto has_one_operand = [&constants](const graph_node& node) {
      return std::count_if(node.inputs.begin(), node.inputs.end(), [&](const graph_value* input) {
               return may_be_float(input) && !constants.has(input);
             }) == 1;
    };
    const auto is_filter = [&](const graph_node& node) {
      return node.has(trait::heavy) && !node.has(trait::bounded) && has_one_operand(node);
    };
    for (graph_value* input : index.main().inputs) {
      if (!input->has_initializer()) signal_.add(input);
    }
    all_floats_in reads_signal(signal_, constants);
    signal_.spread_forward(borders, [&](const use& reader) {
      const graph_node& node = *reader.node;
      return (reader.slot == 0 || may_be_float(node.input(reader.slot))) && reads_signal(node) &&
             (is_plain(node) || is_filter(node) || node.is(op::DFT, op::STFT));
    });

    const std::vector<graph_node*> nodes = index.nodes();
    const value_set power = power_spectra(index, borders, constants);
    value_set logarithms, ends;
    for (const graph_node* node : nodes) {
      if (node->is(op::Log)) logarithms.add(node->input(0));
    }
    logarithms.spread_back(
        borders, [&](const graph_node& node) { return is_plain(node) && has_one_operand(node); });
    for (const graph_node* node : nodes) {
      graph_value* const result = node->output(0);
      const bool is_bank =
          (power.has(node->input(0)) || power.has(node->input(1))) && is_filter(*node);
      if (is_bank || logarithms.has(result) || (power.has(result) && result->is_output())) {
        ends.add(result);
      }
    }
    ends.spread_back(borders, [this](const graph_node& node) { return is_signal(node.output(0)); });
    for (const graph_node* node : nodes) {
      if (ends.has(node->output(0)) && is_filter(*node)) results_.add(node->output(0));
    }
  }

  [[nodiscard]] bool has(const graph_node& node) const { return results_.has(node.output(0)); }

  /// Whether filters and plain arithmetic alone lead from the model's inputs to a value.
  [[nodiscard]] bool is_signal(const graph_value* value) const { return signal_.has(value); }

private:
  static bool is_plain(const graph_node& node) {
    return (is_arithmetic(node) && !node.is(op::Exp, op::Log, op::Sign)) || node.has(trait::sums) ||
           node.is(op::ReduceL2, op::ReduceSumSquare);
  }

  /// The squares of filtered signals, and what plain arithmetic makes of nothing but those.
  [[nodiscard]] value_set power_spectra(graph_index& index, const border_crossings& borders,
                                        const value_set& constants) const {
    const std::vector<graph_node*> nodes = index.nodes();
    value_set filtered, power;
    for (const graph_node* node : nodes) {
      if (is_signal(node->output(0)) && !is_plain(*node)) filtered.add(node->outputs);
    }
    filtered.spread_forward(borders,
                            [this](const use& at) { return is_signal(at.node->output(0)); });
    const chain_starts chains;
    for (const graph_node* node : nodes) {
      if (!filtered.has(node->output(0))) continue;
      if (multiplies_by_itself(*node, chains) ||
          node->is(op::Abs, op::ReduceL2, op::ReduceSumSquare) ||
          (node->is(op::Pow) && constant_scalar(index, chains.source_of(node->input(1))) >= 2.0F)) {
        power.add(node->outputs);
      }
    }
    all_floats_in reads_power(power, constants);
    power.spread_forward(borders, [&](const use& reader) {
      return is_plain(*reader.node) && reads_power(*reader.node);
    });
    return power;
  }

  value_set signal_, results_;
};

} // namespace fewbits::rewriter::detail
