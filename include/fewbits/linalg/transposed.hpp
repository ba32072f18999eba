// A matrix's transpose times a vector: the sum of the rows, each times an element of x.
#pragma once

#include "dispatch.hpp"
#include "scalar.hpp"
#include "tiles.hpp"

#include <cstddef>

namespace fewbits::detail {

template <class Matrix, bool InBlocks>
struct transposed_product {
  Matrix m;
  const float* x;
  float* y;

  /// The range is a strip.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    const std::size_t most = m.rows - m.rows % 4;
    add_rows<Ops, 4>(0, most, begin, end);
    add_rows<Ops, 1>(most, m.rows - most, begin, end);
  }

private:
  template <class Ops, std::size_t Rows>
  FEWBITS_INLINE void add_rows(std::size_t first, std::size_t count, std::size_t begin,
                               std::size_t end) const noexcept {
    tile_walk<Ops, Matrix, Rows> tiles(m.slice(first, count), begin, end);
    while (tiles.next_band()) {
      for (std::size_t row = tiles.band_begin(); row != tiles.band_end(); ++row) {
        add_tile(tiles, row, x + first + row, begin, end);
      }
    }
  }

  template <class Ops, std::size_t Rows>
  FEWBITS_INLINE void add_tile(const tile_walk<Ops, Matrix, Rows>& tiles, std::size_t row,
                               const float* xs, std::size_t begin, std::size_t end) const noexcept {
    using Isa = typename Ops::isa;
    using V = reals<Isa>;
    const tile<Matrix, Rows> t = tiles.at(row);
    const float unit = unit_of<Ops, typename Matrix::element> * tiles.unit();
    V factors[Rows];
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != Rows; ++r) {
      factors[r] = Isa::splat(xs[r * tiles.spacing()] *
                              (Matrix::is_scaled && !InBlocks ? unit * *t.scales[r] : unit));
    }
    for (std::size_t column = begin; column != end; column += Isa::step) {
      t.template read_ahead<Isa::step, InBlocks>(column);
      V first = V::load(y + column), second = V::load(y + column + V::size);
      if constexpr (Matrix::is_packed) {
        first = Ops::nibble_order(first);
        second = Ops::nibble_order(second);
      }
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != Rows; ++r) {
        const floats<Isa> w = t.template weights<Ops, InBlocks>(r, column);
        first = Ops::multiply_add(w.first, factors[r], first);
        second = Ops::multiply_add(w.second, factors[r], second);
      }
      (Matrix::is_packed ? Ops::natural_order(first) : first).store(y + column);
      (Matrix::is_packed ? Ops::natural_order(second) : second).store(y + column + V::size);
    }
  }
};

template <class Matrix>
static void add_transposed_product(const Matrix& m, const float* x, float* y) noexcept {
  std::size_t done = 0;
  const auto in_vectors = [&](auto operations) {
    done = with_blocks_or_not(m, [&](auto in_blocks) {
      using Ops = decltype(operations);
      const transposed_product<Matrix, decltype(in_blocks)::value> job{m, x, y};
      const std::size_t columns = m.columns - m.columns % Ops::isa::step;
      for (std::size_t begin = 0; begin < columns; begin += widest_strip) {
        Ops::run(job, begin, smaller(begin + widest_strip, columns));
      }
      return columns;
    });
  };
  if (suits_vectors(m)) with_float_operations(in_vectors);
  add_scalar_transposed(m, done, x, y);
}

} // namespace fewbits::detail
