// Tensors as typed arrays, and back.
#pragma once

#include "../io/tensors.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// Converts all the values of a floating-point tensor that holds them itself.
void read_floats(const onnx::TensorProto& tensor, dtype from, void* target, dtype to);

} // namespace detail

/// A tensor of `values`, in row-major order. `T` is float, double, an integer, bool, std::string,
/// or a fewbits type that ONNX has. Throws `error` if the shape does not fit the values.
template <class T>
onnx::TensorProto make_tensor(const std::vector<std::int64_t>& shape,
                              const std::vector<T>& values) {
  using namespace detail;
  constexpr int type = onnx_type_of<T>();
  static_assert(type != 0, "fewbits: ONNX has no such element type; cast the values first");
  onnx::TensorProto tensor = empty_tensor(type, shape);
  require_sane_shape(tensor);
  if (element_count(tensor) != values.size()) {
    fail("payload-size",
         text("the shape ", list_text(shape), " does not fit ", values.size(), " values"),
         "Give as many values as the shape has elements.");
  }
  if constexpr (std::is_same_v<T, std::string>) {
    tensor.mutable_string_data()->Add(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, bool>) {
    tensor.mutable_raw_data()->assign(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, float4_e2m1fn>) {
    std::vector<std::uint8_t> pairs((values.size() + 1) / 2);
    pack_nibbles(values.data(), pairs.data(), values.size());
    tensor = tensor_of(type, shape, pairs);
  } else {
    tensor = tensor_of(type, shape, values);
  }
  return tensor;
}

/// The values of a tensor, from raw_data or a typed field. `T` is the tensor's own type, or float
/// or double for a tensor of float32, float64 or one of the `target_types`. Throws `error` for any
/// other, or if the tensor's data is external.
template <class T>
std::vector<T> to_vector(const onnx::TensorProto& tensor) {
  using namespace detail;
  require_whole_tensor(tensor);
  const auto count = static_cast<std::size_t>(element_count(tensor));
  if constexpr (std::is_floating_point_v<T>) {
    if (const auto from = element(tensor.data_type()).number) {
      std::vector<T> values(count);
      read_floats(tensor, *from, values.data(), dtype_of<T>);
      return values;
    }
  }
  if (tensor.data_type() != onnx_type_of<T>()) {
    fail("tensor-type",
         text("cannot read ", describe(tensor), " as ", element(onnx_type_of<T>()).name),
         "Ask for its own type.");
  }
  if constexpr (std::is_same_v<T, std::string>) {
    return {tensor.string_data().begin(), tensor.string_data().end()};
  } else if constexpr (std::is_same_v<T, bool>) {
    const std::string bytes = resident_bytes(tensor);
    return {bytes.begin(), bytes.end()};
  } else if constexpr (std::is_same_v<T, float4_e2m1fn>) {
    std::vector<T> values(count);
    unpack_nibbles(values_from<std::uint8_t>(resident_bytes(tensor)).data(), values.data(), count);
    return values;
  } else {
    return values_from<T>(resident_bytes(tensor));
  }
}

} // namespace fewbits::rewriter
