// Holds the globs of `convert_io` against a model's inputs and outputs.
#pragma once

#include "../../support/globs.hpp"
#include "../base/types.hpp"
#include "constants.hpp"
#include "index.hpp"

#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// An error for each glob that matches no input or output whose type can change, or is the one
/// asked for already. Needs the types.
inline std::vector<finding> unmatched_ports(graph_index& index,
                                            const std::vector<std::string>& requested) {
  glob_set globs(requested);
  for (const auto* ports : {&index.main().inputs, &index.main().outputs}) {
    for (const graph_value* port : *ports) {
      const int type = element_in(port->type);
      const bool is_port = port->is_output() || is_true_input(index, *port);
      const bool may_narrow = type == onnx::TensorProto::FLOAT && !is_overridable(index, *port);
      if (is_port && (may_narrow || is_16_bit_float(type))) globs.note(port->name);
    }
  }
  return unmatched_globs(control::convert_io, globs, "input or output of float32 or 16-bit floats");
}

} // namespace fewbits::rewriter::detail
