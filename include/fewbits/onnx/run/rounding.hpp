// True rounding: makes a CPU round a model's 16-bit values as a GPU would.
//
// ONNX Runtime runs a chain of float16 operators in float32 and rounds only at its end, which hides
// overflow, and it has no bfloat16 arithmetic at all. So every operator is moved to float32, and
// each result that was 16 bits wide is followed by a Cast to that type and a Cast back.
#pragma once

#include <fewbits/onnx/graph/infer.hpp>
#include <fewbits/weights/typed_payload.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace fewbits::rewriter::detail {

constexpr bool is_16_bit_float(std::int64_t code) {
  return code == onnx::TensorProto::FLOAT16 || code == onnx::TensorProto::BFLOAT16;
}

/// Turns 16-bit floats into float32 at any depth of a type. Returns whether there were any.
inline bool widen_type(onnx::TypeProto& type) {
  if (type.has_sequence_type())
    return widen_type(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type())
    return widen_type(*type.mutable_optional_type()->mutable_elem_type());
  if (!is_16_bit_float(type.tensor_type().elem_type())) return false;
  type.mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  return true;
}

/// Whether a model has 16-bit values other than weights that are only widened. Needs the types.
inline bool computes_in_16_bits(graph_index& index) {
  const auto values = index.values();
  return std::any_of(values.begin(), values.end(), [](const graph_value* value) {
    onnx::TypeProto type = value->type;
    if (!widen_type(type)) return false;
    return !value->is_stored() ||
           !std::all_of(value->uses.begin(), value->uses.end(),
                        [](const use& reader) { return reader.node->is("Cast"); });
  });
}

/// Operators whose results are among their operands, or were rounded in their subgraphs.
constexpr std::string_view ops_that_round_nothing =
    "Abs Concat Constant ConstantOfShape Expand Flatten Gather GatherElements GatherND Identity If "
    "Loop Max MaxPool Min Neg Relu Reshape Scan SequenceAt Slice Split Squeeze Tile Transpose "
    "Unsqueeze Where";

inline void widen_attributes(onnx::NodeProto& node) {
  for (auto& given : *node.mutable_attribute()) {
    if (given.has_tp()) widen_type(*given.mutable_tp());
    if (is_16_bit_float(given.i()) &&
        is_listed(given.name(), "dtype output_datatype output_dtype precision softmax_precision "
                                "stash_type")) {
      given.set_i(onnx::TensorProto::FLOAT);
    }
  }
}

inline void round_outputs(graph_index& index, graph_node& node) {
  for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
    graph_value* const result = node.outputs[slot];
    if (result == nullptr || !is_16_bit_float(result->element_type())) continue;
    builder build(index, *node.scope, result->name);
    graph_value* narrow = build.detach_output(node, slot, "unrounded");
    // A Cast still narrows by itself, so that a double or an integer is rounded once.
    if (!node.is("Cast")) narrow = build.cast(narrow, result->element_type());
    build.cast_as(result, narrow, onnx::TensorProto::FLOAT);
  }
}

/// Rewrites a model for true rounding. Its inputs and outputs become float32 too, and the caller
/// must round what it feeds. Needs the types, and the functions inlined. The result is true only
/// if the runtime's optimiser is off.
inline void round_truly(graph_index& index) {
  payload_store& payloads = index.source().payloads;
  for_each_tensor(index.skeleton(), [&payloads](onnx::TensorProto& tensor, tensor_site) {
    const auto from = element(tensor.data_type()).number;
    if (!from || !is_16_bit_float(tensor.data_type())) return;
    const payload wide = converted_payload({payloads.values_of(tensor), *from}, dtype::float32);
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    payloads.assign(tensor, wide);
  });
  for (graph_node* node : index.nodes()) {
    widen_attributes(*node->proto);
    if (!node->is(ops_that_round_nothing)) round_outputs(index, *node);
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
