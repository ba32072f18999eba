// `fewbits convert --calibrate`, and `fewbits compare` for language models.
#pragma once

#include "arguments.hpp"

#include <fewbits/safetensors.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::cli {

/// --calibrate, --inputs, --max-size, --imatrix and --runtime.
struct calibration_arguments {
  bool calibrate = false;
  input_paths inputs;
  std::uint64_t max_bytes = 0;
  std::string imatrix, runtime;

  void add_to(CLI::App& command);
};

/// Sentences on how accurate a converted model is, which only calibration finds out.
std::vector<std::string> describe(const std::optional<rw::calibration_report>& calibration,
                                  const std::vector<rw::weight_report>& weights);

json json_of(const std::optional<rw::calibration_report>& calibration);

void compare_language_models(console& out, const std::string& second_file,
                             const std::vector<std::string>& inputs, st::compare_options options,
                             unsigned threads, report_argument& html);

} // namespace fewbits::cli
