// Which values hold floats, and keeping what the model declares about them up to date.
#pragma once

#include "../check/graph_rules.hpp"

#include <cstddef>

namespace fewbits::rewriter::detail::compute {

constexpr int float32 = onnx::TensorProto::FLOAT;

inline bool holds_float32(const graph_value* value) {
  return value != nullptr && element_in(value->type) == float32;
}

inline bool holds_floats(const graph_value* value) {
  return value != nullptr && element(element_in(value->type)).number;
}

/// Makes what the main graph and its subgraphs declare about their values agree with the index.
inline void update_declarations(graph_index& index) {
  const auto update = [](onnx::ValueInfoProto* info, const graph_value* value) {
    if (info != nullptr && info->has_type() && holds_floats(value)) {
      set_element_in(*info->mutable_type(), element_in(value->type));
    }
  };
  for (const graph_scope* scope : index.scopes()) {
    if (!scope->root->is_main()) continue;
    for (const graph_value* input : scope->inputs) update(input->input_info, input);
    for (std::size_t slot = 0; slot < scope->outputs.size(); ++slot) {
      update(scope->graph->mutable_output(static_cast<int>(slot)), scope->outputs[slot]);
    }
    for (auto& info : scope->annotations()) update(&info, scope->find(info.name()));
  }
}

/// Gives each node's outputs a value_info entry, and drops the entries that are stale. A new entry
/// has no shape, which would go stale with the next change of batch size. Comes after `commit`.
inline void annotate_types(graph_index& index) {
  for (const graph_scope* scope : index.scopes()) {
    erase_where(scope->annotations(), [scope](const onnx::ValueInfoProto& info) {
      const graph_value* value = scope->find(info.name());
      return value == nullptr || value->annotation != &info;
    });
    for (auto* ports : {scope->graph->mutable_input(), scope->graph->mutable_output()}) {
      for (auto& info : *ports) {
        const onnx::TypeProto& type = scope->find(info.name())->type;
        if (!is_known(info.type()) && is_known(type)) *info.mutable_type() = without_shape(type);
      }
    }
  }
  for (graph_value* value : index.values()) {
    if (!is_known(value->type)) continue;
    if (value->annotation == nullptr && value->producer != nullptr && !value->is_output()) {
      value->annotation = value->scope->annotations().Add();
      value->annotation->set_name(value->name);
    }
    onnx::ValueInfoProto* const info = value->annotation;
    if (info != nullptr &&
        (!is_known(info->type()) || shapes_conflict(info->type(), value->type))) {
      *info->mutable_type() = without_shape(value->type);
    }
  }
}

} // namespace fewbits::rewriter::detail::compute
