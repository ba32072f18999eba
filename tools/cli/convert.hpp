// The parts of `fewbits convert` that `fewbits tune` shares.
#pragma once

#include "console.hpp"

#include <CLI/CLI.hpp>

namespace fewbits::cli {

/// Adds --keep, --keep-op, --convert-io and --freeze-inputs.
void add_graph_options(CLI::App& command, rewriter::convert_options& options);

/// Prints the sizes, and the worst errors if any were measured.
void print_converted(console& out, std::vector<const rewriter::weight_report*> converted,
                     const std::string& to);

/// Prints a row for each format, unless there is just the one that was asked for.
void print_formats(console& out, const std::vector<const rw::weight_report*>& converted);

void print_conversion(console& out, const rewriter::convert_report& report,
                      const rewriter::convert_options& options);

} // namespace fewbits::cli
