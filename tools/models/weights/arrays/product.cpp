// Multiplies by a quantised array, on several threads. Only this source compiles the kernels.
#include "../../files/payload.hpp"
#include "names.hpp"
#include "rows.hpp"

#include <fewbits/arrays.hpp>
#include <fewbits/linalg.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

namespace fewbits::arrays {

void layout::multiply(const stored_matrix& w, const float* x, float* y, std::size_t batch,
                      std::string_view products, unsigned threads) const {
  namespace own = rewriter::detail::arrays;
  constexpr std::array<std::pair<const char*, bool>, 2> names{{{"exact", false}, {"int8", true}}};
  const bool may_round = own::look_up(names, products, "a kind of products");
  const matrix_view all = view_of(w);
  const auto multiply_rows = [&](std::size_t first, std::size_t count) {
    const rewriter::detail::scratch<float> results(batch * count);
    if (may_round) {
      linalg::matmul<linalg::products::int8>(all.slice(first, count), x, results.data(), batch);
    } else {
      linalg::matmul(all.slice(first, count), x, results.data(), batch);
    }
    for (std::size_t b = 0; b < batch; ++b) {
      std::copy_n(results.data() + b * count, count, y + b * rows() + first);
    }
  };
  constexpr std::size_t rows_at_once = 16;
  own::for_each_band(rows(), all.held.element_bytes(columns()) * batch, rows_at_once, threads,
                     multiply_rows);
}

} // namespace fewbits::arrays
