// The subcommands that every build has. Each adds itself to the program, and runs as a callback of
// the parser.
#pragma once

#include "console.hpp"

#include <CLI/CLI.hpp>

namespace fewbits::cli {

void add_check(CLI::App& program, console& out);
void add_convert(CLI::App& program, console& out);
void add_export(CLI::App& program, console& out);
void add_inspect(CLI::App& program, console& out);

} // namespace fewbits::cli
