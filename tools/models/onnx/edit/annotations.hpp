// Keeps what a model says about its values in step with what they are. All of it needs the types.
#pragma once

#include "../check/graph_rules.hpp"

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail {

inline bool contradicts(const onnx::TypeProto& declared, const graph_value& value) {
  return types_conflict(declared, value.type) || shapes_conflict(declared, value.type);
}

/// Removes the annotations that describe no value of their own graph, and returns their number.
inline std::size_t drop_orphaned_annotations(graph_index& index) {
  std::size_t count = 0;
  for (const graph_scope* scope : index.scopes()) {
    erase_where(scope->annotations(), [&](const onnx::ValueInfoProto& annotation) {
      const bool is_orphan = scope->values.count(annotation.name()) == 0;
      count += is_orphan;
      return is_orphan;
    });
  }
  return count;
}

/// Corrects the annotations and the outputs that contradict the graph, and returns their number.
inline std::size_t drop_contradictions(graph_index& index) {
  std::size_t count = 0;
  for (const graph_scope* scope : index.scopes()) {
    if (!scope->root->is_main()) continue; // a function's types are those of one call
    for (const auto& entry : scope->values) {
      graph_value& value = *entry.second;
      if (value.annotation == nullptr || !contradicts(value.annotation->type(), value)) continue;
      index.remove_annotation(value);
      ++count;
    }
    for (std::size_t slot = 0; slot < scope->outputs.size(); ++slot) {
      onnx::ValueInfoProto& output = *scope->graph->mutable_output(static_cast<int>(slot));
      if (!contradicts(output.type(), *scope->outputs[slot])) continue;
      *output.mutable_type() = scope->outputs[slot]->type;
      ++count;
    }
  }
  return count;
}

/// Improves a declared type by inference. The model's names for free dimensions stay. So do the
/// sizes that inference cannot find, unless they are `doubted`: old sizes of an edited dimension.
inline void refine(onnx::TypeProto& declared, const graph_value& value,
                   const std::set<std::int64_t>& doubted = {}) {
  const auto& inferred = value.type.tensor_type();
  const bool gains_shape =
      inferred.has_shape() && declared.has_tensor_type() && !declared.tensor_type().has_shape();
  if (!is_known(declared) || contradicts(declared, value) || gains_shape) {
    if (is_known(value.type)) declared = value.type;
    return;
  }
  if (!declared.tensor_type().has_shape()) return;
  int axis = 0;
  for (auto& dim : *declared.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    const auto& found = inferred.has_shape()
                            ? inferred.shape().dim(axis++)
                            : onnx::TensorShapeProto::Dimension::default_instance();
    if (found.has_dim_value()) {
      dim.set_dim_value(found.dim_value());
    } else if (found.has_dim_param() && !dim.has_dim_param()) {
      dim.set_dim_param(found.dim_param());
    } else if (dim.has_dim_value() && doubted.count(dim.dim_value()) != 0) {
      dim.clear_dim_value();
    }
  }
}

/// Replaces every annotation outside functions with what was inferred, and refines the outputs.
inline void renew_annotations(graph_index& index, const std::set<std::int64_t>& doubted) {
  for (graph_value* value : index.values()) {
    if (!value->scope->root->is_main()) continue;
    if (value->producer == nullptr || value->is_output() || !is_known(value->type)) {
      index.remove_annotation(*value);
      continue;
    }
    if (value->annotation == nullptr) value->annotation = value->scope->annotations().Add();
    value->annotation->set_name(value->name);
    *value->annotation->mutable_type() = value->type;
  }
  for (const graph_scope* scope : index.scopes()) {
    if (!scope->root->is_main()) continue;
    for (graph_value* input : scope->inputs) {
      if (!scope->is_main() && input->is_input && input->input_info->has_type()) {
        refine(*input->input_info->mutable_type(), *input, doubted);
      }
    }
    for (std::size_t slot = 0; slot < scope->outputs.size(); ++slot) {
      onnx::ValueInfoProto& output = *scope->graph->mutable_output(static_cast<int>(slot));
      if (!output.has_type() && !is_known(scope->outputs[slot]->type)) continue;
      refine(*output.mutable_type(), *scope->outputs[slot], doubted);
    }
  }
}

} // namespace fewbits::rewriter::detail
