// The sums of `products::int8` in a fused kernel.
//
// A step takes one vector of weights. Each word of it holds 4 or 8 neighbours, which share their
// scales, so the word's products are added as integers, and then scaled as one float.
#pragma once

#include "integer_weights.hpp"
#include "options.hpp"
#include "rounded_columns.hpp"
#include "tiles.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// One strip of `Batch` vectors x, rounded. fused.hpp has the interface.
template <class Ops, class Matrix, std::size_t Batch>
class byte_sums {
  using Isa = typename Ops::isa;
  using V = words<Isa>;
  using integers = integer_weights<Ops, typename Matrix::element, Matrix::is_packed>;
  using record = rounded_columns<4>;

  /// A byte's low and high nibbles meet x's even and odd elements, which are kept apart.
  static constexpr std::size_t planes = Matrix::is_packed ? 2 : 1;
  static constexpr std::size_t per_word = 4 * planes, step = per_word * V::size;

public:
  static constexpr std::size_t multiple = x_block, least_columns = larger(step, x_block);
  static constexpr std::size_t rows = Batch == 1 ? 4 : 2, batch = Batch;
  static constexpr std::size_t scale_reach = Ops::spread_reach;
  static constexpr bool applies_scales = true;
  static constexpr float unit = 1.0F / integers::factor;

  /// If the strip is not a whole number of steps, the last one starts early, and x counts as zero
  /// in the columns that have been done. So does a vector that the batch lacks.
  void prepare(const Matrix& m, const batch_of_vectors& all, std::size_t begin,
               std::size_t end) noexcept {
    begin_ = begin;
    end_ = end;
    const int shift = granule_shift(m.block);
    for (std::size_t word = 0; word != V::size; ++word) {
      const std::size_t last = end - step, column = word * per_word;
      places_[0][word] = static_cast<std::uint32_t>(column >> shift);
      places_[1][word] = static_cast<std::uint32_t>(((last + column) >> shift) - (last >> shift));
    }
    const std::size_t count = run_count(end - begin, step);
    for (std::size_t b = 0; b != Batch; ++b) {
      for (std::size_t at = b < all.count ? count - 1 : 0; at != count; ++at) steps_[at][b] = {};
      if (b < all.count) take(all.x + b * all.x_stride + begin, end - begin, b);
    }
    Ops::run(starts{steps_}, 0, count);
  }

  FEWBITS_INLINE std::size_t begin() const noexcept { return smaller(begin_, end_ - step); }
  FEWBITS_INLINE std::size_t end() const noexcept { return end_; }

  FEWBITS_INLINE void add(const tile<Matrix, rows>& t,
                          reals<Isa> (&sums)[rows][Batch]) const noexcept {
    const auto* x = steps_;
    const V places = V::load(places_[0]);
    std::size_t column = begin_;
    for (; column + step <= end_; column += step) add_step(t, column, *x++, places, sums);
    if (column != end_) add_step(t, end_ - step, *x, V::load(places_[1]), sums);
  }

private:
  struct alignas(V::size * 4) rounded_step {
    std::uint32_t values[planes][V::size];
    std::uint32_t start[V::size]; ///< Takes off what the weights' offset adds.
    float scales[V::size];
  };

  void take(const float* x, std::size_t count, std::size_t b) noexcept {
    const std::size_t in_whole_steps = count - count % step;
    for (std::size_t first = 0; first < count; first += record::count) {
      const std::size_t some = smaller(record::count, count - first);
      record rounded;
      Ops::float_operations::run(column_rounding<4, Matrix::is_packed>{x + first, &rounded}, 0,
                                 some);
      for (std::size_t block = 0; block != some / x_block; ++block) {
        const std::size_t column = first + block * x_block;
        const std::size_t place = column + (column < in_whole_steps ? 0 : step - count % step);
        FEWBITS_UNROLL
        for (std::size_t word = 0; word != x_block / per_word; ++word) {
          // A step has whole blocks, or else is a part of one.
          rounded_step& to = steps_[place / step + word / V::size][b];
          const std::size_t lane = place % step / per_word + word % V::size;
          to.values[0][lane] = rounded.values[word * planes][block];
          to.values[planes - 1][lane] = rounded.values[word * planes + planes - 1][block];
          to.scales[lane] = rounded.scales[block];
        }
      }
    }
  }

  FEWBITS_INLINE static V dot(const V& start, const integers& w, const rounded_step& x) noexcept {
    const auto low = shorts<Isa>::load(x.values[0]), high = shorts<Isa>::load(x.values[planes - 1]);
    return planes == 1 ? Ops::dot(start, w.low, low) : Ops::dot(start, w.low, low, w.high, high);
  }

  struct starts {
    rounded_step (*steps)[Batch];

    template <class>
    FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
      const integers zeros{integers::offset * 0x0101, integers::offset * 0x0101};
      for (std::size_t at = begin; at != end && integers::offset != 0; ++at) {
        for (rounded_step& x : steps[at]) (V(0) - dot(0, zeros, x)).store(x.start);
      }
    }
  };

  FEWBITS_INLINE static void add_step(const tile<Matrix, rows>& t, std::size_t column,
                                      const rounded_step (&xs)[Batch], const V& places,
                                      reals<Isa> (&sums)[rows][Batch]) noexcept {
    t.template read_ahead<step, true>(column);
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r) {
      const integers w = integers::from(shorts<Isa>::load(t.bytes(r, column)));
      const V scales = Ops::spread(t.scale(r, column), places);
      FEWBITS_UNROLL
      for (std::size_t b = 0; b != Batch; ++b) {
        const rounded_step& x = xs[b];
        const V sum = dot(integers::offset == 0 ? V(0) : V::load(x.start), w, x);
        const V product = Isa::multiply(Isa::int_to_float(sum), V::load(x.scales));
        sums[r][b] = Ops::multiply_add(product, scales, sums[r][b]);
      }
    }
  }

  rounded_step steps_[widest_strip / step][Batch];
  std::uint32_t places_[2][V::size]; ///< Of each word's scale: in a step, and in an early last one.
  std::size_t begin_ = 0, end_ = 0;
};

} // namespace fewbits::detail
