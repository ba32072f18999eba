// Files that many threads read or write at given offsets, on POSIX.
#pragma once

#include <fewbits/files/paths.hpp>
#include <fewbits/support/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace fewbits::rewriter::detail {

/// Reports a failed system call in the system's words, with advice for the usual causes.
[[noreturn]] inline void fail_system(std::string_view action, const fs::path& path, int code) {
  const char* advice = "Check the path and the device that it is on.";
  if (code == ENOENT || code == ENOTDIR) advice = "Check the path.";
  if (code == EACCES || code == EPERM || code == EROFS) advice = "Check the permissions.";
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
    advice = "Make room, or write to another disk.";
  }
  fail(code == ENOENT ? "missing" : "io",
       text("cannot ", action, ": ", std::generic_category().message(code)), advice, path.string());
}

/// Owns an open file.
class descriptor {
public:
  /// Errors name `shown`, the path that the user knows.
  descriptor(const fs::path& path, int flags, const fs::path& shown)
      // Without O_NONBLOCK, opening a named pipe would wait for ever.
      : number_(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (number_ >= 0) return;
    const int code = errno;
    fail_system((flags & O_CREAT) != 0 ? "create the file" : "open the file", shown, code);
  }
  descriptor(const descriptor&) = delete;
  descriptor& operator=(const descriptor&) = delete;
  descriptor(descriptor&&) = delete;
  descriptor& operator=(descriptor&&) = delete;
  ~descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  [[nodiscard]] int number() const { return number_; }

  /// Network file systems report a failed write only here.
  void close(const fs::path& shown) {
    if (::close(std::exchange(number_, -1)) != 0) fail_system("write", shown, errno);
  }

private:
  int number_;
};

/// A model may have more data files than a process may keep open, so some are opened for each read.
enum class opened { once, for_each_read };

/// A regular file that must stay as it was when it was first seen.
class input_file {
public:
  explicit input_file(fs::path path, opened when = opened::once)
      : shown_(std::move(path)), path_(fs::absolute(shown_)) {
    held_.emplace(path_, O_RDONLY, shown_);
    first_seen_ = status_of(*held_);
    if (!S_ISREG(first_seen_.st_mode)) {
      fail("not-a-file", "this is not a regular file",
           S_ISDIR(first_seen_.st_mode)
               ? "It is a folder. Check the path."
               : "Save its contents to a file first; pipes and devices cannot be read twice.",
           shown_.string());
    }
    if (when == opened::for_each_read) held_.reset();
  }

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const {
    return static_cast<std::uint64_t>(first_seen_.st_size);
  }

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

  /// Fails if the file has been written to, which could mix two models in one output.
  void require_unchanged() const {
    if (held_) {
      require_same(*held_);
    } else {
      require_same(descriptor(path_, O_RDONLY, shown_));
    }
  }

private:
  using status = struct ::stat;

  [[nodiscard]] status status_of(const descriptor& file) const {
    status found{};
    if (::fstat(file.number(), &found) != 0) fail_system("read", shown_, errno);
    return found;
  }

  static std::pair<std::int64_t, std::int64_t> modified(const status& file) {
#ifdef __APPLE__
    return {file.st_mtimespec.tv_sec, file.st_mtimespec.tv_nsec};
#else
    return {file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
#endif
  }

  void require_same(const descriptor& file) const {
    const status now = status_of(file);
    if (now.st_size < first_seen_.st_size) fail_changed("shrank");
    if (now.st_ino != first_seen_.st_ino || now.st_size != first_seen_.st_size ||
        modified(now) != modified(first_seen_)) {
      fail_changed("changed");
    }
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
  status first_seen_{};
  std::optional<descriptor> held_;
};

/// A file of ours that is being filled. It is opened for each write, which costs little beside
/// the write and needs no descriptor per tensor.
struct output_file {
  fs::path path;
  fs::path shown;

  /// Makes the file, full of zeros. It must not exist.
  void create(std::uint64_t size) const {
    descriptor file(path, O_WRONLY | O_CREAT | O_EXCL, shown);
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

/// A new, private folder under TMPDIR.
inline owned_path temporary_folder() {
  std::error_code problem;
  std::string name = (fs::temp_directory_path(problem) / "fewbits-XXXXXX").string();
  if (problem) fail_system("find the temporary folder", "TMPDIR", problem.value());
  if (::mkdtemp(name.data()) == nullptr) fail_system("create the folder", name, errno);
  return owned_path(name);
}

} // namespace fewbits::rewriter::detail
