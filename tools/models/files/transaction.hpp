// Writes a set of files so that a reader finds the old set or the new one at every instant.
//
// One file, the head, refers to the others: it is a model, or an index of shards. All are written
// under temporary names beside it. The others are then renamed, to names that nothing has, and the
// head is renamed last, over the old one, unless that has changed meanwhile.
#pragma once

#include "../support/pieces.hpp"
#include "payload.hpp"
#include "places.hpp"
#include "renaming.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Lay the files out with `add_file` and `append`, then `write` and `commit`. Nothing touches the
/// disk before `write`, and until `commit` has succeeded, destroying this removes every trace.
class transaction {
public:
  using file_number = std::size_t;
  static constexpr file_number head = 0;

  explicit transaction(file_place place)
      : place_(std::move(place)), folder_(folder_of(place_.path)), names_(folder_) {
    files_.push_back({{stage_file(place_.path), place_.path}});
  }

  /// Replaces whatever is at the path now, with none of the questions of `place_for_file`.
  explicit transaction(const fs::path& head_path) : transaction(file_place(head_path)) {}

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

  [[nodiscard]] const fs::path& head_path() const { return place_.path; }
  [[nodiscard]] std::size_t file_count() const { return files_.size(); }

  [[nodiscard]] std::uint64_t total_bytes() const {
    std::uint64_t total = 0;
    for (const planned_file& file : files_) total += file.size;
    return total;
  }

  /// Streams every payload to its place. Files that are to replace others are synced to the disk.
  void write(const work_options& work) {
    create_files();
    std::vector<stream_extent> extents;
    extents.reserve(parts_.size());
    for (const part& next : parts_) extents.push_back(next.contents.extent());
    for_each_piece(extents, "writing", work, [this](const piece& job) {
      const part& whole = parts_[job.stream];
      const scratch<char> bytes(job.size);
      whole.contents.read(job.offset, job.size, bytes.data());
      files_[whole.file].output.write(whole.offset + job.offset, {bytes.data(), job.size});
    });
    if (place_.old) prepare_to_replace();
  }

  /// Instead of `append` and `write`, for files whose parts are made several at a time. There is a
  /// size for each file.
  void write_each(const std::vector<std::uint64_t>& sizes,
                  const std::function<void(const std::vector<output_file>&)>& fill) {
    std::vector<output_file> outputs;
    for (planned_file& file : files_) {
      file.size = sizes.at(outputs.size());
      outputs.push_back(file.output);
    }
    create_files();
    fill(outputs);
    if (place_.old) prepare_to_replace();
  }

  /// The head as it is once it has been written.
  [[nodiscard]] std::optional<file_stamp> new_head() const {
    return stamp_of(entries_.front().staged.path());
  }

  /// Has the next run delete a file that only the old head needs, should this one be killed between
  /// the commit and deleting it. The name is relative to the head's folder.
  void note_obsolete(const fs::path& name) const {
    names_.note_stray(name, stamp_of(folder_ / name), place_.path.filename(), new_head());
  }

  /// Puts the files in place.
  void commit() {
    place_.require_as_seen(place_.path);
    owned_path& staged_head = entries_.front().staged;
    mark_as_ours(staged_head.path());
    for (auto next = entries_.begin() + 1; next != entries_.end(); ++next) {
      names_.note_stray(next->target.filename(), stamp_of(next->staged.path()),
                        staged_head.path().filename(), new_head());
      rename_to_new(next->staged.path(), next->target, next->target);
      next->staged.follow(next->target); // still ours to remove, until the head follows
    }
    if (entries_.size() > 1 && place_.old) sync_folder();
    const auto require_old = [this](const fs::path& now) { place_.require_as_seen(now); };
    if (!place_.old) {
      rename_to_new(staged_head.path(), place_.path, place_.path);
    } else if (!swap_in(staged_head, place_.path, place_.path, require_old)) {
      rename_over(staged_head.path(), place_.path, place_.path);
    }
    for (auto next = entries_.begin() + 1; next != entries_.end(); ++next) next->staged.release();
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

  /// Gives a file its temporary name.
  const fs::path& stage_file(const fs::path& target) {
    return entries_.emplace_back(names_.next(), target, /*folder=*/false).staged.path();
  }

  /// Gives a folder its temporary name, which is the same each time.
  const fs::path& stage_folder(const fs::path& target) {
    for (const entry& known : entries_) {
      if (known.is_folder && known.target == target) return known.staged.path();
    }
    return entries_.emplace_back(names_.next(), target, /*folder=*/true).staged.path();
  }

  void create_files() {
    names_.lock(place_.path);
    for (const entry& next : entries_) {
      if (next.is_folder) make_folder(next.staged.path(), next.target, place_.readers);
    }
    for (const planned_file& file : files_) file.output.create(file.size, place_.readers);
  }

  /// Syncs the new files, and gives them the old head's mode and, if that is allowed, its owner.
  void prepare_to_replace() const {
    const std::optional<file_stamp> old = stamp_behind(place_.path);
    for (const planned_file& file : files_) {
      file.output.sync();
      if (!old) continue;
      take_owner(file.output.path, *old);
      place_.readers.set_mode(file.output.path, old->mode & 0777U);
    }
    for (const entry& next : entries_) {
      if (!next.is_folder) continue;
      output_file{next.staged.path(), next.target}.sync();
      if (old) take_owner(next.staged.path(), *old);
    }
  }

  void sync_folder() const { output_file{folder_, folder_}.sync(); }

  file_place place_;
  fs::path folder_;
  temporary_names names_;
  std::deque<entry> entries_; // the head first
  std::vector<planned_file> files_;
  std::vector<part> parts_;
};

} // namespace fewbits::rewriter::detail
