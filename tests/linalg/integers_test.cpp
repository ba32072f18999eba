// The products with no float, against wider integers and long doubles.
#include "../support/kernels.hpp"

#include <fewbits/linalg.hpp>

#include <algorithm>
#include <cmath>

using namespace test;
using namespace fewbits::linalg;

namespace {

/// `factor` has at most 31 bits, and `sum` must leave a double room for them.
double nearest(double sum, fixed_point factor, int zero_point, double lowest, double highest) {
  const double scaled = std::ldexp(sum * factor.multiplier, factor.shift - 31);
  return std::clamp(std::nearbyint(scaled) + zero_point, lowest, highest);
}

} // namespace

TEST_CASE("sums of integers are exact", "[linalg]") {
  for (const std::size_t columns : {0U, 1U, 3U, 4U, 7U, 64U, 131U}) {
    for (const std::size_t rows : {0U, 1U, 2U, 5U}) {
      const std::size_t stride = columns + 3;
      const auto w = random_codes<std::int8_t>(rows * stride),
                 x = random_codes<std::int8_t>(columns, 2);
      std::vector<std::int32_t> sums(rows, 7), expected(rows);
      for (std::size_t i = 0; i != rows * columns; ++i) {
        expected[i / columns] += w[i / columns * stride + i % columns] * x[i % columns];
      }
      matvec(matrix(w.data(), rows, columns, stride), x.data(), sums.data());
      REQUIRE(sums == expected);
    }
  }
  const std::vector<std::int8_t> lowest(131'071, -128);
  std::int32_t sum = 0;
  matvec(matrix(lowest.data(), 1, lowest.size()), lowest.data(), &sum);
  CHECK(sum == 131'071LL * 128 * 128);
}

TEST_CASE("a factor keeps 30 bits as a multiplier and a shift", "[linalg]") {
  static_assert(fixed_point_of(0.25).multiplier == 1 << 30 && fixed_point_of(0.25).shift == -1);
  for (const double factor : {0.0, 1e-30, 3e-10, -0.3, 1 - 0x1p-40, 1.0, 7.7, 1e9}) {
    const fixed_point found = fixed_point_of(factor);
    CHECK(std::fabs(std::ldexp(found.multiplier, found.shift - 31) - factor) <=
          0x1p-30 * std::fabs(factor) + 0x1p-62);
    CHECK((found.shift >= -31 && found.shift <= 30));
  }
}

TEST_CASE("requantize rounds once, with ties to even, and saturates", "[linalg]") {
  std::mt19937 random(1);
  for (int trial = 0; trial != 20'000; ++trial) {
    // A power of two makes ties common.
    const double size = trial % 2 == 0 ? 1 : 1 + double(random() % 1000) / 1000;
    const fixed_point factor = fixed_point_of(std::ldexp(size, 4 - int(random() % 20)));
    const auto shift = static_cast<std::int8_t>(factor.shift);
    const auto any = [&random](unsigned bits) {
      return std::int32_t(random() % (2U << bits)) - (1 << bits);
    };
    const std::int32_t sum = any(unsigned(random() % 21)), bias = any(9), zero_point = any(6);
    std::int8_t small = 0;
    std::int32_t large = 0;
    requantize(&sum, &small, 1, {&factor.multiplier, &shift, zero_point, &bias});
    requantize(&sum, &large, 1, {&factor.multiplier, &shift, zero_point, nullptr, -5, 1 << 20});
    REQUIRE(double(small) == nearest(sum + bias, factor, zero_point, -128, 127));
    REQUIRE(large == nearest(sum, factor, zero_point, -5, 1 << 20));
  }
}

TEST_CASE("a layer takes off its weights' zero points, and rounds in stages", "[linalg]") {
  constexpr std::size_t rows = 37, columns = 19;
  const auto w = random_codes<std::int8_t>(rows * columns),
             x = random_codes<std::int8_t>(columns, 2), zeros = random_codes<std::int8_t>(rows, 3);
  std::vector<std::int32_t> multipliers, biases;
  for (std::size_t r = 0; r != rows; ++r) {
    multipliers.push_back(std::int32_t(64 + r) << 24);
    biases.push_back(std::int32_t(r * r) * 3000);
  }
  const std::vector<std::int8_t> early(rows, -9), late(rows, -15);
  const requantization second{multipliers.data(), late.data(), -3, biases.data(), -3};
  const requantization first{multipliers.data(), early.data(), 5, nullptr, -128, 127, &second};
  const integer_layer<> layer{{w.data(), rows, columns}, zeros.data(), first, {}, {}};
  std::vector<std::int8_t> y(rows);
  matvec(layer.slice(0, 3), x.data(), y.data());
  matvec(layer.slice(2, 35).slice(1, 34), x.data(), &y[3]);
  for (std::size_t r = 0; r != rows; ++r) {
    double sum = 0;
    for (std::size_t c = 0; c != columns; ++c) sum += (w[r * columns + c] - zeros[r]) * x[c];
    const double between = nearest(sum, {multipliers[r], -9}, 5, -128, 127);
    CHECK(double(y[r]) == nearest(between * 65536 + biases[r], {multipliers[r], -15}, -3, -3, 127));
  }
}
