// A model's weights apart from their container, as `export_header` takes them.
#pragma once

#include "../../files/origin.hpp"
#include "../stored_matrices.hpp"
#include "../typed_payload.hpp"
#include "arrangement.hpp"
#include "quantized_layer.hpp"

#include <fewbits/export.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// One way in which a model reads a tensor that is not empty.
struct named_weight {
  std::string name;
  arrangement order;                               ///< With a row for each output.
  typed_payload values;                            ///< As the model means them.
  std::shared_ptr<const stored_matrices> scaled{}; ///< What those are decoded from, if anything.
  std::uint64_t bytes = 0;                         ///< In the model, with its scales.
  std::vector<std::string> aliases{};              ///< What else a glob may call it.
  std::string layer{};                             ///< The node that reads it in this way.
  bool is_vector = false;                          ///< A bias or the like, whatever its rank.
  bool is_factor = true;  ///< A layer multiplies by it or looks it up, as far as is known.
  bool is_repeat = false; ///< The one before is of the same tensor.
  std::vector<quantized_layer> quantized_layers{}; ///< Those that read it in this way.
};

struct named_weights {
  std::vector<named_weight> floats;
  std::vector<std::string> others;           ///< The tensors that cannot be exported.
  std::vector<std::string> other_names;      ///< What else there is for `keep` to match.
  std::vector<std::string> obscure_layers{}; ///< Their quantised activations are not understood.
};

/// `export_header` for any container. The header spares the files of `origin`, and is as private as
/// they are.
export_report write_header(const named_weights& weights, const model_origin& origin,
                           const fs::path& path, const export_options& options);

} // namespace fewbits::rewriter::detail
