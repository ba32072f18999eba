// What is known about an operator: its schema in the onnx library or, for the common operators of
// ONNX Runtime, the little that typing needs.
#pragma once

#include "../base/elements.hpp"
#include "../base/types.hpp"
#include "parts.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::rewriter::detail {

using formal_parameter = onnx::OpSchema::FormalParameter;

/// The newest version of a domain that the onnx library knows, or 0 for a foreign domain.
inline int newest_opset(std::string_view domain = {}) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(std::string(plain_domain(domain)));
  return found != ranges.end() ? found->second.second : 0;
}

inline const onnx::OpSchema* schema_at(const onnx::NodeProto& node, int opset) {
  if (opset > newest_opset(node.domain())) return nullptr; // it may have changed since
  return onnx::OpSchemaRegistry::Schema(node.op_type(), opset,
                                        std::string(plain_domain(node.domain())));
}

/// The schema that governs a node, or null.
inline const onnx::OpSchema* schema_of(const graph_node& node) {
  if (node.callee != nullptr) return nullptr;
  return schema_at(*node.proto, node.scope->opset(node.proto->domain()));
}

/// The parameter that a slot belongs to; the last one may be variadic. Null if there is none.
inline const formal_parameter* parameter_at(const std::vector<formal_parameter>& formals,
                                            std::size_t slot) {
  if (slot < formals.size()) return &formals[slot];
  const bool repeats = !formals.empty() && formals.back().GetOption() == onnx::OpSchema::Variadic;
  return repeats ? &formals.back() : nullptr;
}

inline bool allows(const formal_parameter& formal, const std::string& type) {
  const auto& types = formal.GetTypes();
  return std::any_of(types.begin(), types.end(), [&type](auto* name) { return *name == type; });
}

inline std::string tensor_type_name(int element_type) {
  return text("tensor(", element(element_type).schema_name, ")");
}

/// A type as schemas spell it, such as "seq(tensor(float))". Empty unless it is wholly known.
inline std::string type_name(const onnx::TypeProto& type) {
  const auto around = [](const std::string& start, const onnx::TypeProto& inner) {
    const std::string name = type_name(inner);
    return name.empty() ? name : text(start, name, ")");
  };
  if (is_known_type(type.tensor_type().elem_type())) {
    return tensor_type_name(type.tensor_type().elem_type());
  }
  if (type.has_sequence_type()) return around("seq(", type.sequence_type().elem_type());
  if (type.has_optional_type()) return around("optional(", type.optional_type().elem_type());
  if (type.has_map_type()) {
    return around(text("map(", element(type.map_type().key_type()).schema_name, ","),
                  type.map_type().value_type());
  }
  return {};
}

/// For a `uniform` operator, the type of an output that does not follow the inputs; else UNDEFINED.
inline int fixed_output_type(const graph_node& node, std::size_t slot) {
  if (node.is(op::ms_EmbedLayerNormalization) && slot == 1) return onnx::TensorProto::INT32;
  if (node.has(trait::gives_statistics) && (slot == 1 || slot == 2)) {
    return onnx::TensorProto::FLOAT;
  }
  return onnx::TensorProto::UNDEFINED;
}

} // namespace fewbits::rewriter::detail
