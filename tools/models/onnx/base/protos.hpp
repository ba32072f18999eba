// Small conveniences over onnx's protobuf classes: attributes, opsets, and visiting every part.
#pragma once

#include "../../support/error.hpp"
#include "../../weights/shape.hpp"
#include "operators.hpp"

#include <fewbits/onnx_tensor/protos.hpp>

#include <onnx/defs/attr_proto_util.h>
#include <onnx/onnx_pb.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Names a node for a message. Nodes may be nameless, but their outputs are not.
inline std::string describe(const onnx::NodeProto& node) {
  const std::string kind = node.op_type().substr(0, 200);
  if (!node.name().empty()) return text(kind, " node ", quote(node.name()));
  if (node.output().empty()) return text("a ", kind, " node with no name and no output");
  return text("the ", kind, " node that makes ", quote(node.output(0)));
}

/// Whether a dimension has a size. Some exporters write -1 for a free one.
inline bool is_fixed(const onnx::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0;
}

/// Makes a model or a function import this version of a domain.
template <class Owner>
void set_opset(Owner& owner, std::string_view domain, int version) {
  bool found = false;
  for (auto& opset : *owner.mutable_opset_import()) {
    if (plain_domain(opset.domain()) != plain_domain(domain)) continue;
    opset.set_version(version);
    found = true;
  }
  if (found) return;
  auto& opset = *owner.add_opset_import();
  opset.set_domain(std::string(domain));
  opset.set_version(version);
}

template <class T>
onnx::AttributeProto attribute(const char* name, T value) {
  return onnx::MakeAttribute(name, std::move(value));
}

inline onnx::AttributeProto attribute(const char* name, const char* value) {
  return onnx::MakeAttribute(name, std::string(value));
}

inline const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node,
                                                  std::string_view name) {
  for (const auto& attribute : node.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

inline std::int64_t int_attribute(const onnx::NodeProto& node, std::string_view name,
                                  std::int64_t otherwise) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->i() : otherwise;
}

inline float float_attribute(const onnx::NodeProto& node, std::string_view name, float otherwise) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->f() : otherwise;
}

inline std::string string_attribute(const onnx::NodeProto& node, std::string_view name,
                                    const std::string& otherwise) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->s() : otherwise;
}

inline integers ints_attribute(const onnx::NodeProto& node, std::string_view name) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? integers(attribute->ints().begin(), attribute->ints().end())
                              : integers();
}

inline std::vector<float> floats_attribute(const onnx::NodeProto& node, std::string_view name) {
  const auto* attribute = find_attribute(node, name);
  if (attribute == nullptr) return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

/// Removes the attributes of these names, which are separated by spaces.
inline void erase_attributes(onnx::NodeProto& node, std::string_view names) {
  erase_where(*node.mutable_attribute(),
              [names](const auto& attribute) { return is_listed(attribute.name(), names); });
}

/// Adds an attribute, or replaces the one of the same name.
inline void set_attribute(onnx::NodeProto& node, onnx::AttributeProto attribute) {
  for (auto& existing : *node.mutable_attribute()) {
    if (existing.name() == attribute.name()) {
      existing = std::move(attribute);
      return;
    }
  }
  *node.add_attribute() = std::move(attribute);
}

inline bool holds_graph(const onnx::AttributeProto& attribute) {
  return attribute.has_g() || !attribute.graphs().empty();
}

/// Calls `visit` on each node of a graph or function, and of the graphs within.
template <class Owner, class Visit>
void for_each_node(Owner& owner, const Visit& visit) {
  for (auto& node : *owner.mutable_node()) {
    visit(node);
    for_each_body(node, [&visit](onnx::GraphProto& body) { for_each_node(body, visit); });
  }
}

/// Where a tensor sits.
struct tensor_site {
  const onnx::NodeProto* node = nullptr; // the node whose attribute holds it, if any
  bool may_be_external = true;           // whether onnx.load looks for external data there
};

template <class Visit>
class tensor_visitor {
public:
  explicit tensor_visitor(const Visit& visit) : visit_(visit) {}

  void walk(onnx::ModelProto& model) const {
    if (model.has_graph()) walk(*model.mutable_graph(), external::anywhere);
    for (auto& function : *model.mutable_functions()) {
      for (auto& node : *function.mutable_node()) walk(node, external::in_attributes);
      for (auto& preset : *function.mutable_attribute_proto()) {
        walk(preset, nullptr, external::nowhere);
      }
    }
    for (auto& training : *model.mutable_training_info()) {
      if (training.has_initialization()) {
        walk(*training.mutable_initialization(), external::nowhere);
      }
      if (training.has_algorithm()) walk(*training.mutable_algorithm(), external::nowhere);
    }
  }

  void walk(onnx::NodeProto& node) const { walk(node, external::anywhere); }

private:
  /// Where onnx.load looks for external data in a part of a model. Sparse tensors never have any.
  enum class external { nowhere, in_attributes, anywhere };

  void walk(onnx::GraphProto& graph, external allowed) const {
    const tensor_site site{nullptr, allowed == external::anywhere};
    for (auto& tensor : *graph.mutable_initializer()) visit_(tensor, site);
    for (auto& sparse : *graph.mutable_sparse_initializer()) walk(sparse, nullptr);
    for (auto& node : *graph.mutable_node()) walk(node, allowed);
  }

  void walk(onnx::NodeProto& node, external allowed) const {
    for (auto& attribute : *node.mutable_attribute()) walk(attribute, &node, allowed);
  }

  void walk(onnx::AttributeProto& attribute, const onnx::NodeProto* node, external allowed) const {
    const tensor_site site{node, allowed != external::nowhere};
    if (attribute.has_t()) visit_(*attribute.mutable_t(), site);
    for (auto& tensor : *attribute.mutable_tensors()) visit_(tensor, site);
    if (attribute.has_sparse_tensor()) walk(*attribute.mutable_sparse_tensor(), node);
    for (auto& sparse : *attribute.mutable_sparse_tensors()) walk(sparse, node);
    if (attribute.has_g()) walk(*attribute.mutable_g(), allowed);
    for (auto& graph : *attribute.mutable_graphs()) walk(graph, allowed);
  }

  void walk(onnx::SparseTensorProto& sparse, const onnx::NodeProto* node) const {
    if (sparse.has_values()) visit_(*sparse.mutable_values(), tensor_site{node, false});
    if (sparse.has_indices()) visit_(*sparse.mutable_indices(), tensor_site{node, false});
  }

  const Visit& visit_;
};

/// Calls `visit(tensor, site)` on every tensor of a model or a node, wherever it sits.
template <class Owner, class Visit>
void for_each_tensor(Owner& owner, const Visit& visit) {
  tensor_visitor<Visit>(visit).walk(owner);
}

/// A tensor's name or, for the nameless tensor of a Constant, the name of its value.
inline const std::string& name_at(const onnx::TensorProto& tensor, tensor_site site) {
  const bool use_output = site.node != nullptr && !site.node->output().empty() &&
                          (tensor.name().empty() || is_op(*site.node, op::Constant));
  return use_output ? site.node->output(0) : tensor.name();
}

} // namespace fewbits::rewriter::detail
