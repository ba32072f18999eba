// Some columns of x, rounded to 8 bits in blocks of 32, as the kernels for bytes meet them.
//
// A register's lanes are blocks here, so finding a block's scale takes no step across lanes.
#pragma once

#include "../scaled/arrays.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

inline constexpr std::size_t x_block = 32;

/// A word holds PerWord elements: 4 bytes, or 2 shorts.
template <std::size_t PerWord>
struct alignas(64) rounded_columns {
  static constexpr std::size_t blocks = 16, count = blocks * x_block;
  static constexpr std::size_t per_word = PerWord;
  static constexpr std::size_t words_in_half = x_block / 2 / per_word;

  std::uint32_t values[2 * words_in_half][blocks];
  /// What takes off the weights' offset: for each half of a block, or in the first for both.
  /// For weights with minimums it is a float instead: minus the sum of the rounded values.
  std::uint32_t starts[2][blocks];
  float scales[blocks];
};

/// With Split, each two words hold the even and then the odd ones of their elements.
template <std::size_t PerWord, bool Split>
struct column_rounding {
  using record = rounded_columns<PerWord>;

  const float* x;
  record* target;
  std::uint32_t offset = 0; ///< Of the weights.
  bool in_halves = false;   ///< Whether a block's halves have weights with different scales.
  bool in_shorts = false;   ///< Whether the products are added in two halves of 16 bits.
  bool for_minimums = false;

  /// The range is of columns, from the record's first.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t, std::size_t count) const noexcept {
    constexpr std::size_t step = words<typename Ops::isa>::size * x_block;
    float padded[step];
    for (std::size_t first = 0; first < count; first += step) {
      const float* source = x + first;
      if (count - first < step) {
        clear(padded, step);
        copy_bytes(source, padded, (count - first) * sizeof(float));
        source = padded;
      }
      round<Ops>(source, first / x_block);
    }
  }

private:
  template <class Ops>
  FEWBITS_INLINE void round(const float* source, std::size_t block) const noexcept {
    using Isa = typename Ops::isa;
    using V = words<Isa>;
    V elements[x_block / 4][4], largest = 0;
    for (std::size_t i = 0; i != x_block / 4; ++i) {
      Ops::columns(reinterpret_cast<const std::uint8_t*>(source + 4 * i), 4 * x_block, elements[i]);
      FEWBITS_UNROLL
      for (const V& one : elements[i]) largest = max(largest, one & float_magnitude);
    }
    V scale = max(Isa::divide(largest, V(code_of(127.0F))), exponent_step(1));
    scale = if_equal(largest, 0, code_of(1.0F), scale);
    scale = if_greater(float_infinity, largest, scale, float_nan);
    scale.store(target->scales + block);

    constexpr std::size_t per_word = record::per_word, bits = 32 / per_word;
    constexpr std::uint32_t zero = code_of(0x1.8p23F); // Near it, a float's last bit is worth 1.
    V sums[2] = {0, 0}; // Of the first two bytes of each word, and of the last two.
    for (std::size_t word = 0; word != 2 * record::words_in_half; ++word) {
      const std::size_t first = Split ? word / 2 * 2 * per_word + word % 2 : word * per_word;
      V packed = 0;
      FEWBITS_UNROLL
      for (std::size_t i = 0; i != per_word; ++i) {
        const std::size_t at = first + (Split ? 2 * i : i);
        const V steps = Isa::divide(elements[at / 4][at % 4], scale);
        const V integer = Isa::subtract(steps, V(zero | float_sign)) - zero;
        packed = packed | (integer & ((1U << bits) - 1)) << int(i * bits);
        sums[i / 2] = sums[i / 2] - integer;
      }
      packed.store(target->values[word] + block);
      if ((word + 1) % record::words_in_half != 0) continue;
      V start = in_shorts ? ((sums[0] * offset) & 0xffff) | (sums[1] * offset) << 16
                          : (sums[0] + sums[1]) * offset;
      if (for_minimums) start = Isa::multiply(Isa::int_to_float(sums[0] + sums[1]), scale);
      start.store(target->starts[in_halves ? word / record::words_in_half : 0] + block);
      if (in_halves) sums[0] = sums[1] = 0;
    }
  }
};

} // namespace fewbits::detail
