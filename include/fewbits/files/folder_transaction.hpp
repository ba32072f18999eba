// Writes a folder so that a reader finds the old one or the new one at every instant.
//
// The new folder is filled under a temporary name beside its place, and then renamed. If a folder
// is there already, the files that are to outlive it are linked into the new one, and the system
// exchanges the two in one step.
#pragma once

#include <fewbits/files/file.hpp>
#include <fewbits/files/origin.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <random>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The canonical path of a folder that may not exist yet.
inline fs::path place_of_folder(const fs::path& path) {
  std::error_code problem;
  const fs::path place = fs::weakly_canonical(fs::absolute(path, problem), problem);
  if (problem) fail_system("find the folder", path, problem.value());
  return place.has_filename() ? place : place.parent_path();
}

/// What a folder holds, in order.
inline std::vector<fs::directory_entry> entries_in(const fs::path& folder) {
  std::error_code problem;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, problem), {});
  if (problem) fail_system("list the folder", folder, problem.value());
  std::sort(entries.begin(), entries.end());
  return entries;
}

/// Fails unless a folder can be put at this path.
inline void require_replaceable_folder(const fs::path& path) {
  const auto refuse = [&path](const char* message, const char* advice) {
    fail("output", message, advice, path.string());
  };
  const fs::path place = place_of_folder(path);
  struct ::stat parent{}, old{};
  if (::stat(place.parent_path().c_str(), &parent) != 0 || !S_ISDIR(parent.st_mode)) {
    refuse("the output's folder does not exist", "Create the folder first.");
  }
  if (::lstat(place.c_str(), &old) != 0) return;
  if (!S_ISDIR(old.st_mode)) {
    refuse("the output must be a folder, not a file", "Choose another name.");
  }
  if (old.st_dev != parent.st_dev || !place.has_relative_path()) {
    refuse("the output is a mount point, which cannot be replaced", "Name a folder inside it.");
  }
  if (is_within(real_path("."), place)) {
    refuse("the output would replace the working directory", "Run this from outside the folder.");
  }
  if ((old.st_mode & 0222) == 0 || ::access(place.c_str(), W_OK) != 0) {
    refuse("the output is write-protected", "Choose another name, or make the folder writable.");
  }
}

/// `create` the files and fill them, then `commit`. Until that has succeeded, destroying this
/// removes every trace.
class folder_transaction {
public:
  /// Call `require_replaceable_folder` first, to refuse a bad path before any work is done.
  explicit folder_transaction(const fs::path& path)
      : shown_(path), place_(place_of_folder(path)),
        staged_(place_.parent_path() /
                text(".fewbits-", std::random_device()(), "-", ::getpid(), ".tmp")),
        replaces_(is_taken(place_) && !entries_in(place_).empty()) {
    make_folder(staged_.path());
    if (replaces_) require_exchange();
  }

  /// Makes a file, full of zeros, at a relative path.
  output_file create(const fs::path& name, std::uint64_t size) {
    fs::path folder = staged_.path();
    for (const fs::path& part : name.parent_path()) {
      folder /= part;
      if (!is_taken(folder)) make_folder(folder);
    }
    made_.push_back({staged_.path() / name, shown_ / name});
    made_.back().create(size);
    return made_.back();
  }

  /// Puts the folder in place. Of what the old one holds, only the `obsolete` relative paths and
  /// the files that were written again are lost.
  void commit(const std::set<fs::path>& obsolete) {
    if (!replaces_) {
      if (is_taken(place_)) take_attributes(staged_.path(), place_);
      if (::rename(staged_.path().c_str(), place_.c_str()) != 0) {
        fail_system("put the folder in place", shown_, errno);
      }
      return staged_.release();
    }
    for (const output_file& file : made_) file.sync();
    carry_over({}, obsolete);
    if (exchange(staged_.path(), place_) != 0) {
      fail_system("put the folder in place", shown_, errno);
    }
    // The old folder now has the temporary name. It goes only once a crash cannot bring it back.
    try {
      output_file{place_.parent_path(), shown_}.sync();
    } catch (const error&) {
      staged_.release();
    }
  }

private:
  static int exchange([[maybe_unused]] const fs::path& a, [[maybe_unused]] const fs::path& b) {
#if defined(RENAME_EXCHANGE)
    return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE);
#elif defined(RENAME_SWAP)
    return ::renamex_np(a.c_str(), b.c_str(), RENAME_SWAP);
#else
    errno = ENOTSUP;
    return -1;
#endif
  }

  void make_folder(const fs::path& path) const {
    if (::mkdir(path.c_str(), 0777) != 0) fail_system("create the folder", shown_, errno);
  }

  /// Tries an exchange on two empty folders, so as to fail before the work and not after it.
  void require_exchange() const {
    const owned_path first(staged_.path() / "1");
    const owned_path second(staged_.path() / "2");
    make_folder(first.path());
    make_folder(second.path());
    if (exchange(first.path(), second.path()) == 0) return;
    fail("output", "this file system cannot replace a folder in one step",
         "Write to a new folder instead.", shown_.string());
  }

  /// Gives a file or a folder another's permissions and, where that is allowed, its owner.
  void take_attributes(const fs::path& path, const fs::path& from) const {
    struct ::stat old{};
    if (::stat(from.c_str(), &old) != 0 ||
        (::chown(path.c_str(), old.st_uid, old.st_gid) != 0 && errno != EPERM) ||
        ::chmod(path.c_str(), old.st_mode & 07777) != 0) {
      fail_system("keep the permissions", shown_, errno);
    }
  }

  /// Links what is to stay of one of the old folders into its new counterpart. Whatever replaces
  /// something takes its permissions.
  void carry_over(const fs::path& folder, const std::set<fs::path>& obsolete) const {
    for (const fs::directory_entry& entry : entries_in(place_ / folder)) {
      const fs::path name = folder / entry.path().filename();
      const fs::path target = staged_.path() / name;
      if (!entry.is_symlink() && entry.is_directory()) {
        if (!fs::is_directory(target)) make_folder(target);
        carry_over(name, obsolete);
      } else if (is_taken(target)) {
        if (!entry.is_symlink()) take_attributes(target, entry.path());
      } else if (obsolete.count(name) == 0 &&
                 ::linkat(AT_FDCWD, entry.path().c_str(), AT_FDCWD, target.c_str(), 0) != 0) {
        fail_system("keep the file", shown_ / name, errno);
      }
    }
    output_file{staged_.path() / folder, shown_}.sync();
    take_attributes(staged_.path() / folder, place_ / folder);
  }

  fs::path shown_, place_;
  owned_path staged_;
  bool replaces_;
  std::vector<output_file> made_;
};

} // namespace fewbits::rewriter::detail
