// Choosing tensors and nodes by name.
#pragma once

#include <fewbits/support/error.hpp>

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// A name always matches itself, even if it has brackets or backslashes.
inline bool matches_glob(const std::string& glob, const std::string& name) {
  return glob == name || (!name.empty() && ::fnmatch(glob.c_str(), name.c_str(), 0) == 0);
}

inline bool matches_any(const std::vector<std::string>& globs, const std::string& name) {
  return std::any_of(globs.begin(), globs.end(),
                     [&name](const std::string& glob) { return matches_glob(glob, name); });
}

/// A warning that an option's glob matches no name.
inline finding unmatched_glob(control option, const std::string& glob, const char* things) {
  return {severity::warning, "unmatched", text(option, " ", quote(glob), " matches no ", things),
          "It must match a whole name; put * around a part of one."};
}

/// A glob for one name, free of control characters so that it can be printed.
inline std::string glob_for(const std::string& name) {
  std::string glob;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') glob += '\\';
    glob += static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? '?' : c;
  }
  return glob;
}

} // namespace fewbits::rewriter::detail
