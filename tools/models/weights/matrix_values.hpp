// Reads a matrix in tiles of floats, whether it is stored by rows or by columns.
#pragma once

#include "../support/pieces.hpp"
#include "shape.hpp"
#include "typed_payload.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace fewbits::rewriter::detail {

struct matrix_values {
  /// Tiles start at multiples of this column, so none cuts a block whose size divides it.
  static constexpr std::size_t tile_alignment = 256;
  /// The most that a tile has. So many stay in a core's first cache.
  static constexpr std::size_t tile_elements = 8192;

  typed_payload stored;
  std::size_t rows, columns;
  bool is_transposed; ///< What is stored is [columns, rows].

  [[nodiscard]] matrix_values transposed() const { return {stored, columns, rows, !is_transposed}; }

  /// How many rows to give a thread at a time, which is an even number. Rows that are stored as
  /// columns take a read for each of their elements, so they come in greater numbers.
  [[nodiscard]] std::size_t rows_per_piece() const {
    constexpr std::size_t most_elements = 4U << 20, most_rows = 1024; // if it is transposed
    const std::size_t fitting = is_transposed ? std::min(most_elements / columns, most_rows)
                                              : payload::usual_grain / columns;
    return std::max<std::size_t>(fitting / 2 * 2, 2);
  }

  /// Covers some rows with calls of visit(rectangle, its values). They are extended with zeros to
  /// `width` columns, which must not need a tile more.
  template <class Visit>
  void for_each_tile(std::size_t first_row, std::size_t count, std::size_t width,
                     const Visit& visit) const {
    const std::size_t step = std::min(width, is_transposed ? tile_alignment : tile_elements);
    const scratch<float> strip(is_transposed ? step * count : 0);
    const scratch<float> tile(tile_elements);
    for (std::size_t column = 0; column < width; column += step) {
      const std::size_t length = std::min(step, width - column);
      const std::size_t filled = std::min(length, columns - column);
      if (is_transposed) read_stored({column, filled, first_row, count}, strip.data(), count);
      for (std::size_t row = 0; row < count; row += tile_elements / step) {
        const std::size_t height = std::min(tile_elements / step, count - row);
        if (filled != length) std::fill_n(tile.data(), height * length, 0.0F);
        if (is_transposed) {
          convert_strided(strip.data() + row, {1, count}, tile.data(), {length, 1}, height, filled);
        } else {
          read_stored({first_row + row, height, column, filled}, tile.data(), length);
        }
        visit(rectangle{first_row + row, height, column, length}, tile.data());
      }
    }
  }

private:
  /// Reads a rectangle of what is stored, into rows that start `stride` floats apart.
  void read_stored(const rectangle& part, float* target, std::size_t stride) const {
    const std::size_t stored_columns = is_transposed ? rows : columns;
    const bool is_one_run = part.columns == stored_columns && stride == stored_columns;
    const std::size_t length = part.columns * (is_one_run ? part.rows : 1);
    const payload floats = converted_payload(stored, dtype::float32);
    for (std::size_t run = 0; run < (is_one_run ? 1 : part.rows); ++run) {
      const std::uint64_t first = (part.first_row + run) * stored_columns + part.first_column;
      floats.read(first * sizeof(float), length * sizeof(float),
                  reinterpret_cast<char*>(target + run * stride));
    }
  }
};

/// Whether two matrices of one shape hold the same values.
inline bool are_equal(const matrix_values& a, const matrix_values& b, const work_options& work) {
  const std::size_t columns = a.columns;
  const std::size_t step = std::max<std::size_t>(payload::usual_grain / columns, 1);
  std::atomic<bool> differs = false;
  const auto compare = [&](const piece& part) {
    if (differs) return;
    const std::size_t first = part.offset / columns;
    const scratch<float> held(part.size);
    const auto place_of = [&](const rectangle& tile, std::size_t row) {
      return held.data() + (tile.first_row + row - first) * columns + tile.first_column;
    };
    a.for_each_tile(first, part.size / columns, columns, [&](const rectangle& tile, float* values) {
      for (std::size_t row = 0; row < tile.rows; ++row) {
        std::copy_n(values + row * tile.columns, tile.columns, place_of(tile, row));
      }
    });
    b.for_each_tile(first, part.size / columns, columns, [&](const rectangle& tile, float* values) {
      for (std::size_t row = 0; row < tile.rows; ++row) {
        const std::size_t bytes = tile.columns * sizeof(float);
        if (std::memcmp(values + row * tile.columns, place_of(tile, row), bytes) != 0) {
          differs = true;
        }
      }
    });
  };
  for_each_piece({{a.rows * columns, step * columns}}, "comparing", work, compare);
  return !differs;
}

} // namespace fewbits::rewriter::detail
