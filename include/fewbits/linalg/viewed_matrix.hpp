// What the kernels know of a `matrix_view`: the type of its elements, but not that of its scales.
// One kernel then serves every type of scale and every shape of group.
#pragma once

#include "../bulk/read_ahead.hpp"
#include "../scaled/planes.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits::detail {

/// Its size is that of the commonest, and decides only how far ahead scales are asked for.
struct any_scale {
  std::uint16_t usual;
};

/// It has the members of `stored_matrix`.
template <class Element, bool Packed = false>
struct viewed_matrix {
  using element = Element;
  using scale = any_scale;
  static constexpr bool is_packed = Packed, is_scaled = true;

  const matrix_view* view; ///< Its elements are row-major, and it starts in column 0.
  std::size_t first_row;   ///< In the view's planes.
  std::conditional_t<Packed, nibbles<Element, const std::uint8_t>, const Element*> elements{};
  std::size_t rows, columns, stride, block;
  float tensor_scale;
  const std::uint8_t* first_scale; ///< For reading ahead, like the next.
  std::size_t scale_row_bytes = 0;

  explicit viewed_matrix(const matrix_view& w) noexcept
      : view(&w), first_row(w.first_row()), rows(w.rows()), columns(w.columns()),
        stride(w.elements.row_step), block(w.held.block >= columns ? 0 : w.held.block),
        tensor_scale(w.tensor_scale / w.tensor_divisor),
        first_scale(static_cast<const std::uint8_t*>(w.elements.data)) {
    const std::size_t first = w.elements.index(first_row, 0);
    if constexpr (Packed) {
      elements = {static_cast<const std::uint8_t*>(w.elements.data), first};
    } else {
      elements = static_cast<const Element*>(w.elements.data) + first;
    }
    if (!has_rows_of_scales()) return;
    scale_row_bytes = w.held.scale_bytes(w.scales.row_step);
    first_scale = static_cast<const std::uint8_t*>(w.scales.data) +
                  w.held.scale_bytes(w.scales.index(first_row, 0));
  }

  constexpr std::size_t scales_per_row() const noexcept {
    return block == 0 ? 1 : run_count(columns, block);
  }

  viewed_matrix slice(std::size_t first, std::size_t count) const noexcept {
    viewed_matrix part = *this;
    part.elements = elements + first * stride;
    part.first_row += first;
    part.first_scale += first * scale_row_bytes;
    part.rows = count;
    return part;
  }

  /// Steps through a row's scales as a pointer would.
  struct scale_reader {
    const viewed_matrix* m;
    std::size_t row, next;

    scale_reader operator++(int) noexcept { return {m, row, next++}; }
    float operator*() const noexcept {
      float scale = 0;
      m->read(row, next, 1, &scale);
      return scale;
    }
  };

  scale_reader scales_of(std::size_t row, std::size_t first) const noexcept {
    return {this, row, first};
  }

  /// Writes `count` scales for each of `height` rows: one for every 2^shift columns, from number
  /// `first` on.
  void read_granules(std::size_t row, std::size_t height, std::size_t first, std::size_t count,
                     int shift, float* target) const noexcept {
    // The kernels read ahead only in the scales of blocks.
    if (block == 0) prefetch(first_scale + smaller(row + 2 * height, rows - 1) * scale_row_bytes);
    const std::size_t repeats = larger<std::size_t>(block >> shift, 1);
    if (repeats == 1 && has_rows_of_scales() && view->scales.row_step == count &&
        count == scales_per_row()) {
      return read(row, 0, height * count, target);
    }
    for (std::size_t r = row; r != row + height; ++r, target += count) {
      if (r != row && (first_row + r) % view->held.block_rows != 0) {
        for (std::size_t g = 0; g != count; ++g) target[g] = (target - count)[g];
        continue;
      }
      const std::size_t skipped = first % repeats;
      read(r, first / repeats, run_count(skipped + count, repeats), target);
      for (std::size_t g = count; repeats != 1 && g-- != 0;) {
        target[g] = target[(skipped + g) / repeats];
      }
    }
  }

private:
  /// Whether each row has its own scales, side by side.
  bool has_rows_of_scales() const noexcept {
    return view->held.has_scales() && view->held.block_rows == 1 && view->scales.is_row_major() &&
           view->scales.row_run == 1;
  }

  void read(std::size_t row, std::size_t first, std::size_t count, float* target) const noexcept {
    if (view->held.has_scales()) {
      return read_scales(*view, {(first_row + row) / view->held.block_rows, first, count}, target);
    }
    for (std::size_t i = 0; i != count; ++i) target[i] = 1;
  }
};

} // namespace fewbits::detail
