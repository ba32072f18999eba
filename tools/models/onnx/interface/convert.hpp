// Converting a model, or a lone tensor.
#pragma once

#include "../../weights/options.hpp"
#include "../../weights/reports.hpp"
#include "../io/model.hpp"

namespace fewbits::rewriter {

/// Converts a model. The weights are read, to find their scales and what they would lose, but the
/// narrow values are produced only by `save`. The model is checked before and after. Throws `error`
/// if it is invalid, if its opset cannot be raised, or if a name in the options matches nothing.
/// The model must then be loaded again.
convert_report convert(model& source, const convert_options& options = {});

/// Converts the weights of a model that is in memory, just as `convert` does. Tensors whose
/// external data is not loaded are left, and reported. If it throws `error`, the model is as it
/// was, though large tensors may have moved from a typed field to raw_data.
convert_report convert_weights(onnx::ModelProto& proto, const convert_options& options = {});

/// Converts the values of a tensor in place, between any two of float32, float64 and the
/// `target_types`, rounding each once. They may be in raw_data or in a typed field, and end up in
/// raw_data. Nothing is scaled, and nothing is checked for overflow beyond what `policy` says.
/// Throws `error`, changing nothing, if the tensor has another type, or its data is external or
/// disagrees with its shape.
void convert_tensor(onnx::TensorProto& tensor, dtype to, saturation policy = saturation::none,
                    rounding mode = rounding::nearest_even);

} // namespace fewbits::rewriter
