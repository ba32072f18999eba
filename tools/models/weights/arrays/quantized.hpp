// A matrix in memory, held in any scheme: writing it and reading it back, on several threads.
#pragma once

#include "../decoder.hpp"
#include "rows.hpp"

#include <algorithm>
#include <cstddef>
#include <mutex>

namespace fewbits::rewriter::detail::arrays {

/// It owns nothing. Each row's elements start at a whole byte, and its last block may be short.
struct quantized_matrix {
  weight_format format;
  std::size_t rows = 0, columns = 0;
  char* elements = nullptr;
  char* scales = nullptr;
  float tensor_scale = 1;

  [[nodiscard]] const scheme& held() const { return format.scheme; }
  [[nodiscard]] tiling tiles() const { return tiles_of(format, rows, columns); }
  [[nodiscard]] std::size_t row_bytes() const { return held().element_bytes(columns); }
  [[nodiscard]] bool has_padding() const { return held().bits == 4 && columns % 2 != 0; }

  /// A slice starts at a multiple of this.
  [[nodiscard]] std::size_t band() const {
    return format.scale == scaling::tile ? format.block_size : 1;
  }

  [[nodiscard]] quantized_matrix slice(std::size_t first, std::size_t count) const {
    const std::size_t skipped = first / tiles().tile_rows * scales_across(tiles());
    return {format,
            count,
            columns,
            elements + first * row_bytes(),
            scales + held().scale_bytes(skipped),
            tensor_scale};
  }

  /// The same bytes in the shortest rows that they can have, so that even a vector can be sliced.
  [[nodiscard]] quantized_matrix with_short_rows() const {
    quantized_matrix same = *this;
    if (rows == 1 && format.scale == scaling::channel) same.format.scale = scaling::tensor;
    if (same.format.scale == scaling::channel || format.scale == scaling::tile) return same;
    const std::size_t length = format.scale == scaling::block ? format.block_size : 1;
    if (columns % length != 0 || (held().bits == 4 && length % 2 != 0)) return same;
    same.rows = rows * columns / length;
    same.columns = length;
    return same;
  }

  /// Calls visit(part, its groups, its first element's number) on parts with no padding inside.
  template <class Visit>
  void for_each_part(const Visit& visit) const {
    const std::size_t height = has_padding() ? 1 : rows;
    for (std::size_t row = 0; row < rows; row += height) {
      const quantized_matrix part = slice(row, height);
      if (format.scale == scaling::tile) {
        visit(part, part.tiles(), row * columns);
      } else {
        visit(part,
              format.scale == scaling::tensor
                  ? grouping::per_tensor(height * columns)
                  : grouping::per_block(height, columns, 1, tiles().tile_columns),
              row * columns);
      }
    }
  }
};

/// Throws a usage error if a matrix of this shape cannot have its format.
inline void require_fit(const quantized_matrix& matrix) {
  if (matrix.rows == 0 || matrix.columns == 0) {
    fail("usage", "the array is empty, so it has no scales", "Give it at least one value.");
  }
  if (matrix.has_padding() && matrix.rows > 1 && spans_rows(matrix.format.scale)) {
    fail("usage", "rows of 4-bit elements that share a scale must have an even length",
         "Give each channel or block a scale.");
  }
}

inline float largest_magnitude(const char* source, dtype type, std::size_t count,
                               unsigned threads) {
  float largest = 0;
  std::mutex mutex;
  for_each_band(count, size_of(type), 1, threads, [&](std::size_t first, std::size_t length) {
    const float found = max_magnitude(source + first * size_of(type), type, length);
    const std::scoped_lock lock(mutex);
    largest = std::max(largest, found);
  });
  return largest;
}

/// Fills a matrix from row-major values with the bytes that one call of `fewbits::quantize` would
/// write, and returns its tensor scale.
inline float quantize(const char* source, dtype from, const quantized_matrix& target,
                      quantize_options options, unsigned threads) {
  const quantized_matrix matrix = target.with_short_rows();
  const scheme& to = matrix.held();
  const auto largest = [&] {
    return largest_magnitude(source, from, matrix.rows * matrix.columns, threads);
  };
  if (to.scales == scale_format::nvfp4) options.tensor_scale = nvfp4_tensor_scale(largest());
  // Threads can share one scale only if it follows from the largest magnitude alone.
  const bool has_one_scale = matrix.format.scale == scaling::tensor;
  const bool is_known = has_one_scale && !to.is_integer && options.rule == scale_rule::standard;
  if (is_known) fewbits::detail::store(matrix.scales, 0, scale_for(to, largest()));

  const std::size_t source_row = matrix.columns * size_of(from);
  const auto write_rows = [&](std::size_t first, std::size_t count) {
    matrix.slice(first, count).for_each_part([&](const auto& part, auto groups, std::size_t at) {
      const char* const values = source + first * source_row + at * size_of(from);
      require_suited(
          is_known
              ? quantize_with_scales(values, from, part.elements, part.scales, to, groups, options)
              : fewbits::quantize(values, from, part.elements, part.scales, to, groups, options));
    });
  };
  for_each_band(matrix.rows, source_row, has_one_scale && !is_known ? matrix.rows : matrix.band(),
                threads, write_rows);
  return options.tensor_scale;
}

inline void restore(const quantized_matrix& matrix, char* target, dtype to) {
  matrix.for_each_part([&](const auto& part, auto groups, std::size_t at) {
    require_suited(fewbits::dequantize(part.elements, part.scales, part.held(),
                                       target + at * size_of(to), to, groups, part.tensor_scale));
  });
}

/// Writes the matrix's values, row-major.
inline void dequantize(const quantized_matrix& source, char* target, dtype to, unsigned threads) {
  const quantized_matrix matrix = source.with_short_rows();
  const std::size_t target_row = matrix.columns * size_of(to);
  for_each_band(matrix.rows, target_row, matrix.band(), threads,
                [&](std::size_t first, std::size_t count) {
                  restore(matrix.slice(first, count), target + first * target_row, to);
                });
}

} // namespace fewbits::rewriter::detail::arrays
