// Opens a checkpoint's files, and lists the tensors just as they are stored.
#pragma once

#include <fewbits/files/origin.hpp>
#include <fewbits/safetensors/folder.hpp>
#include <fewbits/safetensors/header.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

struct shard {
  std::string name;
  std::uint64_t bytes;
  detail::metadata metadata;
};

struct checkpoint_files {
  model_origin origin;    ///< Its `path` is the index, or the one safetensors file.
  bool is_folder = false; ///< Whether it was named as one, or by its index.
  std::vector<shard> shards;
  document index;        ///< All but the `weight_map`. Null if there is no index.
  document config;       ///< Null for a lone file.
  document quantization; ///< From the config or, for ModelOpt, from a file of its own.

  [[nodiscard]] fs::path folder() const { return folder_of(origin.path); }

  [[nodiscard]] std::uint64_t weight_bytes() const {
    std::uint64_t total = 0;
    for (const shard& next : shards) total += next.bytes;
    return total;
  }
};

/// The files that an index names.
inline std::set<std::string> shards_in(const document& index) {
  const document& map = member(index, "weight_map");
  const auto is_name = [](const document& value) { return value.is_string(); };
  if (!map.is_object() || map.empty() || !std::all_of(map.begin(), map.end(), is_name)) {
    fail("index", "the index has no weight_map from tensors to files", "Download it again.");
  }
  std::set<std::string> names;
  for (const document& name : map) names.emplace(string_in(name));
  return names;
}

/// Opens the files of a checkpoint in turn, and gathers their tensors.
class file_opener {
public:
  explicit file_opener(checkpoint_files& files) : files_(files), folder_(files.origin) {}

  void add_shard(const std::shared_ptr<const input_file>& file, const fs::path& name) {
    file_header header = about_file(beside_head(name), [&file] { return read_header(file); });
    for (stored_tensor& tensor : header.tensors) tensor.shard = files_.shards.size();
    files_.shards.push_back({name.string(), file->size(), std::move(header.metadata)});
    if (tensors_.empty()) return tensors_.swap(header.tensors);
    std::move(header.tensors.begin(), header.tensors.end(), std::back_inserter(tensors_));
  }

  void add_index(const input_file& file) {
    files_.index = read_document(file);
    for (const std::string& name : shards_in(files_.index)) {
      add_shard(folder_.open(name, "the index"), name);
    }
  }

  void add_config() {
    files_.config = optional_document(config_name);
    const document& config = files_.config;
    for (const document* found :
         {&member(config, "quantization_config"), &member(config, "compression_config"),
          &member(member(config, "text_config"), "quantization_config")}) {
      if (!found->is_object()) continue;
      files_.quantization = *found;
      return;
    }
    if (optional_document(modelopt_config_name).is_object()) {
      files_.quantization = {{"quant_method", "modelopt"}};
    }
  }

  /// The tensors, sorted by name.
  std::vector<stored_tensor> finish() {
    sort_by_name(tensors_);
    const auto twice = std::adjacent_find(tensors_.begin(), tensors_.end(),
                                          [](auto& a, auto& b) { return a.name == b.name; });
    if (twice != tensors_.end()) {
      fail("defined-twice", text("there are two tensors called ", quote(twice->name)),
           "Download the model again, into an empty folder.");
    }
    if (files_.index.is_null()) return std::move(tensors_);
    for (const auto& [name, file] : files_.index["weight_map"].items()) {
      if (find_named(tensors_, name) != nullptr) continue;
      fail("index",
           text("tensor ", quote(name), " is not in ", quote(string_in(file)),
                " or any other shard"),
           "The index and the shards are of different versions. Download them again.");
    }
    files_.index.erase("weight_map");
    return std::move(tensors_);
  }

private:
  [[nodiscard]] fs::path beside_head(const fs::path& name) const {
    return files_.origin.path.parent_path() / name;
  }

  document optional_document(const char* name) {
    if (!is_taken(beside_head(name))) return {};
    const auto file = folder_.open(name, "the model");
    return about_file(beside_head(name), [&file] { return read_document(*file); });
  }

  checkpoint_files& files_;
  data_folder folder_;
  std::vector<stored_tensor> tensors_;
};

/// Fills `files` from a safetensors file, an index or a folder. Returns the tensors sorted by name.
inline std::vector<stored_tensor> open_files(const fs::path& path, checkpoint_files& files) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  const fs::path head = is_folder ? require_head(path) : path;
  files.origin.path = head;
  files.is_folder = is_folder || is_index_file(head);
  const auto file = std::make_shared<const input_file>(head);
  files.origin.files.push_back(file);
  return about_file(head, [&] {
    file_opener opener(files);
    if (is_index_file(head)) {
      opener.add_index(*file);
    } else {
      opener.add_shard(file, head.filename());
    }
    if (files.is_folder) opener.add_config();
    return opener.finish();
  });
}

} // namespace fewbits::safetensors::detail
