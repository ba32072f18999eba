// Removes what no output depends on.
#pragma once

#include "../graph/constants.hpp"

#include <fewbits/onnx/editor.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter::detail {

/// Removes a node along with its outputs, which nothing may use.
inline void remove_with_outputs(graph_index& index, graph_node& node) {
  const std::vector<graph_value*> outputs = node.outputs;
  index.remove(node);
  for (graph_value* output : outputs) {
    if (output != nullptr) index.remove(*output);
  }
}

/// Removes an initializer or a Constant node that nothing reads.
inline void remove_constant(graph_index& index, graph_value& value) {
  if (value.producer != nullptr) return remove_with_outputs(index, *value.producer);
  index.remove(value);
}

class pruner {
public:
  pruner(graph_index& index, bool unused_inputs) : index_(index), unused_inputs_(unused_inputs) {}

  prune_report run() && {
    prune(index_.main());
    for (graph_scope* scope : index_.scopes()) {
      if (scope->function == nullptr || called_.count(scope) != 0) continue;
      index_.remove(*scope);
      ++report_.functions;
    }
    return report_;
  }

private:
  /// Last nodes first, so that each is judged after all that could read it.
  void prune(graph_scope& scope) {
    const std::vector<graph_node*> order = sorted_nodes(scope).nodes;
    for (auto next = order.rbegin(); next != order.rend(); ++next) {
      graph_node& node = **next;
      if (std::none_of(node.outputs.begin(), node.outputs.end(),
                       [](const auto* output) { return output != nullptr && output->is_used(); })) {
        remove_with_outputs(index_, node);
        ++report_.nodes;
        continue;
      }
      for (graph_scope* body : node.bodies) prune(*body);
      if (node.callee != nullptr && called_.insert(node.callee).second) prune(*node.callee);
    }
    if (scope.graph != nullptr) prune_values(scope);
  }

  void prune_values(graph_scope& scope) {
    // A quantisation annotation names scales that no node need read.
    auto& annotations = *scope.graph->mutable_quantization_annotation();
    erase_where(annotations, [&scope](const auto& annotation) {
      const graph_value* value = scope.find(annotation.tensor_name());
      return value == nullptr || !value->is_used();
    });
    std::unordered_set<std::string> scales;
    for (const auto& annotation : annotations) {
      for (const auto& entry : annotation.quant_parameter_tensor_names()) {
        scales.insert(entry.value());
      }
    }

    std::vector<graph_value*> dead;
    for (const auto& entry : scope.values) {
      graph_value* const value = entry.second;
      if (value->producer != nullptr || value->is_used() || scales.count(value->name) != 0) {
        continue;
      }
      const bool is_interface = is_true_input(index_, *value);
      if (is_interface && !(unused_inputs_ && scope.is_main())) continue;
      ++(is_interface ? report_.inputs : report_.initializers);
      dead.push_back(value);
    }
    for (graph_value* value : dead) index_.remove(*value);
  }

  graph_index& index_;
  bool unused_inputs_;
  std::unordered_set<const graph_scope*> called_;
  prune_report report_;
};

} // namespace fewbits::rewriter::detail
