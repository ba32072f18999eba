// The tensors and nodes that the user wants left as they are.
#pragma once

#include "../../support/globs.hpp"
#include "../../weights/schemes.hpp"
#include "infer.hpp"
#include "layout.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// The name that a report and the options `keep` and `narrow` know a node by.
inline const std::string& label_of(const graph_node& node) {
  const auto named = std::find_if(node.outputs.begin(), node.outputs.end(),
                                  [](const graph_value* output) { return output != nullptr; });
  return node.proto->name().empty() && named != node.outputs.end() ? (*named)->name
                                                                   : node.proto->name();
}

/// The label of the first node that reads a value, past a few that only rearrange it.
inline std::string layer_reading(const graph_value& start) {
  constexpr int most_steps = 8;
  const graph_node* layer = nullptr;
  const graph_value* value = &start;
  for (int step = 0; step < most_steps && value != nullptr && !value->uses.empty(); ++step) {
    const use& first =
        *std::min_element(value->uses.begin(), value->uses.end(),
                          [](const use& a, const use& b) { return a.node->id < b.node->id; });
    layer = first.node;
    value = first.slot == 0 && layer->has(trait::rearranges) ? layer->output(0) : nullptr;
  }
  return layer != nullptr ? label_of(*layer) : std::string();
}

class keep_rules {
public:
  keep_rules(graph_index& index, const convert_options& options)
      : globs_(options.keep), inlined_globs_(within_calls(options.keep)),
        held_(options.keep_compute), op_types_(options.keep_ops),
        op_type_matched_(op_types_.size()), first_new_node_(index.node_count()),
        first_new_value_(index.value_count()) {
    note_matches(index);
  }

  /// Notes which rules match something in the graph as it now is.
  void note_matches(graph_index& index) {
    const auto nodes = index.nodes();
    for (const graph_node* node : nodes) {
      globs_.note(label_of(*node));
      // Types are chosen after inlining, when calls are gone and their nodes have other names.
      if (node->callee == nullptr && node->scope->root->is_main()) held_.note(label_of(*node));
    }
    for (const graph_value* value : index.values()) globs_.note(value->name);
    for (std::size_t at = 0; at < op_types_.size(); ++at) {
      const auto is_such = [&](auto* node) { return node->proto->op_type() == op_types_[at]; };
      if (std::any_of(nodes.begin(), nodes.end(), is_such)) op_type_matched_[at] = true;
    }
  }

  /// Notes the rules that match a node which is not in the graph, though it might have been.
  void note_node(const std::string& label) {
    globs_.note(label);
    held_.note(label);
  }

  /// Throws an error for each rule that has matched nothing.
  void require_matches() const {
    std::vector<finding> errors = unmatched_globs(control::keep, globs_, "tensor or node");
    append(errors, unmatched_globs(control::keep_compute, held_, "node"));
    for (std::size_t at = 0; at < op_types_.size(); ++at) {
      if (op_type_matched_[at]) continue;
      errors.push_back({severity::error, "unmatched",
                        text(control::keep_ops, " ", quote(op_types_[at]), " matches no node"),
                        text(control::inspect, " lists the operators. Letter case matters, and a "
                                               "domain is left out.")});
    }
    throw_errors(errors);
  }

  /// Inlines the model's functions, and infers the types again. What a kept call becomes is kept.
  void inline_calls(graph_index& index) {
    inline_functions(index, [&](const graph_node& call, std::size_t first) {
      if (!keeps(call)) return;
      for (std::size_t id = first; id < index.node_count(); ++id) nodes_.insert(id);
    });
    infer_types(index);
    note_matches(index);
  }

  /// Keeps one more node.
  void add(const graph_node& node) { nodes_.insert(node.id); }

  /// A node is kept along with all that its subgraphs hold.
  [[nodiscard]] bool keeps(const graph_node& node) const {
    return matches_glob(label_of(node), node.id >= first_new_node_) ||
           is_kept_operator(node.proto->op_type()) || nodes_.count(node.id) != 0 ||
           (node.scope->owner != nullptr && keeps(*node.scope->owner)) ||
           (node.scope->function != nullptr && is_kept_operator(node.scope->function->name()));
  }

  [[nodiscard]] bool keeps(const graph_value& value) const {
    return matches_glob(value.name, value.id >= first_new_value_);
  }

  /// Whether a node must work as it did: it is kept, or makes a kept value, or reads a kept weight.
  [[nodiscard]] bool keeps_work_of(const graph_node& node) const {
    const auto is_kept_weight = [this](const graph_value* value) {
      return value != nullptr && value->is_stored() && keeps(*value);
    };
    return keeps(node) || makes_kept_value(node) ||
           std::any_of(node.inputs.begin(), node.inputs.end(), is_kept_weight);
  }

  /// A weight is kept by its own name, or for the sake of a kept node that reads it, perhaps
  /// through nodes that only rearrange it.
  [[nodiscard]] bool keeps_weight(const graph_value& value) const {
    if (globs_.empty() && op_types_.empty() && nodes_.empty()) return false;
    if (keeps(value) || (value.producer != nullptr && keeps(*value.producer))) return true;
    const std::vector<layout_use> readers = uses_through_layout(value);
    return std::any_of(readers.begin(), readers.end(), [this](const layout_use& reader) {
      return keeps(*reader.at.node) ||
             (reader.at.node->has(trait::rearranges) && makes_kept_value(*reader.at.node));
    });
  }

private:
  [[nodiscard]] bool makes_kept_value(const graph_node& node) const {
    return std::any_of(node.outputs.begin(), node.outputs.end(), [this](const graph_value* value) {
      return value != nullptr && keeps(*value);
    });
  }

  /// Inlining puts the name of the call and a slash before the names in a function.
  static std::vector<std::string> within_calls(std::vector<std::string> globs) {
    for (std::string& glob : globs) glob.insert(0, "*/");
    return globs;
  }

  [[nodiscard]] bool matches_glob(const std::string& name, bool may_be_inlined) const {
    return globs_.matches(name) || (may_be_inlined && inlined_globs_.matches(name));
  }

  [[nodiscard]] bool is_kept_operator(const std::string& op_type) const {
    return std::find(op_types_.begin(), op_types_.end(), op_type) != op_types_.end();
  }

  glob_set globs_, inlined_globs_;
  glob_set held_; // those of `keep_compute`, which the planner applies
  const std::vector<std::string>& op_types_;
  std::vector<bool> op_type_matched_;
  std::size_t first_new_node_, first_new_value_; // from these ids on, a part may have been inlined
  std::set<std::size_t> nodes_;                  // the ids of those kept besides
};

} // namespace fewbits::rewriter::detail
