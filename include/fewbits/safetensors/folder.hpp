// Which files make up a checkpoint, going by their names.
#pragma once

#include <fewbits/files/folder_transaction.hpp>
#include <fewbits/safetensors/names.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace fewbits::safetensors::detail {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* modelopt_config_name = "hf_quant_config.json";

inline bool is_weights_file(const fs::path& path) {
  return is_listed(path.extension().string(), ".safetensors .sft");
}

inline bool is_index_file(const fs::path& path) {
  return path.extension() == ".json" && contains(path.filename().string(), ".safetensors.index");
}

/// "model", for "model.safetensors" and for "model.safetensors.index.json".
inline std::string stem_of(const fs::path& head) {
  const std::string name = head.filename().string();
  return name.substr(0, name.find(".safetensors"));
}

/// Whether a path is meant as a checkpoint, as opposed to an ONNX model. It may not be a good one.
inline bool is_checkpoint(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return is_weights_file(path) || is_index_file(path);
  const std::vector<fs::directory_entry> entries = entries_in(path);
  return std::any_of(entries.begin(), entries.end(), [](const fs::path& file) {
    return is_weights_file(file) || is_index_file(file) ||
           is_listed(file.filename().string(), "config.json model_index.json");
  });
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
  fail("folder", "the folder holds no safetensors file",
       is_taken(folder / "model_index.json")
           ? "It is a pipeline. Name the folder of one of its models, such as transformer or unet."
           : "Download the weights in that format or, for an ONNX model, name its file.",
       folder.string());
}

/// Whether a file is a model's weights in some format, which a conversion would leave out of date.
inline bool holds_weights(const fs::path& path) {
  const std::string name = path.filename().string();
  const std::string extension = fs::path(without(name, ".index.json")).extension().string();
  if (is_index_file(path) || is_listed(extension, ".gguf .onnx .onnx_data .tflite")) return true;
  return is_listed(extension, ".safetensors .bin .pt .pth .ckpt .h5 .msgpack .ot .mlmodel") &&
         (contains(name, "model") || contains(name, "consolidated") || contains(name, "weight"));
}

/// What a folder holds besides the model's weights, as relative paths.
struct side_files {
  std::vector<fs::path> wanted;
  std::vector<fs::path> other_weights; ///< Files, and the folders that have any.
};

/// Hidden files belong to Git or to a downloader. A folder that starts with a digit is a later
/// stage of a sentence-transformers model, and is wanted whole.
inline side_files find_side_files(const fs::path& root, const fs::path& folder = {}) {
  const bool is_stage = leading_digits(folder.string()) != 0;
  side_files found;
  for (const fs::directory_entry& entry : entries_in(root / folder)) {
    const fs::path name = folder / entry.path().filename();
    if (starts_with(name.filename().string(), ".")) continue;
    if (entry.is_symlink() || !entry.is_directory()) {
      (!is_stage && holds_weights(name) ? found.other_weights : found.wanted).push_back(name);
    } else if (const side_files inside = find_side_files(root, name);
               inside.other_weights.empty()) {
      found.wanted.insert(found.wanted.end(), inside.wanted.begin(), inside.wanted.end());
    } else {
      found.other_weights.push_back(name);
    }
  }
  return found;
}

} // namespace fewbits::safetensors::detail
