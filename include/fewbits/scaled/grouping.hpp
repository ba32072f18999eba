// Which elements of a tensor share a scale.
#pragma once

#include "runs.hpp"

#include <cstddef>

namespace fewbits {

/// A row-major tensor is seen as [outer, extent, inner] around one axis: `outer` is the product
/// of the dimensions before that axis, and `inner` of those after it.
struct grouping {
  std::size_t outer;
  std::size_t extent;
  std::size_t inner;
  std::size_t block; ///< 0 for a scale per channel.

  /// One scale.
  static constexpr grouping per_tensor(std::size_t count) noexcept { return {1, 1, count, 0}; }

  /// A scale for each index along the axis. For a matrix, (1, rows, columns) gives one per row,
  /// and (rows, columns, 1) one per column.
  static constexpr grouping per_channel(std::size_t outer, std::size_t extent,
                                        std::size_t inner) noexcept {
    return {outer, extent, inner, 0};
  }

  /// A scale for every `block` steps along the axis, in the shape
  /// [outer, ceil(extent / block), inner], as in ONNX. The last block may be short.
  static constexpr grouping per_block(std::size_t outer, std::size_t extent, std::size_t inner,
                                      std::size_t block) noexcept {
    return {outer, extent, inner, block};
  }

  constexpr std::size_t element_count() const noexcept { return outer * extent * inner; }

  constexpr std::size_t scale_count() const noexcept {
    return block == 0 ? extent : outer * detail::run_count(extent, block) * inner;
  }
};

namespace detail {

/// Covers the tensor with calls of visit(first_element, element_count, first_scale, runs).
template <class Visit>
static void for_each_piece(const grouping& g, Visit visit) noexcept {
  const auto stretch = [&](std::size_t element, std::size_t count, std::size_t scale,
                           std::size_t run_length) {
    for_each_piece(count, run_length,
                   [&](std::size_t first, std::size_t size, std::size_t run, auto runs) {
                     visit(element + first, size, scale + run, runs);
                   });
  };
  if (g.element_count() == 0) return;

  const std::size_t slab = g.extent * g.inner;
  const std::size_t blocks = g.block == 0 ? 0 : run_count(g.extent, g.block);
  for (std::size_t o = 0; o != g.outer; ++o) {
    if (g.block == 0) {
      stretch(o * slab, slab, 0, g.inner);
    } else if (g.inner == 1) {
      stretch(o * slab, slab, o * blocks, g.block);
    } else {
      for (std::size_t e = 0; e != g.extent; ++e) {
        stretch(o * slab + e * g.inner, g.inner, (o * blocks + e / g.block) * g.inner, 1);
      }
    }
  }
}

} // namespace detail
} // namespace fewbits
