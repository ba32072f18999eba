// Conversion of matrices and arrays whose elements are not adjacent, or not in the same order.
#pragma once

#include "convert.hpp"
#include "dynamic.hpp"
#include "tiled_conversion.hpp"

#include <cstddef>

namespace fewbits {

/// Element (i, j) of a matrix is at `first[i * row + j * column]`. So a row-major matrix has
/// {columns, 1}, and a column-major one {1, rows}. A stride may be negative.
struct matrix_strides {
  std::ptrdiff_t row;
  std::ptrdiff_t column;

  template <class Row, class Column>
  constexpr matrix_strides(Row row_stride, Column column_stride) noexcept
      : row(static_cast<std::ptrdiff_t>(row_stride)),
        column(static_cast<std::ptrdiff_t>(column_stride)) {}
};

namespace detail {

/// An array on one side of a conversion.
template <class Byte>
struct strided_array {
  Byte* first;
  const std::ptrdiff_t* strides; ///< In elements.
  std::size_t bytes;             ///< Of an element.
  tile_copier copy;
};

/// One dimension of both arrays, with their strides in bytes.
struct axis {
  std::size_t count = 1;
  std::ptrdiff_t source = 0;
  std::ptrdiff_t target = 0;
};

/// The axes in the order in which to walk them, the innermost first. The first two make a matrix.
template <std::size_t Capacity>
struct axis_list {
  axis axes[Capacity];
  std::size_t size = 0;

  /// `wide` picks the side with the larger elements. Rows follow its memory, so that it is the
  /// smaller elements that are rearranged.
  FEWBITS_INLINE void insert(const axis& added, std::ptrdiff_t axis::* wide) noexcept {
    std::size_t i = size++;
    for (; i != 0 && spacing(added.*wide) < spacing(axes[i - 1].*wide); --i) axes[i] = axes[i - 1];
    axes[i] = added;
  }

  /// Joins an axis to the one before, if on both sides it goes on where that one ends.
  FEWBITS_INLINE void merge() noexcept {
    std::size_t last = 0;
    for (std::size_t i = 1; i < size; ++i) {
      const axis next = axes[i];
      axes[i] = {};
      const auto count = static_cast<std::ptrdiff_t>(axes[last].count);
      if (next.source == axes[last].source * count && next.target == axes[last].target * count) {
        axes[last].count *= next.count;
      } else {
        axes[++last] = next;
      }
    }
    size = larger<std::size_t>(last + 1, 2);
  }

  /// Makes the matrix's other axis the one that follows the other side's memory.
  FEWBITS_INLINE void choose_second(std::ptrdiff_t axis::* narrow) noexcept {
    for (std::size_t i = 2; i < size; ++i) {
      const axis other = axes[i];
      if (spacing(other.*narrow) >= spacing(axes[1].*narrow)) continue;
      axes[i] = axes[1];
      axes[1] = other;
    }
  }
};

/// Runs `matrix` at each index of the axes after the first two.
template <class Matrix>
static void for_each_matrix(Matrix matrix, const axis* axes, std::size_t rank) noexcept {
  std::size_t matrices = 1;
  for (std::size_t i = 2; i < rank; ++i) matrices *= axes[i].count;
  const char* const source = matrix.source.first;
  char* const target = matrix.target.first;
  for (std::size_t number = 0; number != matrices; ++number) {
    matrix.source.first = source;
    matrix.target.first = target;
    for (std::size_t i = 2, rest = number; i < rank; rest /= axes[i++].count) {
      const auto index = static_cast<std::ptrdiff_t>(rest % axes[i].count);
      matrix.source.first += index * axes[i].source;
      matrix.target.first += index * axes[i].target;
    }
    matrix.run();
  }
}

/// At most MaxAxes of the dimensions are above 1.
template <std::size_t MaxAxes, class Convert>
static void convert_axes(const strided_array<const char>& source, const strided_array<char>& target,
                         const std::size_t* shape, std::size_t rank, Convert convert) noexcept {
  for (std::size_t i = 0; i != rank; ++i) {
    if (shape[i] == 0) return;
  }
  const bool narrows = source.bytes > target.bytes;
  axis_list<MaxAxes> list;
  for (std::size_t i = 0; i != rank; ++i) {
    if (shape[i] == 1) continue;
    list.insert({shape[i], source.strides[i] * std::ptrdiff_t(source.bytes),
                 target.strides[i] * std::ptrdiff_t(target.bytes)},
                narrows ? &axis::source : &axis::target);
  }
  list.merge();
  if constexpr (MaxAxes > 2) list.choose_second(narrows ? &axis::target : &axis::source);

  const axis &along = list.axes[0], &down = list.axes[1];
  const tiled_conversion<Convert> matrix{
      {{source.first, down.source, along.source}, source.bytes, source.copy},
      {{target.first, down.target, along.target}, target.bytes, target.copy},
      down.count,
      along.count,
      convert};
  for_each_matrix(matrix, list.axes, list.size);
}

template <class Void>
static tile_copier copier_for(dtype type) noexcept {
  switch (size_of(type)) {
  case 1: return copy_tile<std::uint8_t>;
  case 2: return copy_tile<std::uint16_t>;
  case 4: return copy_tile<std::uint32_t>;
  default: return copy_tile<std::uint64_t>;
  }
}

} // namespace detail

/// Sets each element of a matrix to `cast<To, S, R>` of the same element of another, bit for bit.
/// No element of the target may lie on another, or on one of the source.
///
///     convert_strided(a, {columns, 1}, b, {1, rows}, rows, columns); // b is a's transpose
template <saturation S = saturation::none, rounding R = rounding::nearest_even, class From,
          class To>
static void convert_strided(const From* source, matrix_strides source_strides, To* target,
                            matrix_strides target_strides, std::size_t rows,
                            std::size_t columns) noexcept {
  using namespace detail;
  if constexpr (check_elements<From, To>()) {
    const std::size_t shape[] = {rows, columns};
    const std::ptrdiff_t from[] = {source_strides.row, source_strides.column};
    const std::ptrdiff_t to[] = {target_strides.row, target_strides.column};
    convert_axes<2>(
        {reinterpret_cast<const char*>(source), from, sizeof(From),
         copy_tile<unsigned_of<sizeof(From)>>},
        {reinterpret_cast<char*>(target), to, sizeof(To), copy_tile<unsigned_of<sizeof(To)>>},
        shape, 2, [](const void* values, void* results, std::size_t count) {
          convert_typed<From, To, S, R>(values, results, count);
        });
  }
}

/// The same for arrays of any rank, with types chosen at run time. `shape` and each list of
/// strides have `rank` entries. Strides count elements, not bytes.
template <class Void = void>
static void convert_strided(const void* source, dtype from, const std::ptrdiff_t* source_strides,
                            void* target, dtype to, const std::ptrdiff_t* target_strides,
                            const std::size_t* shape, std::size_t rank,
                            saturation overflow = saturation::none,
                            rounding direction = rounding::nearest_even) noexcept {
  using namespace detail;
  const plan p = make_plan(layout_of(from), layout_of(to), {overflow, direction});
  // Each dimension above 1 at least doubles the number of elements, which a size_t holds.
  convert_axes<8 * sizeof(std::size_t)>(
      {static_cast<const char*>(source), source_strides, size_of(from), copier_for<Void>(from)},
      {static_cast<char*>(target), target_strides, size_of(to), copier_for<Void>(to)}, shape, rank,
      [&p](const Void* values, Void* results, std::size_t count) {
        convert_by_plan<Void>(p, values, results, count);
      });
}

} // namespace fewbits
