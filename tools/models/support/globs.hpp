// Choosing tensors and nodes by name.
#pragma once

#include "error.hpp"

#include <fewbits/models/globs.hpp>

#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The byte that `words` starts by spelling, if it is one that `with_bytes_spelt` spells.
inline std::optional<char> spelt_byte(std::string_view words) {
  if (words.size() < 4 || words.substr(0, 2) != "\\x") return std::nullopt;
  unsigned byte = 0;
  const char* const last = words.data() + 4;
  if (std::from_chars(last - 2, last, byte, 16).ptr != last) return std::nullopt;
  return byte >= ' ' && byte < 0x7f ? std::nullopt : std::optional(static_cast<char>(byte));
}

/// The start of a glob that stands for one character: a spelt byte, a backslash with what it
/// escapes, or else the first character. The glob is not empty.
inline std::string_view first_glob_token(std::string_view glob) {
  if (spelt_byte(glob)) return glob.substr(0, 4);
  return glob.substr(0, glob[0] == '\\' ? 2 : 1);
}

/// Undoes `with_bytes_spelt`.
inline std::string with_bytes_restored(std::string_view spelt) {
  std::string raw;
  while (!spelt.empty()) {
    const std::string_view token = first_glob_token(spelt);
    if (const std::optional<char> byte = spelt_byte(token)) {
      raw += *byte;
    } else {
      raw += token;
    }
    spelt.remove_prefix(token.size());
  }
  return raw;
}

/// A name always matches itself, even if it has brackets or backslashes.
inline bool matches_glob(const std::string& glob, const std::string& name) {
  const auto matches = [&name](const std::string& pattern) {
    return pattern == name || (!name.empty() && pattern.find('\0') == std::string::npos &&
                               ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0);
  };
  if (glob.find("\\x") == std::string::npos) return matches(glob);
  return glob == name || glob == glob_for(name) || matches(with_bytes_restored(glob));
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

  /// Notes which globs match a name, for `unmatched`. Returns the number of the first, or the count
  /// of the globs if there is none.
  std::size_t note(const std::string& name) {
    std::size_t first = globs_.size();
    for_each_candidate(name, [&](std::size_t at) {
      if ((was_matched_[at] && at > first) || !matches_glob(globs_[at], name)) return;
      was_matched_[at] = true;
      first = std::min(first, at);
    });
    return first;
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
      glob.remove_prefix(end + first_glob_token(glob.substr(end)).size());
    }
    return longest;
  }

  /// Visits the globs whose plain part may be in a name, by looking up each of its substrings that
  /// is as long as some plain part.
  template <class Visit>
  void for_each_candidate(std::string_view name, const Visit& visit) const {
    const auto look_up = [&](std::string_view part) {
      for (auto [next, end] = by_part_.equal_range(hash_of(part)); next != end; ++next) {
        visit(next->second);
      }
    };
    look_up(name);
    for (const std::size_t size : part_sizes_) {
      if (size > name.size()) break;
      const std::size_t last_start = size == 0 ? 0 : name.size() - size;
      for (std::size_t at = 0; at <= last_start; ++at) look_up(name.substr(at, size));
    }
  }

  std::vector<std::string> globs_;
  std::vector<bool> was_matched_;
  std::unordered_multimap<std::size_t, std::size_t> by_part_; // by the hash of its plain part
  std::set<std::size_t> part_sizes_; // of the plain parts that are not a whole glob
};

/// The error that an option's glob matches no name. Throw it before anything is written.
inline finding unmatched_glob(control option, const std::string& glob, const char* things) {
  return {severity::error, "unmatched", text(option, " ", quote(glob), " matches no ", things),
          "It must match a whole name; put * around a part of one. Fix it, or leave it out."};
}

/// That error for each of the globs that has matched no name that was noted. A lone "*" names
/// nothing, and means all such things that there are.
inline std::vector<finding> unmatched_globs(control option, const glob_set& globs,
                                            const char* things) {
  std::vector<finding> errors;
  for (const std::string& glob : globs.unmatched()) {
    if (glob != "*") errors.push_back(unmatched_glob(option, glob, things));
  }
  return errors;
}

} // namespace fewbits::rewriter::detail
