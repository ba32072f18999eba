// One node of the index, as the inference rules of the onnx library want to see it.
#pragma once

#include "../base/limits.hpp"
#include "constants.hpp"
#include "functions.hpp"
#include "schemas.hpp"
#include "shape_arithmetic.hpp"

#include <onnx/defs/shape_inference.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Whether a type is wholly known, shapes aside.
inline bool is_known(const onnx::TypeProto& type) {
  return type.has_tensor_type() ? is_known_type(type.tensor_type().elem_type())
                                : !type_name(type).empty();
}

class node_context final : public onnx::InferenceContext {
public:
  using type_list = std::vector<const onnx::TypeProto*>;
  /// Types a subgraph from the types of its inputs, and gives those of its outputs.
  using body_inference = std::function<type_list(graph_scope&, const type_list&)>;

  node_context(const graph_index& index, const graph_node& node, const bound_attributes& bound,
               const known_lists& lists, body_inference infer_body)
      : index_(index), node_(node), bound_(bound), lists_(lists),
        infer_body_(std::move(infer_body)), outputs_(node.outputs.size()) {
    bodies_.reserve(node.bodies.size());
    for (graph_scope* scope : node.bodies) bodies_.emplace_back(*this, *scope);
  }

  /// False if a rule may have failed only because it was told too little.
  [[nodiscard]] bool knows_enough() const { return knows_enough_; }

  /// Types the subgraphs that no rule has asked about.
  void visit_remaining_bodies() {
    for (body& next : bodies_) {
      if (!next.visited) next.doInferencing({}, {});
    }
  }

  /// Throws for operands on which the library's rules would divide by zero, read out of bounds or
  /// allocate without limit.
  void require_sane_operands() const {
    require_sane_attributes();
    require_sane_constants();
    if (node_.has(trait::shaped_by_input)) require_sane_rank();
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto* found = find_attribute(*node_.proto, name);
    if (found == nullptr) return nullptr;
    const auto* actual = resolve(*found, bound_);
    if (actual == found || actual == nullptr || actual->type() == found->type()) return actual;
    throw std::runtime_error(text("the call gives attribute ", quote(name), " another type"));
  }

  std::size_t getNumInputs() const override { return node_.inputs.size(); }
  std::size_t getNumOutputs() const override { return outputs_.size(); }

  const onnx::TypeProto* getInputType(std::size_t slot) const override {
    const graph_value* input = node_.inputs.at(slot);
    return input != nullptr ? &input->type : nullptr;
  }

  onnx::TypeProto* getOutputType(std::size_t slot) override { return &outputs_.at(slot); }

  const onnx::TensorProto* getInputData(std::size_t slot) const override {
    const graph_value* input = node_.inputs.at(slot);
    auto tensor = small_constant(index_, input);
    if (!tensor && input != nullptr) tensor = computed_tensor(*input, lists_);
    if (!tensor) return nullptr;
    return constants_.emplace_back(std::make_unique<onnx::TensorProto>(std::move(*tensor))).get();
  }

  const onnx::SparseTensorProto* getInputSparseData(std::size_t) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(std::size_t slot) const override {
    const auto found = lists_.find(node_.input(slot));
    return found != lists_.end() ? &found->second : nullptr;
  }

  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& name) override {
    const auto* found = find_attribute(*node_.proto, name);
    for (body& next : bodies_) {
      if (found != nullptr && next.scope.graph == &found->g()) return &next;
    }
    knows_enough_ = false; // a function was handed the graph as an attribute
    throw std::runtime_error("the subgraph is elsewhere");
  }

private:
  static constexpr auto most_axes = static_cast<std::int64_t>(limits::rank);

  void require_sane_attributes() const {
    constexpr std::int64_t largest_divisor = 1 << 20;
    for (const char* name : {"strides", "dilations", "kernel_shape"}) {
      const auto* list = getAttribute(name);
      if (list == nullptr) continue;
      if (std::any_of(list->ints().begin(), list->ints().end(), [](auto n) { return n <= 0; })) {
        throw std::runtime_error(text("its ", name, " must be positive"));
      }
    }
    require_between("axis", -most_axes, most_axes);
    require_between("batch_dims", 0, most_axes);
    require_between("num_scan_inputs", 0, static_cast<std::int64_t>(node_.inputs.size()));
    require_between("blocksize", 1, largest_divisor);
    if (node_.is(op::Attention) && node_.input(0) != nullptr && node_.input(0)->rank() == 3) {
      require_between("q_num_heads", 1, largest_divisor);
      require_between("kv_num_heads", 1, largest_divisor);
    }
  }

  void require_sane_constants() const {
    if (const auto* depth = node_.is(op::OneHot) ? getInputData(1) : nullptr) {
      if (element_count(*depth) != 1) throw std::runtime_error("its depth must be one number");
    }
    if (node_.is(op::SplitToSequence) && node_.input(1) != nullptr) {
      const auto* size = getInputData(1);
      if (size != nullptr && size->dims().empty() &&
          resident_bytes(*size).find_first_not_of('\0') == std::string::npos) {
        throw std::runtime_error("it cannot split into pieces of size 0");
      }
    }
  }

  /// For a node that makes a tensor with as many dimensions as its operand has elements.
  void require_sane_rank() const {
    const graph_value* shape = node_.input(1);
    if (node_.is(op::ConstantOfShape)) shape = node_.input(0);
    if (node_.is(op::Resize)) shape = node_.input(3);
    if (shape == nullptr) return;
    for (const auto& dim : shape->type.tensor_type().shape().dim()) {
      if (dim.dim_value() > most_axes) {
        fail_limit("the rank of the output of " + describe(node_), limits::rank);
      }
    }
  }

  void require_between(const char* name, std::int64_t lowest, std::int64_t highest) const {
    const auto* number = getAttribute(name);
    if (number == nullptr || (number->i() >= lowest && number->i() <= highest)) return;
    throw std::runtime_error(text("its ", name, " cannot be ", number->i()));
  }

  struct body final : onnx::GraphInferencer {
    body(node_context& owner, graph_scope& graph) : context(owner), scope(graph) {}

    type_list doInferencing(const type_list& inputs,
                            const std::vector<const onnx::TensorProto*>&) override {
      visited = true;
      type_list results = context.infer_body_(scope, inputs);
      for (const onnx::TypeProto* type : results) context.knows_enough_ &= is_known(*type);
      return results;
    }

    node_context& context;
    graph_scope& scope;
    bool visited = false;
  };

  const graph_index& index_;
  const graph_node& node_;
  const bound_attributes& bound_;
  const known_lists& lists_;
  body_inference infer_body_;
  std::vector<onnx::TypeProto> outputs_;
  std::vector<body> bodies_;
  mutable std::vector<std::unique_ptr<onnx::TensorProto>> constants_;
  bool knows_enough_ = true;
};

} // namespace fewbits::rewriter::detail
