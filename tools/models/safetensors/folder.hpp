// Which files make up a checkpoint, going by their names.
#pragma once

#include "../files/model_folder.hpp"
#include "names.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace fewbits::safetensors::detail {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* mistral_config_name = "params.json";
inline constexpr const char* modelopt_config_name = "hf_quant_config.json";

/// The name of the config of the model in a folder.
inline const char* config_name_in(const fs::path& folder) {
  const bool is_mistrals =
      !is_taken(folder / config_name) && is_taken(folder / mistral_config_name);
  return is_mistrals ? mistral_config_name : config_name;
}

inline bool is_weights_file(const fs::path& path) {
  return is_listed(path.extension().string(), ".safetensors .sft");
}

inline bool is_index_file(const fs::path& path) {
  return is_named(path.filename(), "*.safetensors.index*.json *.safetensors.*.index.json");
}

/// What the names of a model's shards start with: "model" for "model.safetensors.index.json", and
/// "model.fp16" for "model.safetensors.index.fp16.json".
inline std::string stem_of(const fs::path& head) {
  const weights_name name(head);
  return name.stem + name.variant;
}

/// The file that a loader starts from: a folder's index or, if it has none, its one safetensors
/// file.
inline std::optional<fs::path> find_head(const fs::path& folder) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json",
                            "diffusion_pytorch_model.safetensors"}) {
    if (is_taken(folder / usual)) return folder / usual;
  }
  std::vector<std::string> indexes;
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : entries_in(folder)) {
    const std::string name = entry.path().filename().string();
    if (starts_with(name, ".")) continue;
    if (is_index_file(name)) indexes.push_back(name);
    if (is_weights_file(name)) files.push_back(name);
  }
  const std::vector<std::string>& heads = indexes.empty() ? files : indexes;
  if (heads.empty()) return std::nullopt;
  if (indexes.empty() && contains(heads.front(), "-of-0")) {
    fail("data-missing", text("the shard ", quote(heads.front()), " has no index"),
         "Download model.safetensors.index.json into the folder.", folder.string());
  }
  if (heads.size() > 1) {
    fail("ambiguous",
         text("the folder holds several models: ", first_and_more(heads.front(), heads.size())),
         "Name the file or the index that you mean.", folder.string());
  }
  return folder / heads.front();
}

inline fs::path require_head(const fs::path& folder) {
  if (const auto head = find_head(folder)) return *head;
  if (const auto other = find_in(folder, "*.gguf", [](const fs::path&) { return true; })) {
    fail("folder", "the folder holds no safetensors file",
         text("Name a GGUF file itself, such as ", other->string(), "."), folder.string());
  }
  fail("folder", "the folder holds no safetensors file",
       is_taken(folder / "model_index.json")
           ? "It is a pipeline. Name the folder of one of its models, such as transformer or unet."
           : "Download the weights in that format or, for an ONNX model, name its file.",
       folder.string());
}

} // namespace fewbits::safetensors::detail
