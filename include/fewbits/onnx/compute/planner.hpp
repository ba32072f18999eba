// Studies a graph once, and can then plan it for any choice of nodes to keep and to narrow.
#pragma once

#include <fewbits/onnx/compute/plan.hpp>
#include <fewbits/onnx/compute/precautions.hpp>
#include <fewbits/onnx/opset/raise.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// The opset that gives a type its Cast, and lets the most heavy operators work in it.
inline int opset_to_compute(graph_index& index, dtype to) {
  const int target = onnx_type(to);
  const auto values = index.values();
  int opset =
      std::any_of(values.begin(), values.end(), holds_float32) ? element(target).cast_opset : 0;
  for (const graph_node* node : index.nodes()) {
    if (is_heavy(*node)) opset = std::max(opset, opset_that_narrows(*node, target));
  }
  return opset;
}

class planner {
public:
  /// Needs the types. Changes the graph in ways that change no result: it inlines the functions,
  /// raises the opset as far as the type needs, and removes the Casts that do nothing.
  planner(graph_index& index, const convert_options& options, keep_rules& keep)
      : index_(prepared(index, options, keep)), options_(options),
        weights_(find_weights(index, options.to)), judge_(index, options),
        known_(index, measured(), options), authored_(index, known_),
        wires_(without_idle_casts(index, keep), options),
        rules_(index, wires_, known_, authored_, weights_, options.to) {
    for (const site& place : wires_.sites()) {
      precautions_.push_back(place.node != nullptr ? rules_.for_site(place) : std::nullopt);
    }
  }
  planner(const planner&) = delete;
  planner& operator=(const planner&) = delete;
  planner(planner&&) = delete;
  planner& operator=(planner&&) = delete;
  ~planner() = default;

  [[nodiscard]] const wiring& wires() const { return wires_; }

  [[nodiscard]] const std::optional<precaution>& precaution_at(std::size_t site) const {
    return precautions_[site];
  }

  /// `is_wanted(node)` says which nodes are to be narrowed against the precautions.
  template <class IsWanted>
  [[nodiscard]] plan make_plan(const keep_rules& keep, const IsWanted& is_wanted) const {
    const std::size_t count = wires_.sites().size();
    std::vector<std::optional<reason>> held(count);
    std::vector<bool> wanted(count);
    for (std::size_t id = 0; id < count; ++id) {
      const graph_node* const node = wires_.sites()[id].node;
      if (node == nullptr) continue;
      const std::optional<precaution>& caution = precautions_[id];
      wanted[id] = is_wanted(*node);
      if (caution && (caution->is_firm || !wanted[id])) held[id] = caution->why;
      if (keep.keeps_work_of(*node)) held[id] = kept();
    }
    return {wires_, std::move(held), std::move(wanted)};
  }

  /// The weights, each with the reason that it is left as it is under a plan, if it is.
  [[nodiscard]] std::vector<weight> weights_under(const plan& chosen,
                                                  const keep_rules& keep) const {
    std::vector<weight> weights = weights_;
    for (weight& next : weights) {
      std::optional<reason>& left = next.report.left;
      left = judge_.obstacle(next, keep);
      const graph_value& value = *next.value;
      // A weight that the user has allowed to be damaged has one version, for a warning to name.
      const bool is_damaged = next.report.loss && damage_in(*next.report.loss, options_.to);
      if (left || (chosen.is_read_narrow(value) && (is_damaged || !chosen.is_read_wide(value)))) {
        continue;
      }
      left = judge_.not_worthwhile(next);
      if (!left) left = judge_.harm(next);
      if (!left && rules_.is_steering(value) && next.report.loss &&
          next.report.loss->max_error != 0) {
        left = weight_judge::steering();
      }
    }
    return weights;
  }

  /// What a plan does with each node that works in float32, in the order of the file.
  [[nodiscard]] std::vector<std::pair<const graph_node*, std::optional<reason>>>
  outcomes(const plan& chosen) const {
    std::vector<std::optional<std::optional<reason>>> found(index_.node_count());
    for (const reading& read : wires_.readings()) {
      if (read.site == wide_site && read.node != nullptr && !read.node->is("Cast")) {
        found[read.node->id] = why_fixed(*read.node);
      }
    }
    for (const graph_value* result : wires_.sites()[wide_site].results) {
      const graph_node* const node = result->producer;
      if (node != nullptr && !node->is("Constant")) found[node->id] = why_fixed(*node);
    }
    // A node with several sites counts as narrow if any of them is.
    for (const bool narrow : {false, true}) {
      for (std::size_t id = 0; id < wires_.sites().size(); ++id) {
        const graph_node* const node = wires_.sites()[id].node;
        if (node != nullptr && chosen.is_narrow(id) == narrow)
          found[node->id] = chosen.why_left(id);
      }
    }
    std::vector<std::pair<const graph_node*, std::optional<reason>>> listed;
    for (const graph_node* node : index_.nodes()) {
      if (const auto& outcome = found[node->id]) listed.emplace_back(node, *outcome);
    }
    return listed;
  }

  /// Why 16 bits may be too few for one of the model's inputs or outputs.
  [[nodiscard]] std::optional<std::string> doubt_about(const graph_value& value) const {
    if (rules_.is_steering(value)) return "it steers an operator";
    if (known_[value].is_out_of_range()) return "it holds values outside that type's range";
    return std::nullopt;
  }

private:
  static reason kept() { return {"kept", "you asked to keep it"}; }

  /// Functions are inlined because each call may need its own types.
  static graph_index& prepared(graph_index& index, const convert_options& options,
                               keep_rules& keep) {
    if (!index.skeleton().training_info().empty()) {
      fail("training", "a model with training graphs cannot compute in 16 bits",
           text("Export the model for inference, or leave out ", control::compute, "."));
    }
    for (const graph_scope* scope : index.scopes()) {
      if (scope->opset() <= newest_opset()) continue;
      fail("opset",
           text("opset ", scope->opset(),
                " is newer than fewbits knows, so no operator's types are known"),
           text("Export the model at opset ", newest_opset(), " or lower, or leave out ",
                control::compute, "."));
    }
    if (!index.skeleton().functions().empty()) keep.inline_calls(index);
    if (const int opset = opset_to_compute(index, options.to); opset > index.main().opset()) {
      raise_opset(index, opset);
      infer_types(index);
    }
    spell_out_casts(index, keep);
    return index;
  }

  static graph_index& without_idle_casts(graph_index& index, const keep_rules& keep) {
    remove_idle_casts(index, keep);
    return index;
  }

  const std::vector<weight>& measured() {
    const payload_store& payloads = index_.source().payloads;
    judge_.measure(weights_, [&](const weight& next) { return payloads.has_values(next.tensor); });
    return weights_;
  }

  [[nodiscard]] reason why_fixed(const graph_node& node) const {
    if (is_quantized_op(node)) return precaution_rules::quantized();
    if (!is_understood(node)) return {"unknown", "its operator, or an operand's type, is unknown"};
    if (node.is("RandomNormal RandomNormalLike RandomUniform RandomUniformLike")) {
      return {"random", "it would draw other numbers in 16 bits"};
    }
    return {"unsupported",
            text("it has no ", name_of(options_.to), " form that runs at this opset")};
  }

  graph_index& index_;
  const convert_options& options_;
  std::vector<weight> weights_;
  weight_judge judge_;
  survey known_;
  authored_regions authored_;
  wiring wires_;
  precaution_rules rules_;
  std::vector<std::optional<precaution>> precautions_; // by site
};

} // namespace fewbits::rewriter::detail::compute
