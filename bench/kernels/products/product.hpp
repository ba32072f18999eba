// One library's product with one matrix, ready to be timed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace bench {

/// Every library's matrix starts on a cache line.
struct alignas(64) cache_line {
  std::uint64_t words[8];
};

struct problem {
  const float* weights;
  std::size_t rows, columns, batch;
};

/// `run` is empty if the library has no such product.
struct product {
  std::function<void(const float* x, float* y)> run;
  std::size_t bytes = 0; ///< Of the weights and their scales.
};

enum class mode { exact, rounded, rounded_on_stack };

/// The weights in one of GGUF's types, such as "q4_k". Empty for another name.
std::vector<cache_line> encoded_blocks(std::string_view name, const problem& p);

product fewbits_product(std::string_view scheme, const problem& p, mode how);
product ggml_product(std::string_view scheme, const problem& p, bool repacked);
product openblas_product(const problem& p);

/// As many multiply-adds of floats as the product has, on registers alone. Empty but on x86.
product multiply_adds(const problem& p);

/// Reads the float weights and no more, in this many streams.
product reading(const problem& p, std::size_t streams);

} // namespace bench
