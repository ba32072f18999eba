// The products of the typed views, and which kernel each batch gets.
#pragma once

#include "byte_panels.hpp"
#include "dispatch.hpp"
#include "float_panels.hpp"
#include "fused.hpp"
#include "no_fpu.hpp"
#include "options.hpp"
#include "preconditions.hpp"
#include "scalar.hpp"
#include "transposed.hpp"

#include <cstddef>
#include <type_traits>

namespace fewbits {
namespace detail {

template <linalg::products P, class Matrix>
inline constexpr bool may_round = P == linalg::products::int8 && has_integer_weights<Matrix>;

/// Adds the products of the columns that a fused kernel has left.
template <class Matrix>
static void add_rest(const Matrix& m, std::size_t done, const batch_of_vectors& all) noexcept {
  for (std::size_t b = 0; b != all.count; ++b) {
    add_scalar_product(m, done, m.columns, all.x + b * all.x_stride, all.y + b * all.y_stride);
  }
}

/// The functions below add the products of at most Most vectors, which is 1 or this. So `matvec`
/// compiles no kernel for a batch.
inline constexpr std::size_t any_batch = ~std::size_t{0};

template <class Ops, std::size_t Most, class Matrix>
static void add_exact(const Matrix& m, const batch_of_vectors& all) noexcept {
  if (all.count == 1) {
    return add_rest(m, suits_vectors(m) ? add_fused_floats<Ops, 1>(m, all) : 0, all);
  }
  if constexpr (Most != 1) {
    // The most that is sure to take no longer than one more vector does in panels.
    std::size_t most_fused = m.columns % Ops::isa::step == 0 ? Ops::most_fused : fused_batch;
    if (sizeof(typename Matrix::element) == 4) most_fused = smaller(most_fused, 2 * fused_batch);
    if (all.count > most_fused || !suits_vectors(m)) {
      return add_float_panels<Ops>(float_source_of<Ops>(m), orientation::plain, all);
    }
    // Some rows stay in the cache while each group of vectors meets them.
    constexpr std::size_t in_cache = 128 * 1024;
    const std::size_t height =
        all.count <= fused_batch ? m.rows
                                 : run_count(in_cache, 16 * element_rows(m).bytes(m.columns)) * 16;
    for (std::size_t row = 0; row < m.rows; row += height) {
      const Matrix some = m.slice(row, smaller(height, m.rows - row));
      for (std::size_t b = 0; b < all.count; b += fused_batch) {
        batch_of_vectors group = all.part(b, smaller(fused_batch, all.count - b));
        group.y += row;
        add_rest(some,
                 group.count == 1 ? add_fused_floats<Ops, 1>(some, group)
                                  : add_fused_floats<Ops, fused_batch>(some, group),
                 group);
      }
    }
  }
}

template <class Ops, std::size_t Most, class Matrix>
static void add_rounded(const Matrix& m, const batch_of_vectors& all, void* workspace) noexcept {
  std::size_t done = all.count == 1 ? add_strips<Ops, byte_sums<Ops, Matrix, 1>>(m, all) : 0;
  if constexpr (Most != 1) {
    const std::size_t whole = m.columns % x_block == 0 ? all.count : 0;
    if (whole == 2) done = add_strips<Ops, byte_sums<Ops, Matrix, 2>>(m, all);
    // Bytes are so little work to decode that panels of them win from three vectors.
    if constexpr (Matrix::is_packed) {
      if (whole == 3 || whole == 4) done = add_strips<Ops, byte_sums<Ops, Matrix, 4>>(m, all);
    }
    if (done == 0) return add_byte_panels<Ops>(m, all, workspace);
  } else if (done == 0) {
    return add_exact<typename Ops::float_operations, 1>(m, all);
  }
  add_rest(m, done, all);
}

template <linalg::products P, std::size_t Most, class Matrix>
static void add_products(const Matrix& m, const batch_of_vectors& all, void* workspace) noexcept {
  if (all.count == 0) return;
  const auto exact = [&](auto operations) { add_exact<decltype(operations), Most>(m, all); };
  if constexpr (!may_round<P, Matrix>) {
    if (!with_float_operations(exact)) add_rest(m, 0, all);
  } else if constexpr (!has_fpu) {
    for (std::size_t b = 0; b != all.count; ++b) {
      add_product_without_fpu(m, all.x + b * all.x_stride, all.y + b * all.y_stride);
    }
  } else {
    const auto rounded = [&](auto operations) {
      add_rounded<decltype(operations), Most>(m, all, workspace);
    };
    if (suits_vectors(m) && with_byte_operations(rounded)) return;
    if (!with_xsimd_operations(exact)) add_rest(m, 0, all);
  }
}

template <std::size_t Most, class Matrix>
static void add_transposed_products(const Matrix& m, const batch_of_vectors& all) noexcept {
  if constexpr (Most != 1) {
    const auto in_panels = [&](auto operations) {
      using Ops = decltype(operations);
      add_float_panels<Ops>(float_source_of<Ops>(m), orientation::transposed, all);
    };
    if (all.count > 1 && with_float_operations(in_panels)) return;
  }
  for (std::size_t b = 0; b != all.count; ++b) {
    add_transposed_product(m, all.x + b * all.x_stride, all.y + b * all.y_stride);
  }
}

/// Checks a product's arguments, and gives y its start. Returns the vectors that need more.
template <class Matrix>
FEWBITS_INLINE batch_of_vectors start_product(const Matrix& m, orientation way, const float* x,
                                              float* y, std::size_t batch,
                                              const linalg::product_options& options) noexcept {
  const bool is_plain = way == orientation::plain;
  const std::size_t inputs = is_plain ? m.columns : m.rows, outputs = is_plain ? m.rows : m.columns;
  const batch_of_vectors all = vectors_for(x, inputs, y, outputs, batch, options);
  check_vectors(all, inputs, outputs, options.bias);
  check_matrix(m, all, outputs);
  start_results(all, outputs, options);
  return all.part(0, inputs != 0 && outputs != 0 ? batch : 0);
}

} // namespace detail

namespace linalg {

/// y = W x, where x has `w.columns()` elements and y `w.rows()`.
template <products P = products::exact, class View>
static void matvec(const View& w, const float* x, float* y,
                   const product_options& options = {}) noexcept {
  using namespace detail;
  const auto& m = stored_in(w);
  add_products<P, 1>(m, start_product(m, orientation::plain, x, y, 1, options), nullptr);
}

/// `matvec` for each of `batch` rows of x, giving a row of y.
template <products P = products::exact, class View>
static void matmul(const View& w, const float* x, float* y, std::size_t batch,
                   const product_options& options = {}) noexcept {
  using namespace detail;
  const auto& m = stored_in(w);
  add_products<P, any_batch>(m, start_product(m, orientation::plain, x, y, batch, options),
                             options.workspace);
}

/// y = W^T x, where x has `w.rows()` elements and y `w.columns()`. The products are exact.
template <class View>
static void matvec_transposed(const View& w, const float* x, float* y,
                              const product_options& options = {}) noexcept {
  using namespace detail;
  const auto& m = stored_in(w);
  add_transposed_products<1>(m, start_product(m, orientation::transposed, x, y, 1, options));
}

/// `matvec_transposed` for each of `batch` rows of x, giving a row of y.
template <class View>
static void matmul_transposed(const View& w, const float* x, float* y, std::size_t batch,
                              const product_options& options = {}) noexcept {
  using namespace detail;
  const auto& m = stored_in(w);
  add_transposed_products<any_batch>(
      m, start_product(m, orientation::transposed, x, y, batch, options));
}

/// The size of a workspace for `matmul<P>`, which serves smaller batches and matrices of the same
/// type too. It is 0 if the product needs none.
template <products P = products::exact, class View>
[[nodiscard]] static constexpr std::size_t workspace_bytes(const View& w,
                                                           std::size_t batch) noexcept {
  using Matrix = std::remove_reference_t<decltype(stored_in(w))>;
  return detail::may_round<P, Matrix>
             ? detail::byte_workspace(Matrix::is_packed, w.columns(), batch)
             : 0;
}

} // namespace linalg
} // namespace fewbits
