// A tensor's bytes as arrays, and the checks on a tensor that sits in a model.
#pragma once

#include "../base/elements.hpp"
#include "../base/limits.hpp"
#include "../base/protos.hpp"

#include <fewbits/onnx_tensor/fields.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// A tensor of `values`, whose C++ type must be laid out as `type` is.
template <class T>
onnx::TensorProto tensor_of(int type, const integers& dims, const std::vector<T>& values) {
  onnx::TensorProto tensor = empty_tensor(type, dims);
  tensor.mutable_raw_data()->append(reinterpret_cast<const char*>(values.data()),
                                    values.size() * sizeof(T));
  return tensor;
}

// These name a tensor by where it sits, since that of a Constant may have no name.

inline std::string describe(const onnx::TensorProto& tensor, tensor_site site = {}) {
  return describe(tensor, name_at(tensor, site));
}

inline void require_sane_shape(const onnx::TensorProto& tensor, tensor_site site = {}) {
  require_sane_shape(tensor, name_at(tensor, site));
}

inline void require_size(const onnx::TensorProto& tensor, tensor_site site, std::uint64_t size) {
  require_size(tensor, name_at(tensor, site), size);
}

inline void require_resident_values(const onnx::TensorProto& tensor, tensor_site site = {}) {
  require_resident_values(tensor, name_at(tensor, site));
}

} // namespace fewbits::rewriter::detail
