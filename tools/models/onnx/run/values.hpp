// Carries tensors into ONNX Runtime and out again.
#pragma once

#include "library.hpp"
#include "tensor_list.hpp"

#include <cstddef>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

class ort_values {
public:
  explicit ort_values(const ort_library& ort)
      : ort_(ort), api_(ort.api()),
        allocator_(ort.get<OrtAllocator*>(api_.GetAllocatorWithDefaultOptions)) {}

  /// A value that borrows the tensor's raw_data.
  [[nodiscard]] ort_owned<OrtValue> lend(onnx::TensorProto& tensor) const {
    const auto type = static_cast<ONNXTensorElementDataType>(tensor.data_type());
    const auto rank = static_cast<std::size_t>(tensor.dims_size());
    if (tensor.data_type() != onnx::TensorProto::STRING) {
      std::string& bytes = *tensor.mutable_raw_data();
      return ort_.make(api_.ReleaseValue, api_.CreateTensorWithDataAsOrtValue,
                       allocator_->Info(allocator_), bytes.data(), bytes.size(),
                       tensor.dims().data(), rank, type);
    }
    auto value = ort_.make(api_.ReleaseValue, api_.CreateTensorAsOrtValue, allocator_,
                           tensor.dims().data(), rank, type);
    std::vector<const char*> words;
    for (const std::string& word : tensor.string_data()) words.push_back(word.c_str());
    ort_.check(api_.FillStringTensor(value.get(), words.data(), words.size()));
    return value;
  }

  [[nodiscard]] ort_owned<OrtValue> sequence_of(const std::vector<const OrtValue*>& tensors) const {
    return ort_.make(api_.ReleaseValue, api_.CreateValue, tensors.data(), tensors.size(),
                     ONNX_TYPE_SEQUENCE);
  }

  /// Copies every tensor in a value, under one name.
  void collect(OrtValue* value, const std::string& name, tensor_list& tensors) const {
    if (value == nullptr || ort_.get<int>(api_.HasValue, value) == 0) return;
    if (ort_.get<ONNXType>(api_.GetValueType, value) == ONNX_TYPE_TENSOR) {
      tensors.emplace_back(copy(value)).set_name(name);
      return;
    }
    const auto count = static_cast<int>(ort_.get<std::size_t>(api_.GetValueCount, value));
    for (int at = 0; at < count; ++at) {
      collect(ort_.make(api_.ReleaseValue, api_.GetValue, value, at, allocator_).get(), name,
              tensors);
    }
  }

private:
  onnx::TensorProto copy(OrtValue* value) const {
    const auto info =
        ort_.make(api_.ReleaseTensorTypeAndShapeInfo, api_.GetTensorTypeAndShape, value);
    integers dims(ort_.get<std::size_t>(api_.GetDimensionsCount, info.get()));
    ort_.check(api_.GetDimensions(info.get(), dims.data(), dims.size()));
    onnx::TensorProto tensor = empty_tensor(
        ort_.get<ONNXTensorElementDataType>(api_.GetTensorElementType, info.get()), dims);
    if (tensor.data_type() != onnx::TensorProto::STRING) {
      const auto size = static_cast<std::size_t>(byte_count(tensor));
      std::string& bytes = *tensor.mutable_raw_data();
      if (size != 0) {
        bytes.assign(static_cast<char*>(ort_.get<void*>(api_.GetTensorMutableData, value)), size);
      }
      return tensor;
    }
    for (std::size_t at = 0; at < element_count(tensor); ++at) {
      std::string& word = *tensor.add_string_data();
      word.resize(ort_.get<std::size_t>(api_.GetStringTensorElementLength, value, at));
      ort_.check(api_.GetStringTensorElement(value, word.size(), at, word.data()));
    }
    return tensor;
  }

  const ort_library& ort_;
  const OrtApi& api_;
  OrtAllocator* allocator_;
};

} // namespace fewbits::rewriter::detail
