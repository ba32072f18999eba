// A model's weights, for `export_header`.
#pragma once

#include <fewbits/onnx/io/model.hpp>
#include <fewbits/weights/named_weight.hpp>

namespace fewbits::rewriter::detail {

/// The constants of every graph. Integers are named only if they have two axes or more: the rest
/// are shapes and indices.
named_weights weights_of(model subject);

} // namespace fewbits::rewriter::detail
