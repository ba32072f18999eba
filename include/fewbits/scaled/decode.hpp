// The values of a view.
#pragma once

#include "../bulk/strided.hpp"
#include "blocks/decode.hpp"
#include "planes.hpp"
#include "zero_points.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

template <class Void>
static void decode_span(const basic_matrix_view<Void>& from, const items& elements,
                        const items& groups, any_values<void> target) noexcept {
  const scheme& held = from.held;
  item_buffer buffer;
  const auto stored = [&] { return gather(from.elements, element_bits(held), elements, buffer); };
  if (held.has_blocks()) {
    const bool is_direct = target.type == dtype::float32;
    auto* const values = static_cast<float*>(is_direct ? target.data : buffer.bytes);
    decode_blocks(from, elements.row, elements.column, elements.count, values);
    apply_tensor_scale(from, values, elements.count);
    if (is_direct) return;
    return fewbits::convert(values, dtype::float32, target.data, target.type, elements.count);
  }
  if (!held.has_scales()) {
    return fewbits::convert(stored(), held.element, target.data, target.type, elements.count);
  }
  float factors[chunk_size];
  read_factors(from, groups, factors);
  if (!held.has_zero_points()) {
    return scale_span<scaling_op::multiply>(any_elements<const std::uint8_t>{stored(), &held},
                                            target, elements.count, factors, held.block);
  }
  static constexpr scheme floats = scheme::scaled(dtype::float32);
  auto* const steps = reinterpret_cast<float*>(buffer.bytes);
  read_integers(from.elements, held, elements, steps);
  add_zero_points(from, groups, -1, steps, elements.count);
  scale_span<scaling_op::multiply>(any_elements<const std::uint8_t>{buffer.bytes, &floats}, target,
                                   elements.count, factors, held.block);
}

template <class Void>
static void decode_rows(const basic_matrix_view<Void>& from, any_values<void> target,
                        std::size_t stride) noexcept {
  const basic_matrix_view<Void> view = stride == from.columns() ? in_longest_rows(from) : from;
  for_each_span(view, [&](std::size_t row, std::size_t column, items elements, items groups) {
    decode_span(view, elements, groups, target + (row * stride + column));
  });
}

/// Whether a view is best read by its columns.
template <class Void>
constexpr bool is_column_major(const basic_matrix_view<Void>& view) noexcept {
  return !view.elements.is_row_major() && view.elements.transposed().is_row_major();
}

/// Decodes a square of the transpose at a time, and turns it.
template <class Void>
static void decode_columns(const basic_matrix_view<Void>& from, any_values<void> target,
                           std::size_t stride) noexcept {
  constexpr std::size_t height = chunk_size / 8, width = 16;
  float turned[height * width];
  const std::ptrdiff_t turned_steps[] = {1, height}, steps[] = {std::ptrdiff_t(stride), 1};
  for (std::size_t column = 0; column < from.columns(); column += width) {
    for (std::size_t row = 0; row < from.rows(); row += height) {
      const std::size_t shape[] = {smaller(height, from.rows() - row),
                                   smaller(width, from.columns() - column)};
      decode_rows(from.part(row, shape[0], column, shape[1]).transposed(), {turned, dtype::float32},
                  height);
      convert_strided(turned, dtype::float32, turned_steps, (target + (row * stride + column)).data,
                      target.type, steps, shape, 2);
    }
  }
}

} // namespace detail

/// Writes a view's values, row by row and `stride` values apart, or 0 for `from.columns()`. With
/// scales they are computed in float, and then rounded to the type.
template <class Void>
static void decode(const basic_matrix_view<Void>& from, void* target, dtype to,
                   std::size_t stride = 0) noexcept {
  using namespace detail;
  const matrix_view view = from;
  check_view(view);
  if (stride == 0) stride = view.columns();
  const bool is_worth_turning = view.rows() > 1 && view.held.bits <= 32;
  if (is_column_major(view) && (is_worth_turning || view.held.has_blocks())) {
    return decode_columns(view, {target, to}, stride);
  }
  decode_rows(view, {target, to}, stride);
}

} // namespace fewbits
