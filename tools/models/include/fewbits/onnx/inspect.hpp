// Describing a model, and what each type would do to its weights.
#pragma once

#include <fewbits/models/page.hpp>
#include <fewbits/models/reports.hpp>
#include <fewbits/onnx/model.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fewbits::rewriter {

/// A fixed size, or the name of a free one, which may be empty.
using dimension = std::variant<std::int64_t, std::string>;

/// An input or an output of a model.
struct port_summary {
  std::string name;
  std::string type;                            ///< "float32", or "seq(tensor(float))" and the like.
  std::optional<std::vector<dimension>> shape; ///< Unset if even the rank is unknown.
  bool has_default = false;
};

/// What can be said of a model without reading its weights.
struct model_summary {
  std::int64_t ir_version = 0;
  std::map<std::string, int> opsets; ///< By domain; the default one is "ai.onnx".
  std::string producer;
  std::uint64_t file_bytes = 0;
  std::size_t data_files = 0;
  std::size_t functions = 0;
  std::vector<port_summary> inputs, outputs;
  std::map<std::string, std::size_t> operators; ///< Subgraphs and functions included.
  std::map<std::string, type_summary> types;
  std::vector<finding> findings; ///< As `convert` would give them.
};

/// Describes a model, however broken its graph is, without reading its weights.
model_summary inspect(model subject);

/// Reads every dense weight of 16 bits or more, and tries each type on it as `convert` would.
std::vector<weight_summary> scan_weights(model subject, const scan_options& options = {});

/// Adds what `inspect` found.
void add_summary(report_page& page, const model_summary& summary);

/// A shape such as "[batch, 3, ?]", or nothing if even the rank is unknown.
std::string describe_shape(const port_summary& port);

} // namespace fewbits::rewriter
