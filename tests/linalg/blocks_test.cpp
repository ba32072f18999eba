// The kernels for GGUF's blocks under `products::int8`, against sums in double.
// any_scheme_test.cpp has the exact products, and the way here from `matmul`.
#include "../support/random_blocks.hpp"
#include "matrices.hpp"

#include <array>

using namespace test;

namespace {

/// Empty where the kernel has no products of bytes.
std::vector<float> product(const matrix_view& w, const std::vector<float>& x, std::size_t batch,
                           void* workspace = nullptr) {
  std::vector<float> y(batch * w.rows());
  const detail::batch_of_vectors all{x.data(), y.data(), batch, w.columns(), w.rows()};
  if (!detail::add_block_products<linalg::products::int8, detail::any_batch>(w, all, workspace))
    y.clear();
  return y;
}

void check_product(const random_blocks& m, const std::vector<float>& x, std::size_t batch) {
  const std::size_t rows = m.view.rows(), columns = m.view.columns();
  std::vector<true_sum> expected(batch * rows);
  for (std::size_t i = 0; i != expected.size() * columns; ++i) {
    const std::size_t b = i / columns / rows;
    expected[i / columns].add(m.values[i % (rows * columns)], x[b * columns + i % columns]);
  }
  std::vector<char> workspace(linalg::workspace_bytes<linalg::products::int8>(m.view, batch));
  for_each_kernel([&] {
    const std::vector<float> y = product(m.view, x, batch);
    for (std::size_t i = 0; i != y.size(); ++i) {
      if (!expected[i].allows(y[i]))
        FAIL("y[" << i << "] is " << y[i] << ", not " << expected[i].value());
    }
    REQUIRE(difference(product(m.view, x, batch, workspace.data()), y) == "");
    const std::vector<float> last = product(m.view.slice(rows - 1, 1), x, batch);
    for (std::size_t b = 0; b != last.size(); ++b) REQUIRE(last[b] == y[b * rows + rows - 1]);
  });
}

} // namespace

TEST_CASE("each block type multiplies rounded vectors, in any shape and batch", "[linalg]") {
  std::mt19937 random(1);
  for (const block_type type : block_types) {
    const std::size_t block = scheme::gguf(type).block;
    for (const auto& [rows, columns, batch] : {std::array<std::size_t, 3>{3, block, 1},
                                               {70, 1024 + block, 2},
                                               {33, 512 + 3 * block, 7},
                                               {16, 768, 61}}) {
      INFO(name_of(type) << ", " << rows << " by " << columns << ", " << batch << " vectors");
      // Whole numbers with 127 in each block, times a power of two, are rounded to themselves.
      std::vector<float> x(batch * columns);
      for (std::size_t i = 0; i != x.size(); ++i) {
        x[i] = std::ldexp(i % 32 == 5 ? -127.0F : float(random() % 255) - 127, -int(i / 32 % 3));
      }
      check_product(random_blocks(type, rows, columns), x, batch);
    }
  }
}

TEST_CASE("the largest codes and activations overflow no sum", "[linalg]") {
  for (const block_type type : block_types) {
    INFO(name_of(type));
    const random_blocks m(type, 2, 512, 1, /*has_extreme_codes=*/true);
    for (const std::size_t batch : {1U, 4U}) {
      for (const float x : {127.0F, -127.0F}) check_product(m, std::vector(batch * 512, x), batch);
    }
  }
}
