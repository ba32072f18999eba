// Everyday C++ on a narrow type: overloads, conditionals, containers and raw bytes.
#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>
#include <string>
#include <tuple>
#include <variant>

using namespace test;

namespace {

std::string overload(bfloat16, bfloat16) { return "narrow"; }
std::string overload(float, float) { return "float"; }
[[maybe_unused]] std::string overload(int) { return "int"; }
std::string overload(float) { return "float"; }

} // namespace

static_assert(std::is_standard_layout_v<float16> && !std::is_convertible_v<int, float16>);
static_assert(std::is_same_v<std::common_type_t<float16, int>, float>);
static_assert(std::is_same_v<std::common_type_t<std::size_t, const bfloat16&>, float>);

// What refuses `x > 0 ? x : 0` must change none of this.
TEST_CASE("a value meets integers as a float does", "[types]") {
  const bfloat16 x(2.75F);
#if !defined(__clang__) && __GNUC__ >= 12
  CHECK(overload(x, 0) == "float");
  CHECK(overload(1, x) == "float");
  CHECK(std::vector<bfloat16>{5}.size() == 5);
#endif
  CHECK(overload(x, 0.0F) == "float");
  CHECK(overload(x, x) == "narrow");
  CHECK(overload(x) == "float");
  CHECK((x + 1 == 3.75F && 2 * x == 5.5F && x > 2 && x != 0));
  CHECK(static_cast<int>(x) == 2);
  static_assert(std::is_convertible_v<bfloat16, int> && std::is_convertible_v<bfloat16, bool>);

  CHECK(std::variant<bfloat16, int>(0).index() == 1);
  CHECK(bfloat16({}).bits() == 0);
#if defined(__cpp_lib_ranges)
  CHECK(std::ranges::count(std::vector{x, 2_bf16}, 2) == 1);
#endif
}

TEST_CASE("every kind of integer is an operand, and makes a value", "[types]") {
  enum { unnamed_one = 1 };
  const auto check = [](auto one) {
    float8_e4m3fn x(0.75F);
    CHECK((x + one == 1.75F && one - x == 0.25F && x * one == x && one / x == 1 / 0.75F));
    CHECK((x < one && x <= one && one > x && one >= x && x != one && !(one == x)));
#if defined(__cpp_impl_three_way_comparison)
    CHECK((std::is_lt(x <=> one) && std::is_gt(one <=> x)));
#endif
    CHECK((x -= one) == -0.25F);
    if constexpr (std::is_integral_v<decltype(one)>) CHECK(float16(one).bits() == 0x3c00);
  };
  std::apply([&](auto... ones) { (check(ones), ...); },
             std::tuple(true, '\1', std::uint8_t{1}, 1, 1L, 1ULL, unnamed_one));
}

TEST_CASE("a conditional with another float keeps the fraction", "[types]") {
  const bfloat16 x(0.75F);
  CHECK((x > 0 ? x : 0.0F) == 0.75F);
  CHECK((x < 0 ? 0.0 : x) == 0.75);
  CHECK((x > 0 ? x : 0_bf16) == 0.75_bf16);
  CHECK((x > 0 ? x : 0_f16) == 0.75F);
}

TEST_CASE("a standard function has one best overload", "[types]") {
  CHECK(std::floor(2.5_f16) == 2);
  CHECK(std::fmin(3_bf16, 2_bf16) == 2);
  CHECK(std::abs(-2.5_e4m3fn) == 2.5F);
  CHECK(!std::isnan(1_f16));
}

// The build has -Wall -Werror, and so -Wclass-memaccess.
TEST_CASE("memcpy and memset fill a value", "[types]") {
  const std::uint16_t codes[] = {0x3c00, 0xc000};
  float16 values[2];
  std::memcpy(values, codes, sizeof values);
  CHECK((values[0] == 1 && values[1] == -2));
  std::memset(values, 0x3c, sizeof values);
  CHECK(values[1].bits() == 0x3c3c);
}

TEST_CASE("a packed struct holds a value at any offset", "[types]") {
#pragma pack(push, 1)
  struct record {
    char tag;
    float16 value;
  };
#pragma pack(pop)
  static_assert(sizeof(record) == 3);
  record records[2] = {{'a', 1.5_f16}, {'b', 0_f16}};
  records[1].value = records[0].value;
  CHECK(float16(records[1].value).bits() == 0x3e00);
}

TEST_CASE("a sum into a float does not overflow or vanish under 16 bits", "[types]") {
  for (const float8_e4m3fn x : {256_e4m3fn, 0x1p-9_e4m3fn}) {
    const std::vector<float8_e4m3fn> v(8, x);
    const float sum = 8 * float(x), squares = sum * float(x);
    CHECK(std::accumulate(v.begin(), v.end(), 0.0F) == sum);
    CHECK(std::reduce(v.begin(), v.end(), 0.0F) == sum);
    CHECK(std::inner_product(v.begin(), v.end(), v.begin(), 0.0F) == squares);
    CHECK(std::transform_reduce(v.begin(), v.end(), v.begin(), 0.0F) == squares);
  }
}

TEST_CASE("std::complex holds a pair of values, and adds them", "[types]") {
  const std::complex<float16> sum =
      std::complex<float16>(3_f16, 4_f16) + std::complex<float16>(1_f16, 2_f16);
  CHECK((sum.real() == 4 && sum.imag() == 6));
}
