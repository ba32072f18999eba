// A matrix times one vector or a few, with the weights decoded in registers as they are multiplied.
//
// The loop is the same for every scheme: for each strip of columns, for each tile of rows, add up
// products in registers. How they are added is a class, `float_sums` or `byte_sums`, with:
//
//     rows, batch                 the height of a tile, and the most vectors that it meets
//     multiple, least_columns     which numbers of columns it can do
//     prepare(m, all, begin, end) takes in a strip of x; then begin() and end() are what it reads
//     add(tile, sums)             adds to a vector of sums for each row and each x
//     unit                        what those are still to be multiplied by
//     applies_scales, scale_reach whether it does, and how many it reads at once
//
// Each row has sums of its own, taken in the same order wherever it is in a tile.
#pragma once

#include "byte_sums.hpp"
#include "float_sums.hpp"
#include "options.hpp"
#include "tiles.hpp"

#include <cstddef>

namespace fewbits::detail {

/// How many vectors share one decoding of the weights.
inline constexpr std::size_t fused_batch = 4;

template <class Sums, class Matrix>
struct strip_product {
  static constexpr std::size_t rows = Sums::rows, batch = Sums::batch;

  Matrix m;
  const Sums* strip;
  float* y;
  std::size_t y_stride;

  /// The range is of vectors, from the first.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t, std::size_t count) const noexcept {
    tile_walk<Ops, Matrix, rows> tiles(m, strip->begin(), strip->end(), Sums::scale_reach);
    const float unit = Sums::unit * tiles.unit();
    while (tiles.next_band()) {
      for (std::size_t row = tiles.band_begin(); row != tiles.band_end(); ++row) {
        add_tile<Ops>(tiles.at(row), unit, count, row, tiles.spacing());
      }
    }
  }

private:
  template <class Ops>
  FEWBITS_INLINE void add_tile(const tile<Matrix, rows>& t, float unit, std::size_t count,
                               std::size_t row, std::size_t spacing) const noexcept {
    using V = reals<typename Ops::isa>;
    V sums[rows][batch];
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r) {
      FEWBITS_UNROLL
      for (V& sum : sums[r]) sum = 0;
    }
    strip->add(t, sums);

    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r) {
      const bool scales_row = Matrix::is_scaled && !Sums::applies_scales;
      const V factor = Ops::isa::splat(scales_row ? unit * *t.scales[r] : unit);
      FEWBITS_UNROLL
      for (V& sum : sums[r]) sum = sum * factor;
    }
    float totals[rows * batch];
    FEWBITS_UNROLL
    for (std::size_t i = 0; i != rows * batch; i += 4) {
      const std::size_t r = i / batch;
      Ops::totals(sums[r][0], sums[r + 1 / batch][1 % batch], sums[r + 2 / batch][2 % batch],
                  sums[r + 3 / batch][3 % batch], totals + i);
    }
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r, row += spacing) {
      if (row >= m.rows) break;
      FEWBITS_UNROLL
      for (std::size_t b = 0; b != batch; ++b) {
        if (b == 0 || b < count) y[b * y_stride + row] += totals[r * batch + b];
      }
    }
  }
};

/// Adds to y the product of as many columns as Sums can do, and returns their number.
template <class Ops, class Sums, class Matrix>
FEWBITS_OUT_OF_LINE static std::size_t add_strips(const Matrix& m,
                                                  const batch_of_vectors& all) noexcept {
  const std::size_t columns = m.columns - m.columns % Sums::multiple;
  if (columns < Sums::least_columns) return 0;
  Sums strip;
  for (std::size_t begin = 0; begin < columns; begin += widest_strip) {
    strip.prepare(m, all, begin, smaller(begin + widest_strip, columns));
    Ops::run(strip_product<Sums, Matrix>{m, &strip, all.y, all.y_stride}, 0, all.count);
  }
  return columns;
}

/// The same with exact products, for up to Batch vectors.
template <class Ops, std::size_t Batch, class Matrix>
static std::size_t add_fused_floats(const Matrix& m, const batch_of_vectors& all) noexcept {
  return with_blocks_or_not(m, [&](auto in_blocks) {
    return add_strips<Ops, float_sums<Ops, Matrix, Batch, decltype(in_blocks)::value>>(m, all);
  });
}

} // namespace fewbits::detail
