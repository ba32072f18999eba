// The arguments, and the parts of a report, of the subcommands that run models.
#pragma once

#include "../arguments.hpp"

#include <fewbits/onnx/run.hpp>

#include <CLI/CLI.hpp>

#include <string>
#include <vector>

namespace fewbits::cli {

/// --inputs, --shape, --seed, --runtime, --provider and --provider-option.
struct run_arguments {
  input_paths files;
  rewriter::random_options random;
  rewriter::runtime_options runtime;
  rewriter::sample_set inputs;

  /// Comes after the command has added its positional arguments.
  void add_to(CLI::App& command);

  /// Reads the samples or, without any files, makes a random one.
  void read(const rewriter::model& model);

  /// How to run a model, under true rounding.
  [[nodiscard]] rewriter::session_options session(const rewriter::work_options& work) const;

  /// Adds a note if the inputs are random.
  void describe(std::vector<std::string>& notes) const;
  [[nodiscard]] json to_json() const;
};

/// --output, --rtol, --atol and the other criteria.
struct criteria_arguments {
  rewriter::tolerance allowed;
  rewriter::criteria required;

  void add_to(CLI::App& command);
  [[nodiscard]] json to_json() const;
};

/// Prints the verdict, its notes, and a few rows on the outputs.
void print_judgement(console& out, const rewriter::judgement& judged,
                     const std::vector<rewriter::difference>& outputs);

} // namespace fewbits::cli
