// dot, against sums in double.
#include "matrices.hpp"

using namespace test;

namespace {

template <class A, class B>
void check_dot(const std::vector<A>& a, const std::vector<B>& b) {
  true_sum expected;
  for (std::size_t i = 0; i != a.size(); ++i) expected.add(exact(a[i]), exact(b[i]));
  const float result = linalg::dot(a.data(), b.data(), a.size());
  if (!expected.allows(result)) {
    FAIL(a.size() << " elements give " << result << ", not " << expected.value());
  }
}

template <class A, class B>
void check_every_length() {
  for (std::size_t count = 0; count < 5000; count += count < 130 ? 1 : 1111) {
    const auto a = cast_each<A, saturation::finite>(bell_curve(count, 1));
    const auto b = cast_each<B, saturation::finite>(bell_curve(count, 2));
    for_each_kernel([&] { check_dot(a, b); });
  }
}

} // namespace

TEMPLATE_LIST_TEST_CASE("dot reads every code, in every lane", "[linalg]", all_types) {
  const std::vector<TestType> codes = every_value<TestType>();
  for_each_kernel([&] {
    std::vector<TestType> a(35, TestType(1));
    std::vector<float> x(a.size());
    for (std::size_t i = 0; i != codes.size(); ++i) {
      const std::size_t at = i % a.size();
      a[at] = codes[i];
      x[at] = -1;
      const double result = linalg::dot(a.data(), x.data(), a.size()), value = exact(codes[i]);
      if (std::isnan(value) ? !std::isnan(result) : result != -value) {
        FAIL("code " << hex(std::uint64_t{i}));
      }
      a[at] = TestType(1);
      x[at] = 0;
    }
  });
}

TEST_CASE("dot takes any length, and any two types", "[linalg]") {
  check_every_length<float, float>();
  check_every_length<float8_e4m3fn, float>();
  check_every_length<float8_e4m3fn, float8_e4m3fn>();
  check_every_length<bfloat16, float16>();
  check_every_length<float, float4_e2m1fn>();
}

TEST_CASE("dot sums in float, where float8 would have stopped at 16", "[linalg]") {
  const std::vector<float8_e4m3fn> ones(1000, float8_e4m3fn(1));
  for_each_kernel([&] { CHECK(linalg::dot(ones.data(), ones.data(), ones.size()) == 1000); });
}
