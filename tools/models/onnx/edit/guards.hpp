// The checks that keep an edit from breaking a graph. Each throws before anything has changed.
#pragma once

#include "../graph/index.hpp"

#include <fewbits/onnx/handles.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

[[noreturn]] inline void refuse_edit(std::string message, std::string advice) {
  fail("edit", std::move(message), std::move(advice));
}

/// The nodes of a node's own scope that read its outputs, themselves or in their subgraphs.
inline std::vector<graph_node*> readers_of(const graph_node& node) {
  std::vector<graph_node*> readers;
  for (const graph_value* output : node.outputs) {
    if (output == nullptr) continue;
    for (const use& reader : output->uses) readers.push_back(ancestor_in(*node.scope, reader.node));
    for (const graph_scope* scope : output->output_of) {
      if (scope != node.scope) readers.push_back(ancestor_in(*node.scope, scope->owner));
    }
  }
  return readers;
}

/// Finds cycles without searching the whole graph for each new edge.
///
/// Every node has a level, and no node's level is below that of a node that it reads from. So an
/// edge that climbs cannot close a cycle, and any other can do so only through the nodes whose
/// levels lie between its ends.
class node_levels {
public:
  /// Leaves room between the levels for the nodes that will be put there.
  void reset(graph_index& index) {
    constexpr std::uint64_t room = 1U << 20;
    levels_.assign(index.node_count(), 0);
    for (const graph_scope* scope : index.scopes()) {
      std::uint64_t level = 0;
      for (const graph_node* node : sorted_nodes(*scope).nodes) levels_[node->id] = level += room;
    }
  }

  /// Places a node that nothing reads yet, and the nodes of its subgraphs.
  void add(const graph_node& node) {
    levels_.resize(std::max(levels_.size(), node.id + 1));
    for (const graph_scope* body : node.bodies) {
      for (const graph_node* inner : sorted_nodes(*body).nodes) add(*inner);
    }
    for_each_operand(node, [&](const graph_value& operand) {
      if (operand.scope != node.scope || operand.producer == nullptr) return;
      levels_[node.id] = std::max(levels_[node.id], levels_[operand.producer->id] + 1);
    });
  }

  /// Whether `reader` can read a value without coming to depend on itself.
  bool admit(const graph_value& value, graph_node* reader) {
    graph_node* const start = ancestor_in(*value.scope, reader);
    if (value.producer == nullptr || start == nullptr) return true;
    const std::uint64_t level = levels_[value.producer->id];
    if (level < levels_[start->id]) return true;
    std::vector<graph_node*> reached{start};
    std::unordered_set<const graph_node*> seen{start};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      if (reached[next] == value.producer) return false;
      for (graph_node* later : readers_of(*reached[next])) {
        if (levels_[later->id] <= level && seen.insert(later).second) reached.push_back(later);
      }
    }
    for (const graph_node* node : reached) levels_[node->id] = level;
    return true;
  }

private:
  std::vector<std::uint64_t> levels_; // by the node's id
};

inline bool is_inside(const graph_scope* scope, const graph_scope& outer) {
  while (scope != nullptr && scope != &outer) scope = scope->parent();
  return scope != nullptr;
}

/// Whether one of a scope's subgraphs, at any depth, has a value of this name.
inline bool is_named_below(graph_index& index, const graph_scope& scope, const std::string& name) {
  if (!index.is_name_taken(name)) return false;
  const auto scopes = index.scopes();
  return std::any_of(scopes.begin(), scopes.end(), [&](const graph_scope* other) {
    return other->values.count(name) != 0 && is_inside(other->parent(), scope);
  });
}

/// Fails unless a value of `scope` can have this name. `subject` says what is being done.
inline void require_free_name(graph_index& index, const graph_scope& scope, const std::string& name,
                              const std::string& subject) {
  if (name.empty()) refuse_edit(text("cannot ", subject, ": the name is empty"), "Give it one.");
  const graph_value* const holder = scope.find(name);
  if (holder == nullptr && !is_named_below(index, scope, name)) return;
  const bool is_made = holder != nullptr && holder->producer != nullptr;
  refuse_edit(text("cannot ", subject, ": ", quote(name), " is already ",
                   is_made ? "made by " + describe(*holder->producer) : "the name of a value"),
              "Choose another name, or rename that value first.");
}

inline void require_visible(const graph_value& value, const graph_scope& scope,
                            const std::string& reader) {
  if (scope.find(value.name) == &value) return;
  refuse_edit(text(reader, " cannot read ", quote(value.name), ", which its graph cannot see"),
              "A node reads the values of its own graph and of those around it.");
}

[[noreturn]] inline void refuse_cycle(const graph_value& value, const std::string& reader) {
  refuse_edit(text(reader, " cannot read ", quote(value.name), ", which depends on it"),
              "A graph can have no cycle; repetition needs a Loop or a Scan.");
}

/// Fails if anything reads or returns a value. `subject` says what is being done.
inline void require_unused(const graph_value& value, const std::string& subject) {
  if (!value.is_used()) return;
  refuse_edit(text("cannot ", subject, ": ", quote(value.name),
                   value.uses.empty() ? " is an output of its graph"
                                      : " is read by " + describe(*value.uses.front().node)),
              "Replace or remove that use first.");
}

/// Fails unless the subgraphs of a new node define each of their values once, and have no cycle.
inline void require_sound_bodies(const graph_node& node, const std::string& subject) {
  for (const graph_scope* body : node.bodies) {
    const auto refuse = [&subject](const std::string& name, const char* problem) {
      refuse_edit(text("cannot ", subject, ": in its subgraph, ", quote(name), problem),
                  "Mend the subgraph.");
    };
    for (const auto& entry : body->values) {
      const graph_value& value = *entry.second;
      if (!value.is_defined()) refuse(value.name, " is not defined");
      if (value.producer != nullptr && node.scope->find(value.name) != nullptr) {
        refuse(value.name, " is defined again");
      }
    }
    const node_order order = sorted_nodes(*body);
    if (!order.cycles.empty()) refuse(order.cycles.front().second->name, " depends on itself");
    for (const graph_node* inner : order.nodes) require_sound_bodies(*inner, subject);
  }
}

} // namespace fewbits::rewriter::detail
