// python/test_scaled.py holds the recipes to a NumPy model. These cases cover what it cannot reach:
// narrow sources, and the pieces from which a caller builds a recipe.
#include "../support/kernels.hpp"
#include "constants.hpp"

#include <fewbits/scaled.hpp>

#include <algorithm>
#include <cmath>

using namespace test;

namespace {

using sources = std::tuple<float, float16, bfloat16>;

float finite_magnitude(float x) { return std::isfinite(x) ? std::fabs(x) : 0; }

} // namespace

TEMPLATE_LIST_TEST_CASE("the scan finds the largest finite magnitude anywhere", "[scaled]",
                        sources) {
  for_each_kernel([] {
    CHECK(max_magnitude(static_cast<const TestType*>(nullptr), 0) == 0);
    for (std::size_t count = 3; count != 100; ++count) {
      for (std::size_t at = 0; at != count; ++at) {
        std::vector<TestType> values(count, TestType(2));
        values[at] = TestType(-3);
        values[(at + 1) % count] = TestType(infinity);
        values[(at + 2) % count] = std::numeric_limits<TestType>::quiet_NaN();
        if (max_magnitude(values.data(), count) != 3) FAIL(at << " of " << count);
      }
    }
  });
}

TEMPLATE_LIST_TEST_CASE("column maxima build up row by row", "[scaled]", sources) {
  constexpr std::size_t columns = 75;
  const std::vector<TestType> matrix = random_codes<TestType>(20 * columns);
  std::vector<float> expected(columns);
  for (std::size_t i = 0; i != matrix.size(); ++i) {
    expected[i % columns] = std::max(expected[i % columns], finite_magnitude(matrix[i]));
  }
  for_each_kernel([&] {
    std::vector<float> largest(columns);
    for (std::size_t at = 0; at != matrix.size(); at += columns) {
      update_max_magnitudes(&matrix[at], largest.data(), columns);
    }
    CHECK(largest == expected);
  });
}

TEST_CASE("a scale is positive and normal, and restores a finite value", "[scaled]") {
  using limits = std::numeric_limits<float>;
  static_assert(scale_for<float8_e4m3fn>(896) == 2);
  for (const float unusable : {0.0F, -1.0F, infinity, limits::quiet_NaN()}) {
    CHECK(scale_for<float8_e5m2>(unusable) == 1);
  }
  CHECK(scale_for<float8_e5m2>(limits::denorm_min()) == limits::min());
  for_each_type<named_types>([](auto x) {
    using T = decltype(x);
    CHECK(std::isfinite(scale_for<T>(limits::max()) * std::numeric_limits<T>::max()));
  });
}

TEST_CASE("narrow sources and targets quantise as their floats do", "[scaled]") {
  const grouping groups = grouping::per_block(3, 70, 1, 32);
  const std::vector<float16> source = random_codes<float16>(groups.element_count());
  const std::vector<float> widened = cast_each<float>(source);
  for_each_kernel([&] {
    std::vector<float8_e5m2> a(source.size()), b(source.size());
    std::vector<float> a_scales(groups.scale_count()), b_scales(groups.scale_count());
    quantize(source.data(), a.data(), a_scales.data(), groups);
    quantize(widened.data(), b.data(), b_scales.data(), groups);
    CHECK(difference(a, b) == "");
    CHECK(a_scales == b_scales);

    std::vector<float16> restored(source.size());
    std::vector<float> restored_wide(source.size());
    dequantize(a.data(), restored.data(), a_scales.data(), groups);
    dequantize(a.data(), restored_wide.data(), a_scales.data(), groups);
    CHECK(difference(restored, cast_each<float16>(restored_wide)) == "");
  });
}

TEST_CASE("the block formats stay within their buffers and restore what they hold", "[scaled]") {
  for_each_kernel([] {
    for (std::size_t count = 1; count < 5000; count += count < 70 ? 1 : 997) {
      const std::vector<float> source(count, -6 * 0x1p-7F);
      std::vector<std::uint8_t> packed(packed_size(count));
      std::vector<float> restored(count);
      std::vector<float8_e8m0fnu> exponents(block_count(count, mx_block_size));
      quantize_mxfp4(source.data(), packed.data(), exponents.data(), count);
      dequantize_mxfp4(packed.data(), restored.data(), exponents.data(), count);
      REQUIRE(restored == source);

      restored.assign(count, 0);
      std::vector<float8_e4m3fn> scales(block_count(count, nvfp4_block_size));
      quantize_nvfp4(source.data(), packed.data(), scales.data(), count, 0.5F);
      dequantize_nvfp4(packed.data(), restored.data(), scales.data(), count, 0.5F);
      REQUIRE(restored == source);
    }
  });
}

TEST_CASE("the loss matches a plain loop, and is the same on every kernel", "[scaled]") {
  std::vector<float> before = cast_each<float>(random_codes<float16>(5003));
  before[7] = 0;
  before[4999] = -infinity;
  const std::vector<float> after = cast_each<float>(cast_each<float8_e4m3fn>(before));

  conversion_loss expected;
  for (std::size_t i = 0; i != before.size(); ++i) {
    const double size = finite_magnitude(before[i]), error = finite_magnitude(before[i] - after[i]);
    expected += {1,
                 std::isnan(before[i]),
                 std::isinf(before[i]),
                 before[i] == 0,
                 size > 448,
                 before[i] != 0 && after[i] == 0,
                 float(size),
                 float(error),
                 size * size,
                 error * error};
  }
  const auto exact_fields = [](const conversion_loss& x) {
    return std::tuple(x.count, x.nan, x.infinite, x.zero, x.overflow, x.underflow, x.max_magnitude,
                      x.max_error);
  };
  REQUIRE(use_isa(isa::scalar));
  const conversion_loss scalar = measure_loss(before.data(), after.data(), before.size(), 448);
  CHECK(std::fabs(scalar.squared_magnitude / expected.squared_magnitude - 1) < 1e-12);
  CHECK(std::fabs(scalar.squared_error / expected.squared_error - 1) < 1e-12);
  for_each_kernel([&] {
    const conversion_loss loss = measure_loss(before.data(), after.data(), before.size(), 448);
    CHECK(exact_fields(loss) == exact_fields(expected));
    CHECK(loss.squared_magnitude == scalar.squared_magnitude);
    CHECK(loss.squared_error == scalar.squared_error);
  });
}
