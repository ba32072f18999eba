// What a product takes besides its matrix.
#pragma once

#include <cstddef>

namespace fewbits {
namespace linalg {

enum class products {
  exact, ///< The true weights, times x as it is.
  int8,  ///< Where it is faster, x is rounded to 8 bits with a scale for each 32 elements.
};

struct product_options {
  /// From one vector of a batch to the next, in floats. 0 is a vector's length.
  std::size_t x_stride = 0, y_stride = 0;
  const float* bias = nullptr; ///< Added to each vector of y.
  bool accumulate = false;     ///< Adds to what y holds.
  /// `workspace_bytes` of it, at any alignment, for this call alone. Without it the stack serves,
  /// in more passes. The results are the same.
  void* workspace = nullptr;
};

} // namespace linalg

namespace detail {

/// The vectors of a product. Every kernel adds to y.
struct batch_of_vectors {
  const float* x;
  float* y;
  std::size_t count, x_stride, y_stride;

  constexpr batch_of_vectors part(std::size_t first, std::size_t size) const noexcept {
    return {x + first * x_stride, y + first * y_stride, size, x_stride, y_stride};
  }
};

static constexpr batch_of_vectors vectors_for(const float* x, std::size_t inputs, float* y,
                                              std::size_t outputs, std::size_t count,
                                              const linalg::product_options& options) noexcept {
  return {x, y, count, options.x_stride != 0 ? options.x_stride : inputs,
          options.y_stride != 0 ? options.y_stride : outputs};
}

/// Gives y what the products are added to.
static inline void start_results(const batch_of_vectors& all, std::size_t outputs,
                                 const linalg::product_options& options) noexcept {
  const float* __restrict const bias = options.bias;
  for (std::size_t b = 0; b != all.count && outputs != 0; ++b) {
    float* __restrict const y = all.y + b * all.y_stride;
    if (options.accumulate) {
      for (std::size_t i = 0; bias != nullptr && i != outputs; ++i) y[i] += bias[i];
    } else if (bias != nullptr) {
      for (std::size_t i = 0; i != outputs; ++i) y[i] = bias[i];
    } else {
      for (std::size_t i = 0; i != outputs; ++i) y[i] = 0;
    }
  }
}

} // namespace detail
} // namespace fewbits
