// numeric_limits, hashing, literals and the compiler's own 16-bit types.
#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#if __has_include(<stdfloat>) && __cplusplus > 202002L
#include <stdfloat>
#endif

using namespace test;

TEMPLATE_LIST_TEST_CASE("numeric_limits agree with the list of values", "[types]", all_types) {
  using limits = std::numeric_limits<TestType>;
  std::vector<double> finite;
  bool any_nan = false, any_infinity = false;
  for (const TestType x : every_value<TestType>()) {
    if (std::isfinite(exact(x))) finite.push_back(exact(x));
    any_nan = any_nan || std::isnan(exact(x));
    any_infinity = any_infinity || std::isinf(exact(x));
  }
  std::sort(finite.begin(), finite.end());
  const auto after = [&](double x) { return *std::upper_bound(finite.begin(), finite.end(), x); };

  CHECK(exact(limits::max()) == finite.back());
  CHECK(exact(limits::lowest()) == finite.front());
  CHECK(exact(limits::denorm_min()) == after(0));
  CHECK(exact(limits::min()) == std::ldexp(after(0), limits::digits - 1));
  CHECK(exact(limits::epsilon()) == after(1) - 1);
  CHECK(exact(limits::round_error()) == 0.5);
  CHECK(limits::is_signed == (finite.front() < 0));
  CHECK(limits::has_infinity == any_infinity);
  CHECK(std::isinf(exact(limits::infinity())) == any_infinity);
  CHECK(limits::has_quiet_NaN == any_nan);
  CHECK(std::isnan(exact(limits::quiet_NaN())) == any_nan);
  CHECK(std::isnan(exact(limits::signaling_NaN())) == limits::has_signaling_NaN);

  CHECK(limits::min_exponent == std::ilogb(exact(limits::min())) + 1);
  CHECK(limits::max_exponent == std::ilogb(finite.back()) + 1);
  CHECK(limits::min_exponent10 == int(std::ceil(std::log10(exact(limits::min())))));
  CHECK(limits::max_exponent10 == int(std::floor(std::log10(finite.back()))));
  CHECK(limits::digits10 == int(std::floor((limits::digits - 1) * std::log10(2))));
  CHECK(limits::max_digits10 == int(std::ceil(limits::digits * std::log10(2) + 1)));
}

TEST_CASE("equal values hash alike and others apart", "[types]") {
  const std::hash<float8_e5m2> hash;
  CHECK(hash(0_e5m2) == hash(-0_e5m2));
  std::unordered_set<std::size_t> hashes;
  for (const float8_e5m2 x : every_value<float8_e5m2>()) hashes.insert(hash(x));
  CHECK(hashes.size() == 255);
  CHECK(std::unordered_set<float16>{1_f16, 2_f16, 1.0_f16}.size() == 2);
}

TEST_CASE("literals have their type and are rounded once", "[types]") {
  CHECK((0.1_f16).bits() == 0x2e66);
  CHECK((1_bf16).bits() == 0x3f80);
  CHECK((448_e4m3fn).bits() == 0x7e);
  CHECK((240_e4m3fnuz).bits() == 0x7f);
  CHECK((57344_e5m2fnuz).bits() == 0x7f);
  CHECK((240_e4m3).bits() == 0x77);
  CHECK((15.5_e3m4).bits() == 0x6f);
  CHECK((30_e4m3b11fnuz).bits() == 0x7f);
  CHECK((0x1p-127_e8m0fnu).bits() == 0);
  CHECK((7.5_e2m3fn).bits() == 0x1f);
  CHECK((28_e3m2fn).bits() == 0x1f);
  CHECK((-6_e2m1fn).bits() == 0xf);
  CHECK(isinf(1e300_e5m2));
  if (std::numeric_limits<long double>::digits >= 64) {
    CHECK(float(1.062500000000000001_e4m3fn) == 1.125F);
    CHECK(float(1.187499999999999999_e4m3fn) == 1.125F);
  }
}

namespace {

template <class Ours, class Native>
void check_against_native() {
  for (const Ours x : every_value<Ours>()) {
    if (isnan(x)) continue;
    const auto native = cast<Native>(x);
    const bool right = bits_of(native) == x.bits() && Ours(native).bits() == x.bits() &&
                       bits_of(static_cast<Native>(x)) == x.bits() && float(native) == float(x);
    if (!right) FAIL(hex(exact(x)));
  }
  for (const float x : oracle::of<Ours>().template boundaries<float>()) {
    if (!std::isnan(x) && bits_of(static_cast<Native>(x)) != Ours(x).bits()) FAIL(hex(exact(x)));
  }
  SUCCEED();
}

} // namespace

#if FEWBITS_HAS_NATIVE_FLOAT16
TEST_CASE("float16 converts to and from _Float16", "[types]") {
  check_against_native<float16, detail::native_float16>();
}
#endif

#if FEWBITS_HAS_ARM_FP16
TEST_CASE("float16 converts to and from __fp16", "[types]") {
  check_against_native<float16, __fp16>();
}
#endif

#if defined(__STDCPP_BFLOAT16_T__) && __has_include(<stdfloat>) && __cplusplus > 202002L
TEST_CASE("bfloat16 converts to and from std::bfloat16_t", "[types]") {
  check_against_native<bfloat16, std::bfloat16_t>();
}
#endif
