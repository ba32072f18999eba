// Converting a model so that its matrices suit real inputs.
#pragma once

#include <fewbits/models/reports.hpp>
#include <fewbits/onnx/session.hpp>

#include <cstdint>
#include <filesystem>
#include <vector>

namespace fewbits::rewriter {

/// As `convert`, and with the same formats, but each weight of a MatMul or a Gemm is rounded to
/// suit the inputs that it meets on the samples. Up to a quarter of those are held out, and if they
/// show that `convert` does better, the model gets that. Throws `error`, and leaves the model as it
/// was.
convert_report calibrate(model& source, const sample_set& inputs, const convert_options& options,
                         const runtime_options& runtime = {});

/// Reads a language model's texts from .npy and .npz files, and from folders of those. Each row of
/// an array of integers is a text. If a file has "input_ids", only that is read, less any places at
/// which its "attention_mask" is 0.
std::vector<std::vector<std::int64_t>>
read_token_ids(const std::vector<std::filesystem::path>& paths);

} // namespace fewbits::rewriter
