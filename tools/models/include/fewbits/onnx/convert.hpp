// Converting a model.
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/reports.hpp>
#include <fewbits/onnx/model.hpp>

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

} // namespace fewbits::rewriter
