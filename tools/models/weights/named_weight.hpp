// A model's weights apart from their container, as `export_header` takes them.
#pragma once

#include "../files/origin.hpp"
#include "../support/error.hpp"
#include "shape.hpp"
#include "typed_payload.hpp"

#include <fewbits/export.hpp>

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

/// `export_header` for any container. The header spares the files of `origin`, and is as private as
/// they are.
export_report write_header(const named_weights& weights, const model_origin& origin,
                           const fs::path& path, const export_options& options);

} // namespace fewbits::rewriter::detail
