// All that the command does with an ONNX model. A build links either onnx/, which does it, or
// without_onnx.cpp, which says that it cannot.
#pragma once

#include "calibration.hpp"
#include "inspect.hpp"

#include <fewbits/export.hpp>

#include <optional>
#include <string>
#include <vector>

namespace fewbits::cli {

constexpr const char* target_form = "onnx|onnxruntime[:VERSION]|cuda[:VERSION]|tensorrt[:VERSION]";

/// A `recipe` replaces the options.
void convert_onnx(console& out, rw::convert_options& options,
                  const std::optional<std::string>& recipe,
                  const calibration_arguments& calibration, const file_arguments& given,
                  report_argument& html);

void inspect_onnx(console& out, inspection& request);

void check_onnx(console& out, const std::string& target_name);

rw::export_report export_onnx(console& out, const std::string& output,
                              const rw::export_options& options);

/// The reader of NumPy's files is that of ONNX's samples.
st::token_lists read_token_ids(const std::vector<std::string>& paths);

/// Adds `edit`, `run`, `compare` and `tune`.
void add_onnx_commands(CLI::App& program, console& out);

} // namespace fewbits::cli
