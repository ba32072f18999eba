// Turns 16 bits into float32 in the places where a model spells a type out.
#pragma once

#include "../../weights/typed_payload.hpp"
#include "../base/types.hpp"
#include "../io/model.hpp"

namespace fewbits::rewriter::detail {

/// The values are produced when the model is saved.
inline void widen_tensor(payload_store& payloads, onnx::TensorProto& tensor) {
  const dtype from = element(tensor.data_type()).number.value_or(dtype::float32);
  const payload wide = converted_payload({payloads.values_of(tensor), from}, dtype::float32);
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  payloads.assign(tensor, wide);
}

/// Widens the attributes that name a type for which `is_narrow` holds, except a Cast's.
template <class IsNarrow>
void widen_attributes(onnx::NodeProto& node, const IsNarrow& is_narrow) {
  for (auto& given : *node.mutable_attribute()) {
    if (given.has_tp() && is_narrow(element_in(given.tp()))) {
      set_element_in(*given.mutable_tp(), onnx::TensorProto::FLOAT);
    }
    if (is_narrow(given.i()) &&
        is_listed(given.name(), "dtype output_datatype output_dtype precision softmax_precision "
                                "stash_type")) {
      given.set_i(onnx::TensorProto::FLOAT);
    }
  }
}

} // namespace fewbits::rewriter::detail
