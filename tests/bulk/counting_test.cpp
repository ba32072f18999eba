#include "../support/kernels.hpp"

#include <cmath>

using namespace test;

namespace {

template <class From, class To, rounding R>
void check_counts() {
  const std::vector<From> source = critical_inputs<From, To>();
  const oracle& to = oracle::of<To>();
  conversion_counts expected;
  for (const From value : source) {
    const double x = exact(value);
    if (std::isnan(x) || (x < 0 && !std::numeric_limits<To>::is_signed)) {
      ++expected.nan;
    } else if (std::isfinite(x) && x != 0) {
      expected.overflow += to.overflows(x, R);
      expected.underflow += to.underflows(x, R);
    }
  }
  for_each_kernel([&] {
    std::vector<To> target(source.size());
    const conversion_counts counts =
        convert_and_count<saturation::finite, R>(source.data(), target.data(), source.size());
    CHECK(counts.overflow == expected.overflow);
    CHECK(counts.underflow == expected.underflow);
    CHECK(counts.nan == expected.nan);
    CHECK(difference(target, cast_each<To, saturation::finite, R>(source)) == "");
  });
}

} // namespace

TEST_CASE("counts of overflow, underflow and NaN match the oracle", "[bulk]") {
  check_counts<float, float16, rounding::nearest_even>();
  check_counts<float, float8_e4m3fn, rounding::upward>();
  check_counts<float, float8_e8m0fnu, rounding::nearest_even>();
  check_counts<bfloat16, float4_e2m1fn, rounding::toward_zero>();
  check_counts<float8_e5m2fnuz, float8_e4m3fnuz, rounding::nearest_away>();
  check_counts<double, bfloat16, rounding::downward>();
}

TEST_CASE("counts do not wrap when every element is counted", "[bulk]") {
  const std::vector<float> source(100000, 1e9F);
  std::vector<float16> target(source.size());
  for_each_kernel([&] {
    const conversion_counts counts = convert_and_count(source.data(), target.data(), source.size());
    CHECK((counts.overflow == source.size() && counts.underflow == 0 && counts.nan == 0));
  });
}
