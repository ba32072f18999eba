// The arithmetic on floats that calibration needs, compiled once. The products are exact.
#pragma once

#include <fewbits/scaled/view.hpp>

#include <cstddef>

namespace fewbits::rewriter::detail {

/// Rows of floats, `stride` apart.
template <class Float>
struct float_rows {
  Float* first;
  std::size_t stride;

  Float* operator[](std::size_t row) const { return first + row * stride; }
  [[nodiscard]] float_rows from(std::size_t row, std::size_t column) const {
    return {(*this)[row] + column, stride};
  }
  operator float_rows<const Float>() const { return {first, stride}; }
};

inline matrix_view view_of(float_rows<const float> rows, std::size_t height, std::size_t width) {
  matrix_view view(dtype::float32, height, width, rows.first);
  view.elements.row_step = rows.stride;
  return view;
}

/// Adds to y those of w with each of `batch` rows of x.
void add_products(const matrix_view& w, float_rows<const float> x, float_rows<float> y,
                  std::size_t batch);

/// The same with the transpose of w.
void add_transposed_products(const matrix_view& w, float_rows<const float> x, float_rows<float> y,
                             std::size_t batch);

float dot(const float* a, const float* b, std::size_t count);

/// `from` has so many rows and columns.
void transpose(float_rows<const float> from, std::size_t rows, std::size_t columns,
               float_rows<float> to);

void multiply_by(float* values, std::size_t count, float factor);
void multiply_by(float* values, std::size_t count, const float* factors);

/// Replaces each x with 1 / (1 + e^-x).
void apply_sigmoid(float* values, std::size_t count);

/// Replaces each x with e to the power of (x - shift) * scale, which it holds within -87 to 87.
void exponentiate(float* values, std::size_t count, float shift, float scale);

} // namespace fewbits::rewriter::detail
