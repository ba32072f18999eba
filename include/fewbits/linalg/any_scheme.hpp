// The products, for a matrix whose scheme is known only at run time.
//
// The usual elements have the kernels of the typed views, with any scales. All else goes
// through panels, GGUF's blocks among it, or is decoded a chunk at a time. These are templates, so
// that only a caller pays to compile that many kernels.
#pragma once

#include "../scaled/decode.hpp"
#include "any_rectangle.hpp"
#include "block_panels.hpp"
#include "dot.hpp"
#include "multiply.hpp"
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
  if (held.has_zero_points() || !lies_in_rows(w)) return false;
  const auto use = [&](const auto& m) {
    visit(m);
    return true;
  };
  const auto plain = [&](auto value) {
    using T = decltype(value);
    const T* const first =
        static_cast<const T*>(stored.data) + stored.index(w.first_row(), w.first_column());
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

/// Adds to y the products with a view, or with its transpose, of elements that have no kernels.
template <class Void>
static void add_decoded_products(const basic_matrix_view<Void>& view, orientation way,
                                 const batch_of_vectors& all) noexcept {
  // It is read in the order in which it lies.
  const bool is_turned = is_column_major(view);
  const matrix_view w = is_turned ? view.transposed() : view;
  const bool is_plain = (way == orientation::plain) != is_turned;
  const auto add_panels = [&](auto operations) {
    using Ops = decltype(operations);
    add_float_panels<Ops>(float_source_of<Ops>(w),
                          is_plain ? orientation::plain : orientation::transposed, all);
  };
  // The choice must be the same for every slice, and those of a turned view may split a group.
  const bool suits_panels = all.count > fused_batch || (!is_turned && has_rows_of_bytes(w));
  if (suits_panels && with_float_operations(add_panels)) return;
  for_each_decoded(w, [&](auto row, auto column, const float* values, auto count) {
    for (std::size_t b = 0; b != all.count; ++b) {
      const batch_of_vectors one = all.part(b, 1);
      if (is_plain) {
        one.y[row] += linalg::dot(values, one.x + column, count);
        continue;
      }
      const float factor = one.x[row];
      for (std::size_t i = 0; i != count; ++i) one.y[column + i] += values[i] * factor;
    }
  });
}

/// Checks a product's arguments, and does it for at most Most vectors.
template <orientation Way, std::size_t Most, linalg::products P = linalg::products::exact,
          class Void>
static void multiply_view(const basic_matrix_view<Void>& view, const float* x, float* y,
                          std::size_t batch, const linalg::product_options& options) noexcept {
  const matrix_view w = view;
  constexpr bool is_plain = Way == orientation::plain;
  const std::size_t inputs = is_plain ? w.columns() : w.rows(),
                    outputs = is_plain ? w.rows() : w.columns();
  const batch_of_vectors all = vectors_for(x, inputs, y, outputs, batch, options);
  check_view(w);
  check_vectors(all, inputs, outputs, options.bias);
  start_results(all, outputs, options);
  if (batch == 0 || inputs == 0 || outputs == 0) return;
  if constexpr (is_plain) {
    if (lies_in_blocks(w) && add_block_products<P, Most>(w, all, options.workspace)) return;
  }
  const auto add = [&](const auto& m) {
    if constexpr (is_plain) {
      add_products<P, Most>(m, all, options.workspace);
    } else {
      add_transposed_products<Most>(m, all);
    }
  };
  if (!with_kernels(w, add)) add_decoded_products(w, Way, all);
}

} // namespace detail

namespace linalg {

template <products P = products::exact, class Void>
static void matvec(const basic_matrix_view<Void>& w, const float* x, float* y,
                   const product_options& options = {}) noexcept {
  using namespace detail;
  multiply_view<orientation::plain, 1, P>(w, x, y, 1, options);
}

template <products P = products::exact, class Void>
static void matmul(const basic_matrix_view<Void>& w, const float* x, float* y, std::size_t batch,
                   const product_options& options = {}) noexcept {
  using namespace detail;
  multiply_view<orientation::plain, any_batch, P>(w, x, y, batch, options);
}

template <class Void>
static void matvec_transposed(const basic_matrix_view<Void>& w, const float* x, float* y,
                              const product_options& options = {}) noexcept {
  using namespace detail;
  multiply_view<orientation::transposed, 1>(w, x, y, 1, options);
}

template <class Void>
static void matmul_transposed(const basic_matrix_view<Void>& w, const float* x, float* y,
                              std::size_t batch, const product_options& options = {}) noexcept {
  using namespace detail;
  multiply_view<orientation::transposed, any_batch>(w, x, y, batch, options);
}

template <products P = products::exact, class Void>
[[nodiscard]] static constexpr std::size_t workspace_bytes(const basic_matrix_view<Void>& w,
                                                           std::size_t batch) noexcept {
  const bool is_packed = w.held.bits == 4 || w.held.has_blocks();
  const bool rounds = P == products::int8 && (is_packed || w.held.is_integer);
  return rounds ? detail::byte_workspace(is_packed, w.columns(), batch) : 0;
}

} // namespace linalg
} // namespace fewbits
