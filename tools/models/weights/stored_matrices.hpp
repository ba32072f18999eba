// Matrices whose bytes are not in memory: a layout, and a payload for each plane.
#pragma once

#include "../files/payload.hpp"
#include "shape.hpp"

#include <fewbits/scaled/view.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// Matrices of one layout, each after the one before.
struct matrix_stack {
  writable_matrix_view view; ///< Of the first.
  std::size_t count = 1;
  std::size_t element_step = 0, scale_step = 0, zero_point_step = 0; ///< To the next, in items.
  std::vector<float> tensor_scales{};                                ///< If each has its own.

  [[nodiscard]] const scheme& held() const { return view.held; }

  [[nodiscard]] writable_matrix_view at(std::size_t number) const {
    writable_matrix_view found = view;
    found.elements.first += number * element_step;
    found.scales.first += number * scale_step;
    found.zero_points.first += number * zero_point_step;
    if (!tensor_scales.empty()) found.tensor_scale = tensor_scales[number];
    return found;
  }

  /// Each matrix with rows for columns.
  [[nodiscard]] matrix_stack transposed() const {
    return {view.transposed(), count, element_step, scale_step, zero_point_step, tensor_scales};
  }
};

/// With no data yet, and laid out as a view's constructor has it.
inline matrix_stack stack_of(const scheme& held, std::size_t rows, std::size_t columns,
                             std::size_t count = 1) {
  const writable_matrix_view view(held, rows, columns, nullptr);
  const std::size_t down = held.groups_down(rows);
  return {view, count, rows * view.elements.row_step, down * view.scales.row_step,
          down * view.zero_points.row_step};
}

/// Makes integers count up from the lowest, as most files have them.
inline void count_from_lowest(writable_matrix_view& view) {
  if (!view.held.is_integer) return;
  view.elements.bias = view.zero_points.bias = 1 << (view.held.bits - 1);
}

inline writable_matrix_view part_of(const writable_matrix_view& view, const rectangle& part) {
  return view.part(part.first_row, part.rows, part.first_column, part.columns);
}

/// The groups that a rectangle of elements touches.
inline rectangle groups_in(const scheme& held, const rectangle& part) {
  const std::size_t row = part.first_row / held.block_rows, column = part.first_column / held.block;
  return {row, held.groups_down(part.first_row + part.rows) - row, column,
          held.groups_across(part.first_column + part.columns) - column};
}

/// The items that a rectangle of elements touches. Those of blocks are bytes.
inline rectangle items_in(const scheme& held, const rectangle& part) {
  if (!held.has_blocks()) return part;
  const std::size_t first = held.element_bytes(part.first_column / held.block * held.block);
  return {part.first_row, part.rows, first,
          held.element_bytes(part.first_column + part.columns) - first};
}

/// The bytes of a plane from a rectangle's first item to its last.
struct plane_range {
  std::size_t offset, size;
  std::size_t first_item;

  plane_range(const plane<void>& in, std::size_t bits, const rectangle& part)
      : offset(in.index(part.first_row, part.first_column) * bits / 8),
        size(((in.index(part.first_row + part.rows - 1, part.first_column + part.columns - 1) + 1) *
                  bits +
              7) /
                 8 -
             offset),
        first_item(offset * 8 / bits) {}

  /// Points the plane at a copy of just these bytes.
  void point(plane<void>& in, const char* copy) const {
    in.data = const_cast<char*>(copy);
    in.first -= first_item;
  }
};

struct stored_matrices : matrix_stack {
  payload elements{}, scales{}, zero_points{};
  std::shared_ptr<const std::vector<std::uint32_t>> order{}; ///< Keeps any that its planes have.
};

/// Whether zero points change no value.
bool are_zero_points_zero(const stored_matrices& stored);

/// A part of one matrix, with the bytes that it needs. A plane with no payload is not read.
class fetched_part {
public:
  fetched_part(const stored_matrices& from, std::size_t number, const rectangle& part);

  writable_matrix_view view;

private:
  std::optional<held_range> elements_, scales_, zero_points_;
};

/// `decode`, compiled once.
void decode_to_floats(const matrix_view& from, float* values);

/// The values row by row, computed in float and then rounded to a type.
payload decoded_payload(std::shared_ptr<const stored_matrices> from, dtype to);

} // namespace fewbits::rewriter::detail
