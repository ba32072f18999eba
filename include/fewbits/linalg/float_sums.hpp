// The sums of `products::exact`: weights are decoded to float, and multiplied by x as it is.
#pragma once

#include "options.hpp"
#include "tiles.hpp"

#include <cstddef>

namespace fewbits::detail {

/// One strip of `Batch` vectors x. fused.hpp has the interface.
template <class Ops, class Matrix, std::size_t Batch, bool InBlocks>
class float_sums {
  using Isa = typename Ops::isa;
  using V = reals<Isa>;

public:
  static constexpr std::size_t multiple = Isa::step, least_columns = Isa::step;
  static constexpr std::size_t batch = Batch;
  static constexpr std::size_t rows = Batch == 1 ? 4 : Ops::rows_in_batch;
  static constexpr std::size_t scale_reach = 1;
  static constexpr bool applies_scales = InBlocks;
  static constexpr float unit = unit_of<Ops, typename Matrix::element>;

  /// If there are too few vectors, the last is repeated.
  void prepare(const Matrix&, const batch_of_vectors& all, std::size_t begin,
               std::size_t end) noexcept {
    for (std::size_t b = 0; b != Batch; ++b)
      x_[b] = all.x + smaller(b, all.count - 1) * all.x_stride;
    begin_ = begin;
    end_ = end;
  }

  FEWBITS_INLINE std::size_t begin() const noexcept { return begin_; }
  FEWBITS_INLINE std::size_t end() const noexcept { return end_; }

  FEWBITS_INLINE void add(const tile<Matrix, rows>& t, V (&sums)[rows][Batch]) const noexcept {
    const float* xs[Batch];
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) xs[b] = x_[b];
    // A lone vector has too few sums to hide an addition's latency, so each row gets a second.
    V seconds[rows];
    FEWBITS_UNROLL
    for (V& sum : seconds) sum = 0;

    for (std::size_t column = begin_; column != end_; column += Isa::step) {
      t.template read_ahead<Isa::step, InBlocks>(column);
      if constexpr (Batch == 1) {
        const V first = x_at(xs[0] + column), second = x_at(xs[0] + column + V::size);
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
          const V x = x_at(xs[b] + column + half * V::size);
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
  FEWBITS_INLINE static V x_at(const float* source) noexcept {
    const V x = V::load(source);
    return Matrix::is_packed ? Ops::nibble_order(x) : x;
  }

  const float* x_[Batch] = {};
  std::size_t begin_ = 0, end_ = 0;
};

} // namespace fewbits::detail
