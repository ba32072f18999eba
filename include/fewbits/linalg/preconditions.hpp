// What a product asks of its buffers.
#pragma once

#include "../scaled/arrays.hpp"
#include "../types/preconditions.hpp"

#include <cstddef>

namespace fewbits::detail {

/// Row by row, since the gaps that a stride leaves are not the matrix's.
template <class Matrix>
static bool overlaps_matrix(address_range y, const Matrix& m) noexcept {
  for (std::size_t row = 0; row != m.rows; ++row) {
    if (overlap(y, addresses_of(m.elements + row * m.stride, m.columns))) return true;
  }
  if constexpr (Matrix::is_scaled) {
    return overlap(y, addresses_of(m.scales, m.rows * m.scales_per_row()));
  }
  return false;
}

template <class Matrix>
FEWBITS_INLINE bool lacks_an_array(const Matrix& m) noexcept {
  if (m.rows == 0 || m.columns == 0) return false;
  return addresses_of(m.elements, 1).is_missing() || (Matrix::is_scaled && m.scales == nullptr);
}

FEWBITS_INLINE void check_vectors(const float* x, std::size_t x_count, const float* y,
                                  std::size_t y_count) noexcept {
  FEWBITS_REQUIRE((x || x_count == 0) && (y || y_count == 0), "x or y is null");
  FEWBITS_REQUIRE(!overlap(addresses_of(y, y_count), addresses_of(x, x_count)),
                  "y overlaps x; give the result a buffer of its own");
}

template <class Matrix>
FEWBITS_INLINE void check_product(const Matrix& m, const float* x, std::size_t x_count,
                                  const float* y, std::size_t y_count) noexcept {
  FEWBITS_REQUIRE(!lacks_an_array(m), "the matrix's elements or scales are null");
  check_vectors(x, x_count, y, y_count);
  FEWBITS_REQUIRE(!overlaps_matrix(addresses_of(y, y_count), m),
                  "y overlaps the matrix; give the result a buffer of its own");
}

} // namespace fewbits::detail
