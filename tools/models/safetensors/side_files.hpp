// What belongs to a model in its folder, besides its config and weights. That is what is copied
// beside a conversion, and what goes when the model is replaced. All else is the user's own.
#pragma once

#include "../files/model_folder.hpp"
#include "adapter.hpp"
#include "documents.hpp"
#include "folder.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

/// Paths within a model's folder.
using file_set = std::set<fs::path>;

/// A JSON file, or null if it is none.
inline document document_or_null(const fs::path& path) {
  try {
    return document::parse(as_strict_json(text_in(path)));
  } catch (const error&) {
    return {};
  } catch (const document::exception&) {
    return {};
  }
}

/// What a folder's config calls its model. Empty if it has none that says.
inline std::string model_type_in(const fs::path& folder) {
  const document config = document_or_null(folder / config_name);
  for (const char* key : {"model_type", "_class_name", "architectures", "architecture"}) {
    if (!member(config, key).is_null()) return document_text(member(config, key));
  }
  return {};
}

/// Adds the strings that lie anywhere under a key with such a name.
inline void add_strings(const document& value, std::string_view keys,
                        std::set<std::string>& strings, bool is_under = false) {
  if (is_under && value.is_string()) strings.emplace(string_in(value));
  if (!value.is_structured()) return;
  for (const auto& [key, inner] : value.items()) {
    add_strings(inner, keys, strings, is_under || (value.is_object() && is_named(key, keys)));
  }
}

/// The modules that Python source imports from beside it, as "a.b" for `from .a import b`.
inline std::vector<std::string> relative_imports_in(std::string source) {
  std::replace(source.begin(), source.end(), ',', ' ');
  std::vector<std::string> modules;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string first, package, word;
    if (!(words >> first >> package) || !is_listed(first, "from import") || package[0] != '.') {
      continue;
    }
    modules.push_back(package.substr(1));
    const std::string start = package == "." ? "" : package.substr(1) + ".";
    while (words >> word && word[0] != '#') modules.push_back(start + word);
  }
  return modules;
}

/// Looks through one folder of a model: its own, or that of one of its parts.
class side_file_finder {
public:
  /// A model of another type in a subfolder is likely to be needed, though nothing names it. That
  /// is reason enough to copy it, and not to delete it.
  enum class purpose { copying, deleting };

  side_file_finder(fs::path root, fs::path folder, purpose why, file_set& found)
      : root_(std::move(root)), folder_(std::move(folder)), why_(why), found_(found) {
    for (const fs::directory_entry& entry : entries_in(root_ / folder_)) {
      const bool is_folder = !entry.is_symlink() && entry.is_directory();
      (is_folder ? subfolders_ : files_).push_back(entry.path().filename());
    }
    for (const fs::path& name : files_) {
      const bool is_read = name == config_name || is_named(name, folder_names::for_loaders);
      if (!is_read || !is_named(name, "*config.json modules.json")) continue;
      const document config = document_or_null(root_ / folder_ / name);
      add_strings(config, name == "modules.json" ? "type" : "auto_map impl", classes_);
      add_strings(config, "path *subfolder [a-z]*_path [a-z]*_dir", paths_);
    }
  }

  std::vector<fs::path> other_models; ///< The subfolders that were taken for that reason alone.

  void add_side_files() {
    add_named(folder_names::for_loaders);
    add_named(folder_names::card_and_licence);
    add_adapter();
    add_code();
    for (const fs::path& name : subfolders_) add_subfolder(name);
  }

  /// A part is not converted, so all that describes it still holds.
  void add_whole_part() {
    add_side_files();
    add_named("config.json params.json");
    add_named(folder_names::of_quantization);
    const auto is_weights = [](const fs::path& name) {
      const weights_name parts(name);
      return parts.is_safetensors() && !parts.is_of_training() && !parts.is_adapter();
    };
    const bool needs_other_formats =
        why_ == purpose::deleting || std::none_of(files_.begin(), files_.end(), is_weights);
    for (const fs::path& name : files_) {
      const weights_name parts(name);
      if (is_weights(name) || (needs_other_formats && parts.is_loaded() && !parts.is_adapter())) {
        found_.insert(folder_ / name);
      }
    }
  }

private:
  void add_named(std::string_view globs) {
    for (const fs::path& name : files_) {
      if (is_named(name, globs)) found_.insert(folder_ / name);
    }
  }

  /// transformers applies an adapter that it finds, and fails on half of one.
  void add_adapter() {
    if (why_ == purpose::copying && !holds_adapter(root_ / folder_)) return;
    add_named("adapter_config.json");
    for (const fs::path& name : files_) {
      if (weights_name(name).is_adapter()) found_.insert(folder_ / name);
    }
  }

  /// Code under the usual names or that a config names, and all that it imports.
  void add_code() {
    for (const fs::path& name : files_) {
      if (is_named(name, "modeling_*.py modular_*.py configuration_*.py tokenization_*.py "
                         "processing_*.py image_processing_*.py video_processing_*.py "
                         "feature_extraction_*.py")) {
        add_source(folder_ / name);
      }
    }
    for (const std::string& name : classes_) {
      // "module.Class", or "owner/repository--module.Class".
      const std::size_t dashes = name.rfind("--");
      const std::string local = name.substr(dashes == std::string::npos ? 0 : dashes + 2);
      add_module(folder_, local.substr(0, local.rfind('.')));
    }
    if (has_code_) add_named("__init__.py");
  }

  /// `module` is relative to `package`, and each dot at its start climbs a folder.
  void add_module(fs::path package, std::string_view module) {
    if (contains(module, "/")) return;
    for (const std::string_view component : components_of(module)) {
      if (component.empty()) {
        package = package.parent_path();
        continue;
      }
      package /= component;
      add_source(fs::path(package) += ".py");
      add_source(package / "__init__.py");
    }
  }

  void add_source(const fs::path& name) {
    const auto file = stamp_of(root_ / name);
    const bool is_through_link =
        real_path(root_ / name.parent_path()) / name.filename() != real_path(root_) / name;
    if (!file || file->is_folder() || is_through_link || !found_.insert(name).second) return;
    has_code_ = true;
    for (const std::string& module : relative_imports_in(text_in(root_ / name))) {
      add_module(name.parent_path(), module);
    }
  }

  void add_subfolder(const fs::path& name) {
    const auto inside = [&] { return side_file_finder(root_, folder_ / name, why_, found_); };
    if (is_named(name, "additional_chat_templates chat_templates")) {
      inside().add_named("*.jinja");
    } else if (name == "custom_generate") {
      inside().add_source(folder_ / name / "generate.py");
      inside().add_named("requirements.txt");
    } else if (name == "speaker_embeddings" || folder_.filename() == "speaker_embeddings") {
      side_file_finder voices = inside();
      voices.add_named("*.npy");
      for (const fs::path& version : voices.subfolders_) voices.add_subfolder(version);
    } else if (name == "language_model" && is_taken(root_ / folder_ / name / "attrs.json")) {
      inside().add_named("attrs.json unigrams.txt *.arpa *.bin *.binary");
    } else if (is_part(name)) {
      inside().add_whole_part();
    } else if (is_other_model(name)) {
      inside().add_whole_part();
      other_models.push_back(folder_ / name);
    }
  }

  /// A stage of sentence-transformers, or a second model that this one needs.
  [[nodiscard]] bool is_part(const fs::path& name) const {
    if (is_named(name, "[0-9]_[A-Z]* [0-9][0-9]_[A-Z]* *_[0-9]_[A-Z]* tokenizer *_tokenizer "
                       "*_encoder *_decoder *_projector *_tower codec *_codec vocoder vae")) {
      return true;
    }
    const auto names_it = [&name](const std::string& path) {
      return (fs::path(path) / "").lexically_normal() == name / "";
    };
    return std::any_of(paths_.begin(), paths_.end(), names_it);
  }

  [[nodiscard]] bool is_other_model(const fs::path& name) const {
    if (why_ == purpose::deleting || is_named(name, ".*")) return false;
    // One of the same type is a step of training, or an earlier conversion.
    const fs::path path = root_ / folder_ / name;
    const std::string type = model_type_in(path);
    const auto is_weights = [](const fs::path& file) {
      return weights_name(file).is_loaded() && !weights_name(file).is_onnx();
    };
    return !type.empty() && type != model_type_in(root_ / folder_) &&
           !is_taken(path / "trainer_state.json") && find_in(path, "*", is_weights);
  }

  fs::path root_, folder_;
  purpose why_;
  file_set& found_;
  std::vector<fs::path> files_, subfolders_;
  std::set<std::string> classes_, paths_; // that the configs name
  bool has_code_ = false;
};

/// What a loader needs beside the model in a folder, and its card and licence.
inline file_set side_files_of(const fs::path& folder, std::vector<finding>& warnings) {
  file_set found;
  side_file_finder finder(folder, {}, side_file_finder::purpose::copying, found);
  finder.add_side_files();
  for (const fs::path& name : finder.other_models) {
    warnings.push_back({severity::warning, "other-model",
                        text("the model in ", quote(name.string()),
                             " was copied as it is, since this one may need it"),
                        "If it does not, delete that copy before you share the result."});
  }
  return found;
}

/// All the files of the model in a folder, with its weights in every variant and format.
inline file_set files_of_model_in(const fs::path& root, const fs::path& folder = {}) {
  file_set found;
  side_file_finder(root, folder, side_file_finder::purpose::deleting, found).add_whole_part();
  return found;
}

/// What a folder holds besides some files. A subfolder with none of those is named as a whole.
inline std::vector<std::string> all_but(const file_set& files, const fs::path& root,
                                        const fs::path& folder = {}) {
  std::vector<std::string> others;
  for (const fs::directory_entry& entry : entries_in(root / folder)) {
    const fs::path name = folder / entry.path().filename();
    const auto first = files.lower_bound(name);
    if (first == files.end() || !is_within(*first, name)) {
      if (!is_named(name.filename(), temporary_names::globs)) others.push_back(name.string());
    } else if (*first != name) {
      const std::vector<std::string> inner = all_but(files, root, name);
      others.insert(others.end(), inner.begin(), inner.end());
    }
  }
  return others;
}

} // namespace fewbits::safetensors::detail
