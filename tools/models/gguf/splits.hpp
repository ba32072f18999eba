// The names of a split model's files: NAME-00001-of-00003.gguf.
#pragma once

#include "../files/paths.hpp"
#include "../safetensors/names.hpp"

#include <cstddef>
#include <optional>
#include <string>

namespace fewbits::safetensors::detail {

struct split_name {
  std::string stem, suffix;
  std::size_t number = 0, count = 0; ///< From 1. Both are 0 if the name has none.

  explicit split_name(const fs::path& path)
      : stem(path.stem().string()), suffix(path.extension().string()) {
    constexpr std::size_t length = 15;
    if (!is_named(stem, "?*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]")) return;
    const std::size_t start = stem.size() - length;
    number = std::stoul(stem.substr(start + 1, 5));
    count = std::stoul(stem.substr(start + 10));
    stem.erase(start);
  }

  [[nodiscard]] std::string of_part(std::size_t which, std::size_t parts) const {
    return text(stem, formatted("-%05.0f", double(which)), formatted("-of-%05.0f", double(parts)),
                suffix);
  }
};

} // namespace fewbits::safetensors::detail
