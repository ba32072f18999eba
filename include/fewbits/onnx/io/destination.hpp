// Puts a model's files in place so that its path holds a whole model at every instant.
//
// Everything is written under temporary names beside the target. The data is renamed first, to a
// name that nothing has, and the model last. Only then is the old model's data deleted.
#pragma once

#include <fewbits/onnx/io/load.hpp>

#include <algorithm>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace fewbits::rewriter::detail {

/// The place that a model is being saved to. Until `commit`, destroying it removes every trace.
class destination {
public:
  destination(const fs::path& path, const model_origin& input)
      : path_(path), folder_(folder_of(path)), input_(input) {
    require_replaceable();
    data_name_ = path_.filename().string() + ".data";
    for (int number = 1; is_taken(folder_ / data_name_); ++number) {
      data_name_ = text(path_.filename().string(), ".", number, ".data");
    }
    std::random_device entropy;
    const std::string stem = text(".fewbits-", entropy(), entropy());
    staged_model_ = folder_ / (stem + ".tmp");
    staged_data_ = folder_ / (stem + ".data.tmp");
  }
  destination(const destination&) = delete;
  destination& operator=(const destination&) = delete;
  destination(destination&&) = delete;
  destination& operator=(destination&&) = delete;
  ~destination() {
    std::error_code ignored;
    fs::remove(staged_model_, ignored);
    fs::remove_all(staged_data_, ignored);
  }

  /// The name of the data file, or of the folder that holds a file per tensor.
  [[nodiscard]] const std::string& data_name() const { return data_name_; }

  [[nodiscard]] output_file model_file() const { return {staged_model_, path_}; }

  /// The data file, or with a `member`, that file in the data folder.
  [[nodiscard]] output_file data_file(const std::string& member = {}) const {
    if (member.empty()) return {staged_data_, folder_ / data_name_};
    return {staged_data_ / member, folder_ / data_name_ / member};
  }

  void create_data_folder() const {
    if (::mkdir(staged_data_.c_str(), 0777) != 0) {
      fail_system("create the folder", folder_ / data_name_, errno);
    }
  }

  /// Makes the written files last, if they are to replace a model. That can take long, so it is
  /// apart from `commit`.
  void prepare(const std::vector<output_file>& files) const {
    if (!is_taken(path_)) return;
    std::error_code ignored;
    const auto old = fs::status(path_, ignored);
    for (const output_file& file : files) {
      file.sync();
      if (fs::is_regular_file(old)) fs::permissions(file.path, old.permissions(), ignored);
    }
    if (fs::is_directory(staged_data_, ignored)) data_file().sync();
  }

  /// Puts the files in place. Returns the old model's data files that were left.
  std::vector<fs::path> commit() {
    const bool replaces = is_taken(path_);
    const std::set<fs::path> old_data = replaces ? old_locations() : std::set<fs::path>();
    bool may_delete = !old_data.empty() && is_only_name_of_old_model();
    const std::set<fs::path> needed =
        may_delete && !is_input() ? input_files() : decltype(needed)();

    if (is_taken(staged_data_)) {
      rename(staged_data_, folder_ / data_name_);
      staged_data_ = folder_ / data_name_; // still ours to remove, until the model follows
      if (replaces) output_file{folder_, folder_}.sync();
    }
    rename(staged_model_, path_);
    staged_model_.clear();
    staged_data_.clear();

    try {
      if (may_delete) output_file{folder_, folder_}.sync();
    } catch (const error&) {
      may_delete = false; // The new model is in place, but a crash could bring the old one back.
    }
    std::vector<fs::path> left;
    for (const fs::path& location : old_data) {
      if (!is_taken(folder_ / location) || *location.begin() == data_name_) continue;
      if (!may_delete || !delete_if_ours(location, needed)) left.push_back(folder_ / location);
    }
    return left;
  }

private:
  static bool is_taken(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
  }

  static void rename(const fs::path& from, const fs::path& to) {
    std::error_code problem;
    fs::rename(from, to, problem);
    if (problem) fail_system("put the file in place", to, problem.value());
  }

  /// The directory entry that a path names: links are followed up to its folder, and no further.
  static fs::path entry_of(const fs::path& path) {
    std::error_code ignored;
    return fs::canonical(folder_of(path), ignored) / path.filename();
  }

  static fs::path real_path(const fs::path& path) {
    std::error_code ignored;
    return fs::canonical(path, ignored);
  }

  [[nodiscard]] bool is_input() const {
    return !input_.path.empty() &&
           (entry_of(path_) == entry_of(input_.path) || entry_of(path_) == real_path(input_.path));
  }

  /// The input's data files, and the links through which it finds them.
  [[nodiscard]] std::set<fs::path> input_files() const {
    std::set<fs::path> files;
    for (const std::string& location : input_.locations) {
      files.insert(entry_of(folder_of(input_.path) / location));
      files.insert(real_path(folder_of(input_.path) / location));
    }
    return files;
  }

  void require_replaceable() const {
    const auto refuse = [this](const char* message, const char* advice) {
      fail("output", message, advice, path_.string());
    };
    std::error_code ignored;
    const auto found = fs::status(path_, ignored);
    if (!path_.has_filename() || fs::is_directory(found)) {
      refuse("the output must be a file, not a folder", "Give it a name such as model.onnx.");
    }
    if (!fs::is_directory(folder_, ignored)) {
      refuse("the output's folder does not exist", "Create the folder first.");
    }
    if (fs::exists(found) && !fs::is_regular_file(found)) {
      refuse("the output is not a regular file", "Name a file, or use --dry-run to write nothing.");
    }
    if (is_taken(path_) && input_files().count(entry_of(path_)) != 0) {
      refuse("the output would overwrite one of the input's data files", "Choose another name.");
    }
  }

  /// The data files that the model now at the path refers to.
  [[nodiscard]] std::set<fs::path> old_locations() const {
    std::set<fs::path> locations;
    try {
      onnx::ModelProto old = skeleton_reader(path_).read();
      for_each_tensor(old, [&locations](const onnx::TensorProto& tensor, tensor_site) {
        for (const auto& entry : tensor.external_data()) {
          if (is_external(tensor) && entry.key() == "location" &&
              is_relative_location(entry.value())) {
            locations.insert(fs::path(entry.value()).lexically_normal());
          }
        }
      });
    } catch (const error&) {
      return {}; // What is not a model has no data.
    }
    return locations;
  }

  /// A model that lives on under another name still needs its data.
  [[nodiscard]] bool is_only_name_of_old_model() const {
    std::error_code ignored;
    return !fs::is_symlink(path_, ignored) && fs::hard_link_count(path_, ignored) == 1;
  }

  /// Whether the constructor could have chosen this name.
  [[nodiscard]] bool is_our_data_name(std::string_view name) const {
    const std::string stem = path_.filename().string() + ".";
    if (name.substr(0, stem.size()) != stem) return false;
    name.remove_prefix(stem.size());
    const auto dot = name.find('.');
    return name == "data" || (dot != std::string_view::npos && name.substr(dot) == ".data" &&
                              parse_count(name.substr(0, dot)));
  }

  [[nodiscard]] bool delete_if_ours(const fs::path& location,
                                    const std::set<fs::path>& needed) const {
    const fs::path top = *location.begin();
    const fs::path file = real_path(folder_) / location;
    const bool through_a_link = real_path(file) != file;
    if (!is_our_data_name(top.string()) || through_a_link || needed.count(file) != 0) return false;
    std::error_code ignored;
    const bool deleted = fs::remove(file, ignored);
    if (top != location) fs::remove(folder_ / top, ignored); // succeeds once the folder is empty
    return deleted;
  }

  fs::path path_, folder_;
  const model_origin& input_;
  std::string data_name_;
  fs::path staged_model_, staged_data_;
};

} // namespace fewbits::rewriter::detail
