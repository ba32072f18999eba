// The parts of the index: values, nodes and scopes. They point into the skeleton and at each
// other, and never move. What is removed is marked, so a pointer to it stays safe to look at.
#pragma once

#include "../base/protos.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace fewbits::rewriter::detail {

class graph_index;
struct graph_node;
struct graph_scope;

/// One input of one node.
struct use {
  graph_node* node;
  std::size_t slot;
};

struct graph_value {
  std::string name;
  std::size_t id = 0; // dense, for tables that a pass keeps on the side
  graph_scope* scope = nullptr;

  // What defines it. An input may have an initializer as well, for a default.
  bool is_input = false;
  onnx::TensorProto* initializer = nullptr;
  onnx::SparseTensorProto* sparse_initializer = nullptr;
  graph_node* producer = nullptr;
  std::size_t producer_slot = 0;

  std::vector<use> uses{};               // in its own scope, and in the subgraphs that capture it
  std::vector<graph_scope*> output_of{}; // once for each time that a scope returns it

  onnx::ValueInfoProto* input_info = nullptr;
  onnx::ValueInfoProto* annotation = nullptr; // its value_info entry, which may be stale
  onnx::TypeProto type{};                     // as inferred; empty if unknown
  bool removed = false;

  [[nodiscard]] bool has_initializer() const {
    return initializer != nullptr || sparse_initializer != nullptr;
  }
  /// Whether the model holds its values, as an initializer or in a Constant node.
  [[nodiscard]] bool is_stored() const;
  [[nodiscard]] bool is_defined() const {
    return is_input || has_initializer() || producer != nullptr;
  }
  [[nodiscard]] bool is_output() const { return !output_of.empty(); }
  [[nodiscard]] bool is_used() const { return !uses.empty() || is_output(); }

  /// The element type if this is known to be a tensor, else UNDEFINED.
  [[nodiscard]] int element_type() const { return type.tensor_type().elem_type(); }

  /// The rank, or -1 if it is unknown.
  [[nodiscard]] int rank() const {
    return type.tensor_type().has_shape() ? type.tensor_type().shape().dim_size() : -1;
  }
};

struct graph_node {
  onnx::NodeProto* proto = nullptr;
  std::size_t id = 0; // dense, and in the order of the file within a scope
  graph_scope* scope = nullptr;
  std::vector<graph_value*> inputs{};     // null for an omitted slot
  std::vector<graph_value*> outputs{};    // likewise
  std::vector<std::size_t> use_numbers{}; // where each input's `uses` has this node
  std::vector<graph_scope*> bodies{};
  graph_scope* callee = nullptr; // the model's own function that it calls, if any
  bool removed = false;

  [[nodiscard]] graph_value* input(std::size_t slot) const {
    return slot < inputs.size() ? inputs[slot] : nullptr;
  }
  [[nodiscard]] graph_value* output(std::size_t slot) const {
    return slot < outputs.size() ? outputs[slot] : nullptr;
  }

  /// Whether it is one of these operators. A call to a function of the same name is not.
  template <class... More>
  [[nodiscard]] bool is(op which, More... more) const {
    return callee == nullptr && (is_op(*proto, which) || ... || is_op(*proto, more));
  }
  template <class List>
  [[nodiscard]] bool is_among(const List& list) const {
    return std::any_of(list.begin(), list.end(), [this](op which) { return is(which); });
  }
  [[nodiscard]] bool has(trait::flag wanted) const {
    return callee == nullptr && has_trait(*proto, wanted);
  }
};

inline bool is_constant_node(const graph_node* node) {
  return node != nullptr && node->is(op::Constant) && node->proto->attribute_size() == 1;
}

inline bool graph_value::is_stored() const {
  return has_initializer() || is_constant_node(producer);
}

/// The main graph, a subgraph or a function.
struct graph_scope {
  onnx::GraphProto* graph = nullptr; // one of these two
  onnx::FunctionProto* function = nullptr;
  graph_node* owner = nullptr; // the node whose attribute a subgraph is
  graph_scope* root = nullptr; // the main graph or the function that it lies in
  const graph_index* index = nullptr;

  std::vector<graph_value*> inputs{}, outputs{};
  std::vector<graph_node*> nodes{}; // removed ones too, until the index is committed
  std::unordered_map<std::string_view, graph_value*> values{};
  std::map<std::string, int, std::less<>> opsets{}; // of a root only
  bool removed = false;

  [[nodiscard]] graph_scope* parent() const { return owner != nullptr ? owner->scope : nullptr; }
  [[nodiscard]] bool is_main() const { return graph != nullptr && owner == nullptr; }

  [[nodiscard]] google::protobuf::RepeatedPtrField<onnx::NodeProto>& node_protos() const {
    return graph != nullptr ? *graph->mutable_node() : *function->mutable_node();
  }
  [[nodiscard]] google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& annotations() const {
    return graph != nullptr ? *graph->mutable_value_info() : *function->mutable_value_info();
  }

  /// The version of a domain that is in force here, or 0.
  [[nodiscard]] int opset(std::string_view domain = {}) const {
    const auto found = root->opsets.find(plain_domain(domain));
    return found != root->opsets.end() ? found->second : 0;
  }

  /// The value that a name means here, looking outwards through the enclosing graphs.
  [[nodiscard]] graph_value* find(std::string_view name) const {
    for (const graph_scope* scope = this; scope != nullptr; scope = scope->parent()) {
      const auto found = scope->values.find(name);
      if (found != scope->values.end()) return found->second;
    }
    return nullptr;
  }
};

/// `node` itself if it is in `scope`, else the node there whose subgraphs hold it, else null.
inline graph_node* ancestor_in(const graph_scope& scope, graph_node* node) {
  while (node != nullptr && node->scope != &scope) node = node->scope->owner;
  return node;
}

/// Calls `visit` on each value that a node reads, itself or from within its subgraphs.
template <class Visit>
void for_each_operand(const graph_node& node, const Visit& visit) {
  for (graph_value* input : node.inputs) {
    if (input != nullptr) visit(*input);
  }
  for (const graph_scope* body : node.bodies) {
    for (graph_value* output : body->outputs) visit(*output);
    for (const graph_node* inner : body->nodes) {
      if (!inner->removed) for_each_operand(*inner, visit);
    }
  }
}

/// Names a node for a message, with the function that it lies in.
inline std::string describe(const graph_node& node) {
  const onnx::FunctionProto* function = node.scope->root->function;
  return describe(*node.proto) +
         (function != nullptr ? " in function " + quote(function->name()) : "");
}

} // namespace fewbits::rewriter::detail
