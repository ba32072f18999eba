// Calls to a model's own functions: what their attributes mean, how far they expand, and inlining.
//
// onnx has an inliner, but it rebuilds the whole graph, which would leave the index and every
// handle dangling.
#pragma once

#include "../base/limits.hpp"
#include "builder.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// What the attribute names of a function stand for in one call.
using bound_attributes = std::map<std::string, const onnx::AttributeProto*>;

/// An attribute itself or, if it refers to one of the function's, that one. Null if unset.
inline const onnx::AttributeProto* resolve(const onnx::AttributeProto& attribute,
                                           const bound_attributes& bound) {
  if (attribute.ref_attr_name().empty()) return &attribute;
  const auto found = bound.find(attribute.ref_attr_name());
  return found != bound.end() ? found->second : nullptr;
}

/// The attributes of a call, with the function's defaults for those that it leaves out.
inline bound_attributes bind_attributes(const graph_node& call, const bound_attributes& outer) {
  bound_attributes bound;
  for (const auto& preset : call.callee->function->attribute_proto()) {
    bound[preset.name()] = &preset;
  }
  for (const auto& given : call.proto->attribute()) {
    if (const auto* actual = resolve(given, outer)) bound[given.name()] = actual;
  }
  return bound;
}

/// Measures how far calls expand, so that a few nested functions cannot stand for a billion nodes.
class call_expansion {
public:
  /// Fails if the main graph is too large or too deep once its calls are followed.
  static void require_bounded(graph_index& index) { call_expansion().measure(index.main(), 0); }

private:
  struct size {
    std::uint64_t nodes = 0, depth = 0;
    bool finished = false;
  };

  size measure(const graph_scope& scope, std::uint64_t depth) {
    size total;
    const auto add = [&total](size inner) {
      total.nodes += inner.nodes;
      total.depth = std::max(total.depth, inner.depth + 1);
    };
    for (const graph_node* node : scope.nodes) {
      if (node->removed) continue;
      ++total.nodes;
      for (const graph_scope* body : node->bodies) add(measure(*body, depth + 1));
      if (node->callee != nullptr) add(measure_function(*node->callee, depth + 1));
      if (total.nodes > limits::nodes) {
        fail_limit("the number of nodes, with calls to functions expanded,", limits::nodes);
      }
    }
    total.finished = true;
    return total;
  }

  size measure_function(const graph_scope& callee, std::uint64_t depth) {
    const auto [entry, is_new] = functions_.try_emplace(&callee);
    if (is_new && depth <= limits::call_depth) entry->second = measure(callee, depth);
    if (depth + entry->second.depth > limits::call_depth) {
      fail_limit("the depth of calls to functions", limits::call_depth);
    }
    if (!entry->second.finished) {
      fail("cycle", text("function ", quote(callee.function->name()), " calls itself"),
           "ONNX has no recursion; use a Loop.");
    }
    return entry->second;
  }

  std::map<const graph_scope*, size> functions_;
};

/// Copies the nodes of a function for one call, with names and attributes that fit the call.
class call_copier {
public:
  call_copier(graph_index& index, const graph_node& call)
      : index_(index), bound_(bind_attributes(call, {})) {
    const std::string& name = call.proto->name();
    prefix_ = (name.empty() ? index.fresh_name(call.proto->op_type()) : name) + "/";
    const auto& formals = call.callee->inputs;
    for (std::size_t slot = 0; slot < formals.size(); ++slot) {
      names_[formals[slot]] = call.input(slot) != nullptr ? call.input(slot)->name : "";
    }
  }

  const std::string& name_for(const graph_value& value) {
    const auto [entry, is_new] = names_.try_emplace(&value);
    if (is_new) entry->second = index_.fresh_name(prefix_ + value.name);
    return entry->second;
  }

  onnx::NodeProto copy(const graph_node& node) {
    onnx::NodeProto proto = *node.proto;
    proto.set_name(
        index_.fresh_name(prefix_ + (proto.name().empty() ? proto.op_type() : proto.name())));
    for (std::string& name : *proto.mutable_input()) translate(name, *node.scope);
    for (std::string& name : *proto.mutable_output()) translate(name, *node.scope);
    auto body = node.bodies.begin();
    for_each_body(proto, [&](onnx::GraphProto& graph) { translate(graph, **body++); });

    erase_where(*proto.mutable_attribute(),
                [this](const auto& attribute) { return resolve(attribute, bound_) == nullptr; });
    for (auto& attribute : *proto.mutable_attribute()) {
      if (attribute.ref_attr_name().empty()) continue;
      const std::string name = attribute.name();
      attribute = *resolve(attribute, bound_);
      attribute.set_name(name);
    }
    return proto;
  }

private:
  void translate(std::string& name, const graph_scope& scope) {
    if (const graph_value* value = name.empty() ? nullptr : scope.find(name)) {
      name = name_for(*value);
    }
  }

  void translate(onnx::GraphProto& graph, const graph_scope& scope) {
    for (auto* infos :
         {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (auto& info : *infos) translate(*info.mutable_name(), scope);
    }
    for (auto& tensor : *graph.mutable_initializer()) translate(*tensor.mutable_name(), scope);
    for (auto& sparse : *graph.mutable_sparse_initializer()) {
      translate(*sparse.mutable_values()->mutable_name(), scope);
    }
    graph.clear_node();
    for (const graph_node* node : scope.nodes) {
      if (!node->removed) *graph.add_node() = copy(*node);
    }
  }

  graph_index& index_;
  bound_attributes bound_;
  std::string prefix_;
  std::unordered_map<const graph_value*, std::string> names_;
};

/// Replaces a call with the nodes of its function.
inline void inline_call(graph_index& index, graph_node& call) {
  graph_scope& scope = *call.scope;
  const graph_scope& callee = *call.callee;
  const value_list results = call.outputs;
  const std::size_t first_new_value = index.value_count();

  call_copier copier(index, call);
  std::vector<onnx::NodeProto> copies;
  for (const graph_node* node : callee.nodes) {
    if (!node->removed) copies.push_back(copier.copy(*node));
  }
  index.add_nodes(scope, std::move(copies));
  index.remove(call);

  // A copied node makes the call's result itself, where it can. An Identity is needed where the
  // function returns one of its inputs, or one value twice.
  std::unordered_map<const graph_value*, graph_value*> returned;
  for (std::size_t slot = 0; slot < std::min(results.size(), callee.outputs.size()); ++slot) {
    graph_value* const result = results[slot];
    graph_value*& inner = returned[callee.outputs[slot]];
    if (inner == nullptr) inner = scope.find(copier.name_for(*callee.outputs[slot]));
    if (result == nullptr || inner == nullptr) continue;
    if (inner->id < first_new_value || inner->producer == nullptr || inner->is_output()) {
      builder(index, scope, result->name).emit_as(result, "Identity", {inner});
      continue;
    }
    graph_index::redirect_uses(*inner, *result);
    graph_index::set_output(*inner->producer, inner->producer_slot, result);
    index.remove(*inner);
    inner = result;
  }
}

/// Inlines every call, and removes the functions. `on_inlined(call, first)` hears of each call
/// that is replaced, and the `id` of the first node that replaces it.
template <class Listener>
void inline_functions(graph_index& index, const Listener& on_inlined) {
  call_expansion::require_bounded(index);
  graph_scope& main = index.main();
  for (bool again = !index.skeleton().functions().empty(); again;) {
    again = false;
    for (graph_node* node : index.nodes()) {
      if (node->callee == nullptr || node->removed || node->scope->root != &main) continue;
      for (const auto& [domain, version] : node->callee->opsets) {
        if (main.opsets.emplace(domain, version).second) {
          set_opset(index.skeleton(), domain, version);
        }
      }
      const std::size_t first = index.node_count();
      inline_call(index, *node);
      on_inlined(*node, first);
      again = true;
    }
  }
  for (graph_scope* scope : index.scopes()) {
    if (scope->function != nullptr) index.remove(*scope);
  }
}

} // namespace fewbits::rewriter::detail
