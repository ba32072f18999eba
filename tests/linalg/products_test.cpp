// matvec, matmul and matvec_transposed, against sums in double.
#include "matrices.hpp"

#include <utility>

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
constexpr std::size_t many = 23; ///< A batch that every instruction set takes in panels.

/// Half a step of the block that x[index] is rounded in.
double rounding_error(const float* x, std::size_t count, std::size_t index) {
  double largest = 0;
  for (std::size_t i = index / 32 * 32; i != std::min(index / 32 * 32 + 32, count); ++i) {
    largest = std::fmax(largest, std::fabs(x[i]));
  }
  return largest / 253.99;
}

void check_results(const std::vector<true_sum>& expected, const std::vector<float>& y) {
  for (std::size_t i = 0; i != y.size(); ++i) {
    if (!expected[i].allows(y[i]))
      FAIL("y[" << i << "] is " << y[i] << ", not " << expected[i].value());
  }
}

/// The product of each start of a batch, in the sizes at which the kernel changes.
void check_starts(const any_matrix& m, const any_matrix::product& product,
                  const std::vector<float>& x, std::size_t batch,
                  const std::vector<true_sum>& expected) {
  for_each_kernel([&] {
    for (std::size_t count = std::min<std::size_t>(batch, 1); count <= batch; ++count) {
      if (count > 3 && count != 5 && count != batch) continue;
      INFO("a batch of " << count);
      const std::vector<float> some(
          x.begin(), x.begin() + std::ptrdiff_t(batch ? x.size() / batch * count : 0));
      std::vector<float> y(batch ? expected.size() / batch * count : 0, not_written);
      product(0, m.rows, some.data(), y.data(), count, {});
      check_results(expected, y);
    }
  });
}

std::vector<true_sum> true_product(const any_matrix& m, const std::vector<float>& x,
                                   std::size_t batch, bool rounds_x) {
  std::vector<true_sum> expected(batch * m.rows);
  for (std::size_t i = 0; i != batch * m.columns; ++i) {
    const std::size_t b = i / m.columns, column = i % m.columns;
    const double error = rounds_x ? rounding_error(&x[b * m.columns], m.columns, column) : 0;
    for (std::size_t row = 0; row != m.rows; ++row) {
      expected[b * m.rows + row].add(m.weights[row * m.columns + column], x[i], error);
    }
  }
  return expected;
}

std::vector<true_sum> true_transposed(const any_matrix& m, const std::vector<float>& x,
                                      std::size_t batch) {
  std::vector<true_sum> expected(batch * m.columns);
  for (std::size_t i = 0; i != batch * m.rows; ++i) {
    for (std::size_t column = 0; column != m.columns; ++column) {
      expected[i / m.rows * m.columns + column].add(m.weights[i % m.rows * m.columns + column],
                                                    x[i]);
    }
  }
  return expected;
}

void check_product(const any_matrix& m, const any_matrix::product& product,
                   const std::vector<float>& x, std::size_t batch, bool rounds_x) {
  check_starts(m, product, x, batch, true_product(m, x, batch, rounds_x));
}

void check_transposed(const any_matrix& m, const std::vector<float>& x, std::size_t batch) {
  check_starts(m, m.transposed, x, batch, true_transposed(m, x, batch));
}

/// Whole numbers, with 127 in each block and a scale for each, so that rounding changes nothing.
std::vector<float> unroundable(std::size_t batch, std::size_t columns) {
  std::vector<float> x = bell_curve(batch * columns, 2);
  for (std::size_t i = 0; i != x.size(); ++i) {
    const std::size_t column = i % columns, block = column / 32;
    const float whole =
        column == std::min(32 * block + block % 32, columns - 1) ? -127 : std::round(x[i] * 20);
    x[i] = std::ldexp(whole, int((block + i / columns) % 3));
  }
  return x;
}

void check_all(const any_matrix& m, std::size_t batch = many) {
  INFO(m.rows << " rows of " << m.columns);
  const std::vector<float> x = bell_curve(batch * m.columns);
  check_product(m, m.exact, x, batch, false);
  if (m.rounded) {
    check_product(m, m.rounded, x, batch, true);
    check_product(m, m.rounded, unroundable(batch, m.columns), batch, false);
  }
  check_transposed(m, bell_curve(batch * m.rows), batch);
}

/// Threads would write the slices' results side by side, like this.
void check_slices(const any_matrix& m, std::size_t batch) {
  const std::vector<float> x = bell_curve(batch * m.columns);
  for_each_kernel([&] {
    for (const any_matrix::product& product : {m.exact, m.rounded ? m.rounded : m.exact}) {
      std::vector<float> whole(batch * m.rows);
      product(0, m.rows, x.data(), whole.data(), batch, {});
      for (const std::size_t height : {1U, 6U, 33U}) {
        std::vector<float> joined(whole.size());
        for (std::size_t first = 0; first < m.rows; first += height) {
          product(first, std::min(height, m.rows - first), x.data(), &joined[first], batch,
                  {0, m.rows});
        }
        REQUIRE(difference(joined, whole) == "");
      }
    }
  });
}

/// x and y lie in one buffer, in turns, with gaps that must stay as they are.
void check_options(const any_matrix& m, const any_matrix::product& product,
                   const std::vector<float>& x, std::size_t batch, std::vector<true_sum> expected,
                   bool has_bias, bool accumulates) {
  const std::size_t inputs = x.size() / batch, outputs = expected.size() / batch,
                    stride = inputs + outputs + 3;
  const std::vector<float> bias = bell_curve(outputs, 3), before = bell_curve(batch * outputs, 4);
  std::vector<float> both(batch * stride, std::nanf(""));
  for (std::size_t i = 0; i != x.size(); ++i) both[i / inputs * stride + i % inputs] = x[i];
  const auto place_of = [&](std::size_t i) {
    return i / outputs * stride + inputs + 1 + i % outputs;
  };
  for (std::size_t i = 0; i != expected.size(); ++i) {
    if (has_bias) expected[i].add(bias[i % outputs], 1);
    if (accumulates) expected[i].add(both[place_of(i)] = before[i], 1);
  }
  for_each_kernel([&] {
    std::vector<float> after = both, y(expected.size());
    product(0, m.rows, after.data(), &after[inputs + 1], batch,
            {stride, stride, has_bias ? bias.data() : nullptr, accumulates});
    for (std::size_t i = 0; i != y.size(); ++i)
      y[i] = std::exchange(after[place_of(i)], both[place_of(i)]);
    check_results(expected, y);
    REQUIRE(difference(after, both) == "");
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

TEMPLATE_LIST_TEST_CASE("several strips and panels, and several bands of scales", "[linalg][slow]",
                        kinds) {
  for (const std::size_t columns : {4096U, 4096U + 32U, 9000U}) {
    check_all(TestType::make({13, columns, TestType::is_scaled ? 16U : 0U}));
  }
  check_all(TestType::make({601, 160, TestType::is_scaled ? 32U : 0U}), 9);
  check_all(TestType::make({70, 608, TestType::is_scaled ? 32U : 0U}));
}

TEMPLATE_LIST_TEST_CASE("every size of batch", "[linalg][slow]", kinds) {
  const any_matrix m = TestType::make({35, 160, TestType::is_scaled ? 32U : 0U});
  for (std::size_t batch = 4; batch != 33; ++batch) check_all(m, batch);
  check_all(TestType::make({3, 544, TestType::is_scaled ? 32U : 0U}), 401);
}

TEMPLATE_LIST_TEST_CASE("strides, a bias and accumulating", "[linalg]", kinds) {
  for (const std::size_t columns : {0U, 77U, 544U}) {
    const any_matrix m = TestType::make({37, columns, TestType::is_scaled ? 32U : 0U, 2});
    for (const std::size_t batch : {1U, 2U, 3U, 6U, 23U}) {
      const std::vector<float> x = unroundable(batch, m.columns), u = bell_curve(batch * m.rows);
      for (const unsigned wanted : {0U, 1U, 2U, 3U}) {
        INFO(m.columns << " columns, a batch of " << batch << ", options " << wanted);
        const bool has_bias = wanted % 2 != 0, accumulates = wanted / 2 != 0;
        for (const any_matrix::product& product : {m.exact, m.rounded}) {
          if (product)
            check_options(m, product, x, batch, true_product(m, x, batch, false), has_bias,
                          accumulates);
        }
        check_options(m, m.transposed, u, batch, true_transposed(m, u, batch), has_bias,
                      accumulates);
      }
    }
  }
}

TEMPLATE_LIST_TEST_CASE("a workspace changes no bit, and its size is enough", "[linalg]", kinds) {
  const any_matrix m = TestType::make({40, 4200, TestType::is_scaled ? 32U : 0U});
  REQUIRE((m.workspace_for_7 != 0) == TestType::rounds_x);
  if (!m.rounded) return;
  const std::vector<float> x = bell_curve(7 * m.columns);
  for_each_kernel([&] {
    std::vector<float> without(7 * m.rows), with(without.size());
    m.rounded(0, m.rows, x.data(), without.data(), 7, {});
    for (const std::size_t offset : {0U, 1U, 48U}) {
      std::vector<char> room(offset + m.workspace_for_7 + 1, -1);
      m.rounded(0, m.rows, x.data(), with.data(), 7, {0, 0, nullptr, false, &room[offset]});
      REQUIRE(difference(with, without) == "");
      REQUIRE(room.back() == char(-1));
    }
  });
}

TEMPLATE_LIST_TEST_CASE("any block, and a stride", "[linalg][slow]", kinds) {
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
    const any_matrix m = TestType::make(
        {columns < 200 ? 70U : 14U, columns, TestType::is_scaled ? 32U : 0U, columns % 3});
    for (const std::size_t batch : {1U, 2U, 4U, 5U, 23U}) check_slices(m, batch);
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
  const std::vector<float> ones(many * columns, 1);
  check_product(m, m.exact, ones, many, false);
  if (m.rounded) check_product(m, m.rounded, ones, many, false);
  check_transposed(m, std::vector<float>(2 * rows, 0x1p-10F), 2);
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
  const std::vector<float> x(many * columns, 0x1p-8F);
  check_product(m, m.exact, x, many, false);
  if (m.rounded) check_product(m, m.rounded, x, many, false);
  check_transposed(m, std::vector<float>(2 * 256, 0x1p-8F), 2);
}

TEMPLATE_LIST_TEST_CASE("a NaN anywhere in x reaches the result, even through zeros", "[linalg]",
                        kinds) {
  const any_matrix m = TestType::make({5, 170}, [](std::size_t) { return 0U; });
  for (std::size_t at = 0; at < 5 * m.columns; at += 7) {
    std::vector<float> x = bell_curve(many * m.columns), u = bell_curve(2 * m.rows);
    x[at] = u[at % u.size()] = std::nanf("");
    check_product(m, m.exact, x, many, false);
    if (m.rounded) check_product(m, m.rounded, x, many, false);
    check_transposed(m, u, 2);
  }
}

TEST_CASE("the loop for processors with no FPU", "[linalg]") {
  constexpr std::size_t rows = 5;
  const auto check = [](auto of, shape size) {
    using Kind = decltype(of);
    any_matrix m = Kind::make(size);
    m.rounded = m.without_fpu;
    for (const int spread : {0, 3, 20, 100}) {
      // Blocks of unlike sizes, some of them zeros.
      std::vector<float> x = bell_curve(m.columns);
      for (std::size_t i = 0; i != x.size(); ++i) {
        x[i] = i / 32 % 5 == 3 ? 0 : std::ldexp(x[i], (int(i / 32 % 3) - 1) * spread);
      }
      check_product(m, m.rounded, x, 1, true);
      x.back() = std::nanf("");
      check_product(m, m.rounded, x, 1, true);
    }
    check_product(m, m.rounded, unroundable(1, m.columns), 1, false);
  };
  for (const std::size_t block : {0U, 7U, 32U, 200U}) {
    check(kind<std::int8_t, float>(), {rows, 333, block, 1});
    check(kind<int4_tag, float, true>(), {rows, 333, block});
  }
  check(kind<float4_e2m1fn, float8_e4m3fn, true, nvfp4_block_size>(), {rows, 336});
}

TEST_CASE("the views read what the quantisers write", "[linalg]") {
  constexpr std::size_t rows = 7, columns = 192, count = rows * columns;
  const std::vector<float> weights = bell_curve(count), x = bell_curve(columns, 2);
  std::vector<std::uint8_t> packed(count / 2);
  std::vector<float> restored(count), scales(count / 32);
  const auto check = [&](const auto& view) {
    REQUIRE((view.rows() == rows && view.columns() == columns));
    any_matrix m{rows, columns, {restored.begin(), restored.end()}, {}, {}, {}};
    const auto once = [&](std::size_t, std::size_t, const float* in, float* y, std::size_t,
                          const linalg::product_options&) { linalg::matvec(view, in, y); };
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
