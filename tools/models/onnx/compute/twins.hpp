// A value's twin is the same value in another type, for the readers that need that.
//
// A value keeps its name when its type changes, so that it can still be found. Only a graph's
// outputs differ: there the name goes to whichever version is returned, since callers and some
// operators, such as BeamSearch, find outputs by name.
#pragma once

#include "../graph/builder.hpp"

#include <cstddef>
#include <string>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Whether a value can hand its name to what a graph returns in its place. A subgraph's input keeps
/// its name. Its initializer may have that of an outer value, which a node's output may not.
inline bool may_give_name(const graph_value& value, const graph_scope& scope) {
  if (scope.is_main()) return true;
  return value.scope == &scope && !value.is_input && !value.is_output() &&
         (value.producer != nullptr || scope.parent()->find(value.name) == nullptr);
}

/// Each value has one twin at most.
class twins {
public:
  explicit twins(graph_index& index) : index_(index), twins_(index.value_count()) {}

  /// Gives a value a twin that needs no Cast.
  void set(const graph_value& value, graph_value* twin) { twins_[value.id] = twin; }

  void read_as(graph_node& node, std::size_t slot, int type) {
    graph_index::set_input(node, slot, &twin_of(*node.inputs[slot], type));
  }

  /// Takes effect at `finish`. A subgraph must make what it returns.
  void return_as(graph_scope& scope, std::size_t slot, int type) {
    graph_value& value = *scope.outputs[slot];
    outputs_.push_back(
        {&scope, slot,
         value.scope == &scope ? &twin_of(value, type) : &cast_in(scope, value, type)});
  }

  /// Renaming a graph's output rewrites all its outputs. So the values are first taken off the
  /// outputs, then renamed, and only then are the twins put in their places.
  void finish() {
    for (const auto& [scope, slot, twin] : outputs_) {
      graph_index::forget_output(*scope, *scope->outputs[slot]);
    }
    std::unordered_set<const graph_value*> renamed;
    for (const auto& [scope, slot, twin] : outputs_) {
      graph_value& value = *scope->outputs[slot];
      if (!may_give_name(value, *scope) || !renamed.insert(&value).second) continue;
      hand_over_name(value, *twin, scope->graph->output(static_cast<int>(slot)));
    }
    for (const auto& [scope, slot, twin] : outputs_) {
      scope->outputs[slot] = twin;
      twin->output_of.push_back(scope);
      scope->graph->mutable_output(static_cast<int>(slot))->set_name(twin->name);
    }
  }

private:
  struct output {
    graph_scope* scope;
    std::size_t slot;
    graph_value* twin;
  };

  [[nodiscard]] graph_value& cast_in(graph_scope& scope, graph_value& value, int type) const {
    return *builder(index_, scope, value.name).cast(&value, type);
  }

  /// The Cast sits beside the value, for every subgraph to share.
  graph_value& twin_of(graph_value& value, int type) {
    graph_value*& twin = twins_[value.id];
    if (twin == nullptr) twin = &cast_in(*value.scope, value, type);
    return *twin;
  }

  /// The value keeps its declared shape, which a runtime may have no other way to know.
  void hand_over_name(graph_value& value, graph_value& twin, const onnx::ValueInfoProto& declared) {
    const std::string name = value.name;
    if (value.producer != nullptr && declared.type().tensor_type().has_shape()) {
      if (value.annotation == nullptr) value.annotation = value.scope->annotations().Add();
      *value.annotation->mutable_type() = declared.type();
    }
    index_.rename(value, index_.fresh_name(text(name, "_", element(value.element_type()).name)));
    index_.rename(twin, name);
  }

  graph_index& index_;
  value_list twins_; // by value
  std::vector<output> outputs_;
};

} // namespace fewbits::rewriter::detail::compute
