// The products, for a matrix whose scheme is known only at run time.
//
// The usual elements have the kernels of the typed views, with any scales. All else is decoded a
// chunk at a time. These are templates, so that only a caller pays to compile that many kernels.
#pragma once

#include "../scaled/decode.hpp"
#include "dot.hpp"
#include "multiply.hpp"
#include "transposed.hpp"
#include "viewed_matrix.hpp"
#include "views.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

/// Calls visit(matrix) if there are kernels for a view, and says whether there are.
template <class Visit>
static bool with_kernels(const matrix_view& w, Visit visit) noexcept {
  const scheme& held = w.held;
  const plane<const void>& stored = w.elements;
  if (w.first_column() != 0 || stored.row_run != 1 || held.has_zero_points() ||
      !lies_in_place(stored, element_bits(held), stored.first)) {
    return false;
  }
  const auto use = [&](const auto& m) {
    visit(m);
    return true;
  };
  const auto plain = [&](auto value) {
    using T = decltype(value);
    const T* const first = static_cast<const T*>(stored.data) + stored.index(w.first_row(), 0);
    return use(stored_matrix<T, void>{first, nullptr, w.rows(), w.columns(), stored.row_step, 0});
  };
  if (held == dtype::float32) return plain(float());
  if (held == dtype::float16) return plain(float16());
  if (held == dtype::bfloat16) return plain(bfloat16());
  if (held.has_elements_of(dtype::float8_e4m3fn)) return use(viewed_matrix<float8_e4m3fn>(w));
  if (held.has_elements_of(scheme::mxfp4())) return use(viewed_matrix<float4_e2m1fn, true>(w));
  if (held.has_elements_of(scheme::int8())) {
    if (stored.bias == 0) return use(viewed_matrix<std::int8_t>(w));
    if (stored.bias == bias_of<biased_int8>) return use(viewed_matrix<biased_int8>(w));
  }
  if (held.has_elements_of(scheme::int4())) {
    if (stored.bias == 0) return use(viewed_matrix<int4_code, true>(w));
    if (stored.bias == bias_of<biased_int4>) return use(viewed_matrix<biased_int4, true>(w));
  }
  return false;
}

/// Calls visit(row, first column, values, count) for all of a view, a chunk at a time.
template <class Visit>
static void for_each_decoded(const matrix_view& w, Visit visit) noexcept {
  for_each_span(w, [&](std::size_t row, std::size_t column, items elements, items groups) {
    alignas(64) float values[chunk_size];
    decode_span(w, elements, groups, {values, dtype::float32});
    visit(row, column, static_cast<const float*>(values), elements.count);
  });
}

/// y = W x, for each of `batch` vectors. W is read in the order in which it lies.
template <class Void>
static void multiply_decoded(const basic_matrix_view<Void>& w, const float* x, float* y,
                             std::size_t batch) noexcept {
  const std::size_t rows = w.rows(), columns = w.columns();
  clear(y, batch * rows);
  if (!is_column_major(w)) {
    return for_each_decoded(w, [&](auto row, auto column, const float* values, auto count) {
      for (std::size_t b = 0; b != batch; ++b) {
        y[b * rows + row] += linalg::dot(values, x + b * columns + column, count);
      }
    });
  }
  for_each_decoded(w.transposed(), [&](auto column, auto row, const float* values, auto count) {
    for (std::size_t b = 0; b != batch; ++b) {
      const float factor = x[b * columns + column];
      for (std::size_t i = 0; i != count; ++i) y[b * rows + row + i] += values[i] * factor;
    }
  });
}

} // namespace detail

namespace linalg {

template <products P = products::exact, class Void>
static void matvec(const basic_matrix_view<Void>& view, const float* x, float* y) noexcept {
  using namespace detail;
  const matrix_view w = view;
  check_view(w);
  check_vectors(x, w.columns(), y, w.rows());
  if (with_kernels(w, [&](const auto& m) { multiply<P, 1>(m, x, y, 1); })) {
    return;
  }
  multiply_decoded(w, x, y, 1);
}

template <products P = products::exact, class Void>
static void matmul(const basic_matrix_view<Void>& view, const float* x, float* y,
                   std::size_t batch) noexcept {
  using namespace detail;
  const matrix_view w = view;
  check_view(w);
  check_vectors(x, batch * w.columns(), y, batch * w.rows());
  if (with_kernels(w, [&](const auto& m) { multiply_batch<P>(m, x, y, batch); })) {
    return;
  }
  multiply_decoded(w, x, y, batch);
}

template <class Void>
static void matvec_transposed(const basic_matrix_view<Void>& view, const float* x,
                              float* y) noexcept {
  using namespace detail;
  const matrix_view w = view;
  check_view(w);
  check_vectors(x, w.rows(), y, w.columns());
  if (with_kernels(w, [&](const auto& m) { multiply_transposed(m, x, y); })) return;
  multiply_decoded(w.transposed(), x, y, 1);
}

} // namespace linalg
} // namespace fewbits
