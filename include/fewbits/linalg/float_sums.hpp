// The sums of `products::exact`: weights are decoded to float, and multiplied by x as it is.
#pragma once

#include "tiles.hpp"

#include <cstddef>

namespace fewbits::detail {

/// One panel of `Batch` vectors x, which lie `stride` apart. multiply.hpp has the interface.
template <class Ops, class Matrix, std::size_t Batch, bool InBlocks>
class float_sums {
  using Isa = typename Ops::isa;
  using V = reals<Isa>;

public:
  static constexpr std::size_t multiple = Isa::step, least_columns = Isa::step;
  static constexpr std::size_t groups = Batch == 1 ? 1 : 4;
  static constexpr std::size_t rows = Batch == 1 ? 4 : Ops::rows_in_batch;
  static constexpr std::size_t scale_reach = 1;
  static constexpr bool applies_scales = InBlocks;
  static constexpr float unit = unit_of<Ops, typename Matrix::element>;

  void prepare(const Matrix& m, const float* x, std::size_t begin, std::size_t end) noexcept {
    x_ = x;
    stride_ = m.columns;
    begin_ = begin;
    end_ = end;
  }

  FEWBITS_INLINE std::size_t begin() const noexcept { return begin_; }
  FEWBITS_INLINE std::size_t end() const noexcept { return end_; }

  FEWBITS_INLINE void add(const tile<Matrix, rows>& t, V (&sums)[rows][Batch]) const noexcept {
    // A lone vector has too few sums to hide an addition's latency, so each row gets a second.
    V seconds[rows];
    FEWBITS_UNROLL
    for (V& sum : seconds) sum = 0;

    for (std::size_t column = begin_; column != end_; column += Isa::step) {
      t.template read_ahead<Isa::step, InBlocks>(column);
      if constexpr (Batch == 1) {
        const V first = x_at(0, column), second = x_at(0, column + V::size);
        FEWBITS_UNROLL
        for (std::size_t r = 0; r != rows; ++r) {
          const floats<Isa> w = t.template weights<Ops, InBlocks>(r, column);
          sums[r][0] = Ops::multiply_add(w.first, first, sums[r][0]);
          seconds[r] = Ops::multiply_add(w.second, second, seconds[r]);
        }
      } else {
        floats<Isa> w[rows];
        FEWBITS_UNROLL
        for (std::size_t r = 0; r != rows; ++r) w[r] = t.template weights<Ops, InBlocks>(r, column);
        FEWBITS_UNROLL
        for (std::size_t k = 0; k != 2 * Batch; ++k) {
          const std::size_t half = k / Batch, b = k % Batch;
          const V x = x_at(b, column + half * V::size);
          FEWBITS_UNROLL
          for (std::size_t r = 0; r != rows; ++r) {
            sums[r][b] = Ops::multiply_add(half == 0 ? w[r].first : w[r].second, x, sums[r][b]);
          }
        }
      }
    }
    if constexpr (Batch == 1) {
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != rows; ++r) sums[r][0] = sums[r][0] + seconds[r];
    }
  }

private:
  FEWBITS_INLINE V x_at(std::size_t vector, std::size_t column) const noexcept {
    const V x = V::load(x_ + vector * stride_ + column);
    return Matrix::is_packed ? Ops::nibble_order(x) : x;
  }

  const float* x_ = nullptr;
  std::size_t stride_ = 0, begin_ = 0, end_ = 0;
};

} // namespace fewbits::detail
