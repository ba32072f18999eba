// All that is done to a file of any contents, by the fuzzer and by the tests.
#pragma once

#include "../support/walk_gguf.hpp"

#include <fewbits/safetensors.hpp>

#include <cmath>
#include <cstddef>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

/// Returns whether the file could be read. If so, what is written from it must be readable too, and
/// hold the same values.
inline bool exercise(std::string_view bytes, const std::filesystem::path& folder) {
  namespace st = fewbits::safetensors;
  const bool is_gguf = walk_gguf(bytes) != 0;
  const auto input = folder / (is_gguf ? "in.gguf" : "in.safetensors");
  const auto output = folder / (is_gguf ? "out.gguf" : "out.safetensors");
  std::filesystem::remove(input);
  std::filesystem::remove(output);
  std::ofstream(input, std::ios::binary) << bytes;
  st::convert_options options;
  options.to = fewbits::scheme::plain(fewbits::dtype::float32);
  options.saturation = fewbits::saturation::none;
  try {
    st::convert(st::checkpoint(input), output, options);
  } catch (const st::error&) {
    return false;
  }
  const st::checkpoint before(input);
  const st::checkpoint after(output);
  for (const st::tensor& next : before.tensors()) {
    if (after.at(next.name).shape != next.shape) throw std::logic_error("a shape changed");
    if (!next.format) continue;
    const auto expected = before.read<float>(next.name);
    const auto found = after.read<float>(next.name);
    for (std::size_t at = 0; at < expected.size(); ++at) {
      const bool is_nan = std::isnan(expected[at]) && std::isnan(found[at]);
      if (!is_nan && found[at] != expected[at]) throw std::logic_error("a value changed");
    }
  }
  return true;
}
