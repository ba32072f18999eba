// ONNX's element types as schemes and passes see them.
#pragma once

#include "../../weights/shape.hpp"

#include <fewbits/bulk.hpp>
#include <fewbits/onnx_tensor/elements.hpp>
#include <fewbits/scaled/scheme.hpp>

#include <onnx/onnx_pb.h>

#include <cstdint>

namespace fewbits::rewriter::detail {

/// ONNX's code for the elements of a scheme, or UNDEFINED.
constexpr int onnx_type(const scheme& held) {
  const auto bits = static_cast<std::uint64_t>(held.bits);
  return held.is_integer ? onnx_type(element_kind::signed_integer, bits) : onnx_type(held.element);
}

constexpr bool is_float8(std::int64_t code) {
  return element(code).number && element(code).bits == 8;
}
constexpr bool is_16_bit_float(std::int64_t code) {
  return element(code).number && element(code).bits == 16;
}

/// Whether tensors of this type are weights that can be narrowed.
constexpr bool is_wide_float(int code) { return element(code).number && element(code).bits >= 16; }

} // namespace fewbits::rewriter::detail
