// A model's weights apart from their container, as `export_header` takes them.
#pragma once

#include "../support/error.hpp"
#include "shape.hpp"
#include "typed_payload.hpp"

#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

struct named_weight {
  std::string name;
  integers shape;
  typed_payload values;
  bool has_row_per_input = false; ///< A matrix that its model multiplies from the left.
  bool was_scaled = false;        ///< `values` restores it from elements and scales.
};

struct named_weights {
  std::vector<named_weight> floats;
  std::vector<std::string> others; ///< The names of the tensors that have no floats to read.
};

} // namespace fewbits::rewriter::detail
