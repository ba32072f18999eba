// The names that a saved model's data gets, and what becomes of the data of the model it replaces.
#pragma once

#include "../../files/transaction.hpp"
#include "load.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace fewbits::rewriter::detail {

/// A model's file name, with no two dots in a row: onnx refuses a location that has them.
inline std::string data_stem(const fs::path& model_path) {
  std::string stem = model_path.filename().string() + ".";
  const auto are_dots = [](char a, char b) { return a == '.' && b == '.'; };
  stem.erase(std::unique(stem.begin(), stem.end(), are_dots), stem.end());
  return stem;
}

/// MODEL.data or MODEL.N.data, whichever is free first. The old model keeps its data until the new
/// one is in place.
inline std::string free_data_name(const fs::path& model_path) {
  const std::string stem = data_stem(model_path);
  std::string name = stem + "data";
  for (int number = 1; is_taken(folder_of(model_path) / name); ++number) {
    name = text(stem, number, ".data");
  }
  return name;
}

/// Whether `free_data_name` could have chosen this name.
inline bool is_data_name_of(const fs::path& model_path, std::string_view name) {
  const std::string stem = data_stem(model_path);
  if (name.substr(0, stem.size()) != stem) return false;
  name.remove_prefix(stem.size());
  const auto dot = name.find('.');
  return name == "data" || (dot != std::string_view::npos && name.substr(dot) == ".data" &&
                            parse_count(name.substr(0, dot)));
}

/// The data files that a model names. Nothing if it cannot be read; what is not a model has none.
inline std::optional<std::set<fs::path>> locations_in(const fs::path& path) {
  std::set<fs::path> locations;
  try {
    onnx::ModelProto skeleton = skeleton_reader(path).read();
    for_each_tensor(skeleton, [&locations](const onnx::TensorProto& tensor, tensor_site) {
      for (const auto& entry : tensor.external_data()) {
        if (is_external(tensor) && entry.key() == "location" &&
            is_relative_location(entry.value())) {
          locations.insert(fs::path(entry.value()).lexically_normal());
        }
      }
    });
  } catch (const error& failure) {
    if (path.extension() == ".onnx" && is_listed(failure.findings().front().code, "io limit")) {
      return std::nullopt;
    }
  }
  return locations;
}

/// The data files of a model that is about to be replaced.
class replaced_data {
public:
  /// Chooses those that `save` could have written and nothing else needs. `input` is where the new
  /// model came from, which may still need some of them.
  replaced_data(const fs::path& path, const model_origin& input, const transaction& new_model)
      : path_(path), folder_(folder_of(path)) {
    if (auto found = locations_in(path)) locations_ = std::move(*found);
    const auto is_ours = [this](const fs::path& location) {
      return is_data_name_of(path_, location.begin()->string());
    };
    // A model that lives on under another name still needs its data.
    std::error_code ignored;
    if (std::none_of(locations_.begin(), locations_.end(), is_ours) ||
        fs::is_symlink(path, ignored) || fs::hard_link_count(path, ignored) != 1) {
      return;
    }
    if (!input.is_at(path)) needed_ = input.data_entries();
    if (!find_needs_of_other_models()) return;
    find_needs_of_models_above();
    for (const fs::path& location : locations_) {
      if (!is_ours(location) || !is_unused(location)) continue;
      unused_.emplace(location, stamp_of(folder_ / location));
      new_model.note_obsolete(location);
    }
  }

  /// Deletes those that were chosen, unless they have changed since, and reports on all.
  void retire(const transaction& committed, const std::string& new_data_name,
              save_report& report) const {
    const bool may_delete = !unused_.empty() && committed.settle();
    for (const fs::path& location : locations_) {
      const fs::path file = folder_ / location, top = *location.begin();
      if (!is_taken(file) || top == new_data_name) continue;
      const auto chosen = unused_.find(location);
      std::error_code ignored;
      const bool is_gone = may_delete && chosen != unused_.end() &&
                           chosen->second == stamp_of(file) && fs::remove(file, ignored);
      if (is_gone && top != location) fs::remove(folder_ / top, ignored); // once it is empty
      (is_gone ? report.deleted : report.left_behind).push_back(file);
    }
  }

private:
  /// A copy of the model shares its data, and may have any name. Returns whether every file in the
  /// folder could be looked at.
  bool find_needs_of_other_models() {
    std::error_code problem;
    for (fs::directory_iterator next(folder_, problem), end; !problem && next != end;
         next.increment(problem)) {
      std::error_code ignored;
      const fs::path name = next->path().filename();
      if (!next->is_regular_file(ignored) || locations_.count(name) != 0 ||
          real_path(next->path()) == real_path(path_) || is_named(name, temporary_names::globs)) {
        continue;
      }
      const auto theirs = locations_in(next->path());
      if (!theirs) return false;
      for (const fs::path& location : *theirs) needed_.insert(real_path(folder_ / location));
    }
    return !problem;
  }

  /// A location may lead down into a folder and never up, so no other model can name this data.
  void find_needs_of_models_above() {
    for (fs::path above = real_path(folder_); above.has_relative_path();) {
      above = above.parent_path();
      std::error_code problem;
      for (fs::directory_iterator next(above, problem), end; !problem && next != end;
           next.increment(problem)) {
        std::error_code ignored;
        if (next->path().extension() != ".onnx" || !next->is_regular_file(ignored)) continue;
        for (const fs::path& location : locations_in(next->path()).value_or(std::set<fs::path>()))
          needed_.insert(real_path(above / location));
      }
    }
  }

  [[nodiscard]] bool is_unused(const fs::path& location) const {
    const fs::path file = real_path(folder_) / location;
    const bool through_a_link = real_path(file) != file;
    return !through_a_link && needed_.count(file) == 0 && !is_write_protected(file);
  }

  fs::path path_, folder_;
  std::set<fs::path> locations_, needed_;
  std::map<fs::path, std::optional<file_stamp>> unused_;
};

} // namespace fewbits::rewriter::detail
