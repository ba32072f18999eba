// Checkpoints: reads, checks and converts safetensors models of any size. Link
// fewbits::safetensors, which needs nlohmann/json and POSIX.
//
//     namespace st = fewbits::safetensors;
//     const st::checkpoint model("SmolLM2-135M");        // a file, an index of shards or a folder
//     const std::vector<float> norm = model.read<float>("model.norm.weight");
//     st::convert_options options;
//     options.to = fewbits::scheme::nvfp4();
//     const st::convert_report report = st::convert(model, "SmolLM2-135M-NVFP4", options);
//
// A fault in a model, a file or a request is thrown as `safetensors::error`, which is the
// rewriter's. Nothing here prints. Any number of threads may read one checkpoint at once.
#pragma once

#include <fewbits/bulk.hpp>
#include <fewbits/models/page.hpp>
#include <fewbits/safetensors/checkpoint.hpp>
#include <fewbits/safetensors/language.hpp>
#include <fewbits/safetensors/options.hpp>
#include <fewbits/scaled.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace fewbits::safetensors {

/// Writes a lone file as a lone file, and a folder or an index as a folder that loads as it is.
/// An `output` whose name ends in .gguf is a GGUF file instead. It may be where the model came
/// from, and appears whole or not at all. The input is read once, or twice if a tensor turns out to
/// need leaving or if it is calibrated. Throws `error`.
convert_report convert(const checkpoint& source, const std::filesystem::path& output,
                       const convert_options& options = {});

/// Why a checkpoint would not load, or would load and be wrong. It goes by the headers and the
/// config, and reads only the tensors that the config's type might not hold. A file that cannot be
/// read at all gives a finding like any other.
std::vector<finding> check(const std::filesystem::path& path);

/// Reads every tensor of floats, and tries each narrower type on it. Only a matrix gets scales.
std::vector<weight_summary> scan_weights(const checkpoint& model, const scan_options& options = {});

/// One of a checkpoint's safetensors files.
struct shard_summary {
  std::string name;
  std::uint64_t bytes = 0;
};

/// What can be said of a checkpoint, besides its tensors.
struct checkpoint_summary {
  std::uint64_t file_bytes = 0; ///< Of the shards.
  std::string layout;           ///< "plain", "compressed-tensors", "modelopt" and so on.
  std::string model_type;       ///< Empty unless a config names one.
  std::vector<shard_summary> shards;
  std::map<std::string, rewriter::type_summary> types;
  bool is_readable = true;       ///< False if fewbits does not know how it is quantised.
  std::vector<finding> findings; ///< As `check` gives them.
};

/// Describes a checkpoint, reading no more than `check` does.
checkpoint_summary inspect(const checkpoint& model);

/// Adds what `inspect` found to a page.
void add_summary(rewriter::report_page& page, const checkpoint_summary& summary);

/// Adds what `convert` did to a page.
void add_conversion(rewriter::report_page& page, const convert_report& report);

} // namespace fewbits::safetensors
