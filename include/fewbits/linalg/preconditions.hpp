// What a product asks of its buffers.
#pragma once

#include "../scaled/arrays.hpp"
#include "../types/preconditions.hpp"
#include "options.hpp"

#include <cstddef>

namespace fewbits::detail {

/// Whether any of `count` rows overlaps a vector of y. The gaps that strides leave do not count.
template <class Array>
static bool overlaps_results(const batch_of_vectors& all, std::size_t outputs, Array rows,
                             std::size_t count, std::size_t length, std::size_t stride) noexcept {
  if (count == 0 || length == 0 || all.count == 0 || outputs == 0 ||
      !overlap(addresses_of(rows, (count - 1) * stride + length),
               addresses_of(all.y, (all.count - 1) * all.y_stride + outputs))) {
    return false;
  }
  for (std::size_t row = 0, b = 0; row != count && b != all.count;) {
    const address_range read = addresses_of(rows + row * stride, length),
                        written = addresses_of(all.y + b * all.y_stride, outputs);
    if (overlap(read, written)) return true;
    ++(read.end < written.end ? row : b);
  }
  return false;
}

FEWBITS_INLINE void check_vectors(const batch_of_vectors& all, std::size_t inputs,
                                  std::size_t outputs, const float* bias) noexcept {
  FEWBITS_REQUIRE(all.count == 0 || ((all.x || inputs == 0) && (all.y || outputs == 0)),
                  "x or y is null");
  FEWBITS_REQUIRE(all.count < 2 || all.y_stride >= outputs,
                  "y_stride is less than the length of a result");
  FEWBITS_REQUIRE(!overlaps_results(all, outputs, all.x, all.count, inputs, all.x_stride),
                  "y overlaps x; give the result a buffer of its own");
  FEWBITS_REQUIRE(!overlaps_results(all, outputs, bias, bias ? 1 : 0, outputs, 0),
                  "y overlaps the bias; to add to y, set accumulate");
}

template <class Matrix>
FEWBITS_INLINE bool lacks_an_array(const Matrix& m) noexcept {
  if (m.rows == 0 || m.columns == 0) return false;
  return addresses_of(m.elements, 1).is_missing() || (Matrix::is_scaled && m.scales == nullptr);
}

template <class Matrix>
FEWBITS_INLINE bool overlaps_matrix(const batch_of_vectors& all, std::size_t outputs,
                                    const Matrix& m) noexcept {
  if constexpr (Matrix::is_scaled) {
    if (overlaps_results(all, outputs, m.scales, m.rows, m.scales_per_row(), m.scale_stride)) {
      return true;
    }
  }
  return overlaps_results(all, outputs, m.elements, m.rows, m.columns, m.stride);
}

template <class Matrix>
FEWBITS_INLINE void check_matrix(const Matrix& m, const batch_of_vectors& all,
                                 std::size_t outputs) noexcept {
  static_assert(Matrix::is_scaled || !is_integer<typename Matrix::element>,
                "fewbits: integers multiply floats only with scales; use a scaled_matrix");
  FEWBITS_REQUIRE(!lacks_an_array(m), "the matrix's elements or scales are null");
  FEWBITS_REQUIRE(!overlaps_matrix(all, outputs, m),
                  "y overlaps the matrix; give the result a buffer of its own");
}

} // namespace fewbits::detail
