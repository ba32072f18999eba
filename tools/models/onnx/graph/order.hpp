// Topological order.
#pragma once

#include "parts.hpp"

#include <cstddef>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

struct node_order {
  /// Every node that is not removed, each after those that it reads from.
  std::vector<graph_node*> nodes;
  /// For each cycle, a node on it and the value through which that node depends on itself.
  std::vector<std::pair<graph_node*, const graph_value*>> cycles;
};

/// Sorts a scope's nodes, moving a node only when one before it needs it. So a sorted graph keeps
/// its order, and a node added at the end goes just before its first consumer. The search keeps
/// its own stack, since a chain of nodes can be deeper than the thread's.
inline node_order sorted_nodes(const graph_scope& scope) {
  struct visit {
    graph_node* node;
    std::vector<const graph_value*> operands;
    std::size_t next = 0;
  };
  node_order order;
  std::unordered_map<const graph_node*, bool> finished;
  finished.reserve(scope.nodes.size());
  std::vector<visit> stack;
  const auto enter = [&](graph_node* node) {
    if (node->removed || !finished.emplace(node, false).second) return false;
    auto& operands = stack.emplace_back(visit{node, {}}).operands;
    for_each_operand(*node, [&](const graph_value& value) {
      if (value.scope == &scope && value.producer != nullptr) operands.push_back(&value);
    });
    return true;
  };

  for (graph_node* start : scope.nodes) {
    enter(start);
    while (!stack.empty()) {
      visit& top = stack.back();
      if (top.next == top.operands.size()) {
        finished[top.node] = true;
        order.nodes.push_back(top.node);
        stack.pop_back();
        continue;
      }
      graph_node* const reader = top.node;
      const graph_value* operand = top.operands[top.next++];
      if (!enter(operand->producer) && !finished[operand->producer]) {
        order.cycles.emplace_back(reader, operand);
      }
    }
  }
  return order;
}

} // namespace fewbits::rewriter::detail
