// Lone tensors: as typed arrays and back, and in another type.
#pragma once

#include "../bulk/dynamic.hpp"
#include "../bulk/nibbles.hpp"
#include "fields.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

/// Writes the values of a whole tensor of `from` as `to`.
template <class Void>
void convert_values(const onnx::TensorProto& tensor, dtype from, Void* target, dtype to,
                    saturation policy = saturation::none, rounding mode = rounding::nearest_even) {
  const std::string typed = tensor.has_raw_data() ? std::string() : resident_bytes(tensor);
  fewbits::convert((tensor.has_raw_data() ? tensor.raw_data() : typed).data(), from, target, to,
                   static_cast<std::size_t>(element_count(tensor)), policy, mode);
}

inline void replace_values(onnx::TensorProto& tensor, dtype type, std::string bytes) {
  clear_values(tensor);
  tensor.set_raw_data(std::move(bytes));
  tensor.set_data_type(onnx_type(type));
}

} // namespace detail

/// The name of a tensor's element type in NumPy and ml_dtypes, such as "float32".
inline const char* element_name(const onnx::TensorProto& tensor) {
  return detail::element(tensor.data_type()).name;
}

/// A tensor of `values`, in row-major order. `T` is float, double, an integer, bool, std::string,
/// or a fewbits type that ONNX has. Throws `error` if the shape does not fit the values.
template <class T>
onnx::TensorProto make_tensor(const std::vector<std::int64_t>& shape,
                              const std::vector<T>& values) {
  using namespace detail;
  constexpr int type = onnx_type_of<T>();
  static_assert(type != 0, "fewbits: ONNX has no such element type; cast the values first");
  onnx::TensorProto tensor = empty_tensor(type, shape);
  require_sane_shape(tensor, tensor.name());
  if (element_count(tensor) != values.size()) {
    fail("payload-size",
         "the shape " + shape_text(tensor) + " does not fit " + std::to_string(values.size()) +
             " values",
         "Give as many values as the shape has elements.");
  }
  if constexpr (std::is_same_v<T, std::string>) {
    tensor.mutable_string_data()->Add(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, bool>) {
    tensor.mutable_raw_data()->assign(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, float4_e2m1fn>) {
    std::string& pairs = tensor.mutable_raw_data()->assign((values.size() + 1) / 2, '\0');
    pack_nibbles(values.data(), reinterpret_cast<std::uint8_t*>(pairs.data()), values.size());
  } else {
    tensor.mutable_raw_data()->append(reinterpret_cast<const char*>(values.data()),
                                      values.size() * sizeof(T));
  }
  return tensor;
}

/// The values of a tensor, from raw_data or a typed field. `T` is the tensor's own type, or float
/// or double for a tensor that `convert_tensor` takes. Throws `error` for any other, or if the
/// tensor's data is external.
template <class T>
std::vector<T> to_vector(const onnx::TensorProto& tensor) {
  using namespace detail;
  require_whole_tensor(tensor);
  constexpr int type = onnx_type_of<T>();
  const std::optional<dtype> from = element(tensor.data_type()).number;
  if (tensor.data_type() != type && !(from && std::is_floating_point_v<T>)) {
    fail("tensor-type",
         "cannot read " + describe(tensor, tensor.name()) + " as " + element(type).name,
         "Ask for its own type.");
  }
  std::vector<T> values(static_cast<std::size_t>(element_count(tensor)));
  if constexpr (std::is_floating_point_v<T>) {
    convert_values(tensor, from.value_or(dtype_of<T>), values.data(), dtype_of<T>);
  } else if constexpr (std::is_same_v<T, std::string>) {
    values.assign(tensor.string_data().begin(), tensor.string_data().end());
  } else if constexpr (const std::string bytes = resident_bytes(tensor); std::is_same_v<T, bool>) {
    values.assign(bytes.begin(), bytes.end());
  } else if constexpr (std::is_same_v<T, float4_e2m1fn>) {
    unpack_nibbles(reinterpret_cast<const std::uint8_t*>(bytes.data()), values.data(),
                   values.size());
  } else {
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
  }
  return values;
}

/// Converts the values of a tensor in place, between any two of float32, float64, float16, bfloat16
/// and ONNX's four signed float8 types, rounding each once. They may be in raw_data or in a typed
/// field, and end up in raw_data. Nothing is scaled, and nothing is checked for overflow beyond
/// what `policy` says. Throws `error`, changing nothing, if the tensor has another type, or its
/// data is external or disagrees with its shape. It is a template so that only a caller compiles
/// the kernels.
template <class Void = void>
void convert_tensor(onnx::TensorProto& tensor, dtype to, saturation policy = saturation::none,
                    rounding mode = rounding::nearest_even) {
  using namespace detail;
  require_whole_tensor(tensor);
  const std::optional<dtype> from = element(tensor.data_type()).number;
  if (!from || onnx_type(to) == onnx::TensorProto::UNDEFINED) {
    fail("tensor-type", "cannot convert " + describe(tensor, tensor.name()) + " to " + name_of(to),
         "Both types must be among float32, float64, float16, bfloat16 and ONNX's float8 types.");
  }
  std::string bytes(static_cast<std::size_t>(element_count(tensor)) * size_of(to), '\0');
  convert_values<Void>(tensor, *from, bytes.data(), to, policy, mode);
  replace_values(tensor, to, std::move(bytes));
}

} // namespace fewbits::rewriter
