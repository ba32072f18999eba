// The scalar kernel. It takes any shape, and so also does the columns that vectors leave over.
#pragma once

#include "../scaled/arrays.hpp"
#include "../scaled/elements.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// A table of at most 1 KiB halves the instructions that a byte format takes.
template <class T>
FEWBITS_INLINE float value_at(const T* elements, std::size_t index) noexcept {
  if constexpr (sizeof(T) == 1 && !is_integer<T>) {
    return values_of<T>.of[code_of(elements[index]) % value_table<T>::size];
  } else {
    return value_of(elements[index]);
  }
}

template <class Element>
FEWBITS_INLINE float value_at(nibbles<Element, const std::uint8_t> elements,
                              std::size_t index) noexcept {
  const std::size_t at = elements.first + index;
  return values_of<Element>.of[elements.bytes[at / 2] >> (at % 2 * 4) & 0x0f];
}

template <class A, class B>
static float scalar_dot(const A* a, const B* b, std::size_t count) noexcept {
  float even = count % 2 != 0 ? value_at(a++, 0) * value_at(b++, 0) : 0, odd = 0;
  for (const A* const end = a + count / 2 * 2; a != end; a += 2, b += 2) {
    even += value_at(a, 0) * value_at(b, 0);
    odd += value_at(a, 1) * value_at(b, 1);
  }
  return even + odd;
}

/// `count` is not 0. The order of the sum does not depend on where in a byte the row starts.
template <class Element>
static float scalar_dot(nibbles<Element, const std::uint8_t> a, const float* x,
                        std::size_t count) noexcept {
  float even = count % 2 != 0 ? value_at(a, count - 1) * x[count - 1] : 0, odd = 0;
  const float* const values = values_of<Element>.of;
  const std::uint8_t* byte = a.bytes + a.first / 2;
  const float* const end = x + count / 2 * 2;
  if (a.first % 2 == 0) {
    for (; x != end; x += 2, ++byte) {
      even += values[*byte & 0x0f] * x[0];
      odd += values[*byte >> 4] * x[1];
    }
  } else {
    for (; x != end; x += 2, ++byte) {
      even += values[byte[0] >> 4] * x[0];
      odd += values[byte[1] & 0x0f] * x[1];
    }
  }
  return even + odd;
}

/// Calls visit(first_column, count, scale) for each stretch of a row's columns that has one scale.
template <class Matrix, class Visit>
static void for_each_block(const Matrix& m, std::size_t row, std::size_t begin, std::size_t end,
                           Visit visit) noexcept {
  if constexpr (Matrix::is_scaled) {
    const std::size_t block = m.block == 0 ? m.columns : m.block;
    auto scale = m.scales_of(row, begin / block);
    for (std::size_t next = begin - begin % block; begin != end; begin = next) {
      next = smaller(next + block, end);
      visit(begin, next - begin, value_of(*scale++) * m.tensor_scale);
    }
  } else {
    visit(begin, end - begin, 1.0F);
  }
}

/// Writes the values of some of a row's columns.
template <class Matrix>
static void read_scalars(const Matrix& m, std::size_t row, std::size_t begin, std::size_t end,
                         float* values) noexcept {
  if (begin == end) return;
  const auto elements = m.elements + row * m.stride;
  for_each_block(m, row, begin, end, [&](std::size_t first, std::size_t count, float scale) {
    for (std::size_t i = first; i != first + count; ++i)
      values[i - begin] = value_at(elements, i) * scale;
  });
}

/// Adds to y the product of some columns.
template <class Matrix>
static void add_scalar_product(const Matrix& m, std::size_t begin, std::size_t end, const float* x,
                               float* y) noexcept {
  if (begin == end) return;
  for (std::size_t row = 0; row != m.rows; ++row) {
    const auto elements = m.elements + row * m.stride;
    float sum = y[row];
    for_each_block(m, row, begin, end, [&](std::size_t first, std::size_t count, float scale) {
      sum += scale * scalar_dot(elements + first, x + first, count);
    });
    y[row] = sum;
  }
}

/// Adds to y, from `begin` on, the product with the transpose.
template <class Matrix>
static void add_scalar_transposed(const Matrix& m, std::size_t begin, const float* x,
                                  float* y) noexcept {
  if (begin == m.columns) return;
  for (std::size_t row = 0; row != m.rows; ++row) {
    const auto elements = m.elements + row * m.stride;
    for_each_block(m, row, begin, m.columns,
                   [&](std::size_t first, std::size_t count, float scale) {
                     const float factor = scale * x[row];
                     for (std::size_t i = first; i != first + count; ++i)
                       y[i] += value_at(elements, i) * factor;
                   });
  }
}

} // namespace fewbits::detail
