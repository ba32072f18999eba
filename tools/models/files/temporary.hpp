// Temporary files and folders, which the next run clears away if their own is killed.
//
// A run holds a lock while it uses them. The system drops it however the run ends, so whatever can
// be locked is left over. Beside an output, a run has these names:
//
//   .fewbits-ID.lock     made first and removed last; it lists strays under other names
//   .fewbits-ID-N.tmp    a file or a folder
#pragma once

#include "descriptor.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <fstream>
#include <locale>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

inline std::string random_digits() {
  std::random_device entropy;
  return text(entropy(), entropy());
}

/// Locks what we have just made, and returns whether it is still there: until it is locked, another
/// run may take it for a leftover. Where there are no locks, nothing is taken for one.
inline bool lock_new(const descriptor& file, const fs::path& path) {
  while (::flock(file.number(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return is_taken(path);
}

/// The lock of something of this user's that no run is using, or else null.
inline std::unique_ptr<descriptor> lock_leftover(const fs::path& path, int flags) {
  try {
    auto file = std::make_unique<descriptor>(path, flags | O_NOFOLLOW, path);
    const file_stamp found = file->stamp(path);
    if (found.owner == ::geteuid() && ::flock(file->number(), LOCK_EX | LOCK_NB) == 0 &&
        stamp_of(path) == file->stamp(path)) {
      return file;
    }
    return nullptr;
  } catch (const error&) {
    return nullptr;
  }
}

/// What has such a name in a folder. Clearing is a courtesy, so nothing here is an error.
inline std::vector<fs::path> paths_named(const fs::path& folder, const std::string& globs) {
  std::vector<fs::path> paths;
  std::error_code problem;
  for (fs::directory_iterator next(folder, problem), end; !problem && next != end;
       next.increment(problem)) {
    if (is_named(next->path().filename(), globs)) paths.push_back(next->path());
  }
  return paths;
}

/// One run's names in the folder of its output. Declare it before the `owned_path`s that use them.
class temporary_names {
public:
  static constexpr const char* globs = ".fewbits-[0-9]*[0-9].lock .fewbits-[0-9]*-*[0-9].tmp";

  /// Touches nothing yet.
  explicit temporary_names(fs::path folder)
      : folder_(std::move(folder)), stem_(".fewbits-" + random_digits()) {}

  [[nodiscard]] fs::path next() { return folder_ / text(stem_, "-", count_++, ".tmp"); }

  /// Call this before anything is given one of the names. Errors name `shown`.
  void lock(const fs::path& shown) {
    clear_leftovers(folder_);
    const fs::path path = folder_ / (stem_ + ".lock");
    do {
      lock_ = std::make_shared<descriptor>(path, O_RDWR | O_CREAT | O_EXCL, shown, 0600);
    } while (!lock_new(*lock_, path));
    lock_file_.emplace(path, lock_);
  }

  /// Notes that, after a kill, `stray` is of no use if `witness` is there. Both are names within
  /// the folder, and count only for the files that have these stamps.
  void note_stray(const fs::path& stray, const std::optional<file_stamp>& stray_stamp,
                  const fs::path& witness, const std::optional<file_stamp>& witness_stamp) const {
    if (!lock_ || !stray_stamp || !witness_stamp) return;
    std::string note;
    for (const std::string& field :
         {stray.string(), stray_stamp->as_text(), witness.string(), witness_stamp->as_text()}) {
      (note += field) += '\0';
    }
    // A note that is missing or cut short only lets a stray stay.
    [[maybe_unused]] const auto written = ::write(lock_->number(), note.data(), note.size());
  }

  /// Removes from a folder what this user's killed runs have left.
  static void clear_leftovers(const fs::path& folder) {
    std::map<std::string, std::vector<fs::path>> by_run;
    for (const fs::path& path : paths_named(folder, globs)) {
      const std::string stem = path.stem().string();
      if (path.extension() == ".lock") {
        by_run.try_emplace(stem);
      } else {
        by_run[stem.substr(0, stem.rfind('-'))].push_back(path);
      }
    }
    for (const auto& [stem, paths] : by_run) {
      const fs::path lock_path = folder / (stem + ".lock");
      const auto lock = lock_leftover(lock_path, O_RDWR);
      if (!lock && is_taken(lock_path)) continue;
      if (lock) clear_strays(folder, lock_path);
      for (const fs::path& path : paths) {
        const auto found = stamp_of(path);
        if (lock || (found && found->owner == ::geteuid())) discard(path);
      }
      if (lock) discard(lock_path);
    }
  }

private:
  static void clear_strays(const fs::path& folder, const fs::path& lock_path) {
    std::ifstream notes(lock_path, std::ios::binary);
    const auto read_name = [&](std::string& name) {
      std::string stamp;
      std::getline(std::getline(notes, name, '\0'), stamp, '\0');
      const auto found = stamp_of(folder / name);
      return notes && found && found->as_text() == stamp;
    };
    for (std::string stray, witness; notes;) {
      const bool is_there = read_name(stray);
      if (!read_name(witness)) continue;
      const fs::path path = entry_of(folder / stray);
      if (!is_within(path, real_path(folder)) || is_named(path.filename(), ". ..")) continue;
      if (is_there) discard(path);
      if (fs::path(stray).has_parent_path())
        ::rmdir(path.parent_path().c_str()); // once it is empty
    }
  }

  fs::path folder_;
  std::string stem_;
  std::size_t count_ = 0;
  std::shared_ptr<descriptor> lock_;
  std::optional<owned_path> lock_file_;
};

/// A new, private folder under TMPDIR, which is its own lock. Other machines that share TMPDIR do
/// not see a folder's lock, so the name says whose it is.
inline owned_path temporary_folder() {
  std::error_code problem;
  const fs::path parent = fs::temp_directory_path(problem);
  if (problem) fail_system("find the temporary folder", "TMPDIR", problem.value());
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string start = "fewbits-";
  for (const char c : std::string(host.data())) {
    start += std::isalnum(c, std::locale::classic()) ? c : '_';
  }
  start += '-';
  for (const fs::path& path : paths_named(parent, start + "[0-9]*.tmp")) {
    if (const auto lock = lock_leftover(path, O_RDONLY | O_DIRECTORY)) discard(path);
  }
  while (true) {
    const fs::path path = parent / text(start, random_digits(), ".tmp");
    if (::mkdir(path.c_str(), 0700) != 0) fail_system("create the folder", path, errno);
    try {
      const auto lock = std::make_shared<descriptor>(path, O_RDONLY, path);
      if (lock_new(*lock, path)) return owned_path(path, lock);
    } catch (const error&) {
      if (::rmdir(path.c_str()) == 0 || errno != ENOENT) throw;
    }
  }
}

} // namespace fewbits::rewriter::detail
