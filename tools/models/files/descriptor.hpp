// Open files, and failed system calls.
#pragma once

#include "../support/error.hpp"
#include "stamp.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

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
  descriptor(const fs::path& path, int flags, const fs::path& shown, mode_t mode = 0666)
      // Without O_NONBLOCK, opening a named pipe would wait for ever.
      : number_(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode)) {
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

  [[nodiscard]] file_stamp stamp(const fs::path& shown) const {
    struct ::stat found{};
    if (::fstat(number_, &found) != 0) fail_system("read", shown, errno);
    return file_stamp(found);
  }

  /// Network file systems report a failed write only here.
  void close(const fs::path& shown) {
    if (::close(std::exchange(number_, -1)) != 0) fail_system("write", shown, errno);
  }

private:
  int number_;
};

/// What a folder holds, in order.
inline std::vector<fs::directory_entry> entries_in(const fs::path& folder) {
  std::error_code problem;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, problem), {});
  if (problem) fail_system("list the folder", folder, problem.value());
  std::sort(entries.begin(), entries.end());
  return entries;
}

} // namespace fewbits::rewriter::detail
