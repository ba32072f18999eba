// The floats that are to be encoded, read a rectangle at a time whether they are stored by rows or
// by columns.
#pragma once

#include "../support/pieces.hpp"
#include "shape.hpp"
#include "typed_payload.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace fewbits::rewriter::detail {

/// The size of a rectangle.
struct extent {
  std::size_t rows = 1, columns = 1;
};

/// The largest multiple of `unit` within `most` values, or else one unit. It has whole rows, or is
/// part of one row, so its values follow each other.
inline extent cut_of(std::size_t columns, extent unit, std::size_t most) {
  const auto times = [most](std::size_t size) {
    return size == 0 || size > most ? 1 : most / size;
  };
  if (unit.rows == 1 && columns > most && unit.columns < columns) {
    return {1, times(unit.columns) * unit.columns};
  }
  return {times(columns * unit.rows) * unit.rows, columns};
}

/// Covers a rectangle with calls of visit(smaller rectangle).
template <class Visit>
void for_each_cut(const rectangle& all, extent cut, const Visit& visit) {
  for (std::size_t row = 0; row < all.rows; row += cut.rows) {
    for (std::size_t column = 0; column < all.columns; column += cut.columns) {
      visit(rectangle{all.first_row + row, std::min(cut.rows, all.rows - row),
                      all.first_column + column, std::min(cut.columns, all.columns - column)});
    }
  }
}

/// Covers a range of a stack's items with calls of visit(number of a matrix, rectangle in it).
template <class Visit>
void for_each_rectangle(std::uint64_t first, std::uint64_t count, extent each, const Visit& visit) {
  while (count != 0) {
    const std::size_t row = first / each.columns % each.rows, column = first % each.columns;
    rectangle part{row, 1, column, std::min<std::size_t>(count, each.columns - column)};
    if (part.columns == each.columns) part.rows = std::min(count / each.columns, each.rows - row);
    visit(first / each.columns / each.rows, part);
    first += part.rows * part.columns;
    count -= part.rows * part.columns;
  }
}

/// Some values, row by row with no gaps.
struct batch {
  rectangle where;
  const char* values;
  dtype type;

  [[nodiscard]] std::size_t size() const { return where.rows * where.columns; }
};

/// A matrix, or a stack of them.
struct matrix_values {
  /// So many, before and after they are encoded, stay in a core's first cache.
  static constexpr std::size_t batch_size = 4096;

  typed_payload stored;
  std::size_t rows, columns;
  bool is_transposed = false; ///< What is stored is [columns, rows].
  std::size_t count = 1;

  /// All the values as one row.
  static matrix_values in_one_row(const typed_payload& stored) {
    return {stored, 1, stored.bytes.size / size_of(stored.type)};
  }

  [[nodiscard]] matrix_values transposed() const {
    return {stored, columns, rows, !is_transposed, count};
  }

  /// How much to give a thread at a time. Rows that are stored as columns take a read for each of
  /// their elements, so they come in greater numbers.
  [[nodiscard]] extent piece_of(extent unit) const {
    const std::size_t grain = std::max(payload::usual_grain, stored.bytes.grain);
    if (!is_turned()) return cut_of(columns, unit, grain / size_of(stored.type));
    constexpr std::size_t most_in_strip = 1U << 20, most_in_piece = 4U << 20, most_rows = 1024;
    const std::size_t fitting =
        std::min({most_in_strip / strip_width(unit), most_in_piece / columns, most_rows});
    return {std::max<std::size_t>(fitting / unit.rows, 1) * unit.rows, columns};
  }

  /// Covers a part of matrix `number` with calls of visit(batch), each a multiple of `unit`. The
  /// part has whole rows, or lies in one row.
  template <class Visit>
  void for_each_batch(std::size_t number, const rectangle& part, extent unit,
                      const Visit& visit) const {
    if (is_turned()) return for_each_turned_batch(number, part, unit, visit);
    const std::size_t width = size_of(stored.type);
    const auto offset_of = [&](const rectangle& at) {
      return ((number * rows + at.first_row) * columns + at.first_column) * width;
    };
    const held_range read(stored.bytes, offset_of(part), part.rows * part.columns * width);
    for_each_cut(part, cut_of(part.columns, unit, batch_size), [&](const rectangle& next) {
      visit(batch{next, read.data() + (offset_of(next) - offset_of(part)), stored.type});
    });
  }

private:
  [[nodiscard]] bool is_turned() const { return is_transposed && rows > 1 && columns > 1; }

  [[nodiscard]] std::size_t strip_width(extent unit) const {
    constexpr std::size_t usual = 256;
    return std::min(std::max<std::size_t>(usual / unit.columns, 1) * unit.columns, columns);
  }

  /// Reads a strip of columns, and turns a few rows of it at a time.
  template <class Visit>
  void for_each_turned_batch(std::size_t number, const rectangle& part, extent unit,
                             const Visit& visit) const {
    const std::size_t width = size_of(stored.type), step = strip_width(unit);
    const dtype type = stored.type == dtype::float64 ? stored.type : dtype::float32;
    constexpr std::size_t rows_to_turn = 16; // Fewer would use little of each line of the cache.
    const std::size_t height =
        std::min(cut_of(step, unit, std::max(batch_size, rows_to_turn * step)).rows, part.rows);
    const scratch<char> strip(step * part.rows * width), turned(height * step * size_of(type));
    for_each_cut(part, {part.rows, step}, [&](const rectangle& read) {
      const std::size_t runs = read.rows == rows ? 1 : read.columns;
      const std::size_t size = read.rows * read.columns / runs * width;
      for (std::size_t run = 0; run < runs; ++run) {
        const std::uint64_t first = (number * columns + read.first_column + run) * rows;
        stored.bytes.read((first + read.first_row) * width, size, strip.data() + run * size);
      }
      for_each_cut(read, {height, step}, [&](const rectangle& next) {
        const std::array<std::ptrdiff_t, 2> from{1, std::ptrdiff_t(read.rows)},
            to{std::ptrdiff_t(next.columns), 1};
        const std::array shape{next.rows, next.columns};
        convert_strided(strip.data() + (next.first_row - read.first_row) * width, stored.type,
                        from.data(), turned.data(), type, to.data(), shape.data(), 2);
        visit(batch{next, turned.data(), type});
      });
    });
  }
};

/// Writes a part of a matrix that `for_each_batch` takes, as rows of a type.
void read_part(const matrix_values& from, std::size_t number, const rectangle& part, char* target,
               dtype to);

/// The values row by row, in their own type.
payload row_major_payload(const matrix_values& from);

/// Whether two matrices of one shape hold the same values, as floats.
bool are_equal(const matrix_values& a, const matrix_values& b, const work_options& work);

} // namespace fewbits::rewriter::detail
