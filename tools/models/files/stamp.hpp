// What the system says of a file, by which a later change is noticed.
#pragma once

#include "../support/error.hpp"
#include "paths.hpp"

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail {

/// Renaming a file or linking to it leaves its stamp equal. A folder's says nothing of what it
/// holds.
struct file_stamp {
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::pair<std::int64_t, std::int64_t> modified{};
  std::pair<std::int64_t, std::int64_t> touched{}; ///< No program can set this time back.
  std::uint64_t links = 0;
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;

  file_stamp() = default;
  explicit file_stamp(const struct ::stat& found)
      : inode(found.st_ino), mode(found.st_mode), owner(found.st_uid), group(found.st_gid) {
    if (is_folder()) return;
    size = static_cast<std::uint64_t>(found.st_size);
    links = found.st_nlink;
#ifdef __APPLE__
    modified = {found.st_mtimespec.tv_sec, found.st_mtimespec.tv_nsec};
    touched = {found.st_ctimespec.tv_sec, found.st_ctimespec.tv_nsec};
#else
    modified = {found.st_mtim.tv_sec, found.st_mtim.tv_nsec};
    touched = {found.st_ctim.tv_sec, found.st_ctim.tv_nsec};
#endif
  }

  [[nodiscard]] bool is_file() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_folder() const { return S_ISDIR(mode); }

  [[nodiscard]] bool has_contents_of(const file_stamp& other) const {
    return inode == other.inode && size == other.size && modified == other.modified;
  }

  /// What `has_contents_of` compares, for writing down.
  [[nodiscard]] std::string as_text() const {
    return text(inode, " ", size, " ", modified.first, " ", modified.second);
  }

  friend bool operator==(const file_stamp& a, const file_stamp& b) {
    return a.has_contents_of(b) && a.mode == b.mode;
  }
  friend bool operator!=(const file_stamp& a, const file_stamp& b) { return !(a == b); }
};

/// Of whatever has this name, even a link.
inline std::optional<file_stamp> stamp_of(const fs::path& path) {
  struct ::stat found{};
  return ::lstat(path.c_str(), &found) == 0 ? std::optional(file_stamp(found)) : std::nullopt;
}

/// Of what a name leads to.
inline std::optional<file_stamp> stamp_behind(const fs::path& path) {
  struct ::stat found{};
  return ::stat(path.c_str(), &found) == 0 ? std::optional(file_stamp(found)) : std::nullopt;
}

} // namespace fewbits::rewriter::detail
