// The part of `fewbits convert` that `fewbits tune` shares.
#pragma once

#include "console.hpp"

#include <CLI/CLI.hpp>

namespace fewbits::cli {

/// Adds --keep, --keep-op, --convert-io and --freeze-inputs.
void add_graph_options(CLI::App& command, rewriter::convert_options& options);

} // namespace fewbits::cli
