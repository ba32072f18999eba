// Writes a model's weights as a C++ header: constant arrays, and a view of each matrix.
// Include <fewbits/onnx.hpp> or <fewbits/safetensors.hpp> too, and link its target.
//
//     namespace rw = fewbits::rewriter;
//     rw::export_options options;
//     options.to = fewbits::scheme::int4();
//     rw::export_header(rw::load("digits.onnx"), "digits.hpp", options);
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/reports.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::safetensors {
class checkpoint;
}

namespace fewbits::rewriter {

struct model;

/// A glob names a tensor, its module in a checkpoint, or a node that reads it in an ONNX model.
struct export_options {
  std::optional<scheme> to{}; ///< For the matrices. Unset, each keeps its type and its scales.
  scaling scale = scaling::automatic; ///< For `to` alone.
  std::uint64_t block_size = 32;
  std::optional<scale_rule> rule{};
  std::vector<std::string> keep{}; ///< Globs for the tensors to leave in their own type.
  std::string name_space = "model";
  work_options work{};
  std::vector<type_rule> rules{}; ///< They win over `to`, and `keep` wins over them.
};

/// A `linalg::integer_layer`, and the first and the last of the nodes that it computes.
struct exported_layer {
  std::string symbol, first_node, last_node;
};

struct export_report {
  std::vector<weight_report> weights; ///< With the shapes that they have in the header.
  std::vector<std::string> symbols;   ///< One for each of those.
  std::uint64_t data_bytes = 0;       ///< What the arrays take in a program.
  std::vector<std::string> left_out;  ///< What the header lacks, but for lone integers.
  std::vector<finding> warnings;
  std::vector<exported_layer> layers{}; ///< For the products with quantised activations.
};

/// Writes the header whole or not at all. Each matrix has a row for each output. One that the type
/// does not fit, or would damage, gets the next that serves, and its report has a `fallback`.
/// Throws `error` if it cannot, or if the path holds a file other than such a header.
export_report export_header(model subject, const std::filesystem::path& path,
                            const export_options& options = {});
export_report export_header(const safetensors::checkpoint& subject,
                            const std::filesystem::path& path, const export_options& options = {});

} // namespace fewbits::rewriter

namespace fewbits::safetensors {

using rewriter::export_header;
using rewriter::export_options;
using rewriter::export_report;

} // namespace fewbits::safetensors
