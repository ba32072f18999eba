#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <cmath>
#include <random>

using namespace test;

namespace {

/// Every pair of a format of up to 8 bits, and a seeded sample of a wider one's.
template <class T, class Visit>
void for_each_pair(Visit visit) {
  const std::vector<T> values = every_value<T>();
  if (sizeof(T) == 1) {
    for (const T a : values) {
      for (const T b : values) visit(a, b);
    }
    return;
  }
  std::mt19937 random(3);
  for (const T a : values) {
    visit(a, values[random() % values.size()]);
    visit(a, values[(a.bits() + random() % 4096) % values.size()]);
    visit(a, T(-a));
  }
}

template <class A, class B>
using sum_type = decltype(A{} + B{});

} // namespace

static_assert(std::is_trivially_copyable_v<float16> &&
              std::is_trivially_default_constructible_v<float16>);
static_assert(sizeof(bfloat16) == 2 && sizeof(float8_e5m2) == 1 && sizeof(float4_e2m1fn) == 1);
static_assert(std::is_convertible_v<float16, float> && !std::is_convertible_v<float, float16>);
static_assert(!std::is_convertible_v<float16, bfloat16> &&
              std::is_constructible_v<bfloat16, float16>);
static_assert(std::is_same_v<sum_type<float16, float16>, float16>);
static_assert(std::is_same_v<sum_type<float16, double>, double>);
static_assert(std::is_same_v<sum_type<float, float16>, float>);
static_assert(std::is_same_v<sum_type<float16, long long>, float>);
static_assert(std::is_same_v<sum_type<float16, bfloat16>, float>);
static_assert(std::is_same_v<sum_type<float8_e5m2, float8_e5m2>, float>);
static_assert(std::is_same_v<sum_type<float4_e2m1fn, float4_e2m1fn>, float>);
static_assert(std::is_same_v<decltype(-1_e5m2), float8_e5m2> && -2_e8m0fnu == -2);
static_assert(1.5_f16 * 3_f16 - 0.5_f16 / 2_f16 == 4.25);
static_assert(float4_e2m1fn::from_bits(0xf7).bits() == 7);

// A double holds the sums of all but the widest ranges exactly, and otherwise has over twice the
// digits, so rounding its result gives the correctly rounded one.
TEMPLATE_LIST_TEST_CASE("arithmetic is correctly rounded", "[types]", all_types) {
  const oracle& format = oracle::of<TestType>();
  for_each_pair<TestType>([&](TestType a, TestType b) {
    const auto check = [&](TestType actual, double result, char op) {
      // The processor chooses a NaN's sign.
      if (std::isnan(result)) result = std::copysign(result, exact(actual));
      if (!format.same(actual.bits(), format.round(result))) {
        FAIL(hex(exact(a)) << op << hex(exact(b)));
      }
    };
    const auto check_both = [&](auto plain, TestType compound, double result, char op) {
      check(compound, result, op);
      if constexpr (std::is_same_v<decltype(plain), TestType>) {
        check(plain, result, op);
      } else if (std::isnan(result) ? !std::isnan(plain) : plain != float(result)) {
        FAIL(hex(exact(a)) << op << hex(exact(b)) << " as a float");
      }
    };
    check_both(a + b, TestType(a) += b, exact(a) + exact(b), '+');
    check_both(a - b, TestType(a) -= b, exact(a) - exact(b), '-');
    check_both(a * b, TestType(a) *= b, exact(a) * exact(b), '*');
    check_both(a / b, TestType(a) /= b, exact(a) / exact(b), '/');
  });
  SUCCEED();
}

TEMPLATE_LIST_TEST_CASE("comparisons are IEEE's", "[types]", all_types) {
  for_each_pair<TestType>([](TestType a, TestType b) {
    const double x = exact(a), y = exact(b);
    // GCC 12 miscompiles one chain of && that alternates integer and double comparisons.
    const auto relations = [](auto p, auto q) {
      return std::array{p == q, p != q, (p < q), p <= q, (p > q), p >= q};
    };
    bool right = relations(a, b) == relations(x, y) && isunordered(a, b) == std::isunordered(x, y);
#if defined(__cpp_impl_three_way_comparison)
    right = right && (a <=> b) == (x <=> y);
#endif
    if (!right) FAIL(hex(x) << " against " << hex(y));
  });
  SUCCEED();
}

TEMPLATE_LIST_TEST_CASE("classification and signs follow the value", "[types]", all_types) {
  const oracle& format = oracle::of<TestType>();
  const double least_normal = exact(std::numeric_limits<TestType>::min());
  for (const TestType x : every_value<TestType>()) {
    const double v = exact(x);
    const bool right = isnan(x) == std::isnan(v) && isinf(x) == std::isinf(v) &&
                       isfinite(x) == std::isfinite(v) && signbit(x) == std::signbit(v) &&
                       isnormal(x) == (std::isfinite(v) && std::fabs(v) >= least_normal) &&
                       format.same(TestType(-x).bits(), format.round(-v)) &&
                       format.same(abs(x).bits(), format.round(std::fabs(v))) &&
                       format.same(copysign(abs(x), x).bits(), x.bits());
    if (!right) FAIL(hex(v));
  }
  SUCCEED();
}

TEST_CASE("compound assignment narrows the wider result", "[types]") {
  float8_e4m3fn x(16);
  x += 1.01; // The operand alone would round to 1, and the sum then tie down to 16.
  CHECK(float(x) == 18);
  x *= 2;
  CHECK(float(x) == 36);
  x -= 4.0F;
  CHECK(float(x) == 32);
  x /= 8_bf16;
  CHECK(float(x) == 4);
  CHECK(float(x++) == 4);
  CHECK(float(++x) == 6);
  CHECK(float(x--) == 6);
  CHECK(float(--x) == 4);
}
