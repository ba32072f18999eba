// Plans a graph that has been studied, for any choice of nodes to keep and to narrow.
#pragma once

#include "plan.hpp"
#include "study.hpp"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

inline std::optional<std::string> doubt_for_exactness(const exactness& needs,
                                                      const graph_value& value) {
  if (!needs.must_stay_exact(&value)) return std::nullopt;
  return "it gives scales, indices, angles or coordinates, which need its digits";
}

/// What a plan does with a node.
struct node_outcome {
  const graph_node* node = nullptr;
  std::optional<reason> left{}; // why it stays in float32, if it does
};

/// Throws unless each glob of `narrow` matches one of the nodes that work in float32, or one of
/// the `other_labels`.
inline void require_narrow_matches(const convert_options& options,
                                   const std::vector<node_outcome>& nodes,
                                   const std::vector<std::string>& other_labels = {}) {
  glob_set globs(options.narrow);
  for (const std::string& label : other_labels) globs.note(label);
  for (const node_outcome& next : nodes) globs.note(label_of(*next.node));
  throw_errors(unmatched_globs(control::narrow, globs, "node that can run in 16 bits"));
}

class planner {
public:
  planner(graph_index& index, const convert_options& options, graph_facts facts)
      : index_(index), options_(options), facts_(std::move(facts)) {}

  [[nodiscard]] const wiring& wires() const { return facts_.wires; }
  [[nodiscard]] const rescaling& rescaled() const { return facts_.rescaled; }
  [[nodiscard]] const widening_result& widened() const { return facts_.widened; }

  [[nodiscard]] const std::optional<precaution>& precaution_at(std::size_t site) const {
    return facts_.precautions[site];
  }

  /// `is_wanted(node)` says which nodes are to be narrowed against the precautions, and
  /// `is_held(node)` which are to work in float32 whatever becomes of their weights.
  template <class IsWanted, class IsHeld>
  [[nodiscard]] plan make_plan(const keep_rules& keep, const IsWanted& is_wanted,
                               const IsHeld& is_held) const {
    const std::size_t count = facts_.wires.sites().size();
    std::vector<std::optional<reason>> held(count);
    std::vector<bool> wanted(count), is_kept(index_.node_count());
    for (const graph_node* node : index_.nodes()) is_kept[node->id] = keep.keeps_work_of(*node);
    for (std::size_t id = 0; id < count; ++id) {
      const graph_node* const node = facts_.wires.sites()[id].node;
      if (node == nullptr) continue;
      const std::optional<precaution>& caution = facts_.precautions[id];
      wanted[id] = is_wanted(*node);
      if (caution && (caution->is_firm || !wanted[id])) held[id] = caution->why;
      if (is_kept[node->id] || (!held[id] && is_held(*node))) held[id] = kept_by_user();
    }
    return {facts_.wires, std::move(held), std::move(wanted)};
  }

  /// The weights, each with the reason that it is left as it is under a plan, if it is.
  [[nodiscard]] std::vector<weight> weights_under(const plan& chosen,
                                                  const keep_rules& keep) const {
    std::vector<weight> weights = facts_.weights;
    for (weight& next : weights) {
      std::optional<reason>& left = next.report.left;
      left = facts_.judge.obstacle(next, keep);
      const graph_value& value = *next.value;
      // A weight that is read in both types may stay in float32, beside a 16-bit copy. One that the
      // user has allowed to be damaged is always narrowed, so that the warning about it is given.
      const bool is_damaged = next.report.loss && damage_in(*next.report.loss, options_.to.element);
      if (left || (chosen.is_read_narrow(value) && (is_damaged || !chosen.is_read_wide(value)))) {
        continue;
      }
      left = facts_.judge.not_worthwhile(next);
      next.is_only_small = is_small(element_count(next.tensor), options_);
      if (!left) left = facts_.judge.harm(next);
      if (!left) left = next.frail;
    }
    return weights;
  }

  /// What a plan does with each node that works in float32, in the order of the file.
  [[nodiscard]] std::vector<node_outcome> outcomes(const plan& chosen) const {
    std::vector<node_outcome> by_id(index_.node_count());
    for (const reading& read : facts_.wires.readings()) {
      if (read.site == wide_site && read.node != nullptr && !read.node->is(op::Cast)) {
        by_id[read.node->id] = {read.node, why_fixed(*read.node)};
      }
    }
    for (const graph_value* result : facts_.wires.sites()[wide_site].results) {
      const graph_node* const node = result->producer;
      if (node != nullptr && !node->is(op::Constant)) by_id[node->id] = {node, why_fixed(*node)};
    }
    // A node with several sites counts as narrow if any of them is.
    for (const bool narrow : {false, true}) {
      for (std::size_t id = 0; id < facts_.wires.sites().size(); ++id) {
        const graph_node* const node = facts_.wires.sites()[id].node;
        if (node != nullptr && chosen.is_narrow(id) == narrow) {
          by_id[node->id] = {node, chosen.why_left(id)};
        }
      }
    }
    std::vector<node_outcome> listed;
    for (const graph_node* node : index_.nodes()) {
      if (rescaled().added(*node)) continue;
      if (by_id[node->id].node != nullptr) listed.push_back(std::move(by_id[node->id]));
    }
    return listed;
  }

  /// Why 16 bits may be too few for one of the model's inputs or outputs.
  [[nodiscard]] std::optional<std::string> doubt_about(const graph_value& value) const {
    if (facts_.estimates[value].is_out_of_range()) {
      return "it holds values outside that type's range";
    }
    if (facts_.frail.sizes().limit_of(value) > max_of(options_.to.element)) {
      return "by the weights, it could overflow";
    }
    return doubt_for_exactness(facts_.judge.needs(), value);
  }

private:
  [[nodiscard]] reason why_fixed(const graph_node& node) const {
    if (has_quantized_data(node)) return on_quantized_values();
    if (!is_understood(node)) return not_understood();
    if (node.has(trait::random)) {
      return {"random", "it would draw other numbers in 16 bits"};
    }
    return {"unsupported", text("it has no ", name_of(options_.to),
                                " kernel for a GPU, or none that runs, at this opset")};
  }

  graph_index& index_;
  const convert_options& options_;
  graph_facts facts_;
};

} // namespace fewbits::rewriter::detail::compute
