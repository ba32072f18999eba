// Lone tensors: as typed arrays and back, and in another type.
#pragma once

#include <fewbits/bulk/dtype.hpp>
#include <fewbits/models/error.hpp>
#include <fewbits/types/cast.hpp>

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

/// ONNX's code for a C++ type, or UNDEFINED.
template <class T>
constexpr int onnx_type_of() {
  using proto = onnx::TensorProto;
  if constexpr (std::is_same_v<T, std::string>) {
    return proto::STRING;
  } else if constexpr (std::is_same_v<T, bool>) {
    return proto::BOOL;
  } else if constexpr (std::is_integral_v<T>) {
    switch (sizeof(T)) {
    case 1: return std::is_signed_v<T> ? proto::INT8 : proto::UINT8;
    case 2: return std::is_signed_v<T> ? proto::INT16 : proto::UINT16;
    case 4: return std::is_signed_v<T> ? proto::INT32 : proto::UINT32;
    case 8: return std::is_signed_v<T> ? proto::INT64 : proto::UINT64;
    default: return proto::UNDEFINED;
    }
  } else {
    switch (dtype_of<T>) {
    case dtype::float32: return proto::FLOAT;
    case dtype::float64: return proto::DOUBLE;
    case dtype::float16: return proto::FLOAT16;
    case dtype::bfloat16: return proto::BFLOAT16;
    case dtype::float8_e4m3fn: return proto::FLOAT8E4M3FN;
    case dtype::float8_e4m3fnuz: return proto::FLOAT8E4M3FNUZ;
    case dtype::float8_e5m2: return proto::FLOAT8E5M2;
    case dtype::float8_e5m2fnuz: return proto::FLOAT8E5M2FNUZ;
    case dtype::float8_e8m0fnu: return proto::FLOAT8E8M0;
    case dtype::float4_e2m1fn: return proto::FLOAT4E2M1;
    default: return proto::UNDEFINED;
    }
  }
}

// `values` is an array of the C++ type whose code is `type`, with a byte for each bool.
onnx::TensorProto tensor_from_array(int type, const std::vector<std::int64_t>& shape,
                                    const void* values, std::size_t count);
void copy_to_array(const onnx::TensorProto& tensor, int type, void* values);

/// The number of a tensor's values. Throws `error` unless they can be read as `type`.
std::size_t count_readable(const onnx::TensorProto& tensor, int type);

} // namespace detail

/// A tensor of `values`, in row-major order. `T` is float, double, an integer, bool, std::string,
/// or a fewbits type that ONNX has. Throws `error` if the shape does not fit the values.
template <class T>
onnx::TensorProto make_tensor(const std::vector<std::int64_t>& shape,
                              const std::vector<T>& values) {
  constexpr int type = detail::onnx_type_of<T>();
  static_assert(type != 0, "fewbits: ONNX has no such element type; cast the values first");
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return detail::tensor_from_array(type, shape, bytes.data(), bytes.size());
  } else {
    return detail::tensor_from_array(type, shape, values.data(), values.size());
  }
}

/// The values of a tensor, from raw_data or a typed field. `T` is the tensor's own type, or float
/// or double for a tensor of float32, float64 or one of the `target_types`. Throws `error` for any
/// other, or if the tensor's data is external.
template <class T>
std::vector<T> to_vector(const onnx::TensorProto& tensor) {
  constexpr int type = detail::onnx_type_of<T>();
  constexpr bool is_bool = std::is_same_v<T, bool>;
  std::vector<std::conditional_t<is_bool, std::uint8_t, T>> values(
      detail::count_readable(tensor, type));
  detail::copy_to_array(tensor, type, values.data());
  if constexpr (is_bool) {
    return {values.begin(), values.end()};
  } else {
    return values;
  }
}

/// Converts the values of a tensor in place, between any two of float32, float64 and the
/// `target_types`, rounding each once. They may be in raw_data or in a typed field, and end up in
/// raw_data. Nothing is scaled, and nothing is checked for overflow beyond what `policy` says.
/// Throws `error`, changing nothing, if the tensor has another type, or its data is external or
/// disagrees with its shape.
void convert_tensor(onnx::TensorProto& tensor, dtype to, saturation policy = saturation::none,
                    rounding mode = rounding::nearest_even);

/// The name of a tensor's element type in NumPy and ml_dtypes, such as "float32".
const char* element_name(const onnx::TensorProto& tensor);

} // namespace fewbits::rewriter
