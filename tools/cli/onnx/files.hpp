// What the subcommands share that read or write an ONNX model.
#pragma once

#include "../arguments.hpp"
#include "json.hpp"

#include <fewbits/onnx.hpp>

#include <cstdint>

namespace fewbits::cli {

/// IN and OUT as ONNX models, and what became of them.
struct model_arguments : file_arguments {
  std::uint64_t input_bytes = 0;
  rw::save_report saved{};

  rw::model load(console& out);

  /// Prints the sizes and what became of the data files.
  void print(console& out) const;
  [[nodiscard]] json to_json(const console& out) const;
};

/// Prints a model's inputs and outputs.
void print_ports(console& out, const rw::model_summary& summary);

} // namespace fewbits::cli
