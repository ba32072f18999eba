// An extended attribute by which a later run knows a file for an earlier result. It changes none of
// the file's bytes. Copies and some file systems lose it, and then less is replaced.
#pragma once

#include "stamp.hpp"

#include <sys/xattr.h>

#include <array>
#include <string>

namespace fewbits::rewriter::detail {

inline constexpr const char* mark_name = "user.fewbits";

/// Call it once the file is complete. The mark holds only until the file is written to again.
inline void mark_as_ours(const fs::path& path) {
  const std::string mark = stamp_of(path).value_or(file_stamp()).as_text();
#ifdef __APPLE__
  ::setxattr(path.c_str(), mark_name, mark.data(), mark.size(), 0, 0);
#else
  ::setxattr(path.c_str(), mark_name, mark.data(), mark.size(), 0);
#endif
}

inline bool is_marked_as_ours(const fs::path& path, const file_stamp& stamp) {
  std::array<char, 128> mark{};
#ifdef __APPLE__
  ::getxattr(path.c_str(), mark_name, mark.data(), mark.size() - 1, 0, 0);
#else
  ::getxattr(path.c_str(), mark_name, mark.data(), mark.size() - 1);
#endif
  return mark.data() == stamp.as_text();
}

} // namespace fewbits::rewriter::detail
