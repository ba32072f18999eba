// The names that a saved model's data gets, and what becomes of the data of the model it replaces.
#pragma once

#include <fewbits/files/transaction.hpp>
#include <fewbits/onnx/io/load.hpp>

#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace fewbits::rewriter::detail {

/// MODEL.data or MODEL.N.data, whichever is free first. The old model keeps its data until the new
/// one is in place.
inline std::string free_data_name(const fs::path& model_path) {
  const std::string stem = model_path.filename().string();
  std::string name = stem + ".data";
  for (int number = 1; is_taken(folder_of(model_path) / name); ++number) {
    name = text(stem, ".", number, ".data");
  }
  return name;
}

/// Whether `free_data_name` could have chosen this name.
inline bool is_data_name_of(const fs::path& model_path, std::string_view name) {
  const std::string stem = model_path.filename().string() + ".";
  if (name.substr(0, stem.size()) != stem) return false;
  name.remove_prefix(stem.size());
  const auto dot = name.find('.');
  return name == "data" || (dot != std::string_view::npos && name.substr(dot) == ".data" &&
                            parse_count(name.substr(0, dot)));
}

/// The data files of a model that is about to be replaced.
class replaced_data {
public:
  /// `input` is where the new model came from, which may still need some of them.
  replaced_data(const fs::path& path, const model_origin& input)
      : path_(path), folder_(folder_of(path)), locations_(locations_in(path)) {
    // A model that lives on under another name still needs its data.
    std::error_code ignored;
    may_delete_ = !locations_.empty() && !fs::is_symlink(path, ignored) &&
                  fs::hard_link_count(path, ignored) == 1;
    if (may_delete_ && !input.is_at(path)) needed_ = input.data_entries();
  }

  /// Deletes those that `save` wrote and nothing else needs, and returns the others.
  [[nodiscard]] std::vector<fs::path> retire(const transaction& committed,
                                             const std::string& new_data_name) const {
    const bool may_delete = may_delete_ && committed.settle();
    std::vector<fs::path> left;
    for (const fs::path& location : locations_) {
      if (!is_taken(folder_ / location) || *location.begin() == new_data_name) continue;
      if (!may_delete || !delete_if_ours(location)) left.push_back(folder_ / location);
    }
    return left;
  }

private:
  static std::set<fs::path> locations_in(const fs::path& path) {
    if (!is_taken(path)) return {};
    std::set<fs::path> locations;
    try {
      onnx::ModelProto old = skeleton_reader(path).read();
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

  [[nodiscard]] bool delete_if_ours(const fs::path& location) const {
    const fs::path top = *location.begin();
    const fs::path file = real_path(folder_) / location;
    const bool through_a_link = real_path(file) != file;
    if (!is_data_name_of(path_, top.string()) || through_a_link || needed_.count(file) != 0) {
      return false;
    }
    std::error_code ignored;
    const bool deleted = fs::remove(file, ignored);
    if (top != location) fs::remove(folder_ / top, ignored); // succeeds once the folder is empty
    return deleted;
  }

  fs::path path_, folder_;
  std::set<fs::path> locations_, needed_;
  bool may_delete_ = false;
};

} // namespace fewbits::rewriter::detail
