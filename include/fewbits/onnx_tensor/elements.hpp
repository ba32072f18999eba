// ONNX's element types: their names, their sizes and the versions that brought them.
#pragma once

#include "../bulk/dtype.hpp"

#include <onnx/onnx_pb.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The rewriter reads ONNX's little-endian tensors directly, so it needs a little-endian host"
#endif

namespace fewbits::rewriter::detail {

enum class element_kind { other, floating, signed_integer, unsigned_integer, complex };

struct element_type {
  const char* name;        // as in ml_dtypes and NumPy
  const char* schema_name; // as in operator schemas
  element_kind kind;
  unsigned bits;                 // 0 if the size varies
  int ir_version;                // the first that has the type
  int cast_opset;                // the first whose Cast and Constant take it
  std::optional<dtype> number{}; // for the floats that the rewriter converts
};

/// Indexed by onnx::TensorProto::DataType, whose later names an older onnx lacks.
inline constexpr std::array<element_type, 27> element_types{{
    {"undefined", "undefined", element_kind::other, 0, 1, 6},
    {"float32", "float", element_kind::floating, 32, 1, 6, dtype::float32},
    {"uint8", "uint8", element_kind::unsigned_integer, 8, 1, 6},
    {"int8", "int8", element_kind::signed_integer, 8, 1, 6},
    {"uint16", "uint16", element_kind::unsigned_integer, 16, 1, 6},
    {"int16", "int16", element_kind::signed_integer, 16, 1, 6},
    {"int32", "int32", element_kind::signed_integer, 32, 1, 6},
    {"int64", "int64", element_kind::signed_integer, 64, 1, 6},
    {"string", "string", element_kind::other, 0, 1, 9},
    {"bool", "bool", element_kind::other, 8, 1, 6},
    {"float16", "float16", element_kind::floating, 16, 1, 6, dtype::float16},
    {"float64", "double", element_kind::floating, 64, 1, 6, dtype::float64},
    {"uint32", "uint32", element_kind::unsigned_integer, 32, 1, 6},
    {"uint64", "uint64", element_kind::unsigned_integer, 64, 1, 6},
    {"complex64", "complex64", element_kind::complex, 64, 1, 6},
    {"complex128", "complex128", element_kind::complex, 128, 1, 6},
    {"bfloat16", "bfloat16", element_kind::floating, 16, 4, 13, dtype::bfloat16},
    {"float8_e4m3fn", "float8e4m3fn", element_kind::floating, 8, 9, 19, dtype::float8_e4m3fn},
    {"float8_e4m3fnuz", "float8e4m3fnuz", element_kind::floating, 8, 9, 19, dtype::float8_e4m3fnuz},
    {"float8_e5m2", "float8e5m2", element_kind::floating, 8, 9, 19, dtype::float8_e5m2},
    {"float8_e5m2fnuz", "float8e5m2fnuz", element_kind::floating, 8, 9, 19, dtype::float8_e5m2fnuz},
    {"uint4", "uint4", element_kind::unsigned_integer, 4, 10, 21},
    {"int4", "int4", element_kind::signed_integer, 4, 10, 21},
    {"float4_e2m1fn", "float4e2m1", element_kind::floating, 4, 11, 23},
    {"float8_e8m0fnu", "float8e8m0", element_kind::floating, 8, 12, 24},
    {"uint2", "uint2", element_kind::unsigned_integer, 2, 13, 25},
    {"int2", "int2", element_kind::signed_integer, 2, 13, 25},
}};

constexpr bool is_known_type(std::int64_t code) {
  return code > 0 && code < static_cast<std::int64_t>(element_types.size());
}

/// The facts about a type code. An unknown code gives those of "undefined".
constexpr const element_type& element(std::int64_t code) {
  return element_types[is_known_type(code) ? static_cast<std::size_t>(code) : 0];
}

/// The first code whose facts pass a test, or UNDEFINED.
template <class Test>
constexpr int find_element(const Test& passes) {
  for (int code = 1; is_known_type(code); ++code) {
    if (passes(element(code))) return code;
  }
  return onnx::TensorProto::UNDEFINED;
}

/// ONNX's code for a number type, or UNDEFINED if the rewriter does not convert to it.
constexpr int onnx_type(dtype type) {
  return find_element([type](const element_type& facts) { return facts.number == type; });
}

/// ONNX's code for one of the types that C and NumPy have, or UNDEFINED.
constexpr int onnx_type(element_kind kind, std::uint64_t bits) {
  return find_element(
      [=](const element_type& facts) { return facts.kind == kind && facts.bits == bits; });
}

/// ONNX's code for a C++ type, or UNDEFINED.
template <class T>
constexpr int onnx_type_of() {
  if constexpr (std::is_same_v<T, std::string>) {
    return onnx::TensorProto::STRING;
  } else if constexpr (std::is_same_v<T, bool>) {
    return onnx::TensorProto::BOOL;
  } else if constexpr (std::is_integral_v<T>) {
    using kind = element_kind;
    return onnx_type(std::is_signed_v<T> ? kind::signed_integer : kind::unsigned_integer,
                     8 * sizeof(T));
  } else {
    return find_element([](const element_type& facts) {
      return facts.name == std::string_view(name_of(dtype_of<T>));
    });
  }
}

} // namespace fewbits::rewriter::detail
