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

/// Some granules of some rows, in a plane whose items each serve several of either.
struct granule_rows {
  std::size_t row, height, rows_in_group;
  std::size_t first, count, repeats;
};

/// Puts the items side by side, as they are stored. They take at least a byte each.
static inline void gather_groups(const plane<const void>& from, std::size_t bits,
                                 const granule_rows& some, item_buffer& buffer) noexcept {
  const std::size_t size = bits / 8;
  for (std::size_t r = 0; r != some.height; ++r) {
    const std::size_t row =
        some.rows_in_group == 1 ? some.row + r : (some.row + r) / some.rows_in_group;
    std::uint8_t* const target = buffer.bytes + r * some.count * size;
    if (some.repeats == 1 && from.is_row_major()) {
      copy_bytes(static_cast<const std::uint8_t*>(from.data) + from.index(row, some.first) * size,
                 target, some.count * size);
      continue;
    }
    for (std::size_t g = 0; g != some.count; ++g) {
      copy_item(from.data, from.index(row, (some.first + g) / some.repeats), target, g, bits);
    }
  }
}

/// Whether a view's elements are aligned rows, whose groups lie as they would if it were no part of
/// a wider matrix.
static inline bool lies_in_rows(const matrix_view& w) noexcept {
  const std::size_t block = w.held.has_scales() ? w.held.block : scheme::whole;
  const std::size_t into_group = w.first_column() % block;
  return (into_group == 0 || w.columns() <= block - into_group) && w.elements.has_plain_rows() &&
         !w.held.has_blocks() &&
         lies_in_place(w.elements, element_bits(w.held), w.elements.index(0, w.first_column()));
}

namespace {

/// It has the members of `stored_matrix`.
template <class Element, bool Packed = false>
struct viewed_matrix {
  using element = Element;
  using scale = any_scale;
  static constexpr bool is_packed = Packed, is_scaled = true;

  const matrix_view* view;                ///< It `lies_in_rows`.
  std::size_t first_row, first_group = 0; ///< In the view's planes.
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
    const std::size_t first = w.elements.index(first_row, w.first_column());
    if constexpr (Packed) {
      elements = {static_cast<const std::uint8_t*>(w.elements.data), first};
    } else {
      elements = static_cast<const Element*>(w.elements.data) + first;
    }
    if (w.held.has_scales()) first_group = w.first_column() / w.held.block;
    if (!has_rows_of_scales()) return;
    scale_row_bytes = w.held.scale_bytes(w.scales.row_step);
    first_scale = static_cast<const std::uint8_t*>(w.scales.data) +
                  w.held.scale_bytes(w.scales.index(first_row, first_group));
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
  /// `first` on. Inlined, it would be most of every kernel's code, and of the time to compile it.
  FEWBITS_OUT_OF_LINE void read_granules(std::size_t row, std::size_t height, std::size_t first,
                                         std::size_t count, int shift,
                                         float* target) const noexcept {
    // The kernels read ahead only in the scales of blocks.
    if (block == 0) prefetch(first_scale + smaller(row + 2 * height, rows - 1) * scale_row_bytes);
    const std::size_t repeats = larger<std::size_t>(block >> shift, 1);
    if (!view->held.has_scales() || (repeats == 1 && has_rows_of_scales() &&
                                     view->scales.row_step == count && count == scales_per_row())) {
      return read(row, 0, height * count, target);
    }
    item_buffer stored;
    gather_groups(view->scales, scale_bits(view->held),
                  {first_row + row, height, view->held.block_rows, first_group * repeats + first,
                   count, repeats},
                  stored);
    widen_scales(view->held, stored.bytes, target, height * count);
  }

private:
  /// Whether each row has its own scales, side by side.
  bool has_rows_of_scales() const noexcept {
    return view->held.has_scales() && view->held.block_rows == 1 && view->scales.has_plain_rows();
  }

  FEWBITS_OUT_OF_LINE void read(std::size_t row, std::size_t first, std::size_t count,
                                float* target) const noexcept {
    if (view->held.has_scales()) {
      return read_scales(
          *view, {(first_row + row) / view->held.block_rows, first_group + first, count}, target);
    }
    for (std::size_t i = 0; i != count; ++i) target[i] = 1;
  }
};

} // namespace
} // namespace fewbits::detail
