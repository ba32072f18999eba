// Multiplies by a quantised array, on several threads. Only this source compiles the kernels.
#include "names.hpp"
#include "rows.hpp"

#include <fewbits/arrays.hpp>
#include <fewbits/linalg.hpp>

#include <array>
#include <cstddef>
#include <utility>

namespace fewbits::arrays {

void multiply(const matrix_view& all, const float* x, float* y, std::size_t batch,
              std::string_view products, unsigned threads) {
  namespace own = rewriter::detail::arrays;
  constexpr std::array<std::pair<const char*, bool>, 2> names{{{"exact", false}, {"int8", true}}};
  const bool may_round = own::look_up(names, products, "a kind of products");
  const auto multiply_rows = [&](std::size_t first, std::size_t count) {
    linalg::product_options options;
    options.y_stride = all.rows();
    if (may_round) {
      linalg::matmul<linalg::products::int8>(all.slice(first, count), x, y + first, batch, options);
    } else {
      linalg::matmul(all.slice(first, count), x, y + first, batch, options);
    }
  };
  // Each call reads all of x, and may round it, which many rows must pay for.
  const std::size_t rows_at_once = batch == 1 ? 64 : 256;
  own::for_each_band(all.rows(), all.held.element_bytes(all.columns()) * batch, rows_at_once,
                     threads, multiply_rows);
}

} // namespace fewbits::arrays
