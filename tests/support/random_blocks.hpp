// Matrices of GGUF's blocks with any codes, and scales of an ordinary size.
#pragma once

#include "kernels.hpp"

#include <fewbits/linalg/read_element.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace test {

/// Its array has no room to spare, and starts at an odd address.
struct random_blocks {
  std::vector<std::uint8_t> bytes;
  matrix_view view;
  std::vector<double> values; ///< Read one at a time, which shares little with the other ways.

  random_blocks(block_type type, std::size_t rows, std::size_t columns, unsigned seed = 1,
                bool has_extreme_codes = false)
      : view(scheme::gguf(type), rows, columns, nullptr) {
    bytes = random_codes<std::uint8_t>(1 + view.element_bytes(), seed);
    view.elements.data = &bytes[1];
    const detail::block_layout layout = detail::layout_of(type);
    for (std::size_t at = 1; at != bytes.size(); at += layout.bytes) {
      if (has_extreme_codes)
        std::fill_n(&bytes[at], layout.bytes, at / layout.bytes % 2 ? 0xff : 0);
      for (const unsigned half : {layout.scale_at, layout.minimum_at}) {
        if (half != layout.absent) bytes[at + half + 1] = (bytes[at + half + 1] & 0x87) | 0x20;
      }
      if (type == block_type::mxfp4) bytes[at] = 120 + bytes[at] % 8;
    }
    if (type == block_type::nvfp4) view.tensor_scale = 0.25F;
    for (std::size_t i = 0; i != rows * columns; ++i) {
      values.push_back(linalg::read_element(view, i / columns, i % columns));
    }
  }
};

} // namespace test
