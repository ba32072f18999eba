// Streams the values of a matrix that is stored as elements and scales.
#pragma once

#include "schemes.hpp"
#include "shape.hpp"
#include "typed_payload.hpp"

#include <fewbits/scaled.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace fewbits::rewriter::detail {

/// Turns integers in two's complement into those that count up from the lowest, or back.
inline void flip_top_bits(char* bytes, std::size_t size, const scheme& held) {
  const std::uint64_t tops = held.bits == 4 ? 0x8888'8888'8888'8888 : 0x8080'8080'8080'8080;
  using fewbits::detail::load, fewbits::detail::store;
  for (std::size_t word = 0; word < size / 8; ++word) {
    store(bytes, word, load<std::uint64_t>(bytes, word) ^ tops);
  }
  for (std::size_t at = size / 8 * 8; at < size; ++at) {
    store(bytes, at, static_cast<std::uint8_t>(load<std::uint8_t>(bytes, at) ^ tops));
  }
}

/// A matrix, or a stack of them. A value is its element times (its scale * multiplier / divisor).
struct stored_matrices {
  scheme held;
  std::size_t count = 1;
  tiling tiles{}; ///< Of each matrix.
  payload elements{};
  std::size_t row_bytes = 0; ///< With any padding.
  bool is_offset = false;    ///< Integers count up from the lowest.
  typed_payload scales{};
  float multiplier = 1;
  float divisor = 1;
  bool is_transposed = false; ///< Each matrix stands for its transpose.
};

/// Writes a rectangle of values as rows that start `stride` bytes apart. Rows are counted through
/// the whole stack, and the first column is one at which a tile starts.
inline void decode(const stored_matrices& from, const rectangle& part, char* target, dtype to,
                   std::size_t stride) {
  const tiling& tiles = from.tiles;
  const scratch<char> elements(part.rows * from.row_bytes);
  from.elements.read(part.first_row * from.row_bytes, part.rows * from.row_bytes, elements.data());
  if (from.is_offset) flip_top_bits(elements.data(), part.rows * from.row_bytes, from.held);

  const std::size_t down = scales_down(tiles);
  const std::size_t across = scales_across(tiles);
  // A band is the rows that share one row of scales.
  const auto band_of = [&](std::size_t row) {
    return row / tiles.rows * down + row % tiles.rows / tiles.tile_rows;
  };
  const std::size_t first_band = band_of(part.first_row);
  const std::size_t count = (band_of(part.first_row + part.rows - 1) + 1 - first_band) * across;
  const scratch<float> scales(count);
  converted_payload(from.scales, dtype::float32)
      .read(first_band * across * sizeof(float), count * sizeof(float),
            reinterpret_cast<char*>(scales.data()));
  // Multiplying by a reciprocal would not give the bits that loaders get.
  if (from.multiplier != 1 || from.divisor != 1) {
    std::for_each_n(scales.data(), count,
                    [&from](float& scale) { scale = scale * from.multiplier / from.divisor; });
  }

  scheme with_floats = from.held;
  with_floats.scales = scale_format::float32;
  with_floats.block = 0;
  const char* row_elements = elements.data() + from.held.element_bytes(part.first_column);
  for (std::size_t row = 0; row < part.rows; ++row, row_elements += from.row_bytes) {
    const float* const row_scales = scales.data() + part.first_column / tiles.tile_columns +
                                    (band_of(part.first_row + row) - first_band) * across;
    require_suited(dequantize(row_elements, row_scales, with_floats, target + row * stride, to,
                              grouping::per_block(1, part.columns, 1, tiles.tile_columns)));
  }
}

/// Writes `count` columns of matrix `number` as rows.
inline void decode_columns(const stored_matrices& from, std::size_t number, std::size_t first,
                           std::size_t count, char* target, dtype to) {
  const tiling& tiles = from.tiles;
  constexpr std::size_t rows_at_once = 128;
  const std::size_t skipped = first % tiles.tile_columns;
  const std::size_t stride = skipped + count + 16; // a power of two would thrash the cache
  const scratch<float> strip(rows_at_once * stride);
  std::array<float, rows_at_once> column{};
  for (std::size_t row = 0; row < tiles.rows; row += rows_at_once) {
    const std::size_t rows = std::min(rows_at_once, tiles.rows - row);
    decode(from, {number * tiles.rows + row, rows, first - skipped, skipped + count},
           reinterpret_cast<char*>(strip.data()), dtype::float32, stride * sizeof(float));
    for (std::size_t at = 0; at < count; ++at) {
      for (std::size_t i = 0; i < rows; ++i) column[i] = strip.data()[i * stride + skipped + at];
      fewbits::convert(column.data(), dtype::float32,
                       target + (at * tiles.rows + row) * size_of(to), to, rows);
    }
  }
}

/// Writes whole rows of what the matrices stand for.
inline void decode_rows(const stored_matrices& from, std::size_t first, std::size_t count,
                        char* target, dtype to) {
  const std::size_t columns = from.tiles.columns;
  if (!from.is_transposed) {
    return decode(from, {first, count, 0, columns}, target, to, columns * size_of(to));
  }
  for (std::size_t row = first; row < first + count;) {
    const std::size_t rows = std::min(first + count - row, columns - row % columns);
    decode_columns(from, row / columns, row % columns, rows,
                   target + (row - first) * from.tiles.rows * size_of(to), to);
    row += rows;
  }
}

/// The values, computed in float and then rounded to a type.
inline payload decoded_payload(const std::shared_ptr<const stored_matrices>& from, dtype to) {
  const std::size_t row_bytes =
      (from->is_transposed ? from->tiles.rows : from->tiles.columns) * size_of(to);
  // Any columns take a read of the whole matrix, so more are done at a time.
  const std::size_t grain = payload::usual_grain * (from->is_transposed ? 6 : 1);
  return payload_in_units(from->count * from->tiles.element_count() * size_of(to), row_bytes,
                          grain / row_bytes, [from, to](auto first, auto rows, char* target) {
                            decode_rows(*from, first, rows, target, to);
                          });
}

} // namespace fewbits::rewriter::detail
