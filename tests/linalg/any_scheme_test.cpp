// Products on a matrix_view, against sums in double.
#include "../support/random_blocks.hpp"
#include "../support/random_views.hpp"
#include "matrices.hpp"

using namespace test;

namespace {

/// Small whole numbers, with 127 in each block, so that rounding x changes nothing.
std::vector<float> whole_numbers(dice& roll, std::size_t batch, std::size_t length) {
  std::vector<float> x(batch * length);
  for (std::size_t i = 0; i != x.size(); ++i) {
    x[i] = i % length % 32 == 0 ? 127 : float(roll.below(200)) - 100;
  }
  return x;
}

/// The weights' rows lie `stride` apart.
void check_products(dice& roll, const matrix_view& w, const double* weights, std::size_t stride) {
  const std::size_t rows = w.rows(), columns = w.columns(),
                    batch = roll.pick<std::size_t>({2, 4, 6, 22});
  const std::vector<float> x = whole_numbers(roll, batch, columns),
                           u = whole_numbers(roll, batch, rows);
  std::vector<true_sum> forward(batch * rows), backward(batch * columns);
  for (std::size_t i = 0; i != rows * columns; ++i) {
    const std::size_t row = i / columns, column = i % columns;
    for (std::size_t b = 0; b != batch; ++b) {
      forward[b * rows + row].add(weights[row * stride + column], x[b * columns + column]);
      backward[b * columns + column].add(weights[row * stride + column], u[b * rows + row]);
    }
    if (linalg::read_element(w, row, column) != weights[row * stride + column])
      FAIL("element " << i);
  }
  const auto check = [](const std::vector<true_sum>& expected, const std::vector<float>& y) {
    for (std::size_t i = 0; i != y.size(); ++i) {
      if (!expected[i].allows(y[i])) {
        FAIL("y[" << i << "] is " << y[i] << ", not " << expected[i].value());
      }
    }
  };
  const std::size_t cut = roll.below(rows);
  for_each_kernel([&] {
    std::vector<float> y(batch * rows, 7), joined = y, first(rows, 7), v(batch * columns, 7);
    linalg::matmul(w, x.data(), y.data(), batch);
    check(forward, y);
    linalg::matmul(w.slice(0, cut), x.data(), joined.data(), batch, {0, rows});
    linalg::matmul(w.slice(cut, rows - cut), x.data(), &joined[cut], batch, {0, rows});
    REQUIRE(difference(joined, y) == "");
    linalg::matvec<linalg::products::int8>(w, x.data(), first.data());
    check(forward, first);
    linalg::matmul(w, x.data(), first.data(), 1);
    check(forward, first);
    linalg::matmul_transposed(w, u.data(), v.data(), batch);
    check(backward, v);
    v.resize(columns);
    linalg::matvec_transposed(w, u.data(), v.data());
    check(backward, v);
    linalg::read_row(w, rows - 1, v.data());
    REQUIRE(std::equal(v.begin(), v.end(), weights + (rows - 1) * stride));
  });
}

template <class View>
void check_conversion(const View& typed, const scheme& held) {
  const matrix_view w = typed.slice(1, 2);
  CHECK(w.held == held);
  std::vector<float> row(w.columns());
  linalg::read_row(typed, 2, row.data());
  CHECK(difference(decoded(w.slice(1, 1)), row) == "");
}

} // namespace

TEST_CASE("a part of a view in any scheme and layout multiplies") {
  dice roll(1);
  for (int trial = 0; trial != 600; ++trial) {
    const scheme held = random_scheme(roll);
    const std::size_t rows = roll.pick<std::size_t>({1, 6, 21, 70}),
                      columns = roll.pick<std::size_t>({3, 64, 96, 250, rows < 7 ? 4320U : 384U});
    INFO("trial " << trial << ": " << to_string(held) << ", " << rows << " by " << columns);
    const random_view m(roll, held, rows, columns);
    const std::size_t first = roll.below(2) * roll.below(rows);
    const std::size_t left = roll.pick<std::size_t>({0, 0, 1, 16, 32, 128}) % columns;
    const std::size_t width =
        std::min(columns - left, roll.pick<std::size_t>({16, 64, columns, columns}));
    check_products(roll, m.view.part(first, rows - first, left, width),
                   &m.values[first * columns + left], columns);
  }
}

TEST_CASE("a part of a matrix of GGUF's blocks multiplies") {
  dice roll(2);
  for (const block_type type : block_types) {
    const std::size_t block = scheme::gguf(type).block, columns = 512 + 3 * block;
    const random_blocks m(type, 37, columns);
    for (const std::size_t left : {std::size_t{0}, block, std::size_t{5}}) {
      INFO(name_of(type) << ", from column " << left);
      check_products(roll, m.view.part(2, 35, left, columns - left), &m.values[2 * columns + left],
                     columns);
    }
  }
}

TEST_CASE("each typed view converts to a matrix_view") {
  using namespace linalg;
  const std::vector<float> scales = bell_curve(30, 1);
  std::vector<std::uint8_t> bytes = random_codes<std::uint8_t>(300);
  for (std::uint8_t& byte : bytes) byte &= 0xbf; // No NaN.
  const auto* const float8s = reinterpret_cast<const float8_e4m3fn*>(bytes.data());
  const auto* const powers = reinterpret_cast<const float8_e8m0fnu*>(bytes.data());
  const auto* const int8s = reinterpret_cast<const std::int8_t*>(bytes.data());
  check_conversion(matrix(scales.data(), 3, 7, 9), dtype::float32);
  check_conversion(matrix(float8s, 3, 7), scheme::plain(dtype::float8_e4m3fn));
  check_conversion(scaled_matrix(float8s, scales.data(), 3, 7),
                   scheme(dtype::float8_e4m3fn).per_channel());
  check_conversion(scaled_matrix(int8s, scales.data(), 3, 7, 2, 11), scheme::int8().per_block(2));
  check_conversion(int4_matrix(bytes.data(), scales.data(), 3, 7, 4, 10, 5),
                   scheme::int4().per_block(4));
  check_conversion(int4_matrix(bytes.data(), scales.data(), 3, 7, 4), scheme::int4().per_block(4));
  check_conversion(mx_matrix(float8s, powers, 3, 64), scheme::mxfp8());
  check_conversion(mxfp4_matrix(bytes.data(), powers, 3, 64), scheme::mxfp4());
  check_conversion(nvfp4_matrix(bytes.data(), float8s, 3, 32, 0.3F), scheme::nvfp4());
}
