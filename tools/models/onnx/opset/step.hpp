// What a rewrite from one version of an operator to the next has to work with.
#pragma once

#include "../graph/builder.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter::detail {

/// One node on its way to one new version. Nodes that the rewrite adds are written as that version
/// has them, and are then raised further like any other.
class opset_step : public builder {
public:
  opset_step(graph_index& whole, graph_node& subject, int final_opset)
      : builder(whole, *subject.scope, stem_for(subject)), index(whole), node(subject),
        proto(*subject.proto), target(final_opset) {}

  [[noreturn]] void refuse(const std::string& cause) const {
    fail("opset", text("cannot upgrade ", describe(node), " to opset ", target, ": ", cause),
         "Export the model at a newer opset, or choose float16, which needs none.");
  }

  [[nodiscard]] bool has(const char* name) const { return find_attribute(proto, name) != nullptr; }
  void drop(std::string_view names) const { erase_attributes(proto, names); }

  template <class T>
  void set(const char* name, T value) const {
    set_attribute(proto, attribute(name, std::move(value)));
  }

  /// Spells out what used to be the default.
  template <class T>
  void keep_default(const char* name, T value) const {
    if (!has(name)) set(name, std::move(value));
  }

  /// An input that the rewrite cannot do without.
  [[nodiscard]] graph_value* input(std::size_t slot) const {
    if (node.input(slot) == nullptr) refuse(text("it lacks input ", slot));
    return node.input(slot);
  }

  [[nodiscard]] graph_value* output(std::size_t slot) const {
    if (node.output(slot) == nullptr) refuse(text("it lacks output ", slot));
    return node.output(slot);
  }

  void set_input(std::size_t slot, graph_value* value) const {
    graph_index::set_input(node, slot, value);
  }

  /// Turns a list attribute into an input.
  void move_to_input(const char* name, std::size_t slot) {
    set_input(slot, ints(name, ints_attribute(proto, name)));
    drop(name);
  }

  /// The same, but an empty list leaves the input out.
  void move_to_optional_input(const char* name, std::size_t slot) {
    if (ints_attribute(proto, name).empty()) return drop(name);
    move_to_input(name, slot);
  }

  /// A float constant in the type of the node's first input.
  graph_value* like_data(graph_value* number) {
    constexpr int first_with_cast_like = 15;
    const int type = input(0)->element_type();
    if (type == onnx::TensorProto::FLOAT) return number;
    if (is_known_type(type)) return cast(number, type);
    if (target < first_with_cast_like) refuse("the type of its input is unknown");
    return emit("CastLike", {number, input(0)});
  }

  /// The same for the value of a float attribute.
  graph_value* like_data(const char* name, float otherwise) {
    return like_data(scalar(name, float_attribute(proto, name, otherwise)));
  }

  /// Makes the node another operator, with other inputs and no attributes.
  void become(const char* op_type, const value_list& inputs) const {
    proto.set_op_type(op_type);
    proto.clear_attribute();
    graph_index::set_inputs(node, inputs);
  }

  /// Has the node work on its input as a matrix, whose columns are the axes from `axis` on.
  void work_on_matrix(std::int64_t axis) {
    constexpr int first_with_allowzero = 14;
    graph_value* const data = input(0);
    graph_value* const result = output(0);
    set_input(0, emit("Flatten", {data}, {attribute("axis", axis)}));
    // Without allowzero, a dimension of 0 would be copied from the matrix.
    emit_as(result, "Reshape", {detach_output(node, 0, "matrix"), emit("Shape", {data})},
            target >= first_with_allowzero ? attribute_list{attribute("allowzero", 1)}
                                           : attribute_list{});
  }

  graph_index& index;
  graph_node& node;
  onnx::NodeProto& proto;
  int target;

private:
  static std::string stem_for(const graph_node& node) {
    return node.output(0) != nullptr ? node.output(0)->name : node.proto->op_type();
  }
};

} // namespace fewbits::rewriter::detail
