// One row of a matrix as floats, which is how an embedding is looked up.
#pragma once

#include "../scaled/decode.hpp"
#include "scalar.hpp"

#include <cstddef>

namespace fewbits::linalg {

/// Writes the `w.columns()` values of a row.
template <class View>
static void read_row(const View& w, std::size_t row, float* values) noexcept {
  const View line = w.slice(row, 1);
  detail::read_scalars(stored_in(line), 0, 0, w.columns(), values);
}

template <class Void>
static void read_row(const basic_matrix_view<Void>& w, std::size_t row, float* values) noexcept {
  fewbits::decode(w.slice(row, 1), values, dtype::float32);
}

} // namespace fewbits::linalg
