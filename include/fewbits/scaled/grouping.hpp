// Which elements of a tensor share a scale.
#pragma once

#include "../types/preconditions.hpp"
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

/// A row-major matrix with a scale for each tile, in the shape
/// [ceil(rows / tile_rows), ceil(columns / tile_columns)]. The last tiles may be short.
/// Every function that takes a `grouping` takes this too.
struct tiling {
  std::size_t rows;
  std::size_t columns;
  std::size_t tile_rows;
  std::size_t tile_columns;

  constexpr std::size_t element_count() const noexcept { return rows * columns; }

  constexpr std::size_t scale_count() const noexcept {
    FEWBITS_REQUIRE(tile_rows != 0 && tile_columns != 0, "a tile needs a row and a column");
    return detail::run_count(rows, tile_rows) * detail::run_count(columns, tile_columns);
  }
};

namespace detail {

/// The elements of one scale: `runs` stretches of `length`, which start `stride` apart.
struct group {
  std::size_t first;
  std::size_t length;
  std::size_t runs = 1;
  std::size_t stride = 0;
};

/// Calls visit(first_element, element_count, first_scale, runs) for a stretch of the tensor in
/// which each `run_length` elements have the next scale.
template <class Visit>
static void visit_stretch(std::size_t element, std::size_t count, std::size_t scale,
                          std::size_t run_length, Visit& visit) noexcept {
  for_each_piece(count, run_length,
                 [&](std::size_t first, std::size_t size, std::size_t run, auto runs) {
                   visit(element + first, size, scale + run, runs);
                 });
}

/// Covers the tensor, in order, with calls of visit(first_element, element_count, first_scale,
/// runs).
template <class Visit>
static void for_each_piece(const grouping& g, Visit visit) noexcept {
  if (g.element_count() == 0) return;
  const std::size_t slab = g.extent * g.inner;
  const std::size_t blocks = g.block == 0 ? 0 : run_count(g.extent, g.block);
  if (g.block != 0 && g.inner == 1 && g.extent % g.block == 0) {
    return visit_stretch(0, g.element_count(), 0, g.block, visit);
  }
  for (std::size_t o = 0; o != g.outer; ++o) {
    if (g.block == 0) {
      visit_stretch(o * slab, slab, 0, g.inner, visit);
    } else if (g.inner == 1) {
      visit_stretch(o * slab, slab, o * blocks, g.block, visit);
    } else {
      for (std::size_t e = 0; e != g.extent; ++e) {
        const std::size_t scale = (o * blocks + e / g.block) * g.inner;
        visit_stretch(o * slab + e * g.inner, g.inner, scale, 1, visit);
      }
    }
  }
}

template <class Visit>
static void for_each_piece(const tiling& t, Visit visit) noexcept {
  const std::size_t across = run_count(t.columns, t.tile_columns);
  for (std::size_t row = 0; row != t.rows; ++row) {
    visit_stretch(row * t.columns, t.columns, row / t.tile_rows * across, t.tile_columns, visit);
  }
}

/// Calls visit(group) for each scale, in order.
template <class Visit>
static void for_each_group(const tiling& t, Visit visit, std::size_t first = 0) noexcept {
  for (std::size_t row = 0; row < t.rows; row += t.tile_rows) {
    const std::size_t height = smaller(t.tile_rows, t.rows - row);
    for (std::size_t column = 0; column < t.columns; column += t.tile_columns) {
      const std::size_t width = smaller(t.tile_columns, t.columns - column);
      const std::size_t corner = first + row * t.columns + column;
      visit(width == t.columns ? group{corner, height * width}
                               : group{corner, width, height, t.columns});
    }
  }
}

template <class Visit>
static void for_each_group(const grouping& g, Visit visit) noexcept {
  const std::size_t slab = g.extent * g.inner;
  if (g.block == 0) return for_each_group(tiling{g.outer, slab, g.outer, g.inner}, visit);
  for (std::size_t o = 0; o != g.outer; ++o) {
    for_each_group(tiling{g.extent, g.inner, g.block, 1}, visit, o * slab);
  }
}

} // namespace detail
} // namespace fewbits
