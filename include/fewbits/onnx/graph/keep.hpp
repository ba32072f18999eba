// The tensors and nodes that the user wants left as they are.
#pragma once

#include <fewbits/onnx/graph/infer.hpp>
#include <fewbits/support/globs.hpp>
#include <fewbits/weights/options.hpp>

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

class keep_rules {
public:
  keep_rules(graph_index& index, const convert_options& options)
      : globs_(options.keep), op_types_(options.keep_ops), first_new_node_(index.node_count()),
        first_new_value_(index.value_count()) {}

  /// A warning for each rule that matches nothing, which is probably a slip.
  [[nodiscard]] std::vector<finding> unmatched(graph_index& index) const {
    std::vector<finding> warnings;
    const auto nodes = index.nodes();
    const auto values = index.values();
    const auto any = [](const auto& parts, auto test) {
      return std::any_of(parts.begin(), parts.end(), test);
    };
    for (const std::string& glob : globs_) {
      if (any(nodes, [&](auto* node) { return matches_glob(glob, node->proto->name()); }) ||
          any(values, [&](auto* value) { return matches_glob(glob, value->name); })) {
        continue;
      }
      warnings.push_back(unmatched_glob(control::keep, glob, "tensor or node"));
    }
    for (const std::string& op_type : op_types_) {
      if (any(nodes, [&](auto* node) { return node->proto->op_type() == op_type; })) continue;
      warnings.push_back({severity::warning, "unmatched",
                          text(control::keep_ops, " ", quote(op_type), " matches no node"),
                          text(control::inspect, " lists the operators; letter case matters.")});
    }
    return warnings;
  }

  /// Inlines the model's functions, and infers the types again. What a kept call becomes is kept.
  void inline_calls(graph_index& index) {
    inline_functions(index, [&](const graph_node& call, std::size_t first) {
      if (!keeps(call)) return;
      for (std::size_t id = first; id < index.node_count(); ++id) nodes_.insert(id);
    });
    infer_types(index);
  }

  /// Keeps one more node.
  void add(const graph_node& node) { nodes_.insert(node.id); }

  /// A node is kept along with all that its subgraphs hold.
  [[nodiscard]] bool keeps(const graph_node& node) const {
    return names(label_of(node), node.id >= first_new_node_) || lists(node.proto->op_type()) ||
           nodes_.count(node.id) != 0 ||
           (node.scope->owner != nullptr && keeps(*node.scope->owner)) ||
           (node.scope->function != nullptr && lists(node.scope->function->name()));
  }

  [[nodiscard]] bool keeps(const graph_value& value) const {
    return names(value.name, value.id >= first_new_value_);
  }

  /// Whether a node must work as it did: it is kept, or makes a kept value, or reads a kept weight.
  [[nodiscard]] bool keeps_work_of(const graph_node& node) const {
    const auto is_kept = [this](const graph_value* value) {
      return value != nullptr && keeps(*value);
    };
    const auto is_kept_weight = [&](const graph_value* value) {
      return is_kept(value) && value->is_stored();
    };
    return keeps(node) || std::any_of(node.outputs.begin(), node.outputs.end(), is_kept) ||
           std::any_of(node.inputs.begin(), node.inputs.end(), is_kept_weight);
  }

  /// A weight is kept by its own name, or for the sake of a kept node that reads it, perhaps
  /// through a few nodes that only rearrange it.
  [[nodiscard]] bool keeps_weight(const graph_value& value, int hops = 3) const {
    if (globs_.empty() && op_types_.empty() && nodes_.empty()) return false;
    if (keeps(value) || (value.producer != nullptr && keeps(*value.producer))) return true;
    return std::any_of(value.uses.begin(), value.uses.end(), [&](const use& reader) {
      const graph_node& node = *reader.node;
      return keeps(node) || (hops > 0 && node.output(0) != nullptr &&
                             node.is("Cast Identity Reshape Squeeze Transpose Unsqueeze") &&
                             keeps_weight(*node.output(0), hops - 1));
    });
  }

private:
  /// Inlining puts the name of the call and a slash before the names in a function.
  [[nodiscard]] bool names(const std::string& name, bool may_be_inlined) const {
    return std::any_of(globs_.begin(), globs_.end(), [&](const std::string& glob) {
      return matches_glob(glob, name) || (may_be_inlined && matches_glob("*/" + glob, name));
    });
  }

  [[nodiscard]] bool lists(const std::string& op_type) const {
    return std::find(op_types_.begin(), op_types_.end(), op_type) != op_types_.end();
  }

  const std::vector<std::string>& globs_;
  const std::vector<std::string>& op_types_;
  std::size_t first_new_node_, first_new_value_;
  std::set<std::size_t> nodes_;
};

} // namespace fewbits::rewriter::detail
