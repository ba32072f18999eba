// Choosing tensors and nodes by name.
#pragma once

#include <fewbits/support/error.hpp>

#include <fnmatch.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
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

/// Many globs, of which a name is tried only on those that it could match.
class glob_set {
public:
  explicit glob_set(std::vector<std::string> globs)
      : globs_(std::move(globs)), was_matched_(globs_.size()) {
    for (std::size_t at = 0; at < globs_.size(); ++at) {
      const std::string_view part = longest_plain_part(globs_[at]);
      by_part_.emplace(hash_of(part), at);
      if (part.size() != globs_[at].size()) part_sizes_.insert(part.size());
    }
  }

  [[nodiscard]] bool empty() const { return globs_.empty(); }

  [[nodiscard]] bool matches(const std::string& name) const {
    bool found = false;
    for_each_candidate(name,
                       [&](std::size_t at) { found = found || matches_glob(globs_[at], name); });
    return found;
  }

  /// Notes which globs match a name, for `unmatched`.
  void note(const std::string& name) {
    for_each_candidate(name, [&](std::size_t at) {
      was_matched_[at] = was_matched_[at] || matches_glob(globs_[at], name);
    });
  }

  /// The globs that have matched no name that was noted.
  [[nodiscard]] std::vector<std::string> unmatched() const {
    std::vector<std::string> left;
    for (std::size_t at = 0; at < globs_.size(); ++at) {
      if (!was_matched_[at]) left.push_back(globs_[at]);
    }
    return left;
  }

private:
  static std::size_t hash_of(std::string_view part) { return std::hash<std::string_view>()(part); }

  /// Text that every matching name has in it: "encoder/" for "*encoder/?[0-9]".
  static std::string_view longest_plain_part(std::string_view glob) {
    std::string_view longest;
    while (!glob.empty()) {
      const std::size_t end = std::min(glob.find_first_of("*?[\\"), glob.size());
      if (end > longest.size()) longest = glob.substr(0, end);
      if (end == glob.size() || glob[end] == '[') break;
      glob.remove_prefix(std::min(end + (glob[end] == '\\' ? 2 : 1), glob.size()));
    }
    return longest;
  }

  template <class Visit>
  void for_each_candidate(std::string_view name, const Visit& visit) const {
    const auto look_up = [&](std::string_view part) {
      for (auto [next, end] = by_part_.equal_range(hash_of(part)); next != end; ++next) {
        visit(next->second);
      }
    };
    look_up(name);
    for (const std::size_t size : part_sizes_) {
      for (std::size_t at = 0; at + size <= name.size() && (size != 0 || at == 0); ++at) {
        look_up(name.substr(at, size));
      }
    }
  }

  std::vector<std::string> globs_;
  std::vector<bool> was_matched_;
  std::unordered_multimap<std::size_t, std::size_t> by_part_; // by the hash of its plain part
  std::set<std::size_t> part_sizes_; // of the globs that are more than that
};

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
