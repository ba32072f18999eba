// Throwing errors, and gathering findings.
#pragma once

#include <fewbits/models/error.hpp>
#include <fewbits/models/wording.hpp>

#include <cstddef>
#include <exception>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

using namespace wording;

/// Throws the errors among `findings`, if there are any.
inline void throw_errors(const std::vector<finding>& findings) {
  std::vector<finding> errors;
  for (const finding& found : findings) {
    if (found.level == severity::error) errors.push_back(found);
  }
  if (!errors.empty()) throw error(std::move(errors));
}

/// Says which file the findings are about, where they do not say so already.
inline std::vector<finding> in_file(std::vector<finding> findings,
                                    const std::filesystem::path& path) {
  for (finding& found : findings) {
    if (found.file.empty()) found.file = path.string();
  }
  return findings;
}

/// Does some work, and says which file its errors are about.
template <class Work>
auto about_file(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const error& failure) {
    throw error(in_file(failure.findings(), path));
  }
}

/// What nlohmann/json says of a fault, without the "[json.exception...]" in front. It quotes the
/// text at fault, which may be long.
inline std::string json_fault(const std::exception& problem) {
  constexpr std::size_t longest = 300;
  const std::string words = problem.what();
  return words.substr(words.find(' ') + 1, longest);
}

} // namespace fewbits::rewriter::detail
