#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <fewbits/math.hpp>

#include <algorithm>
#include <random>

using namespace test;

TEMPLATE_LIST_TEST_CASE("nextafter walks through every value in order", "[math]", all_types) {
  using limits = std::numeric_limits<TestType>;
  std::vector<double> sorted;
  for (const TestType x : every_value<TestType>()) {
    if (!std::isnan(exact(x))) sorted.push_back(exact(x));
  }
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());

  const TestType bottom(sorted.front()), top(sorted.back());
  for (std::size_t i = 1; i != sorted.size(); ++i) {
    const TestType low(sorted[i - 1]), high(sorted[i]);
    const bool right = exact(nextafter(low, top)) == sorted[i] &&
                       exact(nextafter(high, bottom)) == sorted[i - 1] &&
                       exact(nexttoward(low, 1e300L)) == sorted[i];
    if (!right) FAIL(hex(sorted[i]));
  }
  CHECK(exact(nextafter(top, top)) == sorted.back());
  CHECK(isnan(nextafter(top, limits::quiet_NaN())) == limits::has_quiet_NaN);
}

TEST_CASE("nextafter keeps the sign when it reaches zero", "[math]") {
  CHECK(nextafter(float16::from_bits(0x8001), 1_f16).bits() == 0x8000);
  CHECK(nextafter(float8_e4m3fnuz::from_bits(0x81), 1_e4m3fnuz).bits() == 0);
  CHECK(isnan(nexttoward(448_e4m3fn, 500.0L)));
  CHECK(isnan(nexttoward(0x1p-127_e8m0fnu, 0.0L)));
}

TEMPLATE_LIST_TEST_CASE("no other value is nearer the square root", "[math]", named_types) {
  const oracle& format = oracle::of<TestType>();
  for (const TestType x : every_value<TestType>()) {
    if (!(exact(x) > 0) || std::isinf(exact(x))) continue;
    // The squares of the ties around the result are exact, and must enclose x.
    const std::uint32_t root = TestType(sqrt(x)).bits();
    const double low = (format.value(root - 1) + format.value(root)) / 2;
    const double high = (format.value(root) + format.value(root + 1)) / 2;
    if (low * low > exact(x) || exact(x) > high * high) FAIL(hex(exact(x)));
  }
  SUCCEED();
}

TEST_CASE("fma rounds once", "[math]") {
  // The product is a tie, and the addend is too small for a double sum to notice.
  CHECK(float(fma(17_bf16, 17_bf16, 0x1p-100_bf16)) == 290);
  CHECK(float(fma(17_bf16, 17_bf16, -0x1p-100_bf16)) == 288);
  CHECK(float(fma(-17_bf16, 19_bf16, 0x1p-100_bf16)) == -322);
  CHECK(float(fma(448_e4m3fn, 2_e4m3fn, -448_e4m3fn)) == 448);
  CHECK(isinf(fma(std::numeric_limits<float16>::infinity(), 1_f16, 1_f16)));

  // For float8_e4m3fn a double holds every result exactly.
  std::mt19937 random(4);
  const auto draw = [&] {
    const auto magnitude = random() % 0x7f; // Apart, so that every compiler draws it first.
    return with_bits<float8_e4m3fn>(magnitude | (random() & 0x80));
  };
  for (int i = 0; i != 100000; ++i) {
    const float8_e4m3fn a = draw(), b = draw(), c = draw();
    if (fma(a, b, c) != float(exact(a) * exact(b) + exact(c))) FAIL(i);
  }
}

TEST_CASE("each function is its namesake, rounded", "[math]") {
  const oracle& format = oracle::of<float16>();
  const auto agrees = [&](float16 actual, long double expected) {
    return std::isnan(expected) ? isnan(actual) : actual.bits() == format.round(double(expected));
  };
  for (const float16 x : {-2.5_f16, 0.3_f16, 1.75_f16, 7_f16}) {
    const float16 y = 1.3_f16;
    const long double wide_x = exact(x), wide_y = exact(y);
#define CHECK_UNARY(name) CHECK(agrees(name(x), std::name(wide_x)));
#define CHECK_BINARY(name) CHECK(agrees(name(x, y), std::name(wide_x, wide_y)));
    FEWBITS_UNARY_MATH(CHECK_UNARY)
    FEWBITS_BINARY_MATH(CHECK_BINARY)
    CHECK_BINARY(fmin)
    CHECK_BINARY(fmax)
  }
  using std::exp;
  static_assert(std::is_same_v<decltype(exp(1_bf16)), bfloat16>);
}

TEST_CASE("under 16 bits a function gives a float, unless it picks a value", "[math]") {
  CHECK(exp(8_e4m3fn) == float(std::exp(8.0)));
  CHECK(pow(24_e4m3fn, 2_e4m3fn) == 576);
  CHECK(ceil(15.5_e3m4) == 16);
  CHECK(ldexp(6_e2m1fn, 3) == 48);
  CHECK(log2(1_e8m0fnu) == 0);
  CHECK(fmax(1_e5m2, 2_e5m2).bits() == (2_e5m2).bits());
}

TEST_CASE("functions that take a number apart", "[math]") {
  int exponent = 0;
  CHECK(float(frexp(48_f16, &exponent)) == 0.75F);
  CHECK(exponent == 6);
  CHECK(float(ldexp(0.75_f16, 6)) == 48);
  CHECK(isinf(scalbn(1_f16, 100000)));
  float16 whole{};
  CHECK(float(modf(-2.25_f16, &whole)) == -0.25F);
  CHECK(float(whole) == -2);
  CHECK(float(remquo(7_f16, 2_f16, &exponent)) == -1);
  CHECK(exponent == 4);

  CHECK(fpclassify(1e-6_f16) == FP_SUBNORMAL);
  CHECK(fpclassify(1_f16) == FP_NORMAL);
  CHECK(fpclassify(-0_f16) == FP_ZERO);
  CHECK(fpclassify(1e6_f16) == FP_INFINITE);
  CHECK(fpclassify(500_e4m3fn) == FP_NAN);
}
