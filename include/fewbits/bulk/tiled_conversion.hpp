// Converts a matrix with any strides, a tile at a time.
//
// The kernels need adjacent elements. A side that has them in its rows is read or written where it
// lies. Any other side passes through a buffer on the stack, which holds one tile.
#pragma once

#include "dispatch.hpp"
#include "read_ahead.hpp"
#include "tile_copy.hpp"

#include <cstddef>

namespace fewbits::detail {

/// How far apart a stride puts elements. Zero repeats one element, and counts as the farthest.
FEWBITS_INLINE std::size_t spacing(std::ptrdiff_t stride) noexcept {
  return static_cast<std::size_t>(stride < 0 ? -stride : stride) - 1;
}

/// The source or the target.
template <class Byte>
struct matrix_side : placement<Byte> {
  std::size_t bytes; ///< Of an element.
  tile_copier copy;

  FEWBITS_INLINE bool is_transposed() const noexcept {
    return spacing(this->down) < spacing(this->along);
  }

  /// The bytes that an element takes in the buffer; none if the kernels can reach it directly.
  /// Short rows go through the buffer too, so that one call converts many.
  FEWBITS_INLINE std::size_t buffered_bytes(std::size_t columns) const noexcept {
    return this->along == std::ptrdiff_t(bytes) && columns >= 32 ? 0 : bytes;
  }

  /// Asks for `count` elements, if they are adjacent.
  FEWBITS_INLINE void fetch(std::size_t row, std::size_t column, std::ptrdiff_t stride,
                            std::size_t count) const noexcept {
    if (stride != std::ptrdiff_t(bytes)) return;
    Byte* const start = this->at(row, column);
    for (std::size_t byte = 0; byte < count * bytes; byte += cache_line) prefetch(start + byte);
    prefetch(start + count * bytes - 1);
  }
};

/// Convert is a function of (source, target, count) on adjacent elements.
template <class Convert>
struct tiled_conversion {
  matrix_side<const char> source;
  matrix_side<char> target;
  std::size_t rows, columns;
  Convert convert;

  void run() const noexcept {
    const std::size_t per_element = source.buffered_bytes(columns) + target.buffered_bytes(columns);
    if (per_element == 0) return convert_rows(source, target, {0, 0, rows, columns});

    // A transposed side needs tall tiles, so that it uses whole cache lines.
    const std::size_t capacity = buffer_bytes / per_element;
    const bool transposes = source.is_transposed() || target.is_transposed();
    const std::size_t width = smaller(columns, transposes ? tile_width : capacity);
    const std::size_t height = capacity / width;
    for (std::size_t top = 0; top < rows; top += height) {
      for (std::size_t left = 0; left < columns; left += width) {
        convert_tile({top, left, smaller(height, rows - top), smaller(width, columns - left)});
      }
    }
  }

private:
  static constexpr std::size_t buffer_bytes = 16 * chunk_size;
  static constexpr std::size_t tile_width = chunk_size / 8;

  struct tile {
    std::size_t top, left, height, width;
  };

  bool reads_ahead() const noexcept { return !may_be_cached(rows * columns); }

  void convert_tile(const tile& t) const noexcept {
    alignas(cache_line) char buffer[buffer_bytes];
    const std::size_t count = t.height * t.width;
    const std::size_t source_bytes = source.buffered_bytes(columns) * count;
    const std::size_t target_bytes = target.buffered_bytes(columns) * count;
    const auto buffered = [&](std::size_t offset, std::size_t bytes) {
      return target_placement{buffer + offset, std::ptrdiff_t(t.width * bytes),
                              std::ptrdiff_t(bytes)};
    };
    // One is at each end, which keeps both aligned.
    const target_placement gathered = buffered(0, source.bytes);
    const target_placement results = buffered(buffer_bytes - target_bytes, target.bytes);

    source_placement from = source.from(t.top, t.left);
    const target_placement to = target.from(t.top, t.left);
    if (source_bytes != 0) {
      for_each_strip(source, t, [&](std::size_t column, std::size_t width) {
        source.copy(from.from(0, column), gathered.from(0, column), t.height, width);
      });
      from = gathered.for_reading();
    }
    convert_rows(from, target_bytes != 0 ? results : to, t);
    if (target_bytes != 0) {
      for_each_strip(target, t, [&](std::size_t column, std::size_t width) {
        target.copy(results.from(0, column).for_reading(), to.from(0, column), t.height, width);
      });
    }
  }

  void convert_rows(source_placement from, target_placement to, const tile& t) const noexcept {
    if (from.down == std::ptrdiff_t(t.width * source.bytes) &&
        to.down == std::ptrdiff_t(t.width * target.bytes)) {
      return convert(from.first, to.first, t.height * t.width); // Each row follows on.
    }
    constexpr std::size_t rows_ahead = 4;
    // Once it has the start of a long row, the processor follows it by itself.
    const std::size_t start = smaller(t.width, tile_width);
    for (std::size_t row = 0; row != t.height; ++row) {
      if (reads_ahead() && row + rows_ahead < t.height) {
        source.fetch(t.top + row + rows_ahead, t.left, source.along, start);
        target.fetch(t.top + row + rows_ahead, t.left, target.along, start);
      }
      convert(from.at(row, 0), to.at(row, 0), t.width);
    }
  }

  /// Calls visit(column, width) on parts of a tile. A transposed side gets narrow ones, so that it
  /// is done with a cache line before it meets many more.
  template <class Side, class Visit>
  void for_each_strip(const Side& side, const tile& t, Visit visit) const noexcept {
    if (!side.is_transposed()) return visit(0, t.width);
    constexpr std::size_t width = 16;
    for (std::size_t column = 0; column < t.width; column += width) {
      const std::size_t ahead = t.left + column + 2 * width;
      for (std::size_t i = ahead; reads_ahead() && i < smaller(ahead + width, columns); ++i) {
        side.fetch(t.top, i, side.down, t.height);
      }
      visit(column, smaller(width, t.width - column));
    }
  }
};

} // namespace fewbits::detail
