// Files that many threads read or write at given offsets, on POSIX.
#pragma once

#include "descriptor.hpp"
#include "privacy.hpp"
#include "temporary.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace fewbits::rewriter::detail {

/// A model may have more data files than a process may keep open, so some are opened for each read.
enum class opened { once, for_each_read };

/// A regular file that must stay as it was when it was first seen.
class input_file {
public:
  explicit input_file(fs::path path, opened when = opened::once)
      : shown_(std::move(path)), path_(fs::absolute(shown_)) {
    held_.emplace(path_, O_RDONLY, shown_);
    first_seen_ = held_->stamp(shown_);
    if (!first_seen_.is_file()) {
      fail("not-a-file", "this is not a regular file",
           first_seen_.is_folder()
               ? "It is a folder. Check the path."
               : "Save its contents to a file first; pipes and devices cannot be read twice.",
           shown_.string());
    }
    if (when == opened::for_each_read) held_.reset();
  }

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return first_seen_.size; }
  [[nodiscard]] const file_stamp& stamp() const { return first_seen_; }

  void read(std::uint64_t offset, std::size_t size, char* target) const {
    if (held_) {
      read_from(*held_, offset, size, target);
    } else {
      const descriptor file(path_, O_RDONLY, shown_);
      require_same(file);
      read_from(file, offset, size, target);
    }
  }

  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const {
    std::string bytes(size, '\0');
    read(offset, size, bytes.data());
    return bytes;
  }

  /// The first bytes, or all if there are no more.
  [[nodiscard]] std::string start(std::size_t most) const {
    return read(0, static_cast<std::size_t>(std::min<std::uint64_t>(size(), most)));
  }

  /// All its bytes, mapped on first use and for as long as this lives. It is not empty.
  [[nodiscard]] const char* mapped() const;

  /// Fails if the file has been written to, which could mix two models in one output.
  void require_unchanged() const {
    if (held_) {
      require_same(*held_);
    } else {
      require_same(descriptor(path_, O_RDONLY, shown_));
    }
  }

  /// Fails if its name now leads to another file, too. That matters only if the name is to go.
  void require_in_place() const {
    const auto now = stamp_behind(path_);
    // A writer may put the time back, as `cp -p` does. A new link touches a file too, harmlessly.
    if (!now || !now->has_contents_of(first_seen_) ||
        (now->touched != first_seen_.touched && now->links == first_seen_.links)) {
      fail_changed("changed");
    }
  }

private:
  void require_same(const descriptor& file) const {
    const file_stamp now = file.stamp(shown_);
    if (now.size < first_seen_.size) fail_changed("shrank");
    if (!now.has_contents_of(first_seen_)) fail_changed("changed");
  }

  void read_from(const descriptor& file, std::uint64_t offset, std::size_t size,
                 char* target) const {
    for (std::size_t done = 0; done < size;) {
      const auto count =
          ::pread(file.number(), target + done, size - done, static_cast<off_t>(offset + done));
      if (count == 0) fail_changed("shrank");
      if (count < 0 && errno != EINTR) fail_system("read", shown_, errno);
      if (count > 0) done += static_cast<std::size_t>(count);
    }
  }

  [[noreturn]] void fail_changed(std::string_view how) const {
    fail("changed", text("the file ", how, " while it was being read"),
         "Wait until nothing is writing to it, then try again.", shown_.string());
  }

  fs::path shown_;
  fs::path path_;
  file_stamp first_seen_;
  std::optional<descriptor> held_;
  mutable std::mutex mapping_mutex_;
  mutable std::shared_ptr<char> mapping_;
};

/// A file of ours that is being filled. It is opened for each write, which costs little beside
/// the write and needs no descriptor per tensor.
struct output_file {
  fs::path path;
  fs::path shown;

  /// Makes the file, full of zeros. It must not exist.
  void create(std::uint64_t size, const privacy& readers = {}, mode_t mode = 0666) const {
    descriptor file(path, O_WRONLY | O_CREAT | O_EXCL, shown, readers.limit(mode) | 0600U);
    readers.impose_on(path);
    if (::ftruncate(file.number(), static_cast<off_t>(size)) != 0) {
      fail_system("write", shown, errno);
    }
    file.close(shown);
  }

  void write(std::uint64_t offset, std::string_view bytes) const {
    descriptor file(path, O_WRONLY, shown);
    for (std::size_t done = 0; done < bytes.size();) {
      const auto count = ::pwrite(file.number(), bytes.data() + done, bytes.size() - done,
                                  static_cast<off_t>(offset + done));
      if (count < 0 && errno != EINTR) fail_system("write", shown, errno);
      if (count > 0) done += static_cast<std::size_t>(count);
    }
    file.close(shown);
  }

  /// Waits until the file, or the folder, is on the disk.
  void sync() const {
    const descriptor file(path, O_RDONLY, shown);
    // EINVAL means that this file system has nothing to sync.
    if (::fsync(file.number()) != 0 && errno != EINVAL) fail_system("write", shown, errno);
  }
};

/// Makes a folder for some of ours.
inline void make_folder(const fs::path& path, const fs::path& shown, const privacy& readers) {
  if (::mkdir(path.c_str(), readers.limit(0777)) != 0) {
    fail_system("create the folder", shown, errno);
  }
  readers.impose_on(path);
}

/// A file's first 100 MB, for a look at what it names. Nothing if it cannot be read.
inline std::string text_in(const fs::path& path) {
  constexpr std::size_t most = 100'000'000;
  try {
    return input_file(path).start(most);
  } catch (const error&) {
    return {};
  }
}

} // namespace fewbits::rewriter::detail
