// Constants, in any of the ways that a model can spell them.
#pragma once

#include "index.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// The first IR version in which an initializer need not be an input, and is a default if it is.
constexpr int first_ir_with_defaults = 4;

constexpr int first_opset_with_integer_constants = 9;

/// Whether a caller may replace this initializer, which makes it part of the interface.
inline bool is_overridable(const graph_index& index, const graph_value& value) {
  return value.is_input && value.has_initializer() &&
         index.skeleton().ir_version() >= first_ir_with_defaults;
}

/// Whether a value comes from outside its graph. IR 3 lists its constants as inputs too.
inline bool is_true_input(const graph_index& index, const graph_value& value) {
  return value.is_input && (!value.has_initializer() || is_overridable(index, value));
}

/// The dense tensor that an attribute of a Constant node stands for.
inline std::optional<onnx::TensorProto> tensor_from(const onnx::AttributeProto& attribute) {
  using proto = onnx::TensorProto;
  using kind = onnx::AttributeProto;
  if (!attribute.ref_attr_name().empty()) return std::nullopt;
  const auto& floats = attribute.floats();
  const auto& ints = attribute.ints();
  switch (attribute.type()) {
  case kind::TENSOR: return attribute.has_t() ? std::optional(attribute.t()) : std::nullopt;
  case kind::FLOAT: return tensor_of<float>(proto::FLOAT, {}, {attribute.f()});
  case kind::INT: return tensor_of<std::int64_t>(proto::INT64, {}, {attribute.i()});
  case kind::FLOATS:
    return tensor_of(proto::FLOAT, {floats.size()},
                     std::vector<float>(floats.begin(), floats.end()));
  case kind::INTS:
    return tensor_of(proto::INT64, {ints.size()}, integers(ints.begin(), ints.end()));
  default: return std::nullopt;
  }
}

/// The dense tensor stored for a value, as an initializer or in a Constant node. It may be only a
/// default. The copy is cheap, since a large tensor holds no more than a reference.
inline std::optional<onnx::TensorProto> stored_tensor(const graph_value& value) {
  if (value.initializer != nullptr) return *value.initializer;
  if (is_constant_node(value.producer)) return tensor_from(value.producer->proto->attribute(0));
  return std::nullopt;
}

/// The sparse tensor stored for a value, if that is how it is stored.
inline const onnx::SparseTensorProto* stored_sparse_tensor(const graph_value& value) {
  if (!is_constant_node(value.producer)) return value.sparse_initializer;
  const auto& attribute = value.producer->proto->attribute(0);
  return attribute.has_sparse_tensor() ? &attribute.sparse_tensor() : nullptr;
}

/// The stored tensor of a value, if no caller can replace it and it is small enough to hold its
/// values itself.
inline std::optional<onnx::TensorProto> small_constant(const graph_index& index,
                                                       const graph_value* value) {
  if (value == nullptr || is_overridable(index, *value)) return std::nullopt;
  std::optional<onnx::TensorProto> tensor = stored_tensor(*value);
  if (tensor && is_external(*tensor)) tensor.reset();
  return tensor;
}

/// The values of a small constant of type int64.
inline std::optional<integers> constant_integers(const graph_index& index,
                                                 const graph_value* value) {
  const auto tensor = small_constant(index, value);
  if (!tensor || tensor->data_type() != onnx::TensorProto::INT64) return std::nullopt;
  return values_from<std::int64_t>(resident_bytes(*tensor));
}

/// The values of a small constant of a floating-point type, as floats.
inline std::optional<std::vector<float>> constant_floats(const graph_index& index,
                                                         const graph_value* value) {
  const auto tensor = small_constant(index, value);
  if (!tensor) return std::nullopt;
  const std::optional<dtype> type = element(tensor->data_type()).number;
  if (!type) return std::nullopt;
  const std::string bytes = resident_bytes(*tensor);
  std::vector<float> values(bytes.size() / size_of(*type));
  fewbits::convert(bytes.data(), *type, values.data(), dtype::float32, values.size());
  return values;
}

/// The one value of a constant of int64 or of a floating-point type.
inline std::optional<float> constant_scalar(const graph_index& index, const graph_value* value) {
  if (const auto floats = constant_floats(index, value); floats && floats->size() == 1) {
    return floats->front();
  }
  const auto whole = constant_integers(index, value);
  return whole && whole->size() == 1 ? std::optional(float(whole->front())) : std::nullopt;
}

/// The type of a dense tensor.
inline onnx::TypeProto type_of(const onnx::TensorProto& tensor) {
  onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(tensor.data_type());
  auto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const std::int64_t dim : tensor.dims()) shape.add_dim()->set_dim_value(dim);
  return type;
}

} // namespace fewbits::rewriter::detail
