// A matrix times one vector or several.
//
// The loop is the same for every scheme: for each panel of columns, for each tile of rows, add up
// products in registers. How they are added is a class, `float_sums` or `byte_sums`, with:
//
//     rows                        the height of a tile
//     groups                      how many groups of vectors share one reading of the weights
//     multiple, least_columns     which numbers of columns it can do
//     prepare(m, x, begin, end)   takes in a panel of x; then begin() and end() are what it reads
//     add(tile, sums)             adds to a vector of sums for each row and each x
//     unit                        what those are still to be multiplied by
//     applies_scales, scale_reach whether it does, and how many it reads at once
//
// Each row has sums of its own, taken in the same order wherever it is in a tile.
#pragma once

#include "byte_sums.hpp"
#include "dispatch.hpp"
#include "float_sums.hpp"
#include "preconditions.hpp"
#include "scalar.hpp"
#include "tiles.hpp"

#include <cstddef>

namespace fewbits {
namespace linalg {

enum class products {
  exact, ///< The true weights, times x as it is.
  int8,  ///< Where it is faster, x is rounded to 8 bits with a scale for each 32 elements.
};

} // namespace linalg

namespace detail {

/// How many vectors share one decoding of the weights.
inline constexpr std::size_t group_size = 4;

template <class Sums, class Matrix, std::size_t Batch>
struct panel_product {
  static constexpr std::size_t rows = Sums::rows;

  Matrix m;
  const Sums* groups;
  float* y;

  /// The range is of groups.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    tile_walk<Ops, Matrix, rows> tiles(m, groups->begin(), groups->end(), Sums::scale_reach,
                                       /*revisits=*/Batch != 1);
    const float unit = Sums::unit * tiles.unit();
    while (tiles.next_band()) {
      for (std::size_t g = begin; g != end; ++g) {
        for (std::size_t row = tiles.band_begin(); row != tiles.band_end(); ++row) {
          add_tile<Ops>(tiles.at(row), unit, g, row, tiles.spacing());
        }
      }
    }
  }

private:
  template <class Ops>
  FEWBITS_INLINE void add_tile(const tile<Matrix, rows>& t, float unit, std::size_t group,
                               std::size_t row, std::size_t spacing) const noexcept {
    using V = reals<typename Ops::isa>;
    V sums[rows][Batch];
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r) {
      FEWBITS_UNROLL
      for (V& sum : sums[r]) sum = 0;
    }
    groups[group].add(t, sums);

    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r) {
      const bool scales_row = Matrix::is_scaled && !Sums::applies_scales;
      const V factor = Ops::isa::splat(scales_row ? unit * *t.scales[r] : unit);
      FEWBITS_UNROLL
      for (V& sum : sums[r]) sum = sum * factor;
    }
    float totals[rows][Batch];
    if constexpr (Batch == 1) {
      Ops::totals(sums[0][0], sums[1][0], sums[2][0], sums[3][0], &totals[0][0]);
    } else {
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != rows; ++r) {
        Ops::totals(sums[r][0], sums[r][1], sums[r][2], sums[r][3], totals[r]);
      }
    }
    float* const out = y + group * Batch * m.rows;
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r, row += spacing) {
      if (row >= m.rows) break;
      FEWBITS_UNROLL
      for (std::size_t b = 0; b != Batch; ++b) out[b * m.rows + row] += totals[r][b];
    }
  }
};

/// Adds to y the product of as many columns as Sums can do, and returns their number.
template <class Ops, class Sums, std::size_t Batch, class Matrix>
static std::size_t add_panels(const Matrix& m, const float* x, float* y,
                              std::size_t group_count) noexcept {
  const std::size_t columns = m.columns - m.columns % Sums::multiple;
  if (columns < Sums::least_columns) return 0;
  Sums groups[Sums::groups];
  for (std::size_t first = 0; first < group_count; first += Sums::groups) {
    const std::size_t count = smaller(Sums::groups, group_count - first);
    for (std::size_t begin = 0; begin < columns; begin += widest_panel) {
      const std::size_t end = smaller(begin + widest_panel, columns);
      for (std::size_t g = 0; g != count; ++g) {
        groups[g].prepare(m, x + (first + g) * Batch * m.columns, begin, end);
      }
      Ops::run(panel_product<Sums, Matrix, Batch>{m, groups, y + first * Batch * m.rows}, 0, count);
    }
  }
  return columns;
}

/// The same, with the fastest sums that the processor has and P allows.
template <linalg::products P, std::size_t Batch, class Matrix>
static std::size_t add_vector_product(const Matrix& m, const float* x, float* y,
                                      std::size_t groups) noexcept {
  if (!suits_vectors(m)) return 0;
  if constexpr (P == linalg::products::int8 && has_integer_weights<Matrix>) {
    const std::size_t done = with_byte_operations([&](auto operations) {
      using Ops = decltype(operations);
      return add_panels<Ops, byte_sums<Ops, Matrix, Batch>, Batch>(m, x, y, groups);
    });
    if (done != 0) return done;
  }
  return with_float_operations([&](auto operations) {
    return with_blocks_or_not(m, [&](auto in_blocks) {
      using Ops = decltype(operations);
      return add_panels<Ops, float_sums<Ops, Matrix, Batch, decltype(in_blocks)::value>, Batch>(
          m, x, y, groups);
    });
  });
}

template <linalg::products P, std::size_t Batch, class Matrix>
static void multiply(const Matrix& m, const float* x, float* y, std::size_t groups) noexcept {
  clear(y, groups * Batch * m.rows);
  const std::size_t done = add_vector_product<P, Batch>(m, x, y, groups);
  for (std::size_t b = 0; b != groups * Batch; ++b) {
    add_scalar_product(m, done, x + b * m.columns, y + b * m.rows);
  }
}

template <linalg::products P, class Matrix>
static void multiply_batch(const Matrix& m, const float* x, float* y, std::size_t batch) noexcept {
  const std::size_t grouped = batch - batch % group_size;
  multiply<P, group_size>(m, x, y, grouped / group_size);
  for (std::size_t b = grouped; b != batch; ++b) {
    multiply<P, 1>(m, x + b * m.columns, y + b * m.rows, 1);
  }
}

} // namespace detail

namespace linalg {

/// y = W x, where x has `w.columns()` elements and y `w.rows()`.
template <products P = products::exact, class View>
static void matvec(const View& w, const float* x, float* y) noexcept {
  detail::check_product(stored_in(w), x, w.columns(), y, w.rows());
  detail::multiply<P, 1>(stored_in(w), x, y, 1);
}

/// `matvec` for each of `batch` rows of x, giving a row of y. It is fastest at multiples of 4.
template <products P = products::exact, class View>
static void matmul(const View& w, const float* x, float* y, std::size_t batch) noexcept {
  using namespace detail;
  check_product(stored_in(w), x, batch * w.columns(), y, batch * w.rows());
  multiply_batch<P>(stored_in(w), x, y, batch);
}

} // namespace linalg
} // namespace fewbits
