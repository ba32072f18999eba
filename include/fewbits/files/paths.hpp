// Questions about paths, and paths that are removed after use.
#pragma once

#include <filesystem>
#include <system_error>
#include <utility>

namespace fewbits::rewriter::detail {

namespace fs = std::filesystem;

/// The folder that holds a path, as given: links are not followed.
inline fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : fs::path(".");
}

/// Whether anything has this name, even a broken link.
inline bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// Where a path leads, with every link followed. Empty if it leads nowhere.
inline fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

/// The directory entry that a path names: links are followed up to its folder, and no further.
inline fs::path entry_of(const fs::path& path) {
  return real_path(folder_of(path)) / path.filename();
}

/// A file or a folder that is removed when this is destroyed.
class owned_path {
public:
  explicit owned_path(fs::path path) : path_(std::move(path)) {}
  owned_path(const owned_path&) = delete;
  owned_path& operator=(const owned_path&) = delete;
  owned_path(owned_path&&) = delete;
  owned_path& operator=(owned_path&&) = delete;
  ~owned_path() {
    std::error_code ignored;
    if (!path_.empty()) fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

  /// Notes that it has been renamed.
  void follow(fs::path path) { path_ = std::move(path); }
  /// Lets it stay.
  void release() { path_.clear(); }

private:
  fs::path path_;
};

} // namespace fewbits::rewriter::detail
