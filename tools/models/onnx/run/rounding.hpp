// True rounding: makes a CPU round a model's 16-bit values as a GPU would.
//
// ONNX Runtime runs a chain of float16 operators in float32 and rounds only at its end, which hides
// overflow, and it has no bfloat16 arithmetic at all. So every operator is moved to float32, and
// each result that was 16 bits wide is followed by a Cast to that type and a Cast back.
#pragma once

#include "../graph/infer.hpp"
#include "../graph/retyping.hpp"

#include <algorithm>
#include <cstddef>

namespace fewbits::rewriter::detail {

inline void widen_type(onnx::TypeProto& type) {
  if (is_16_bit_float(element_in(type))) set_element_in(type, onnx::TensorProto::FLOAT);
}

/// Whether a model has 16-bit values other than weights that are only widened. Needs the types.
inline bool computes_in_16_bits(graph_index& index) {
  const auto values = index.values();
  return std::any_of(values.begin(), values.end(), [](const graph_value* value) {
    if (!is_16_bit_float(element_in(value->type))) return false;
    return !value->is_stored() ||
           !std::all_of(value->uses.begin(), value->uses.end(),
                        [](const use& reader) { return reader.node->is(op::Cast); });
  });
}

inline void round_outputs(graph_index& index, graph_node& node) {
  for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
    graph_value* const result = node.outputs[slot];
    if (result == nullptr || !is_16_bit_float(result->element_type())) continue;
    builder build(index, *node.scope, result->name);
    graph_value* narrow = build.detach_output(node, slot, "unrounded");
    // A Cast still narrows by itself, so that a double or an integer is rounded once.
    if (!node.is(op::Cast)) narrow = build.cast(narrow, result->element_type());
    build.cast_as(result, narrow, onnx::TensorProto::FLOAT);
  }
}

/// Rewrites a model for true rounding. Its inputs and outputs become float32 too, and the caller
/// must round what it feeds. Needs the types, and the functions inlined. The result is true only
/// if the runtime's optimiser is off.
inline void round_truly(graph_index& index) {
  payload_store& payloads = *index.source().payloads;
  for_each_tensor(index.skeleton(), [&payloads](onnx::TensorProto& tensor, tensor_site) {
    if (is_16_bit_float(tensor.data_type())) widen_tensor(payloads, tensor);
  });
  for (graph_node* node : index.nodes()) {
    widen_attributes(*node->proto, is_16_bit_float);
    if (!node->has(trait::rounds_nothing)) round_outputs(index, *node);
  }
  for (const graph_scope* scope : index.scopes()) {
    onnx::GraphProto& graph = *scope->graph;
    for (auto* infos :
         {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (auto& info : *infos) {
        if (info.has_type()) widen_type(*info.mutable_type());
      }
    }
  }
}

} // namespace fewbits::rewriter::detail
