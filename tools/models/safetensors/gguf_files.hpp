// What the rest knows of GGUF. ../gguf/ defines these, on top of this folder.
#pragma once

#include "jobs.hpp"

#include <fewbits/safetensors.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail {

/// By its name alone.
bool has_gguf_name(const fs::path& path);

/// By its name, or else by its first bytes.
bool is_gguf_file(const fs::path& path);

/// Reads the file, or all the parts of the split model that it is one of.
contents read_gguf(const fs::path& path);

/// The keys as JSON. An array of more than `longest` items becomes a string that counts them.
std::string gguf_keys_text(const contents& model, std::size_t longest);

/// Gives the summary the files and the architecture.
void describe_gguf(const contents& model, checkpoint_summary& summary);

/// What llama.cpp would refuse or get wrong.
std::vector<finding> gguf_findings(const contents& model);

convert_report convert_to_gguf(const contents& model, const fs::path& output,
                               const convert_options& options, const job_runner& runner);

} // namespace fewbits::safetensors::detail
