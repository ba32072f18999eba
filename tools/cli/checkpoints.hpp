// `fewbits convert`, `inspect` and `check`, for a checkpoint.
#pragma once

#include "calibration.hpp"
#include "inspect.hpp"

#include <fewbits/safetensors.hpp>

#include <string>
#include <vector>

namespace fewbits::cli {

/// What `convert` takes besides the options that a checkpoint shares with an ONNX model.
struct checkpoint_conversion {
  st::convert_options options;

  void add_to(CLI::App& command);

  /// Passes on the scale rule. Fails if what was asked for needs a checkpoint.
  void choose_for_onnx(const CLI::App& command, rw::convert_options& onnx) const;

  void run(console& out, const CLI::App& command, const rw::convert_options& shared,
           const calibration_arguments& calibration, const file_arguments& files,
           report_argument& html);
};

/// Every file of a model.
std::vector<std::string> paths_of(const st::checkpoint& model);

void inspect_checkpoint(console& out, inspection& request);

void check_checkpoint(console& out, const CLI::App& command);

} // namespace fewbits::cli
