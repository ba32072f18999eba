// Defines what <fewbits/onnx/tensors.hpp> declares.
#pragma once

#include "tensors.hpp"

#include <fewbits/onnx/tensors.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

onnx::TensorProto tensor_from_array(int type, const integers& shape, const void* values,
                                    std::size_t count) {
  onnx::TensorProto tensor = empty_tensor(type, shape);
  require_sane_shape(tensor);
  if (element_count(tensor) != count) {
    fail("payload-size", text("the shape ", list_text(shape), " does not fit ", count, " values"),
         "Give as many values as the shape has elements.");
  }
  if (type == onnx::TensorProto::STRING) {
    const auto* const strings = static_cast<const std::string*>(values);
    tensor.mutable_string_data()->Add(strings, strings + count);
  } else if (type == onnx::TensorProto::FLOAT4E2M1) {
    std::vector<std::uint8_t> pairs((count + 1) / 2);
    pack_nibbles(static_cast<const float4_e2m1fn*>(values), pairs.data(), count);
    tensor = tensor_of(type, shape, pairs);
  } else {
    tensor.mutable_raw_data()->append(static_cast<const char*>(values), byte_count(tensor));
  }
  return tensor;
}

/// Whether a tensor is read as this type by converting its values.
inline bool is_read_by_converting(const onnx::TensorProto& tensor, int type) {
  return element(tensor.data_type()).number &&
         (type == onnx::TensorProto::FLOAT || type == onnx::TensorProto::DOUBLE);
}

std::size_t count_readable(const onnx::TensorProto& tensor, int type) {
  require_whole_tensor(tensor);
  if (tensor.data_type() != type && !is_read_by_converting(tensor, type)) {
    fail("tensor-type", text("cannot read ", describe(tensor), " as ", element(type).name),
         "Ask for its own type.");
  }
  return static_cast<std::size_t>(element_count(tensor));
}

void copy_to_array(const onnx::TensorProto& tensor, int type, void* values) {
  if (type == onnx::TensorProto::STRING) {
    std::copy(tensor.string_data().begin(), tensor.string_data().end(),
              static_cast<std::string*>(values));
    return;
  }
  const auto count = static_cast<std::size_t>(element_count(tensor));
  const std::string bytes = resident_bytes(tensor);
  const std::optional<dtype> from = element(tensor.data_type()).number, to = element(type).number;
  if (from && to && is_read_by_converting(tensor, type)) {
    fewbits::convert(bytes.data(), *from, values, *to, count);
  } else if (type == onnx::TensorProto::FLOAT4E2M1) {
    unpack_nibbles(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                   static_cast<float4_e2m1fn*>(values), count);
  } else {
    std::copy(bytes.begin(), bytes.end(), static_cast<char*>(values));
  }
}

} // namespace detail

void convert_tensor(onnx::TensorProto& tensor, dtype to, saturation policy, rounding mode) {
  using namespace detail;
  require_whole_tensor(tensor);
  const std::optional<dtype> from = element(tensor.data_type()).number;
  if (!from || onnx_type(to) == onnx::TensorProto::UNDEFINED) {
    fail("tensor-type", text("cannot convert ", describe(tensor), " to ", name_of(to)),
         "Both types must be among float32, float64, float16, bfloat16 and ONNX's float8 types.");
  }
  const std::string typed = tensor.has_raw_data() ? std::string() : resident_bytes(tensor);
  const auto count = static_cast<std::size_t>(element_count(tensor));
  std::string bytes(count * size_of(to), '\0');
  fewbits::convert((tensor.has_raw_data() ? tensor.raw_data() : typed).data(), *from, bytes.data(),
                   to, count, policy, mode);
  clear_values(tensor);
  tensor.set_raw_data(std::move(bytes));
  tensor.set_data_type(onnx_type(to));
}

const char* element_name(const onnx::TensorProto& tensor) {
  return detail::element(tensor.data_type()).name;
}

} // namespace fewbits::rewriter
