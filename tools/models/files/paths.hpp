// Questions about paths, and paths that are removed after use.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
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

/// Whether `path` is `folder` or lies below it. Both are canonical, or both relative to one place.
inline bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

/// Whether a name matches one of some globs, which are separated by single spaces. As in a shell,
/// no wildcard matches the dot that hides a file.
inline bool is_named(const fs::path& name, std::string_view globs) {
  while (!globs.empty()) {
    const std::string glob(globs.substr(0, globs.find(' ')));
    if (::fnmatch(glob.c_str(), name.c_str(), FNM_PERIOD | FNM_PATHNAME) == 0) return true;
    globs.remove_prefix(std::min(globs.size(), glob.size() + 1));
  }
  return false;
}

/// Removes what it can of a file or a folder of ours, even from write-protected folders.
inline void discard(const fs::path& path) {
  std::error_code problem;
  fs::remove_all(path, problem);
  if (problem != std::errc::permission_denied || fs::is_symlink(path, problem)) return;
  for (fs::recursive_directory_iterator next(path, problem), end; !problem && next != end;
       next.increment(problem)) {
    if (!fs::is_directory(next->symlink_status(problem))) continue;
    fs::permissions(next->path(), fs::perms::owner_all, fs::perm_options::add, problem);
  }
  fs::remove_all(path, problem);
}

/// A file or a folder that is removed when this is destroyed.
class owned_path {
public:
  /// `lock` is held until the path is gone.
  explicit owned_path(fs::path path, std::shared_ptr<const void> lock = {})
      : path_(std::move(path)), lock_(std::move(lock)) {}
  owned_path(const owned_path&) = delete;
  owned_path& operator=(const owned_path&) = delete;
  owned_path(owned_path&&) = delete;
  owned_path& operator=(owned_path&&) = delete;
  ~owned_path() {
    if (!path_.empty()) discard(path_);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

  /// Notes that it has been renamed.
  void follow(fs::path path) { path_ = std::move(path); }
  /// Lets it stay.
  void release() { path_.clear(); }

private:
  fs::path path_;
  std::shared_ptr<const void> lock_;
};

} // namespace fewbits::rewriter::detail
