// The values that a TensorProto holds itself, in whichever of its seven fields.
#pragma once

#include "elements.hpp"
#include "error.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

namespace limits {
constexpr std::uint64_t rank = 64;
constexpr std::uint64_t elements = std::uint64_t{1} << 48;
} // namespace limits

[[noreturn]] inline void fail_limit(const std::string& what, std::uint64_t limit) {
  fail("limit", what + " is past the limit of " + std::to_string(limit),
       "No exporter writes such a model; treat the file as damaged or crafted.");
}

inline std::uint64_t element_count(const onnx::TensorProto& tensor) {
  return std::accumulate(tensor.dims().begin(), tensor.dims().end(), std::uint64_t{1},
                         std::multiplies<std::uint64_t>());
}

/// The size of a tensor's values when they are laid out as raw_data.
inline std::uint64_t byte_count(const onnx::TensorProto& tensor) {
  return (element_count(tensor) * element(tensor.data_type()).bits + 7) / 8;
}

/// The field that holds a type's values when raw_data does not, and the bytes in each entry.
struct typed_field {
  int number;
  std::size_t width;
};

inline typed_field typed_field_for(int type) {
  using proto = onnx::TensorProto;
  switch (type) {
  case proto::FLOAT:
  case proto::COMPLEX64: return {proto::kFloatDataFieldNumber, 4};
  case proto::DOUBLE:
  case proto::COMPLEX128: return {proto::kDoubleDataFieldNumber, 8};
  case proto::INT64: return {proto::kInt64DataFieldNumber, 8};
  case proto::UINT32: return {proto::kUint64DataFieldNumber, 4};
  case proto::UINT64: return {proto::kUint64DataFieldNumber, 8};
  default: return {proto::kInt32DataFieldNumber, std::max(element(type).bits / 8, 1U)};
  }
}

/// Calls `visit` on the typed field that suits a tensor's type.
template <class Visit>
auto visit_typed_field(const onnx::TensorProto& tensor, const Visit& visit) {
  using proto = onnx::TensorProto;
  switch (typed_field_for(tensor.data_type()).number) {
  case proto::kFloatDataFieldNumber: return visit(tensor.float_data());
  case proto::kDoubleDataFieldNumber: return visit(tensor.double_data());
  case proto::kInt64DataFieldNumber: return visit(tensor.int64_data());
  case proto::kUint64DataFieldNumber: return visit(tensor.uint64_data());
  default: return visit(tensor.int32_data());
  }
}

/// Whether a tensor's values are somewhere other than in the tensor.
inline bool is_external(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

/// The size of what `resident_bytes` gives.
inline std::uint64_t resident_size(const onnx::TensorProto& tensor) {
  if (tensor.has_raw_data()) return tensor.raw_data().size();
  const int entries = visit_typed_field(tensor, [](const auto& field) { return field.size(); });
  return static_cast<std::uint64_t>(entries) * typed_field_for(tensor.data_type()).width;
}

/// The values that a tensor holds itself, laid out as raw_data.
inline std::string resident_bytes(const onnx::TensorProto& tensor) {
  if (tensor.has_raw_data()) return tensor.raw_data();
  const std::size_t width = typed_field_for(tensor.data_type()).width;
  return visit_typed_field(tensor, [width](const auto& field) {
    std::string bytes;
    bytes.reserve(static_cast<std::size_t>(field.size()) * width);
    for (const auto& entry : field) bytes.append(reinterpret_cast<const char*>(&entry), width);
    return bytes;
  });
}

/// Removes a tensor's values, and any reference to values elsewhere.
inline void clear_values(onnx::TensorProto& tensor) {
  // Clearing alone would keep the memory.
  if (tensor.has_raw_data()) std::string().swap(*tensor.mutable_raw_data());
  tensor.clear_raw_data();
  tensor.clear_float_data();
  tensor.clear_double_data();
  tensor.clear_int32_data();
  tensor.clear_int64_data();
  tensor.clear_uint64_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
}

/// A tensor with a type and a shape, and no values yet.
inline onnx::TensorProto empty_tensor(int type, const std::vector<std::int64_t>& dims) {
  onnx::TensorProto tensor;
  tensor.set_data_type(type);
  tensor.mutable_dims()->Add(dims.begin(), dims.end());
  return tensor;
}

/// The name is cut short if it would swamp the message.
inline std::string tensor_called(const std::string& name) {
  constexpr std::size_t longest = 200;
  return "tensor '" + name.substr(0, longest) + (name.size() > longest ? "...'" : "'");
}

inline std::string shape_text(const onnx::TensorProto& tensor) {
  std::string list;
  for (const std::int64_t dim : tensor.dims()) {
    list += (list.empty() ? "" : ", ") + std::to_string(dim);
  }
  return "[" + list + "]";
}

/// Names a tensor for a message, with its type and shape.
inline std::string describe(const onnx::TensorProto& tensor, const std::string& name) {
  return tensor_called(name) + " (" + element(tensor.data_type()).name + " " + shape_text(tensor) +
         ")";
}

/// Fails unless a tensor's type and dimensions give it a sane size.
inline void require_sane_shape(const onnx::TensorProto& tensor, const std::string& name) {
  if (static_cast<std::uint64_t>(tensor.dims_size()) > limits::rank) {
    fail_limit("the rank of " + tensor_called(name), limits::rank);
  }
  if (!is_known_type(tensor.data_type())) {
    fail("tensor-type",
         tensor_called(name) + " has the unknown element type " +
             std::to_string(tensor.data_type()),
         "The file is damaged, or comes from a newer ONNX than this version of fewbits knows.");
  }
  std::uint64_t count = 1;
  for (const std::int64_t dim : tensor.dims()) {
    if (dim < 0) {
      fail("tensor-shape", describe(tensor, name) + " has a negative dimension",
           "Export the model again.");
    }
    // An empty dimension does not excuse absurd ones beside it.
    const auto factor = std::max<std::uint64_t>(static_cast<std::uint64_t>(dim), 1);
    if (factor > limits::elements / count) {
      fail_limit("the element count of " + describe(tensor, name), limits::elements);
    }
    count *= factor;
  }
}

/// Fails unless `size` bytes are just what a tensor's shape calls for.
inline void require_size(const onnx::TensorProto& tensor, const std::string& name,
                         std::uint64_t size) {
  if (size == byte_count(tensor)) return;
  fail("payload-size",
       describe(tensor, name) + " has " + std::to_string(size) +
           " bytes of data, but its shape needs " + std::to_string(byte_count(tensor)),
       "Export the model again; a tool has changed the shape or type without the data.");
}

/// Fails unless the values that a tensor holds itself agree with its shape.
inline void require_resident_values(const onnx::TensorProto& tensor, const std::string& name) {
  if (tensor.data_type() != onnx::TensorProto::STRING) {
    require_size(tensor, name, resident_size(tensor));
  } else if (static_cast<std::uint64_t>(tensor.string_data_size()) != element_count(tensor)) {
    fail("payload-size",
         describe(tensor, name) + " has " + std::to_string(tensor.string_data_size()) + " strings",
         "Export the model again.");
  }
}

/// Fails unless a tensor holds its values itself, and they agree with its shape.
inline void require_whole_tensor(const onnx::TensorProto& tensor) {
  require_sane_shape(tensor, tensor.name());
  if (is_external(tensor)) {
    fail("not-loaded", describe(tensor, tensor.name()) + " has external data",
         "Load it into raw_data first. For a loaded model, its editor's `tensor` does that.");
  }
  require_resident_values(tensor, tensor.name());
}

} // namespace fewbits::rewriter::detail
