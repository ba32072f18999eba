#include "../support/kernels.hpp"

#include <algorithm>
#include <cmath>

using namespace test;

namespace {

using stochastic_targets =
    std::tuple<float16, bfloat16, float8_e4m3fn, float8_e5m2fnuz, float8_e8m0fnu, float4_e2m1fn>;

} // namespace

TEMPLATE_LIST_TEST_CASE("the share of random values that round up is the fraction", "[bulk]",
                        all_types) {
  const oracle& format = oracle::of<TestType>();
  const std::uint32_t stride = sizeof(TestType) == 1 ? 1 : 101;
  for (std::uint32_t code = 0; code + 1 < format.code_count(); code += stride) {
    if (!(format.value(code) < format.largest())) break;
    const double low = format.value(code), gap = format.value(code + 1) - low;
    // A number that is `parts` / 2^31 of the way up must round up for exactly the top `parts` of
    // the 2^31 random values that count.
    for (const std::uint32_t parts : {1U, 12345U, 1U << 30, (1U << 31) - 1}) {
      const double x = low + std::ldexp(gap * parts, -31);
      const std::uint32_t first_up = 0 - 2 * parts;
      if (cast_stochastic<TestType>(x, first_up).bits() != code + 1) FAIL(hex(x));
      if (cast_stochastic<TestType>(x, first_up - 1).bits() != code) FAIL(hex(x));
    }
    if (cast_stochastic<TestType>(low, UINT32_MAX).bits() != code) FAIL(hex(low));
  }
  SUCCEED();
}

TEMPLATE_LIST_TEST_CASE("bulk stochastic rounding is the scalar one, however it is split", "[bulk]",
                        stochastic_targets) {
  std::vector<float> source = critical_inputs<float, TestType>();
  for (const float x : random_codes<float>(20000)) source.push_back(x);
  constexpr std::uint64_t seed = 42, first = (std::uint64_t{1} << 32) - 1001;
  std::vector<TestType> expected(source.size());
  for (std::size_t i = 0; i != source.size(); ++i) {
    expected[i] =
        cast_stochastic<TestType, saturation::keep_inf>(source[i], random_bits(seed, first + i));
  }
  for_each_kernel([&] {
    for (const std::size_t piece : {source.size(), std::size_t{77}}) {
      std::vector<TestType> target(source.size());
      for (std::size_t at = 0; at < source.size(); at += piece) {
        convert_stochastic<saturation::keep_inf>(
            &source[at], &target[at], std::min(piece, source.size() - at), seed, first + at);
      }
      CHECK(difference(target, expected) == "");
    }
  });
}

TEST_CASE("bulk stochastic rounding is unbiased and its seeds are independent", "[bulk]") {
  constexpr std::size_t count = 1 << 18;
  // Normal, subnormal, and far below the least value.
  for (const float x : {1.03F, -300.0F, 0.003F, 0.00002F}) {
    const auto inner = cast<float8_e4m3fn, saturation::none, rounding::toward_zero>(x);
    const double outer = exact(with_bits<float8_e4m3fn>(inner.bits() + 1U));
    const double p = (x - exact(inner)) / (outer - exact(inner));

    const std::vector<float> source(count, x);
    std::vector<float8_e4m3fn> a(count), b(count);
    convert_stochastic(source.data(), a.data(), count, 1);
    convert_stochastic(source.data(), b.data(), count, 2);
    double up = 0, with_other_seed = 0, with_neighbour = 0;
    for (std::size_t i = 0; i != count; ++i) {
      up += a[i] != inner;
      with_other_seed += a[i] != inner && b[i] != inner;
      with_neighbour += a[i] != inner && a[i ^ 1] != inner && i % 2 == 0;
    }
    const auto within_chance = [](double hits, double trials, double chance) {
      return std::fabs(hits - trials * chance) < 4.5 * std::sqrt(trials * chance * (1 - chance));
    };
    CAPTURE(x);
    CHECK(within_chance(up, count, p));
    CHECK(within_chance(with_other_seed, count, p * p));
    CHECK(within_chance(with_neighbour, count / 2.0, p * p));
  }
}
