// Writes a set of files so that a reader finds the old set or the new one at every instant.
//
// One file, the head, refers to the others: it is a model, or an index of shards. All are written
// under temporary names beside it. The others are then renamed, to names that nothing has, and the
// head is renamed last, over the old one.
#pragma once

#include <fewbits/files/file.hpp>
#include <fewbits/files/payload.hpp>
#include <fewbits/support/pieces.hpp>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Whether we may not write to a file, or its mode lets nobody, which stops root here too. Renaming
/// over the file would get round its mode.
inline bool is_write_protected(const fs::path& path) {
  std::error_code ignored;
  const auto found = fs::symlink_status(path, ignored);
  constexpr auto writing =
      fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  return fs::is_regular_file(found) &&
         ((found.permissions() & writing) == fs::perms::none ||
          (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES));
}

/// Fails unless a file can be put at this path. Whoever names a device such as /dev/null is told of
/// `skipping_option`, if there is an option under which this file is not written.
inline void require_replaceable(const fs::path& path, const char* example_name,
                                std::optional<control> skipping_option = control::dry_run) {
  const auto refuse = [&path](const char* message, const std::string& advice) {
    fail("output", message, advice, path.string());
  };
  std::error_code ignored;
  const auto found = fs::status(path, ignored);
  if (!path.has_filename() || fs::is_directory(found)) {
    refuse("the output must be a file, not a folder",
           text("Give it a name such as ", example_name, "."));
  }
  if (!fs::is_directory(folder_of(path), ignored)) {
    refuse("the output's folder does not exist", "Create the folder first.");
  }
  if (fs::exists(found) && !fs::is_regular_file(found)) {
    refuse("the output is not a regular file",
           skipping_option ? text("Name a file, or use ", *skipping_option, " to write nothing.")
                           : "Name a file.");
  }
  if (is_write_protected(path)) {
    refuse("the output is write-protected", "Choose another name, or make the file writable.");
  }
}

/// Lay the files out with `add_file` and `append`, then `write` and `commit`. Nothing touches the
/// disk before `write`, and until `commit` has succeeded, destroying this removes every trace.
class transaction {
public:
  using file_number = std::size_t;
  static constexpr file_number head = 0;

  /// Call `require_replaceable` first, to refuse a bad path before any work is done.
  explicit transaction(const fs::path& head_path)
      : head_(head_path), folder_(folder_of(head_path)) {
    std::random_device entropy;
    stem_ = text(".fewbits-", entropy(), entropy());
    files_.push_back({{stage_file(head_), head_}});
  }

  /// Adds a file beside the head, under a name that nothing has.
  file_number add_file(const std::string& name) {
    files_.push_back({{stage_file(folder_ / name), folder_ / name}});
    return files_.size() - 1;
  }

  /// Adds a file to a new folder beside the head. The first such file makes the folder.
  file_number add_file(const std::string& folder, const std::string& name) {
    files_.push_back({{stage_folder(folder_ / folder) / name, folder_ / folder / name}});
    return files_.size() - 1;
  }

  /// Adds bytes to a file, at the next multiple of `alignment`, and returns that offset.
  std::uint64_t append(file_number file, payload contents, std::uint64_t alignment = 1) {
    const std::uint64_t offset = (files_[file].size + alignment - 1) / alignment * alignment;
    files_[file].size = offset + contents.size;
    parts_.push_back({file, offset, std::move(contents)});
    return offset;
  }

  [[nodiscard]] const fs::path& head_path() const { return head_; }
  [[nodiscard]] std::size_t file_count() const { return files_.size(); }

  [[nodiscard]] std::uint64_t total_bytes() const {
    std::uint64_t total = 0;
    for (const planned_file& file : files_) total += file.size;
    return total;
  }

  /// Streams every payload to its place. Files that are to replace others are synced to the disk.
  void write(const work_options& work) const {
    for (const entry& next : entries_) {
      if (next.is_folder && ::mkdir(next.staged.path().c_str(), 0777) != 0) {
        fail_system("create the folder", next.target, errno);
      }
    }
    for (const planned_file& file : files_) file.output.create(file.size);
    std::vector<stream_extent> extents;
    extents.reserve(parts_.size());
    for (const part& next : parts_) extents.push_back(next.contents.extent());
    for_each_piece(extents, "writing", work, [this](const piece& job) {
      const part& whole = parts_[job.stream];
      const scratch<char> bytes(job.size);
      whole.contents.read(job.offset, job.size, bytes.data());
      files_[whole.file].output.write(whole.offset + job.offset, {bytes.data(), job.size});
    });
    if (is_taken(head_)) prepare_to_replace();
  }

  /// Instead of `append` and `write`, for a lone file whose parts are made several at a time.
  void write_head(std::uint64_t size, const std::function<void(const output_file&)>& fill) const {
    files_[head].output.create(size);
    fill(files_[head].output);
    if (is_taken(head_)) prepare_to_replace();
  }

  /// Puts the files in place.
  void commit() {
    for (auto next = entries_.begin() + 1; next != entries_.end(); ++next) {
      claim(*next);
      owned_path placeholder(next->target);
      rename(*next);
      placeholder.release();
    }
    if (entries_.size() > 1 && is_taken(head_)) sync_folder();
    rename(entries_.front());
    for (entry& next : entries_) next.staged.release();
  }

  /// Waits until the commit is on the disk, and returns whether it is. Until then a crash could
  /// bring the old head back, so the files that it refers to must stay.
  [[nodiscard]] bool settle() const {
    try {
      sync_folder();
      return true;
    } catch (const error&) {
      return false;
    }
  }

private:
  /// A name in the head's folder.
  struct entry {
    entry(fs::path from, fs::path to, bool folder)
        : staged(std::move(from)), target(std::move(to)), is_folder(folder) {}

    owned_path staged;
    fs::path target;
    bool is_folder;
  };

  struct planned_file {
    output_file output;
    std::uint64_t size = 0;
  };

  struct part {
    file_number file;
    std::uint64_t offset;
    payload contents;
  };

  [[nodiscard]] fs::path next_temporary_name() const {
    return folder_ / text(stem_, "-", entries_.size(), ".tmp");
  }

  /// Gives a file its temporary name.
  const fs::path& stage_file(const fs::path& target) {
    return entries_.emplace_back(next_temporary_name(), target, /*folder=*/false).staged.path();
  }

  /// Gives a folder its temporary name, which is the same each time.
  const fs::path& stage_folder(const fs::path& target) {
    for (const entry& known : entries_) {
      if (known.is_folder && known.target == target) return known.staged.path();
    }
    return entries_.emplace_back(next_temporary_name(), target, /*folder=*/true).staged.path();
  }

  /// Syncs the new files, and gives them the old head's mode and, if that is allowed, its owner.
  void prepare_to_replace() const {
    struct ::stat old{};
    const bool is_file = ::stat(head_.c_str(), &old) == 0 && S_ISREG(old.st_mode);
    const auto inherit_owner = [&old](const fs::path& path) {
      return ::chown(path.c_str(), old.st_uid, old.st_gid) == 0 ||
             ::chown(path.c_str(), static_cast<uid_t>(-1), old.st_gid) == 0;
    };
    for (const planned_file& file : files_) {
      file.output.sync();
      if (!is_file) continue;
      inherit_owner(file.output.path);
      ::chmod(file.output.path.c_str(), old.st_mode & 0777U);
    }
    for (const entry& next : entries_) {
      if (!next.is_folder) continue;
      output_file{next.staged.path(), next.target}.sync();
      if (is_file) inherit_owner(next.staged.path());
    }
  }

  /// Takes a name with an empty file or folder, in one step that only one process can win.
  static void claim(const entry& next) {
    const char* const name = next.target.c_str();
    const int made = next.is_folder ? ::mkdir(name, 0700)
                                    : ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (made >= 0) {
      if (!next.is_folder) ::close(made);
    } else if (errno == EEXIST) {
      fail("io", "another program has taken this name meanwhile",
           "Let it finish, or choose another name for the output.", next.target.string());
    } else {
      fail_system("put the file in place", next.target, errno);
    }
  }

  /// What has been renamed is still ours to remove, until the head follows.
  static void rename(entry& next) {
    std::error_code problem;
    fs::rename(next.staged.path(), next.target, problem);
    if (problem) fail_system("put the file in place", next.target, problem.value());
    next.staged.follow(next.target);
  }

  void sync_folder() const { output_file{folder_, folder_}.sync(); }

  fs::path head_, folder_;
  std::string stem_;
  std::deque<entry> entries_; // the head first
  std::vector<planned_file> files_;
  std::vector<part> parts_;
};

} // namespace fewbits::rewriter::detail
