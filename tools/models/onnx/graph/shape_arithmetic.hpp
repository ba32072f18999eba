// Follows shapes through the operators that compute with them, such as Shape, Gather and Concat,
// so that the Reshape at the end of such a chain has a known result.
#pragma once

#include "../base/limits.hpp"
#include "constants.hpp"
#include "schemas.hpp"

#include <onnx/defs/schema.h>
#include <onnx/defs/shape_inference.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace fewbits::rewriter::detail {

/// The contents of short lists of integers, where each entry is a number, a name or unknown.
using known_lists = std::unordered_map<const graph_value*, onnx::TensorShapeProto>;

/// A list of int64 that is wholly known, as the constant that it might as well be. The rules of
/// older opsets ask only for constants.
inline std::optional<onnx::TensorProto> computed_tensor(const graph_value& value,
                                                        const known_lists& lists) {
  const auto found = lists.find(&value);
  if (found == lists.end() || value.element_type() != onnx::TensorProto::INT64) return std::nullopt;
  integers numbers;
  for (const auto& entry : found->second.dim()) {
    if (!entry.has_dim_value()) return std::nullopt;
    numbers.push_back(entry.dim_value());
  }
  const integers dims = value.rank() == 0 ? integers() : integers{found->second.dim_size()};
  return tensor_of(onnx::TensorProto::INT64, dims, numbers);
}

/// One node, as the onnx library's rules for data propagation want to see it.
class shape_arithmetic final : public onnx::DataPropagationContext {
public:
  /// Adds the result of a node to `lists`, if it is a short list that the rules can work out.
  static void follow(const graph_index& index, const graph_node& node,
                     const onnx::InferenceContext& typed, known_lists& lists) {
    // Only the later versions of an operator have such a rule, and it holds for the earlier too.
    constexpr int first_with_all_rules = 15;
    const onnx::OpSchema* schema =
        schema_at(*node.proto, std::max(node.scope->opset(), first_with_all_rules));
    if (node.output(0) == nullptr || schema == nullptr ||
        !schema->has_data_propagation_function()) {
      return;
    }
    lists.erase(node.output(0)); // left by another call of the same function
    if (!is_list(*node.output(0))) return;
    shape_arithmetic context(index, node, typed, lists);
    try {
      schema->GetDataPropagationFunction()(context);
    } catch (const std::exception&) {
      lists.erase(node.output(0));
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    return typed_.getAttribute(name);
  }
  std::size_t getNumInputs() const override {
    if (!is_slice_1()) return node_.inputs.size();
    return getAttribute("axes") != nullptr ? 4 : 3;
  }
  std::size_t getNumOutputs() const override { return node_.outputs.size(); }
  const onnx::TypeProto* getInputType(std::size_t slot) const override {
    return typed_.getInputType(slot);
  }
  const onnx::TypeProto* getOutputType(std::size_t) const override {
    return &node_.output(0)->type;
  }

  const onnx::TensorShapeProto* getInputData(std::size_t slot) override {
    if (is_slice_1() && slot != 0) {
      constexpr std::array names{"", "starts", "ends", "axes"};
      return slot < names.size() ? &list_of(ints_attribute(*node_.proto, names[slot])) : nullptr;
    }
    const graph_value* input = node_.input(slot);
    if (input == nullptr || !is_list(*input)) return nullptr;
    if (lists_.count(input) != 0) return &lists_[input];
    if (const auto tensor = small_constant(index_, input)) {
      const std::string bytes = resident_bytes(*tensor);
      return tensor->data_type() == onnx::TensorProto::INT64
                 ? &list_of(values_from<std::int64_t>(bytes))
                 : &list_of(values_from<std::int32_t>(bytes));
    }
    if (node_.is(op::Slice) && slot != 0) return nullptr; // its rule would take unknown for 0
    onnx::TensorShapeProto& list = made_.emplace_back();
    while (list.dim_size() < length_of(*input)) list.add_dim();
    return &list;
  }

  void addOutputData(std::size_t, onnx::TensorShapeProto&& list) override {
    if (list.dim_size() == length_of(*node_.output(0))) lists_[node_.output(0)] = std::move(list);
  }

private:
  shape_arithmetic(const graph_index& index, const graph_node& node,
                   const onnx::InferenceContext& typed, known_lists& lists)
      : index_(index), node_(node), typed_(typed), lists_(lists) {}

  /// Slice-1 has attributes where later versions have inputs.
  [[nodiscard]] bool is_slice_1() const { return node_.is(op::Slice) && node_.inputs.size() == 1; }

  template <class Numbers>
  const onnx::TensorShapeProto& list_of(const Numbers& numbers) {
    onnx::TensorShapeProto& list = made_.emplace_back();
    for (const auto number : numbers) list.add_dim()->set_dim_value(number);
    return list;
  }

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
