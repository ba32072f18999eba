// Copies a tile of a matrix from one layout to another, without looking at its values.
#pragma once

#include "elements.hpp"
#include "lanes.hpp"

#include <cstddef>
#include <utility>

// Interleaving 16 bytes is one instruction on all of these, so it needs no choice at run time.
#if defined(__has_builtin) && !defined(__CUDACC__) &&                                              \
    (defined(__SSE2__) || defined(__ARM_NEON) || defined(__VSX__) || defined(__wasm_simd128__))
#if __has_builtin(__builtin_shufflevector)
#define FEWBITS_HAS_SHUFFLE
#define FEWBITS_UNROLL_SQUARE _Pragma("GCC unroll 16")
#endif
#endif

namespace fewbits::detail {

/// Where the elements of a matrix lie. Byte is char or const char.
template <class Byte>
struct placement {
  Byte* first;
  std::ptrdiff_t down;  ///< The bytes from a row to the next.
  std::ptrdiff_t along; ///< The same for columns.

  FEWBITS_INLINE Byte* at(std::size_t row, std::size_t column) const noexcept {
    return first + (std::ptrdiff_t(row) * down + std::ptrdiff_t(column) * along);
  }
  FEWBITS_INLINE placement from(std::size_t row, std::size_t column) const noexcept {
    return {at(row, column), down, along};
  }
  FEWBITS_INLINE placement transposed() const noexcept { return {first, along, down}; }
  FEWBITS_INLINE placement<const char> for_reading() const noexcept { return {first, down, along}; }
};

using source_placement = placement<const char>;
using target_placement = placement<char>;

template <class Bits>
static void copy_each(source_placement source, target_placement target, std::size_t rows,
                      std::size_t columns) noexcept {
  for (std::size_t row = 0; row != rows; ++row) {
    FEWBITS_UNROLL
    for (std::size_t column = 0; column != columns; ++column) {
      store(target.at(row, column), 0, load<Bits>(source.at(row, column), 0));
    }
  }
}

#ifdef FEWBITS_HAS_SHUFFLE
/// a[First], b[First], a[First + 1], b[First + 1] and so on.
template <std::size_t First, class Vector, std::size_t... Lane>
FEWBITS_INLINE Vector interleave(Vector a, Vector b, std::index_sequence<Lane...>) noexcept {
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * sizeof...(Lane))...);
}

/// Copies a square, whose rows are vectors in the source and whose columns are in the target.
///
/// Write an element's place as the bits of its vector's number, then those of its lane. One round
/// of interleaving rotates them all left by one, so that half a turn swaps the two numbers.
template <class Bits>
FEWBITS_INLINE void transpose_square(source_placement source, target_placement target) noexcept {
  using vector __attribute__((vector_size(16))) = Bits;
  constexpr std::size_t side = sizeof(vector) / sizeof(Bits), half = side / 2;
  constexpr std::make_index_sequence<side> each_lane;
  vector now[side], next[side];
  FEWBITS_UNROLL_SQUARE
  for (std::size_t i = 0; i != side; ++i) __builtin_memcpy(&now[i], source.at(i, 0), 16);
  FEWBITS_UNROLL_SQUARE
  for (std::size_t turned = 1; turned < side; turned *= 2) {
    FEWBITS_UNROLL_SQUARE
    for (std::size_t i = 0; i != half; ++i) {
      next[2 * i] = interleave<0>(now[i], now[half + i], each_lane);
      next[2 * i + 1] = interleave<half>(now[i], now[half + i], each_lane);
    }
    FEWBITS_UNROLL_SQUARE
    for (std::size_t i = 0; i != side; ++i) now[i] = next[i];
  }
  FEWBITS_UNROLL_SQUARE
  for (std::size_t i = 0; i != side; ++i) __builtin_memcpy(target.at(0, i), &now[i], 16);
}

/// The source has adjacent elements in its rows, and the target in its columns.
template <class Bits>
static void transpose(source_placement source, target_placement target, std::size_t rows,
                      std::size_t columns) noexcept {
  constexpr std::size_t side = 16 / sizeof(Bits);
  source.along = target.down = sizeof(Bits);
  // The last square of a row or a column may overlap the one before.
  for (std::size_t column = 0; column < columns; column += side) {
    const std::size_t left = smaller(column, columns - side);
    for (std::size_t row = 0; row < rows; row += side) {
      const std::size_t top = smaller(row, rows - side);
      transpose_square<Bits>(source.from(top, left), target.from(top, left));
    }
  }
}
#endif

template <class Bits>
static void copy_tile(source_placement source, target_placement target, std::size_t rows,
                      std::size_t columns) noexcept {
#ifdef FEWBITS_HAS_SHUFFLE
  constexpr std::ptrdiff_t adjacent = sizeof(Bits);
  if (smaller(rows, columns) * sizeof(Bits) >= 16) {
    if (source.along == adjacent && target.down == adjacent) {
      return transpose<Bits>(source, target, rows, columns);
    }
    if (source.down == adjacent && target.along == adjacent) {
      return transpose<Bits>(source.transposed(), target.transposed(), columns, rows);
    }
  }
#endif
  copy_each<Bits>(source, target, rows, columns);
}

using tile_copier = void (*)(source_placement, target_placement, std::size_t rows,
                             std::size_t columns) noexcept;

} // namespace fewbits::detail

#undef FEWBITS_HAS_SHUFFLE
#undef FEWBITS_UNROLL_SQUARE
