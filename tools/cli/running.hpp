// The arguments, and the parts of a report, of the subcommands that run models.
#pragma once

#include "console.hpp"

#include <fewbits/onnx/run.hpp>

#include <CLI/CLI.hpp>

#include <string>
#include <vector>

namespace fewbits::cli {

/// --inputs, --shape, --seed, --rtol, --atol, --runtime, --provider and --provider-option.
struct run_arguments {
  std::vector<std::string> input_files;
  rewriter::random_options random;
  rewriter::tolerance allowed;
  rewriter::runtime_options runtime;

  void add_to(CLI::App& command);

  /// The samples in the files or, without any, a random one.
  [[nodiscard]] std::vector<rewriter::tensor_list> samples(const rewriter::model& model) const;

  /// Says where the samples came from.
  [[nodiscard]] std::string describe(const std::vector<rewriter::tensor_list>& samples) const;
  [[nodiscard]] json to_json() const;
};

/// Prints a row for each output.
void print_differences(console& out, const std::vector<rewriter::difference>& outputs);

} // namespace fewbits::cli
