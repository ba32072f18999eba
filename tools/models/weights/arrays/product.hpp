// Multiplies by a matrix whose scheme is known only at run time, on several threads.
#pragma once

#include "quantized.hpp"

#include <fewbits/linalg.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::arrays {

inline constexpr std::array<std::pair<const char*, linalg::products>, 2> product_names{
    {{"exact", linalg::products::exact}, {"int8", linalg::products::int8}}};

/// y = x Wᵀ, for `batch` rows of each.
struct product {
  const float* x;
  float* y;
  std::size_t batch;
  linalg::products kind;

  template <class View>
  void exactly(const View& w) const {
    linalg::matmul(w, x, y, batch);
  }

  template <class View>
  void as_asked(const View& w) const {
    if (kind == linalg::products::exact) return exactly(w);
    linalg::matmul<linalg::products::int8>(w, x, y, batch);
  }
};

template <class T>
const T* viewed_as(const char* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

/// Runs the kernel for a usual scheme, and says whether there was one. Having one for every scheme
/// would take minutes to compile.
inline bool multiply_in_place(const quantized_matrix& w, const product& job) {
  const scheme& held = w.held();
  const std::size_t rows = w.rows, columns = w.columns, block = w.format.block_size;
  if (w.has_padding() || (held.block != 0 && columns % held.block != 0)) return false;
  const auto* scales = viewed_as<float>(w.scales);
  // The views have scales for each row, so those that serve several are repeated.
  std::vector<float> repeated;
  if (spans_rows(w.format.scale)) {
    const std::size_t across = scales_across(w.tiles());
    for (std::size_t row = 0; row < rows; ++row) {
      const float* const shared = scales + row / w.tiles().tile_rows * across;
      repeated.insert(repeated.end(), shared, shared + across);
    }
    scales = repeated.data();
  }
  const auto* bytes = viewed_as<std::uint8_t>(w.elements);
  const auto* float8s = viewed_as<float8_e4m3fn>(w.elements);
  const auto* exponents = viewed_as<float8_e8m0fnu>(w.scales);
  if (held == scheme::plain(dtype::float16)) {
    job.exactly(linalg::matrix(viewed_as<float16>(w.elements), rows, columns));
  } else if (held == scheme::plain(dtype::bfloat16)) {
    job.exactly(linalg::matrix(viewed_as<bfloat16>(w.elements), rows, columns));
  } else if (held == scheme::scaled(dtype::float8_e4m3fn)) {
    job.exactly(linalg::scaled_matrix(float8s, scales, rows, columns, block));
  } else if (held == scheme::mxfp8()) {
    job.exactly(linalg::mx_matrix(float8s, exponents, rows, columns));
  } else if (held == scheme::int8()) {
    job.as_asked(
        linalg::scaled_matrix(viewed_as<std::int8_t>(w.elements), scales, rows, columns, block));
  } else if (held == scheme::int4()) {
    job.as_asked(linalg::int4_matrix(bytes, scales, rows, columns, block));
  } else if (held == scheme::mxfp4()) {
    job.as_asked(linalg::mxfp4_matrix(bytes, exponents, rows, columns));
  } else if (held == scheme::nvfp4()) {
    job.as_asked(linalg::nvfp4_matrix(bytes, viewed_as<float8_e4m3fn>(w.scales), rows, columns,
                                      w.tensor_scale));
  } else {
    return false;
  }
  return true;
}

/// Any other scheme is decoded, a piece at a time.
inline void multiply(const quantized_matrix& w, const product& job, unsigned threads) {
  constexpr std::size_t rows_at_once = 16;
  const auto multiply_rows = [&](std::size_t first, std::size_t count) {
    const quantized_matrix part = w.slice(first, count);
    const scratch<float> results(job.batch * count);
    const product own{job.x, results.data(), job.batch, job.kind};
    if (!multiply_in_place(part, own)) {
      const scratch<float> values(count * w.columns);
      restore(part, reinterpret_cast<char*>(values.data()), dtype::float32);
      own.exactly(linalg::matrix<float>(values.data(), count, w.columns));
    }
    for (std::size_t b = 0; b < job.batch; ++b) {
      std::copy_n(results.data() + b * count, count, job.y + b * w.rows + first);
    }
  };
  for_each_band(w.rows, w.row_bytes() * job.batch, std::max(w.band(), rows_at_once), threads,
                multiply_rows);
}

} // namespace fewbits::rewriter::detail::arrays
