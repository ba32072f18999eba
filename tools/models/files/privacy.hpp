// Who may read an output: nobody who may not read what it was made from, or what it replaces.
#pragma once

#include "stamp.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <optional>

namespace fewbits::rewriter::detail {

/// At first, everybody. The umask applies as well.
class privacy {
public:
  /// Those of them who may also read this file or folder.
  [[nodiscard]] privacy and_of(const std::optional<file_stamp>& source) const {
    privacy fewer = *this;
    if (!source) return fewer;
    if ((source->mode & S_IRGRP) == 0) fewer.allowed_ &= source->mode | ~members;
    if ((source->mode & S_IROTH) != 0) return fewer;
    fewer.allowed_ &= source->mode | ~others;
    if (group_ && *group_ != source->group) fewer.allowed_ &= ~members;
    fewer.group_ = source->group;
    return fewer;
  }

  /// The mode to create something with. `impose_on` must follow, since its group is not yet known.
  [[nodiscard]] mode_t limit(mode_t mode) const { return mode & allowed_; }

  void impose_on(const fs::path& path) const {
    if (!group_) return;
    if (const auto made = stamp_of(path)) set_mode(path, made->mode);
  }

  /// Gives a file as much of a mode as is allowed. Some file systems have no modes to set.
  void set_mode(const fs::path& path, mode_t mode) const {
    const auto made = stamp_of(path);
    if (group_ && (!made || made->group != *group_)) mode &= ~members;
    ::chmod(path.c_str(), limit(mode));
  }

private:
  static constexpr mode_t members = S_IRWXG, others = S_IRWXO;

  mode_t allowed_ = 07777;
  std::optional<gid_t> group_; // the one group whose members may read what others may not
};

/// Gives a file another's owner or else its group, and returns whether either was allowed. In a
/// container they may not even have numbers.
inline bool take_owner(const fs::path& path, const file_stamp& from) {
  return ::chown(path.c_str(), from.owner, from.group) == 0 ||
         ::chown(path.c_str(), static_cast<uid_t>(-1), from.group) == 0;
}

} // namespace fewbits::rewriter::detail
