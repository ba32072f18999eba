// The inputs and outputs of a model, as its users see them.
#pragma once

#include "constants.hpp"
#include "schemas.hpp"

#include <fewbits/onnx/inspect.hpp>

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter::detail {

inline port_summary summarize(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto& type = info.type();
  port_summary port;
  port.name = info.name();
  port.type =
      type.has_tensor_type() ? element(type.tensor_type().elem_type()).name : type_name(type);
  if (!type.tensor_type().has_shape()) return port;
  auto& shape = port.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    shape.push_back(dim.has_dim_value() ? dimension(dim.dim_value()) : dimension(dim.dim_param()));
  }
  return port;
}

/// An input that a caller can give.
struct model_input {
  onnx::ValueInfoProto info;
  bool has_default = false;
};

/// The inputs of a model, without those that IR 3 lists only because they are initializers.
inline std::vector<model_input> inputs_of(const onnx::ModelProto& proto) {
  std::unordered_set<std::string_view> stored;
  for (const auto& tensor : proto.graph().initializer()) stored.insert(tensor.name());
  for (const auto& sparse : proto.graph().sparse_initializer()) {
    stored.insert(sparse.values().name());
  }
  std::vector<model_input> inputs;
  for (const auto& info : proto.graph().input()) {
    const bool is_stored = stored.count(info.name()) != 0;
    if (!is_stored || proto.ir_version() >= first_ir_with_defaults) {
      inputs.push_back({info, is_stored});
    }
  }
  return inputs;
}

} // namespace fewbits::rewriter::detail
