// Everyday C++ on a narrow type: overloads, conditionals, containers and raw bytes.
#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>
#include <string>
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
  CHECK(overload(x, 0) == "float");
  CHECK(overload(1, x) == "float");
  CHECK(overload(x, x) == "narrow");
  CHECK(overload(x) == "float");
  CHECK((x + 1 == 3.75F && 2 * x == 5.5F && x > 2 && x != 0));
  CHECK(static_cast<int>(x) == 2);
  static_assert(std::is_convertible_v<bfloat16, int> && std::is_convertible_v<bfloat16, bool>);

  CHECK(std::vector<bfloat16>{5}.size() == 5);
  CHECK(std::variant<bfloat16, int>(0).index() == 1);
  CHECK(bfloat16({}).bits() == 0);
#if defined(__cpp_lib_ranges)
  CHECK(std::ranges::count(std::vector{x, 2_bf16}, 2) == 1);
#endif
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

TEST_CASE("std::accumulate sums in its first value's type", "[types]") {
  const std::vector<float8_e4m3fn> values(8, 256_e4m3fn);
  CHECK(std::accumulate(values.begin(), values.end(), 0.0F) == 2048);
}

TEST_CASE("std::complex holds a pair of values, and adds them", "[types]") {
  const std::complex<float16> sum =
      std::complex<float16>(3_f16, 4_f16) + std::complex<float16>(1_f16, 2_f16);
  CHECK((sum.real() == 4 && sum.imag() == 6));
}
