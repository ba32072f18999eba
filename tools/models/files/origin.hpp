// The files that a model comes from. It cannot reach any that are not its own.
#pragma once

#include "file.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace fewbits::rewriter::detail {

/// A folder that others cannot enter keeps its files private, whatever their own modes are.
inline privacy entering_folder_of(const fs::path& source, const fs::path& output,
                                  const privacy& all) {
  const fs::path folder = real_path(folder_of(source));
  if (is_within(entry_of(output), folder)) return all;
  std::optional<file_stamp> entry = stamp_of(folder);
  if (entry) entry->mode = (entry->mode & 0111U) * 7;
  return all.and_of(entry);
}

struct model_origin {
  fs::path path;
  std::vector<std::shared_ptr<const input_file>> files; // the model's own, then its data files
  std::vector<std::string> locations;                   // of the data files, as the model has them
  std::vector<finding> warnings;
  /// The file with which the model, or a copy of it, has last replaced its own.
  std::shared_ptr<std::optional<file_stamp>> successor =
      std::make_shared<std::optional<file_stamp>>();

  /// Whether a path names the model file, or the link through which it was opened.
  [[nodiscard]] bool is_at(const fs::path& other) const {
    if (files.empty()) return false;
    const fs::path& own = files.front()->path();
    return entry_of(other) == entry_of(own) || entry_of(other) == real_path(own);
  }

  /// Those of `all` who may read all its files.
  [[nodiscard]] privacy readers(const fs::path& output, privacy all = {}) const {
    for (const auto& file : files) all = all.and_of(file->stamp());
    return files.empty() ? all : entering_folder_of(path, output, all);
  }

  /// Fails if replacing the model would lose what somebody has written since it was opened.
  void require_in_place() const {
    if (*successor && *successor == stamp_behind(files.front()->path())) return;
    for (const auto& file : files) file->require_in_place();
  }

  /// The data files, and the links through which the model finds them.
  [[nodiscard]] std::set<fs::path> data_entries() const {
    std::set<fs::path> entries;
    for (const std::string& location : locations) {
      entries.insert(entry_of(folder_of(path) / location));
      entries.insert(real_path(folder_of(path) / location));
    }
    return entries;
  }

  /// Fails if writing to `output` would destroy one of the data files.
  void require_spared_by(const fs::path& output) const {
    if (!is_taken(output) || data_entries().count(entry_of(output)) == 0) return;
    fail("output", "the output would overwrite one of the input's data files",
         "Choose another name.", output.string());
  }
};

/// Whether a location, judged by its spelling alone, stays in the model's folder.
inline bool is_relative_location(const std::string& location) {
  const fs::path normal = fs::path(location).lexically_normal();
  const bool on_a_drive = location.find(":\\") == 1 || location.find(":/") == 1;
  return !normal.empty() && !normal.is_absolute() && *normal.begin() != ".." && !on_a_drive &&
         location.find('\0') == std::string::npos;
}

/// Whether a file is a blob of the Hugging Face cache that has `folder` among its snapshots. Blobs
/// are MODEL/blobs/HASH or, if models share them, blobs/PREFIX/HASH. Both paths are canonical.
inline bool is_cached_blob(const fs::path& path, fs::path folder) {
  while (folder.has_relative_path() && folder.filename() != "snapshots") {
    folder = folder.parent_path();
  }
  const fs::path model = folder.parent_path();
  const fs::path holder = path.parent_path();
  return folder.has_relative_path() &&
         (holder == model / "blobs" || holder.parent_path() == model.parent_path() / "blobs");
}

/// Whether a canonical path is among the files of a Hugging Face cache, which every program of the
/// user trusts to be what the hub has.
inline bool is_in_download_cache(fs::path path) {
  const auto is_repository = [](const fs::path& folder) {
    return is_named(folder.filename(), "models--* datasets--* spaces--*") &&
           is_taken(folder / "snapshots");
  };
  for (; path.has_relative_path(); path = path.parent_path()) {
    if (is_repository(path)) return true;
    if (path.filename() != "blobs") continue;
    std::error_code ignored;
    if (std::any_of(fs::directory_iterator(path.parent_path(), ignored), {}, is_repository)) {
      return true;
    }
  }
  return false;
}

inline bool is_lfs_pointer(const input_file& file) {
  constexpr std::string_view start = "version https://git-lfs";
  return file.size() >= start.size() && file.read(0, start.size()) == start;
}

/// Opens the data files that a model names, and adds them to its origin.
class data_folder {
public:
  /// Locations are resolved beside the model's path as given: in a download cache, the data has
  /// its proper name only there.
  explicit data_folder(model_origin& origin)
      : origin_(origin), folder_(folder_of(origin.path)), real_folder_(fs::canonical(folder_)),
        blob_folder_(fs::canonical(origin.path).parent_path()) {}

  /// Errors say that the file belongs to `owner`, such as a tensor.
  std::shared_ptr<const input_file> open(const std::string& location, const std::string& owner) {
    const std::string subject = text("the data file ", quote(location), " of ", owner);
    const auto fail_outside = [&subject](const char* how) {
      fail("data-outside", text(subject, how, " outside the model's folder"),
           "If you trust the model, copy the data into its folder under a relative name.");
    };
    if (!is_relative_location(location)) fail_outside(" is");

    std::error_code problem;
    const fs::path real = fs::canonical(folder_ / location, problem);
    if (problem == std::errc::no_such_file_or_directory) {
      fail("data-missing", subject + " is missing",
           text("Put it at ", (folder_ / location).string(), "; a model needs all its files."));
    }
    if (problem) fail_system("open the data file", folder_ / location, problem.value());
    // A download cache links the model and its data into one flat folder of blobs.
    if (!is_within(real, real_folder_) && real.parent_path() != blob_folder_ &&
        !is_cached_blob(real, real_folder_)) {
      fail_outside(" is a link to a place");
    }

    constexpr std::size_t most_held_open = 8;
    auto& file = by_real_path_[real];
    if (!file) {
      const bool has_room = origin_.files.size() < most_held_open;
      file =
          std::make_shared<const input_file>(real, has_room ? opened::once : opened::for_each_read);
      origin_.files.push_back(file);
    }
    origin_.locations.push_back(location);
    return file;
  }

private:
  model_origin& origin_;
  fs::path folder_, real_folder_, blob_folder_;
  std::map<fs::path, std::shared_ptr<const input_file>> by_real_path_;
};

} // namespace fewbits::rewriter::detail
