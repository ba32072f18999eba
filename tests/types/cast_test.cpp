#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <cfenv>
#include <cmath>
#include <random>

using namespace test;

namespace {

template <class From>
using caster = std::uint32_t (*)(From);

template <class To, saturation S, rounding R, class From>
std::uint32_t cast_to_code(From x) {
  return cast<To, S, R>(x).bits();
}

template <class From>
std::string first_error(const std::vector<From>& inputs, caster<From> convert, const oracle& to,
                        saturation policy, rounding mode) {
  for (const From x : inputs) {
    const std::uint32_t expected = to.round(exact(x), policy, mode);
    if (to.same(convert(x), expected)) continue;
    return hex(exact(x)) + " to " + to.name() + " under policy " + std::to_string(int(policy)) +
           " and mode " + std::to_string(int(mode)) + " gave " + hex(std::uint64_t{convert(x)}) +
           ", not " + hex(std::uint64_t{expected});
  }
  return "";
}

template <class To, class From>
std::string errors_in_any_mode(const std::vector<From>& inputs) {
  std::string errors;
  for_each_saturation([&](auto s) {
    for_each_rounding([&](auto r) {
      constexpr caster<From> convert =
          cast_to_code<To, decltype(s)::value, decltype(r)::value, From>;
      errors += first_error(inputs, convert, oracle::of<To>(), s, r);
    });
  });
  return errors;
}

bool same_value(double a, double b) {
  return std::signbit(a) == std::signbit(b) && (a == b || (std::isnan(a) && std::isnan(b)));
}

} // namespace

TEMPLATE_LIST_TEST_CASE("cast matches the oracle on both sides of every boundary", "[types]",
                        all_types) {
  const oracle& to = oracle::of<TestType>();
  CHECK(errors_in_any_mode<TestType>(to.boundaries<float>()) == "");
  CHECK(errors_in_any_mode<TestType>(to.boundaries<double>()) == "");
}

TEMPLATE_LIST_TEST_CASE("every code widens exactly", "[types]", all_types) {
  for (const TestType x : every_value<TestType>()) {
    const float implicit = x;
    if (!same_value(exact(implicit), exact(x))) FAIL("to float: " << hex(exact(x)));
    if (!same_value(cast<double>(x), exact(x))) FAIL("to double: " << hex(exact(x)));
    const double clamped =
        std::isinf(exact(x)) ? std::copysign(0x1.fffffep127, exact(x)) : exact(x);
    if (!same_value(exact(cast<float, saturation::finite>(x)), clamped)) {
      FAIL("finite: " << hex(exact(x)));
    }
  }
  SUCCEED();
}

TEMPLATE_LIST_TEST_CASE("every code converts to every other format", "[types]", named_types) {
  const std::vector<TestType> inputs = every_value<TestType>();
  for_each_type<named_types>([&](auto to) {
    using To = decltype(to);
    constexpr caster<TestType> convert =
        cast_to_code<To, saturation::none, rounding::nearest_even, TestType>;
    CHECK(first_error(inputs, convert, oracle::of<To>(), saturation::none,
                      rounding::nearest_even) == "");
  });
}

TEMPLATE_LIST_TEST_CASE("small integers convert as their values do", "[types]", named_types) {
  const oracle& to = oracle::of<TestType>();
  for (int i = -70000; i <= 70000; ++i) {
    if (!to.same(TestType(i).bits(), to.round(i))) FAIL("integer " << i);
  }
  CHECK(to.same(TestType(true).bits(), to.round(1)));
  CHECK(to.same(TestType(std::int8_t{-128}).bits(), to.round(-128)));
  CHECK(to.same(TestType(std::uint8_t{200}).bits(), to.round(200)));
}

TEST_CASE("large integers are rounded once", "[types]") {
  // Just above a tie of bfloat16, by less than a float or a double can hold.
  CHECK(cast<double>(bfloat16((1LL << 62) + (1LL << 54) + 1)) == 0x1.02p62);
  CHECK(cast<double>(bfloat16((1LL << 62) + (1LL << 54))) == 0x1p62);
  CHECK(cast<double>(bfloat16((1 << 30) + (1 << 22) + 1)) == 0x1.02p30);
  CHECK(cast<double>(bfloat16(INT64_MIN)) == -0x1p63);
  CHECK(cast<double>(bfloat16(INT32_MIN)) == -0x1p31);
  CHECK(cast<double>(bfloat16(UINT64_MAX)) == 0x1p64);
  CHECK(cast<float, saturation::none, rounding::toward_zero>(UINT32_MAX) == 0x1.fffffep31F);
  CHECK(cast<double, saturation::none, rounding::upward>((1LL << 53) + 1) == 0x1p53 + 2);
}

#if !defined(__wasm__) // It has no rounding modes.
TEST_CASE("double to float matches the processor in each rounding mode", "[types]") {
  std::mt19937_64 random(2);
  const auto check = [&](auto mode, int native_mode) {
    for (int i = 0; i != 50000; ++i) {
      // Few significant bits make ties common. The exponents reach past both ends of float.
      const auto significand = static_cast<double>(random() >> (11 + random() % 40));
      const volatile double x =
          std::ldexp(i % 2 != 0 ? significand : -significand, int(random() % 330) - 210);
      std::fesetround(native_mode);
      const volatile auto expected = static_cast<float>(x);
      std::fesetround(FE_TONEAREST);
      const auto actual = cast<float, saturation::none, decltype(mode)::value>(double{x});
      if (bits_of(actual) != bits_of(float{expected})) {
        FAIL(hex(double{x}) << " in mode " << native_mode);
      }
    }
  };
  check(constant<rounding::nearest_even>{}, FE_TONEAREST);
  check(constant<rounding::toward_zero>{}, FE_TOWARDZERO);
  check(constant<rounding::upward>{}, FE_UPWARD);
  check(constant<rounding::downward>{}, FE_DOWNWARD);
  SUCCEED();
}
#endif
