// The sums of `products::int8`: x is rounded to 8 bits in blocks of 32, and multiplied by integer
// weights. Twice a float4 value is an integer too.
//
// A step takes one vector of weights. Each word of it holds 4 or 8 neighbours, which share their
// scales, so the word's products are added as integers, and then scaled as one float.
#pragma once

#include "../scaled/quantize.hpp"
#include "tiles.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

template <class Matrix>
inline constexpr bool has_integer_weights =
    Matrix::is_packed || is_integer<typename Matrix::element>;

/// Each code's value times `factor`, plus `offset`.
template <class Element>
struct integer_table {
  std::uint8_t of[16] = {};

  constexpr integer_table(int factor, int offset) noexcept {
    for (std::size_t code = 0; code != 16; ++code) {
      const auto value = static_cast<int>(values_of<Element>.of[code] * static_cast<float>(factor));
      of[code] = static_cast<std::uint8_t>(value + offset);
    }
  }
};

/// One panel of `Batch` vectors x, rounded. multiply.hpp has the interface.
template <class Ops, class Matrix, std::size_t Batch>
class byte_sums {
  using Isa = typename Ops::isa;
  using V = words<Isa>;
  using element = typename Matrix::element;

  /// A byte's low and high nibbles meet x's even and odd elements, which are kept apart.
  static constexpr std::size_t planes = Matrix::is_packed ? 2 : 1;
  static constexpr std::size_t per_word = 4 * planes, step = per_word * V::size;
  static constexpr std::size_t x_block = 32;

  // A weight is multiplied as weight * factor + offset. The factor makes it an integer, and the
  // offset makes it unsigned where the instruction needs that: int4 is at least -8, and twice a
  // float4 at least -12.
  static constexpr int factor = is_integer<element> ? 1 : 2;
  static constexpr int nibble_offset = Ops::wants_unsigned ? (is_integer<element> ? 8 : 12) : 0;
  static constexpr int offset = Matrix::is_packed ? nibble_offset : Ops::byte_offset;

public:
  static constexpr std::size_t multiple = x_block, least_columns = larger(step, x_block);
  static constexpr std::size_t groups = 1; ///< Each takes up to 48 KiB of stack.
  static constexpr std::size_t rows = Batch == 1 ? 4 : 2;
  static constexpr std::size_t scale_reach = Ops::spread_reach;
  static constexpr bool applies_scales = true;
  static constexpr float unit = 1.0F / factor;

  /// If the panel is not a whole number of steps, the last one starts early, and x counts as zero
  /// in the columns that have been done.
  void prepare(const Matrix& m, const float* x, std::size_t begin, std::size_t end) noexcept {
    begin_ = begin;
    end_ = end;
    const std::size_t count = end - begin, whole = count - count % step;
    const int shift = granule_shift(m.block);
    for (std::size_t word = 0; word != V::size; ++word) {
      const std::size_t last = end - step, column = word * per_word;
      places_[0][word] = static_cast<std::uint32_t>(column >> shift);
      places_[1][word] = static_cast<std::uint32_t>(((last + column) >> shift) - (last >> shift));
    }
    for (std::size_t b = 0; b != Batch; ++b) {
      std::int8_t values[widest_panel + step];
      float scales[widest_panel / x_block];
      quantize(x + b * m.columns + begin, values, scales,
               grouping::per_block(1, count, 1, x_block));
      for (std::size_t at = 0; at != whole; at += step) {
        steps_[at / step][b].fill(values + at, scales, at, 0);
      }
      if (whole == count) continue;
      const std::size_t done = step - (count - whole);
      for (std::size_t i = step; i-- != 0;) {
        values[whole + i] = i < done ? 0 : values[whole + i - done];
      }
      steps_[whole / step][b].fill(values + whole, scales, whole, done);
    }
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
    std::int8_t values[planes][4 * V::size];
    std::int32_t start[V::size]; ///< Takes off what the weights' offset adds.
    float scales[V::size];

    /// Past its `zeros`, the step holds the panel's x from `first` on.
    void fill(const std::int8_t* __restrict x, const float* x_scales, std::size_t first,
              std::size_t zeros) noexcept {
      for (std::size_t i = 0; i != step / planes; ++i) {
        for (std::size_t plane = 0; plane != planes; ++plane) {
          values[plane][i] = x[i * planes + plane];
        }
      }
      for (std::size_t word = 0; word != V::size; ++word) {
        int sum = 0;
        for (std::size_t i = 0; i != per_word; ++i) sum += x[word * per_word + i];
        start[word] = -offset * sum;
        scales[word] = x_scales[(first + larger(word * per_word, zeros) - zeros) / x_block];
      }
    }
  };

  struct integers {
    shorts<Isa> low, high;
  };

  FEWBITS_INLINE static integers integers_at(const std::uint8_t* source) noexcept {
    const auto bytes = shorts<Isa>::load(source);
    // Flipping an integer's top bit adds or takes off half its range.
    constexpr int flip = offset ^ bias_of<element>;
    if constexpr (!Matrix::is_packed) {
      return {bytes ^ (flip * 0x0101), 0};
    } else if constexpr (offset == 8) {
      const auto flipped = bytes ^ (flip * 0x1111);
      return {flipped & 0x0f0f, (flipped >> 4) & 0x0f0f};
    } else {
      static constexpr integer_table<element> table(factor, offset);
      return {Isa::look_up(table.of, bytes & 0x0f0f),
              Isa::look_up(table.of, (bytes >> 4) & 0x0f0f)};
    }
  }

  FEWBITS_INLINE static void add_step(const tile<Matrix, rows>& t, std::size_t column,
                                      const rounded_step (&xs)[Batch], const V& places,
                                      reals<Isa> (&sums)[rows][Batch]) noexcept {
    t.template read_ahead<step, true>(column);
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != rows; ++r) {
      const integers w = integers_at(t.bytes(r, column));
      const V scales = Ops::spread(t.scale(r, column), places);
      FEWBITS_UNROLL
      for (std::size_t b = 0; b != Batch; ++b) {
        const rounded_step& x = xs[b];
        const V start = offset == 0 ? V(0) : V::load(x.start);
        const auto low = shorts<Isa>::load(x.values[0]);
        const auto high = shorts<Isa>::load(x.values[planes - 1]);
        const V sum =
            planes == 1 ? Ops::dot(start, w.low, low) : Ops::dot(start, w.low, low, w.high, high);
        const V product = Isa::multiply(Isa::int_to_float(sum), V::load(x.scales));
        sums[r][b] = Ops::multiply_add(product, scales, sums[r][b]);
      }
    }
  }

  rounded_step steps_[widest_panel / step][Batch];
  std::uint32_t places_[2][V::size]; ///< Of each word's scale: in a step, and in an early last one.
  std::size_t begin_ = 0, end_ = 0;
};

} // namespace fewbits::detail
