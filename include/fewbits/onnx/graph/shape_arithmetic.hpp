// Follows shapes through the operators that compute with them, such as Shape, Gather and Concat,
// so that the Reshape at the end of such a chain has a known result.
#pragma once

#include <fewbits/onnx/base/limits.hpp>
#include <fewbits/onnx/graph/constants.hpp>

#include <onnx/defs/schema.h>
#include <onnx/defs/shape_inference.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <unordered_map>
#include <utility>

namespace fewbits::rewriter::detail {

/// The contents of short lists of integers, where each entry is a number, a name or unknown.
using known_lists = std::unordered_map<const graph_value*, onnx::TensorShapeProto>;

/// One node, as the onnx library's rules for this want to see it.
class shape_arithmetic final : public onnx::DataPropagationContext {
public:
  static void follow(const graph_index& index, const graph_node& node, const onnx::OpSchema& schema,
                     const onnx::InferenceContext& typed, known_lists& lists) {
    if (node.output(0) == nullptr || !schema.has_data_propagation_function()) return;
    lists.erase(node.output(0)); // left by another call of the same function
    if (!is_list(*node.output(0))) return;
    shape_arithmetic context(index, node, typed, lists);
    try {
      schema.GetDataPropagationFunction()(context);
    } catch (const std::exception&) {
      lists.erase(node.output(0));
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    return typed_.getAttribute(name);
  }
  std::size_t getNumInputs() const override { return node_.inputs.size(); }
  std::size_t getNumOutputs() const override { return node_.outputs.size(); }
  const onnx::TypeProto* getInputType(std::size_t slot) const override {
    return typed_.getInputType(slot);
  }
  const onnx::TypeProto* getOutputType(std::size_t) const override {
    return &node_.output(0)->type;
  }

  const onnx::TensorShapeProto* getInputData(std::size_t slot) override {
    const graph_value* input = node_.input(slot);
    if (input == nullptr || !is_list(*input)) return nullptr;
    if (lists_.count(input) != 0) return &lists_[input];
    onnx::TensorShapeProto& list = made_.emplace_back();
    const auto tensor = is_overridable(index_, *input) ? std::nullopt : stored_tensor(*input);
    if (!tensor) {
      if (node_.is(op::Slice) && slot != 0) return nullptr; // its rule would take unknown for 0
      while (list.dim_size() < length_of(*input)) list.add_dim();
    } else if (tensor->data_type() == onnx::TensorProto::INT64) {
      for (const auto n : values_from<std::int64_t>(resident_bytes(*tensor)))
        list.add_dim()->set_dim_value(n);
    } else {
      for (const auto n : values_from<std::int32_t>(resident_bytes(*tensor)))
        list.add_dim()->set_dim_value(n);
    }
    return &list;
  }

  void addOutputData(std::size_t, onnx::TensorShapeProto&& list) override {
    if (list.dim_size() == length_of(*node_.output(0))) lists_[node_.output(0)] = std::move(list);
  }

private:
  shape_arithmetic(const graph_index& index, const graph_node& node,
                   const onnx::InferenceContext& typed, known_lists& lists)
      : index_(index), node_(node), typed_(typed), lists_(lists) {}

  /// The number of elements in a scalar or a vector, or 0 if it is unknown.
  static std::int64_t length_of(const graph_value& value) {
    if (value.rank() != 1) return value.rank() == 0 ? 1 : 0;
    return value.type.tensor_type().shape().dim(0).dim_value();
  }

  static bool is_list(const graph_value& value) {
    const int type = value.element_type();
    return (type == onnx::TensorProto::INT64 || type == onnx::TensorProto::INT32) &&
           length_of(value) > 0 && length_of(value) <= static_cast<std::int64_t>(limits::rank);
  }

  const graph_index& index_;
  const graph_node& node_;
  const onnx::InferenceContext& typed_;
  known_lists& lists_;
  std::deque<onnx::TensorShapeProto> made_;
};

} // namespace fewbits::rewriter::detail
