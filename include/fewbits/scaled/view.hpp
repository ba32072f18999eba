// A matrix in any scheme, wherever its bytes lie.
#pragma once

#include "../types/preconditions.hpp"
#include "scheme.hpp"

#include <cstddef>
#include <type_traits>

namespace fewbits {

/// Where the elements, the scales or the zero points of a matrix lie. All is counted in items, so
/// in nibbles for items of 4 bits. `data` may have any alignment.
///
/// Some files keep a few neighbours together, in a word, and step from one such *run* to the next.
/// Nibbles in 32-bit words of the shape [columns / 8, rows] have a `column_run` of 8, a
/// `column_step` of 8 * rows and a `row_step` of 8.
///
/// The elements' plane of GGUF's blocks is counted in bytes.
template <class Void>
struct plane {
  Void* data = nullptr;
  std::size_t row_step = 0, column_step = 1;
  std::size_t row_run = 1, column_run = 1;
  std::size_t first = 0; ///< The item in row 0 and column 0.
  int bias = 0;          ///< What integers have added to them. With 0 they are in two's complement.
  /// For a file that has them in another order: which row or column each is stored as.
  const std::uint32_t *row_order = nullptr, *column_order = nullptr;

  FEWBITS_HOST_DEVICE constexpr std::size_t index(std::size_t row,
                                                  std::size_t column) const noexcept {
    if (row_order != nullptr) row = row_order[row];
    if (column_order != nullptr) column = column_order[column];
    if (row_run == 1 && column_run == 1) return first + row * row_step + column * column_step;
    return first + row / row_run * row_step + row % row_run + column / column_run * column_step +
           column % column_run;
  }

  /// Whether the items of a row are neighbours.
  constexpr bool is_row_major() const noexcept {
    return column_step == column_run && column_order == nullptr;
  }

  /// Whether it is an array of rows, each `row_step` after the one before.
  constexpr bool has_plain_rows() const noexcept {
    return is_row_major() && row_run == 1 && row_order == nullptr;
  }

  constexpr plane transposed() const noexcept {
    return {data, column_step, row_step, column_run, row_run, first, bias, column_order, row_order};
  }

  /// The same steps, over other bytes.
  template <class Other>
  constexpr plane<Other> at(Other* bytes) const noexcept {
    return {bytes, row_step, column_step, row_run,     column_run,
            first, bias,     row_order,   column_order};
  }
};

/// A scheme, a shape, and where the bytes lie. It owns nothing, and may point into a mapped file.
template <class Void>
class basic_matrix_view {
public:
  scheme held; ///< If it has scales, it has groups.
  plane<Void> elements, scales, zero_points;
  /// A group's scale counts as (scale * tensor_scale) / tensor_divisor.
  float tensor_scale = 1, tensor_divisor = 1;

  constexpr basic_matrix_view() noexcept = default;

  /// Three row-major arrays, in which each row starts at a whole byte. The last two have an item
  /// for each group. For any other layout, change the planes afterwards.
  constexpr basic_matrix_view(const scheme& kind, std::size_t height, std::size_t width,
                              Void* element_bytes, Void* scale_bytes = nullptr,
                              Void* zero_point_bytes = nullptr) noexcept
      : held(kind), elements{element_bytes, in_whole_bytes(width)},
        scales{scale_bytes, kind.groups_across(width)},
        zero_points{zero_point_bytes, in_whole_bytes(kind.groups_across(width))}, rows_(height),
        columns_(width) {
    FEWBITS_REQUIRE(!kind.has_scales() || (kind.block != 0 && kind.block_rows != 0),
                    "a view's scheme needs groups; give it some with per_channel or per_block");
    FEWBITS_REQUIRE(!kind.has_blocks() || width % kind.block == 0, "a row must be whole blocks");
  }

  /// A view that writes can be read.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  constexpr basic_matrix_view(const basic_matrix_view<Other>& other) noexcept
      : basic_matrix_view(other.template over<Void>(other.elements.data, other.scales.data,
                                                    other.zero_points.data)) {}

  [[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::size_t rows() const noexcept { return rows_; }
  [[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::size_t columns() const noexcept {
    return columns_;
  }

  /// Where a part starts, in the matrix that its planes describe.
  [[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::size_t first_row() const noexcept {
    return first_row_;
  }
  [[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::size_t first_column() const noexcept {
    return first_column_;
  }

  /// The sizes of the three arrays that the constructor takes.
  [[nodiscard]] constexpr std::size_t element_bytes() const noexcept {
    return rows_ * held.element_bytes(columns_);
  }
  [[nodiscard]] constexpr std::size_t scale_bytes() const noexcept {
    return held.scale_bytes(held.groups_down(rows_) * held.groups_across(columns_));
  }
  [[nodiscard]] constexpr std::size_t zero_point_bytes() const noexcept {
    if (!held.has_zero_points()) return 0;
    return held.groups_down(rows_) * held.element_bytes(held.groups_across(columns_));
  }

  /// Some of the rows, such as one thread's share. Each gives the same bits as in the whole.
  [[nodiscard]] constexpr basic_matrix_view slice(std::size_t first,
                                                  std::size_t count) const noexcept {
    return part(first, count, 0, columns_);
  }

  /// Any rectangle.
  [[nodiscard]] constexpr basic_matrix_view
  part(std::size_t row, std::size_t height, std::size_t column, std::size_t width) const noexcept {
    FEWBITS_REQUIRE(row <= rows_ && height <= rows_ - row,
                    "the slice reaches beyond the matrix's last row");
    FEWBITS_REQUIRE(column <= columns_ && width <= columns_ - column,
                    "the part reaches beyond the matrix's last column");
    basic_matrix_view result = *this;
    result.first_row_ += row;
    result.first_column_ += column;
    result.rows_ = height;
    result.columns_ = width;
    return result;
  }

  /// The same bytes, with rows for columns.
  [[nodiscard]] constexpr basic_matrix_view transposed() const noexcept {
    basic_matrix_view result = *this;
    result.held = held.transposed();
    result.elements = elements.transposed();
    result.scales = scales.transposed();
    result.zero_points = zero_points.transposed();
    result.first_row_ = first_column_;
    result.first_column_ = first_row_;
    result.rows_ = columns_;
    result.columns_ = rows_;
    return result;
  }

  /// The same layout, over other bytes.
  template <class Other>
  [[nodiscard]] constexpr basic_matrix_view<Other> over(Other* element_bytes, Other* scale_bytes,
                                                        Other* zero_point_bytes) const noexcept {
    basic_matrix_view<Other> result;
    result.held = held;
    result.elements = elements.at(element_bytes);
    result.scales = scales.at(scale_bytes);
    result.zero_points = zero_points.at(zero_point_bytes);
    result.tensor_scale = tensor_scale;
    result.tensor_divisor = tensor_divisor;
    result.first_row_ = first_row_;
    result.first_column_ = first_column_;
    result.rows_ = rows_;
    result.columns_ = columns_;
    return result;
  }

private:
  template <class>
  friend class basic_matrix_view;

  constexpr std::size_t in_whole_bytes(std::size_t items) const noexcept {
    if (held.has_blocks()) return held.element_bytes(items);
    return held.bits == 4 ? items + items % 2 : items;
  }

  std::size_t first_row_ = 0, first_column_ = 0, rows_ = 0, columns_ = 0;
};

using matrix_view = basic_matrix_view<const void>;
using writable_matrix_view = basic_matrix_view<void>;

} // namespace fewbits
