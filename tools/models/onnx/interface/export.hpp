// A model's weights, for `export_header`.
#pragma once

#include "../../weights/named_weight.hpp"
#include "../io/model.hpp"

namespace fewbits::rewriter::detail {

/// The constants of every graph. Integers are named only if they have two axes or more: the rest
/// are shapes and indices.
named_weights weights_of(model subject);

} // namespace fewbits::rewriter::detail
