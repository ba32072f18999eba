// Cases that other libraries have got wrong, and those of ONNX Runtime's own float8 test.
#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <cmath>
#include <limits>

using namespace test;

namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

using fnuz_types = std::tuple<float8_e4m3fnuz, float8_e5m2fnuz, float8_e4m3b11fnuz>;
using onnx_float8_types = std::tuple<float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz>;

} // namespace

// These hold at compile time too.
static_assert(float8_e4m3fn(-431.99999999999994) == -416, "a double is rounded once");
static_assert(float8_e4m3fn(1.0625 + 0x1p-40) == 1.125);
static_assert(float8_e4m3fn(1.8131605F) == 1.875);
static_assert(float8_e4m3fn(2.8740234375F) == 2.75);
static_assert(float8_e4m3fn(464.0F) == 448, "overflow is judged after rounding");
static_assert(isnan(float8_e4m3fn(480.0F)));
static_assert(cast<float8_e4m3fn, saturation::finite>(465.0F) == 448);
static_assert(isinf(float8_e5m2(61440.0F)) && isinf(float8_e5m2(1e5F)));
static_assert(std::numeric_limits<float6_e2m3fn>::lowest() == -7.5);
static_assert(std::numeric_limits<float16>::epsilon() == 0x1p-10);
static_assert(float4_e2m1fn(-not_a_number) == 6);
static_assert(cast<float8_e8m0fnu, saturation::finite>(0.0F).bits() == 0 &&
              isnan(float8_e8m0fnu(0.0F)));
static_assert(float8_e8m0fnu(3.0F) == 2 && float8_e8m0fnu(6.0F) == 8, "ties go to the even code");

TEMPLATE_LIST_TEST_CASE("a tiny negative number is an FNUZ zero, not NaN", "[types]", fnuz_types) {
  CHECK(TestType(-1e-7F).bits() == 0);
  CHECK(TestType(-0.0F).bits() == 0);
}

TEMPLATE_LIST_TEST_CASE("NaN survives saturation, whatever its payload", "[types]", main_types) {
  for (const std::uint32_t bits : {0x7fc0'0000U, 0x7fff'8000U, 0x7f80'0001U, 0xffff'ffffU}) {
    CHECK(isnan(cast<TestType, saturation::finite>(with_bits<float>(bits))));
    CHECK(isnan(TestType(with_bits<float>(bits))));
  }
}

TEMPLATE_LIST_TEST_CASE("a number far below the range is zero", "[types]", onnx_float8_types) {
  CHECK(TestType(1e-24F).bits() == 0);
  CHECK(TestType(1e-300).bits() == 0);
}

TEST_CASE("a subnormal float is rounded to bfloat16, not flushed", "[types]") {
  CHECK(bfloat16(with_bits<float>(0x0001'8000)).bits() == 2);
  CHECK(bfloat16(with_bits<float>(0x007f'ffff)).bits() == 0x0080);
}

TEMPLATE_LIST_TEST_CASE("ONNX Runtime's float8 table", "[types]", onnx_float8_types) {
  using T = TestType;
  constexpr float over = infinity;
  struct row {
    float input, e4m3fn, e4m3fnuz, e5m2;
  };
  const row table[] = {{0.4068359375F, 0.40625F, 0.40625F, 0.4375F},
                       {352, 352, over, 384},
                       {416, 416, over, 384},
                       {336, 320, over, 320},
                       {304, 320, over, 320},
                       {272, 256, over, 256},
                       {-248, -256, -over, -256},
                       {-100, -96, -96, -96},
                       {1e-4F, 0, 0, 0.0001068115234375F},
                       {1e-2F, 0.009765625F, 0.009765625F, 0.009765625F},
                       {432, 448, over, 448},
                       {1e5F, over, over, over},
                       {infinity, over, over, over},
                       {-infinity, -over, -over, -over}};
  const auto check = [](auto input, float expected) {
    CAPTURE(float(input));
    const float saturated = cast<T, saturation::finite>(input);
    const float plain = T(input);
    const float largest = std::numeric_limits<T>::max();
    CHECK(saturated == (std::isinf(expected) ? std::copysign(largest, expected) : expected));
    CHECK((std::isinf(expected) && !std::is_same_v<T, float8_e5m2> ? std::isnan(plain)
                                                                   : plain == expected));
  };
  for (const row& r : table) {
    const float expected = std::is_same_v<T, float8_e4m3fn>     ? r.e4m3fn
                           : std::is_same_v<T, float8_e4m3fnuz> ? r.e4m3fnuz
                                                                : r.e5m2;
    check(r.input, expected);
    check(float16(r.input), expected);
  }
  CHECK(isnan(cast<T, saturation::finite>(float16(not_a_number))));
}
