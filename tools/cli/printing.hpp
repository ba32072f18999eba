// What the command prints of models and conversions, whatever their container. The verdict comes
// first, and each list is cut short so that the whole fits a screen.
#pragma once

#include "console.hpp"

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace fewbits::cli {

/// Prints what became of the weights: their errors, then the `notes`, then their formats.
void print_weights(console& out, const std::vector<rw::weight_report>& weights,
                   const std::vector<std::string>& notes);

/// Prints that, and what became of the graph.
void print_conversion(console& out, const rw::convert_report& report, dtype to,
                      const std::vector<std::string>& notes);

/// Prints the first line of `inspect`, and a row for each element type.
void print_contents(console& out, const std::map<std::string, rw::type_summary>& types,
                    const std::vector<rw::finding>& findings);

/// Prints rows that start with a name, under a title. Those that differ only in the name's numbers
/// become one.
void print_folded(console& out, const std::string& title, const table& rows, std::size_t most);

/// Prints items after a title, as many as fit in so many lines.
void print_wrapped(console& out, const std::string& title, const std::vector<std::string>& items,
                   std::size_t most_lines);

} // namespace fewbits::cli
