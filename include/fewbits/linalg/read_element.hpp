// One value of a matrix, with no table or buffer, and so also in CUDA's device code.
#pragma once

#include "../scaled/blocks/fields.hpp"
#include "../scaled/view.hpp"
#include "views.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

/// An item's bits, at any alignment.
template <class Code>
FEWBITS_ANYWHERE Code code_in(const void* data, std::size_t index,
                              bool is_nibble = false) noexcept {
  const auto* const bytes = static_cast<const std::uint8_t*>(data);
  if (is_nibble) return static_cast<Code>(bytes[index / 2] >> (index % 2 * 4) & 0x0f);
  Code code = 0;
  auto* const out = reinterpret_cast<std::uint8_t*>(&code);
  for (std::size_t i = 0; i != sizeof code; ++i) out[i] = bytes[index * sizeof code + i];
  return code;
}

template <class T>
FEWBITS_ANYWHERE float float_in(const void* data, std::size_t index, bool is_nibble) noexcept {
  return cast_value<float>(from_code<T>(code_in<unsigned_of<sizeof(T)>>(data, index, is_nibble)));
}

/// A template, so that only a caller compiles each type's conversion.
template <class Void>
FEWBITS_HOST_DEVICE static float float_in(const plane<Void>& from, std::size_t row,
                                          std::size_t column, dtype type,
                                          bool is_nibble = false) noexcept {
  const std::size_t index = from.index(row, column);
  switch (type) {
#define FEWBITS_READ(name)                                                                         \
  case dtype::name: return float_in<name>(from.data, index, is_nibble);
    FEWBITS_NARROW_TYPES(FEWBITS_READ)
#undef FEWBITS_READ
  case dtype::float64: return float_in<double>(from.data, index, false);
  default: return float_in<float>(from.data, index, false);
  }
}

template <class Void>
FEWBITS_ANYWHERE int integer_in(const plane<Void>& from, std::size_t row, std::size_t column,
                                int bits) noexcept {
  const int code = code_in<std::uint8_t>(from.data, from.index(row, column), bits == 4);
  const int half = 1 << (bits - 1);
  return ((code - from.bias + half) & (2 * half - 1)) - half;
}

} // namespace detail

namespace linalg {

/// The same value as `read_row` gives.
template <class Void>
[[nodiscard]] FEWBITS_HOST_DEVICE static float
read_element(const basic_matrix_view<Void>& w, std::size_t row, std::size_t column) noexcept {
  using namespace detail;
  FEWBITS_REQUIRE(row < w.rows() && column < w.columns(), "the element lies outside the matrix");
  const scheme& held = w.held;
  row += w.first_row();
  column += w.first_column();
  if (held.has_blocks()) {
    const block_layout layout = layout_of(held.blocks);
    const bool is_turned = held.block == 1;
    const std::size_t along = is_turned ? row : column,
                      start = along / layout.values * layout.bytes;
    const auto* const block = static_cast<const std::uint8_t*>(w.elements.data) +
                              w.elements.index(is_turned ? start : row, is_turned ? column : start);
    return value_in_block(layout, block, unsigned(along % layout.values)) * w.tensor_scale /
           w.tensor_divisor;
  }
  float value = held.is_integer ? float(integer_in(w.elements, row, column, held.bits))
                                : float_in(w.elements, row, column, held.element, held.bits == 4);
  if (held.scales == scale_format::none) return value;
  const std::size_t down = row / held.block_rows, across = column / held.block;
  if (held.offset == offset_kind::zero_point) {
    value -= float(integer_in(w.zero_points, down, across, held.bits));
  }
  return value *
         (float_in(w.scales, down, across, held.scale_type()) * w.tensor_scale / w.tensor_divisor);
}

template <class View>
[[nodiscard]] FEWBITS_HOST_DEVICE static float read_element(const View& w, std::size_t row,
                                                            std::size_t column) noexcept {
  using namespace detail;
  FEWBITS_REQUIRE(row < w.rows() && column < w.columns(), "the element lies outside the matrix");
  const auto& m = stored_in(w);
  using Matrix = std::remove_reference_t<decltype(m)>;
  const std::size_t index = row * m.stride + column;
  float value = 0;
  if constexpr (!Matrix::is_packed) {
    value = value_of(m.elements[index]);
  } else if constexpr (is_integer<typename Matrix::element>) {
    value = value_of(
        int4_code{code_in<std::uint8_t>(m.elements.bytes, m.elements.first + index, true)});
  } else {
    value = float_in<typename Matrix::element>(m.elements.bytes, m.elements.first + index, true);
  }
  if constexpr (Matrix::is_scaled) {
    value *= value_of(m.scales[row * m.scale_stride + (m.block == 0 ? 0 : column / m.block)]) *
             m.tensor_scale;
  }
  return value;
}

} // namespace linalg
} // namespace fewbits
