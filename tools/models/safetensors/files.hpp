// Opens a checkpoint's files, and lists the tensors just as they are stored.
#pragma once

#include "../files/origin.hpp"
#include "folder.hpp"
#include "header.hpp"

#include <algorithm>
#include <array>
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
  document index;          ///< All but the `weight_map`. Null if there is no index.
  document config;         ///< Null for a lone file.
  document mistral_config; ///< Set if these are Mistral's own weights, and `config` is another.
  std::vector<document> quantizations; ///< Wherever a config says how the weights are quantised.
  std::vector<std::string> elsewhere;  ///< If this is one shard, the other shards' tensors.

  [[nodiscard]] fs::path folder() const { return folder_of(origin.path); }

  /// Whether params.json describes these weights.
  [[nodiscard]] bool is_mistrals() const {
    return is_taken(folder() / mistral_config_name) &&
           (weights_name(origin.path).stem == "consolidated" || !is_taken(folder() / config_name));
  }

  [[nodiscard]] std::uint64_t weight_bytes() const {
    std::uint64_t total = 0;
    for (const shard& next : shards) total += next.bytes;
    return total;
  }
};

/// Whether an entry of a config, or of one of its parts, says how the weights are quantised. A
/// codec's "quantization" is about something else.
inline bool describes_weights(std::string_view key, const document& value) {
  if (key != "quantization") return is_listed(key, "quantization_config compression_config");
  const std::array marks{"quant_method", "quant_algo", "qformat_weight", "group_size"};
  return std::any_of(marks.begin(), marks.end(), [&](auto mark) { return value.contains(mark); });
}

inline void find_quantizations(const document& config, std::vector<document>& found) {
  for (const auto& [key, value] : config.items()) {
    if (!value.is_object() || value.empty()) continue;
    if (!describes_weights(key, value)) {
      find_quantizations(value, found);
    } else if (const document& inner = member(value, "quantization"); inner.is_object()) {
      found.push_back(inner); // ModelOpt's own file, pasted in
    } else if (std::find(found.begin(), found.end(), value) == found.end()) {
      found.push_back(value);
    }
  }
}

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
    files_.config = optional_document(config_name_in(files_.folder()));
    if (files_.is_mistrals() && is_taken(beside_head(config_name))) {
      files_.mistral_config = optional_document(mistral_config_name);
    }
    for (const document& config :
         {files_.config, files_.mistral_config, optional_document(modelopt_config_name)}) {
      if (config.is_object()) find_quantizations(config, files_.quantizations);
    }
    // GPTQ and AWQ have files of their own too, and once had only those.
    const auto is_packed = [](const stored_tensor& next) {
      return ends_with(next.name, ".qweight");
    };
    if (std::none_of(tensors_.begin(), tensors_.end(), is_packed)) return;
    for (const char* name : {"quantize_config.json", "quant_config.json"}) {
      document own = optional_document(name);
      if (own.is_null()) continue;
      if (files_.quantizations.empty()) files_.quantizations.emplace_back(document::object());
      document& known = files_.quantizations.front();
      if (known.empty()) known = own;
      for (const char* key : {"checkpoint_format", "meta"}) {
        if (member(known, key).is_null() && own.contains(key)) known[key] = own[key];
      }
    }
  }

  /// A file of narrow tensors that is named alone may still be a model's, or one of its shards.
  /// The files around it then say what its tensors mean.
  void look_around() {
    const auto is_narrow = [](const stored_tensor& next) {
      return next.type->bits <= 8 || next.type->code == "I32" || contains(next.name, "_scale");
    };
    if (std::none_of(tensors_.begin(), tensors_.end(), is_narrow)) return;
    const std::string own = files_.origin.path.filename().string();
    const std::string stem = own.substr(0, own.find_first_of("-."));
    const std::string_view rest = std::string_view(own).substr(stem.size());
    const bool is_shard = contains(rest, "-of-");
    const document index =
        is_shard ? optional_document(stem + ".safetensors.index.json") : document();
    if (const document& places = member(index, "weight_map"); places.is_object()) {
      for (const auto& [name, file] : places.items()) {
        if (string_in(file) != own) files_.elsewhere.push_back(name);
      }
    }
    if (is_shard ||
        (is_listed(stem, "model consolidated diffusion_pytorch_model") && rest == ".safetensors")) {
      add_config();
      files_.config = {};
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

  document optional_document(const std::string& name) {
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
    if (files.is_folder) {
      opener.add_config();
    } else {
      opener.look_around();
    }
    return opener.finish();
  });
}

} // namespace fewbits::safetensors::detail
