// matvec, matmul and matvec_transposed, against sums in double.
#include "matrices.hpp"

using namespace test;

namespace {

using own_format = basic_float<float_format<6, 5, 40, encoding::fnuz>>;
using kinds = std::tuple<kind<std::int8_t, float>, kind<int4_tag, float, true>,
                         kind<float4_e2m1fn, float8_e4m3fn, true, nvfp4_block_size>
#ifndef FEWBITS_TEST_FEW_KINDS // The others differ from these in how an element or a scale is read.
                         ,
                         kind<float, void>, kind<float16, void>, kind<bfloat16, void>,
                         kind<own_format, void>, kind<float8_e4m3fn, float>,
                         kind<float8_e4m3fn, float8_e8m0fnu, false, mx_block_size>,
                         kind<float4_e2m1fn, float8_e8m0fnu, true, mx_block_size>
#endif
                         >;

constexpr float not_written = 12345;

/// Half a step of the block that x[index] is rounded in.
double rounding_error(const float* x, std::size_t count, std::size_t index) {
  double largest = 0;
  for (std::size_t i = index / 32 * 32; i != std::min(index / 32 * 32 + 32, count); ++i) {
    largest = std::fmax(largest, std::fabs(x[i]));
  }
  return largest / 253.99;
}

void check_product(const any_matrix& m, const any_matrix::product& product,
                   const std::vector<float>& x, std::size_t batch, bool rounds_x) {
  std::vector<true_sum> expected(batch * m.rows);
  for (std::size_t i = 0; i != batch * m.columns; ++i) {
    const std::size_t b = i / m.columns, column = i % m.columns;
    const double error = rounds_x ? rounding_error(&x[b * m.columns], m.columns, column) : 0;
    for (std::size_t row = 0; row != m.rows; ++row) {
      expected[b * m.rows + row].add(m.weights[row * m.columns + column], x[i], error);
    }
  }
  for_each_kernel([&] {
    std::vector<float> y(expected.size(), not_written);
    product(0, m.rows, x.data(), y.data(), batch);
    for (std::size_t i = 0; i != y.size(); ++i) {
      if (!expected[i].allows(y[i])) {
        FAIL("y[" << i << "] is " << y[i] << ", not " << expected[i].value());
      }
    }
  });
}

void check_transposed(const any_matrix& m, const std::vector<float>& x) {
  std::vector<true_sum> expected(m.columns);
  for (std::size_t i = 0; i != m.weights.size(); ++i) {
    expected[i % m.columns].add(m.weights[i], x[i / m.columns]);
  }
  for_each_kernel([&] {
    std::vector<float> y(m.columns, not_written);
    m.transposed(0, m.rows, x.data(), y.data(), 1);
    for (std::size_t i = 0; i != y.size(); ++i) {
      if (!expected[i].allows(y[i])) {
        FAIL("y[" << i << "] is " << y[i] << ", not " << expected[i].value());
      }
    }
  });
}

/// Whole numbers, with 127 in each block and a scale for each, so that rounding changes nothing.
std::vector<float> unroundable(std::size_t batch, std::size_t columns) {
  std::vector<float> x = bell_curve(batch * columns, 2);
  for (std::size_t i = 0; i != x.size(); ++i) {
    const std::size_t column = i % columns, block = column / 32;
    const float whole = column % 32 == block % 32 ? -127 : std::round(x[i] * 20);
    x[i] = std::ldexp(whole, int((block + i / columns) % 3));
  }
  return x;
}

/// A batch of five takes the kernel for four vectors, and then that for one.
void check_all(const any_matrix& m, std::size_t batch = 5) {
  INFO(m.rows << " rows of " << m.columns);
  const std::vector<float> x = bell_curve(batch * m.columns);
  check_product(m, m.exact, x, batch, false);
  if (m.rounded) {
    check_product(m, m.rounded, x, batch, true);
    check_product(m, m.rounded, unroundable(batch, m.columns), batch, false);
  }
  check_transposed(m, bell_curve(m.rows));
}

void check_slices(const any_matrix& m) {
  constexpr std::size_t batch = 5;
  const std::vector<float> x = bell_curve(batch * m.columns);
  for_each_kernel([&] {
    for (const any_matrix::product& product : {m.exact, m.rounded ? m.rounded : m.exact}) {
      std::vector<float> whole(batch * m.rows);
      product(0, m.rows, x.data(), whole.data(), batch);
      for (const std::size_t height : {1U, 3U, 6U}) {
        std::vector<float> joined(whole.size()), part(batch * height);
        for (std::size_t first = 0; first < m.rows; first += height) {
          const std::size_t rows = std::min(height, m.rows - first);
          product(first, rows, x.data(), part.data(), batch);
          for (std::size_t i = 0; i != batch * rows; ++i) {
            joined[i / rows * m.rows + first + i % rows] = part[i];
          }
        }
        REQUIRE(difference(joined, whole) == "");
      }
    }
  });
}

template <class T>
std::uint64_t code_count() {
  if constexpr (std::is_same_v<T, int4_tag>) return 16;
  return std::uint64_t{1} << 8 * sizeof(T);
}

template <class T>
std::uint32_t code_for(double value) {
  if constexpr (std::is_same_v<T, float>) {
    return bits_of(static_cast<float>(value));
  } else if constexpr (detail::is_basic_float<T>) {
    return oracle::of<T>().round(value);
  } else {
    return static_cast<std::uint32_t>(value);
  }
}

} // namespace

TEMPLATE_LIST_TEST_CASE("every number of rows and of columns", "[linalg]", kinds) {
  const std::size_t block = TestType::is_scaled ? 32 : 0;
  const std::size_t step = std::max<std::size_t>(TestType::fixed_block, 1);
  for (std::size_t columns = 0; columns < 400; columns += columns < 70 || step > 1 ? step : 13) {
    check_all(TestType::make({1 + columns / step % 9, columns, block}));
  }
  check_all(TestType::make({0, 256, block}));
  check_all(TestType::make({3, 256, block}), 0);
}

TEMPLATE_LIST_TEST_CASE("several panels, and several bands of scales", "[linalg]", kinds) {
  for (const std::size_t columns : {4096U, 4096U + 32U, 9000U}) {
    check_all(TestType::make({13, columns, TestType::is_scaled ? 16U : 0U}));
  }
  check_all(TestType::make({301, 160, TestType::is_scaled ? 32U : 0U}), 23);
}

TEMPLATE_LIST_TEST_CASE("any block, and a stride", "[linalg]", kinds) {
  const bool chooses = TestType::is_scaled && TestType::fixed_block == 0;
  for (const std::size_t block : {0U, 1U, 7U, 8U, 16U, 48U, 64U, 96U, 128U, 256U, 4096U}) {
    if (block != 0 && !chooses) break;
    INFO("blocks of " << block);
    for (const std::size_t columns : {416U, 333U, 4096U + 96U}) {
      check_all(TestType::make({6, columns, block, columns % 5}));
    }
  }
}

TEMPLATE_LIST_TEST_CASE("a row gives the same bits in any slice", "[linalg]", kinds) {
  for (const std::size_t columns : {75U, 176U, 4300U}) {
    check_slices(TestType::make({14, columns, TestType::is_scaled ? 32U : 0U, 3}));
  }
}

TEMPLATE_LIST_TEST_CASE("every code of an element", "[linalg]", kinds) {
  using element = typename TestType::element;
  constexpr std::size_t columns = 128;
  // Each row has one code, among zeros. Of 16 bits or more, every seventh or so will do here.
  const auto rows = std::size_t(sizeof(element) == 1 ? 2 * code_count<element>() : 1021);
  const auto one_a_row = [&](std::size_t i) {
    const std::size_t row = i / columns;
    const std::uint64_t code = sizeof(element) == 1 ? row : row * (code_count<element>() / 1020);
    return static_cast<std::uint32_t>(i % columns == row * 5 % 127 ? code : 0);
  };
  const auto one = [](std::size_t) { return code_for<typename TestType::stored_scale>(1); };
  const any_matrix m = TestType::make({rows, columns}, one_a_row, one);
  const std::vector<float> ones(5 * columns, 1);
  check_product(m, m.exact, ones, 5, false);
  if (m.rounded) check_product(m, m.rounded, ones, 5, false);
  check_transposed(m, std::vector<float>(rows, 0x1p-10F));
}

TEMPLATE_LIST_TEST_CASE("every code of a scale, and a NaN among them", "[linalg]", kinds) {
  using scale = typename TestType::stored_scale;
  constexpr std::size_t columns = 160,
                        per_row = columns / std::max(TestType::fixed_block, columns / 10);
  const auto one_a_row = [](std::size_t i) {
    const std::size_t row = i / per_row;
    if (i % per_row != row % per_row) return code_for<scale>(1);
    if (sizeof(scale) == 1) return static_cast<std::uint32_t>(row);
    return code_for<scale>(row % 3 == 0 ? std::nan("") : std::ldexp(-1, int(row) / 2 - 64));
  };
  const auto one = [](std::size_t) { return code_for<typename TestType::element>(1); };
  const any_matrix m =
      TestType::make({256, columns, TestType::is_scaled ? 16U : 0U}, one, one_a_row);
  const std::vector<float> x(5 * columns, 0x1p-8F);
  check_product(m, m.exact, x, 5, false);
  if (m.rounded) check_product(m, m.rounded, x, 5, false);
  check_transposed(m, std::vector<float>(256, 0x1p-8F));
}

TEMPLATE_LIST_TEST_CASE("a NaN anywhere in x reaches the result, even through zeros", "[linalg]",
                        kinds) {
  const any_matrix m = TestType::make({5, 170}, [](std::size_t) { return 0U; });
  for (std::size_t at = 0; at < 5 * m.columns; at += 7) {
    std::vector<float> x = bell_curve(5 * m.columns);
    x[at] = std::nanf("");
    check_product(m, m.exact, x, 5, false);
    if (m.rounded) check_product(m, m.rounded, x, 5, false);
    if (at < m.rows) check_transposed(m, x);
  }
}

TEST_CASE("the views read what the quantisers write", "[linalg]") {
  constexpr std::size_t rows = 7, columns = 192, count = rows * columns;
  const std::vector<float> weights = bell_curve(count), x = bell_curve(columns, 2);
  std::vector<std::uint8_t> packed(count / 2);
  std::vector<float> restored(count), scales(count / 32);
  const auto check = [&](const auto& view) {
    REQUIRE((view.rows() == rows && view.columns() == columns));
    any_matrix m{rows, columns, {restored.begin(), restored.end()}, {}, {}, {}};
    const auto once = [&](std::size_t, std::size_t, const float* in, float* y, std::size_t) {
      linalg::matvec(view, in, y);
    };
    check_product(m, once, x, 1, false);
  };

  const grouping blocks = grouping::per_block(rows, columns, 1, 64);
  quantize_int4(weights.data(), packed.data(), scales.data(), blocks, scale_rule::least_error);
  dequantize_int4(packed.data(), restored.data(), scales.data(), blocks);
  check(linalg::int4_matrix(packed.data(), scales.data(), rows, columns, 64));

  std::vector<float8_e4m3fn> small(count / 16);
  const float tensor_scale = quantize_nvfp4(weights.data(), packed.data(), small.data(), count);
  dequantize_nvfp4(packed.data(), restored.data(), small.data(), count, tensor_scale);
  check(linalg::nvfp4_matrix(packed.data(), small.data(), rows, columns, tensor_scale));
}

TEST_CASE("a view can be a constant", "[linalg]") {
  static constexpr float16 values[] = {float16(1), float16(2), float16(3), float16(4)};
  constexpr linalg::matrix lower = linalg::matrix(values, 2, 2).slice(1, 1);
  static_assert(lower.rows() == 1 && lower.columns() == 2);
  const float x[] = {10, 1};
  float y = 0;
  linalg::matvec(lower, x, &y);
  CHECK(y == 34);
}
