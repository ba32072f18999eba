// What the samples did not test. Two unrelated models agree on NaN, on an empty list of detections
// and on a map of zeros, so such agreement is no reason to pass.
#pragma once

#include "../graph/constants.hpp"
#include "../graph/index.hpp"
#include "criteria.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

using output_list = std::vector<const difference*>;

/// A model may have dozens of outputs, so a finding names the first and counts the rest.
inline finding finding_on(severity level, const char* code, const output_list& such,
                          const std::string& fault, std::string advice) {
  const std::string others =
      such.size() > 1 ? text("; likewise ", counted(such.size() - 1, "other output")) : "";
  return {level, code, text("output ", quote(such.front()->name), " ", fault, others),
          std::move(advice)};
}

/// The elements that are NaN or infinite alike in both models, other than masked logits.
inline std::uint64_t non_numbers_in(const difference& output) {
  return output.both_nan + output.both_infinite - output.masked;
}

/// Whether nine in ten are.
inline bool lacks_numbers(const difference& output) {
  return output.count != 0 && 10 * non_numbers_in(output) >= 9 * output.count;
}

/// Whether both models give just one value, as dead or saturated units do: many times, or 0, 1 or
/// -1.
inline bool is_flat(const difference& output) {
  constexpr std::uint64_t many = 8;
  return output.max_error == 0 && output.lowest == output.highest &&
         (output.count >= many || output.lowest == 0 || std::abs(output.lowest) == 1);
}

/// Why an output says nothing of the models, if that is so. A few equal labels may be the answer.
inline std::string silence_of(const difference& output) {
  constexpr std::uint64_t many_labels = 64;
  if (output.count == 0) return "is empty on every sample";
  if (lacks_numbers(output)) {
    return text("is NaN or infinite in ", non_numbers_in(output), " of ",
                counted(output.count, "value"));
  }
  if (!is_flat(output) || (output.is_label && output.count < many_labels)) return "";
  return formatted("is %g throughout", output.lowest + 0.0);
}

/// Finds the outputs that have a layer to themselves, which no tested output depends on.
class layer_cover {
public:
  layer_cover(model subject, const output_list& tested)
      : model_(std::move(subject)), index_(model_), has_untested_layer_(index_.node_count()) {
    const std::vector<graph_node*> nodes = sorted_nodes(index_.main()).nodes;
    std::vector<bool> is_tested(index_.node_count());
    const auto mark = [&is_tested](const graph_value& value) {
      if (value.producer != nullptr) is_tested[value.producer->id] = true;
    };
    for (const difference* output : tested) mark(*index_.main().find(output->name));
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (is_tested[(*node)->id]) for_each_operand(**node, mark);
    }
    for (const graph_node* node : nodes) {
      bool has_one = !is_tested[node->id] && is_layer(*node);
      for_each_operand(*node, [&](const graph_value& value) { has_one |= follows_one(value); });
      has_untested_layer_[node->id] = has_one;
    }
  }

  [[nodiscard]] bool misses(const std::string& output) {
    return follows_one(*index_.main().find(output));
  }

private:
  /// A node that works with weights, or that may do so unseen.
  static bool is_layer(const graph_node& node) {
    const auto is_weight = [](const graph_value* value) {
      const auto tensor = value != nullptr ? stored_tensor(*value) : std::nullopt;
      return tensor && element(tensor->data_type()).number && element_count(*tensor) > 1;
    };
    return node.has(trait::heavy) || node.has(trait::quantized) || node.callee != nullptr ||
           !node.bodies.empty() || !plain_domain(node.proto->domain()).empty() ||
           (!node.is(op::Identity) &&
            std::any_of(node.inputs.begin(), node.inputs.end(), is_weight));
  }

  [[nodiscard]] bool follows_one(const graph_value& value) const {
    return value.producer != nullptr && has_untested_layer_[value.producer->id];
  }

  model model_;
  graph_index index_;
  std::vector<bool> has_untested_layer_; // by node: itself, or one before it
};

/// Marks the judged outputs that say nothing as `untested`, and fails those that must not be.
inline void mark_untested(const model& reference, std::vector<difference>& outputs) {
  std::vector<difference*> silent;
  output_list tested;
  for (difference& output : outputs) {
    if (!output.is_judged) continue;
    if (output.fault.empty()) output.untested = silence_of(output);
    if (!output.untested.empty()) {
      silent.push_back(&output);
    } else if (!is_flat(output)) {
      tested.push_back(&output);
    }
  }
  if (silent.empty()) return;
  layer_cover layers(reference, tested);
  for (difference* output : silent) {
    if (lacks_numbers(*output) || layers.misses(output->name) ||
        (output->count == 0 && tested.empty())) {
      output->fault = output->untested;
    } else if (tested.empty()) {
      output->untested.clear(); // no layer leads to it, so its one value is all that there is
    }
  }
}

/// For each criterion, the tested outputs that it does not fit.
inline std::map<measure, output_list> misfits_among(const std::vector<difference>& outputs,
                                                    const standard& rules) {
  std::map<measure, output_list> misfits;
  for (const difference& output : outputs) {
    if (!output.is_judged || !output.untested.empty() || is_broken(output)) continue;
    for (const measure which : rules.unfit_for(output)) misfits[which].push_back(&output);
  }
  return misfits;
}

inline std::vector<measure> criteria_that_fit_nothing(const std::vector<difference>& outputs,
                                                      const standard& rules) {
  const auto tested = std::count_if(outputs.begin(), outputs.end(), [](const difference& output) {
    return output.is_judged && output.untested.empty();
  });
  std::vector<measure> idle;
  for (const auto& [which, misfits] : misfits_among(outputs, rules)) {
    if (misfits.size() == static_cast<std::size_t>(tested)) idle.push_back(which);
  }
  return idle;
}

/// Marks what the samples did not test among outputs that `rules` has judged, and says so.
inline std::vector<finding> weigh_evidence(const model& reference, std::vector<difference>& outputs,
                                           const standard& rules) {
  if (outputs.empty()) {
    return {{severity::error, "untested", "the model has no output", "Export it with one."}};
  }
  mark_untested(reference, outputs);
  output_list failed, excused, with_nan;
  for (const difference& output : outputs) {
    if (!output.untested.empty()) {
      (output.fault.empty() ? excused : failed).push_back(&output);
    } else if (output.both_nan != 0) {
      with_nan.push_back(&output);
    }
  }

  std::vector<finding> findings;
  const std::string better_inputs =
      text("Give inputs that the model is meant for, with ", control::real_inputs);
  for (const auto& [level, such] :
       {std::pair(severity::error, &failed), {severity::warning, &excused}}) {
    if (such->empty()) continue;
    findings.push_back(finding_on(
        level, "untested", *such, such->front()->untested + ", so it was not tested",
        text(better_inputs,
             outputs.size() > 1 ? text(", or choose other outputs with ", control::outputs) : "",
             ".")));
  }
  if (!with_nan.empty()) {
    findings.push_back(
        finding_on(severity::warning, "nan", with_nan,
                   text("has ", with_nan.front()->both_nan, " of ", with_nan.front()->count,
                        " values that are NaN in both models, and were not tested"),
                   better_inputs + "."));
  }
  for (const auto& [which, misfits] : misfits_among(outputs, rules)) {
    findings.push_back(
        finding_on(severity::warning, "unfit-criterion", misfits,
                   text("was not held to ", which, ", since ",
                        misfits.front()->rows == 0
                            ? "it has no row of two or more numbers"
                            : "its values lie from 0 to 1, but its rows do not sum to 1"),
                   text("The other criteria apply or, if none fits, the tolerance. ",
                        control::max_rms, " fits any floats.")));
  }
  return findings;
}

/// Adds a note if a model has parts that a sample may not reach.
inline void note_branches(model subject, std::vector<std::string>& notes) {
  bool branches = false;
  const auto look = [&branches](const onnx::NodeProto& node) { branches |= is_op(node, op::If); };
  for_each_node(*subject.skeleton.mutable_graph(), look);
  for (auto& function : *subject.skeleton.mutable_functions()) for_each_node(function, look);
  if (branches)
    notes.emplace_back("Of each If, only the branches that the samples take were tested.");
}

} // namespace fewbits::rewriter::detail
