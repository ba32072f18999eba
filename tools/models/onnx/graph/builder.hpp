// Adds nodes and constants to a graph or a function, under fresh names. Also raises the IR
// version, which new constants may need.
#pragma once

#include "constants.hpp"
#include "index.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

using value_list = std::vector<graph_value*>;
using attribute_list = std::vector<onnx::AttributeProto>;

/// Builds in one scope. New names start with `stem`, which says what they were added for.
class builder {
public:
  builder(graph_index& index, graph_scope& scope, std::string stem)
      : index_(index), scope_(scope), stem_(std::move(stem)) {}

  /// A value that nothing defines yet.
  graph_value* value(const std::string& role) {
    return &index_.add_value(scope_, index_.fresh_name(stem_ + "_" + role));
  }

  /// Adds a node that produces `result`, which nothing else may define.
  graph_value* emit_as(graph_value* result, const std::string& op_type, const value_list& inputs,
                       const attribute_list& attributes = {}) {
    std::vector<onnx::NodeProto> protos(1);
    protos[0].set_op_type(op_type);
    protos[0].set_name(index_.fresh_name(stem_ + "/" + op_type));
    protos[0].mutable_attribute()->Add(attributes.begin(), attributes.end());
    graph_node& node = *index_.add_nodes(scope_, std::move(protos)).front();
    graph_index::set_inputs(node, inputs);
    graph_index::set_output(node, 0, result);
    return result;
  }

  /// Adds a node, and returns its one output.
  graph_value* emit(const std::string& op_type, const value_list& inputs,
                    const attribute_list& attributes = {}) {
    return emit_as(value(op_type), op_type, inputs, attributes);
  }

  graph_value* cast_as(graph_value* result, graph_value* source, int type) {
    result->type = source->type;
    result->type.mutable_tensor_type()->set_elem_type(type);
    return emit_as(result, "Cast", {source}, {attribute("to", type)});
  }

  graph_value* cast(graph_value* source, int type) {
    return cast_as(value(element(type).name), source, type);
  }

  /// Adds an initializer or, where there can be none that is not an input, a Constant node.
  graph_value* constant(const std::string& role, onnx::TensorProto tensor) {
    graph_value* result = value(role);
    result->type = type_of(tensor);
    if (scope_.graph == nullptr || index_.skeleton().ir_version() < first_ir_with_defaults) {
      return emit_as(result, "Constant", {}, {attribute("value", std::move(tensor))});
    }
    index_.set_initializer(*result, std::move(tensor));
    return result;
  }

  graph_value* constant(const std::string& role, int type, const integers& dims, payload values) {
    onnx::TensorProto tensor = empty_tensor(type, dims);
    index_.source().payloads->assign(tensor, std::move(values));
    return constant(role, std::move(tensor));
  }

  /// A list of int64, as shapes and axes are.
  graph_value* ints(const std::string& role, const integers& values) {
    const auto count = static_cast<std::int64_t>(values.size());
    return constant(role, tensor_of(onnx::TensorProto::INT64, {count}, values));
  }

  graph_value* floats(const std::string& role, const std::vector<float>& values) {
    const auto count = static_cast<std::int64_t>(values.size());
    return constant(role, tensor_of(onnx::TensorProto::FLOAT, {count}, values));
  }

  graph_value* scalar(const std::string& role, std::int64_t number) {
    return constant(role, tensor_of(onnx::TensorProto::INT64, {}, integers{number}));
  }

  graph_value* scalar(const std::string& role, float number) {
    return constant(role, tensor_of(onnx::TensorProto::FLOAT, {}, std::vector{number}));
  }

  /// Gives a node a new output at a slot, and returns it. The old one keeps its name and its
  /// consumers, and waits for `emit_as` to define it again.
  graph_value* detach_output(graph_node& node, std::size_t slot, const std::string& role) {
    graph_value* inner = value(role);
    graph_index::set_output(node, slot, inner);
    return inner;
  }

private:
  graph_index& index_;
  graph_scope& scope_;
  std::string stem_;
};

/// Turns the initializers that are also inputs of a graph into plain constants.
inline void freeze_inputs(graph_index& index, const graph_scope& scope) {
  for (graph_value* input : scope.inputs) {
    if (input->has_initializer()) index.remove_input(*input);
  }
}

/// The same for the model's own inputs. IR 3 has no defaults, and must keep them listed.
inline void freeze_defaults(graph_index& index) {
  if (index.skeleton().ir_version() >= first_ir_with_defaults) freeze_inputs(index, index.main());
}

/// Raises the IR version, if it is lower. Leaving IR 3 would turn every initializer into a default
/// that callers can override, so they are taken off the inputs.
inline void raise_ir_version(graph_index& index, int version) {
  const std::int64_t old = index.skeleton().ir_version();
  if (old >= version) return;
  if (old < first_ir_with_defaults && version >= first_ir_with_defaults) {
    for (const graph_scope* scope : index.scopes()) freeze_inputs(index, *scope);
  }
  index.skeleton().set_ir_version(version);
}

} // namespace fewbits::rewriter::detail
