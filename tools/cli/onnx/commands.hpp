// The subcommands that are for ONNX models alone.
#pragma once

#include "../console.hpp"

#include <CLI/CLI.hpp>

namespace fewbits::cli {

void add_compare(CLI::App& program, console& out);
void add_edit(CLI::App& program, console& out);
void add_run(CLI::App& program, console& out);
void add_tune(CLI::App& program, console& out);

} // namespace fewbits::cli
