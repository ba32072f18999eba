// ONNX's element types: their names, their sizes and the versions that brought them.
#pragma once

#include <fewbits/bulk.hpp>
#include <fewbits/weights/shape.hpp>

#include <onnx/onnx_pb.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The rewriter reads ONNX's little-endian tensors directly, so it needs a little-endian host"
#endif

namespace fewbits::rewriter::detail {

struct element_type {
  const char* name;        // as in ml_dtypes and NumPy
  const char* schema_name; // as in operator schemas
  unsigned bits;           // 0 if the size varies
  int ir_version;          // the first that has the type
  int cast_opset;          // the first whose Cast and Constant take it
  std::optional<dtype> number{};
};

/// Indexed by onnx::TensorProto::DataType.
inline constexpr std::array<element_type, 27> element_types{{
    {"undefined", "undefined", 0, 1, 6},
    {"float32", "float", 32, 1, 6, dtype::float32},
    {"uint8", "uint8", 8, 1, 6},
    {"int8", "int8", 8, 1, 6},
    {"uint16", "uint16", 16, 1, 6},
    {"int16", "int16", 16, 1, 6},
    {"int32", "int32", 32, 1, 6},
    {"int64", "int64", 64, 1, 6},
    {"string", "string", 0, 1, 9},
    {"bool", "bool", 8, 1, 6},
    {"float16", "float16", 16, 1, 6, dtype::float16},
    {"float64", "double", 64, 1, 6, dtype::float64},
    {"uint32", "uint32", 32, 1, 6},
    {"uint64", "uint64", 64, 1, 6},
    {"complex64", "complex64", 64, 1, 6},
    {"complex128", "complex128", 128, 1, 6},
    {"bfloat16", "bfloat16", 16, 4, 13, dtype::bfloat16},
    {"float8_e4m3fn", "float8e4m3fn", 8, 9, 19, dtype::float8_e4m3fn},
    {"float8_e4m3fnuz", "float8e4m3fnuz", 8, 9, 19, dtype::float8_e4m3fnuz},
    {"float8_e5m2", "float8e5m2", 8, 9, 19, dtype::float8_e5m2},
    {"float8_e5m2fnuz", "float8e5m2fnuz", 8, 9, 19, dtype::float8_e5m2fnuz},
    {"uint4", "uint4", 4, 10, 21},
    {"int4", "int4", 4, 10, 21},
    {"float4_e2m1fn", "float4e2m1", 4, 11, 23},
    {"float8_e8m0fnu", "float8e8m0", 8, 12, 24},
    {"uint2", "uint2", 2, 13, 25},
    {"int2", "int2", 2, 13, 25},
}};

constexpr bool is_known_type(std::int64_t code) {
  return code > 0 && code < static_cast<std::int64_t>(element_types.size());
}

/// The facts about a type code. An unknown code gives those of "undefined".
constexpr const element_type& element(std::int64_t code) {
  return element_types[is_known_type(code) ? static_cast<std::size_t>(code) : 0];
}

/// ONNX's code for a number type, or UNDEFINED if the rewriter does not convert to it.
constexpr int onnx_type(dtype type) {
  for (std::size_t code = 0; code < element_types.size(); ++code) {
    if (element_types[code].number == type) return static_cast<int>(code);
  }
  return onnx::TensorProto::UNDEFINED;
}

/// Whether tensors of this type are weights that can be narrowed.
constexpr bool is_wide_float(int code) { return element(code).number && element(code).bits >= 16; }

inline std::uint64_t element_count(const onnx::TensorProto& tensor) {
  return element_count(tensor.dims());
}

/// The size of a tensor's values when they are laid out as raw_data.
inline std::uint64_t byte_count(const onnx::TensorProto& tensor) {
  return (element_count(tensor) * element(tensor.data_type()).bits + 7) / 8;
}

} // namespace fewbits::rewriter::detail
