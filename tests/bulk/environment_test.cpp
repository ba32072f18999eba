// Results must not depend on the floating-point environment. This file is also built with
// -ffast-math; the oracle never is.
#include "../support/kernels.hpp"
#include "../support/samples.hpp"

#include <fewbits/scaled.hpp>

#include <cfenv>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

using namespace test;

namespace {

#if defined(__SSE2__)
/// The float16 instructions are specified to ignore flushing, but QEMU 7's obey it.
bool float16_instructions_flush() {
  if (!__builtin_cpu_supports("avx2")) return false;
  __m128i x = _mm_cvtsi32_si128(1);
  __asm__ volatile("vcvtph2ps %0, %0" : "+x"(x));
  return _mm_cvtsi128_si32(x) == 0;
}
#endif

/// While it lives, subnormals are flushed and the rounding mode is as given.
class hostile_environment {
public:
  explicit hostile_environment(int rounding_mode) {
    std::fegetenv(&saved_);
    std::fesetround(rounding_mode);
#if defined(__SSE2__)
    constexpr unsigned flushing = 0x8040; // Flush results, and read inputs as zero.
    _mm_setcsr(_mm_getcsr() | flushing);
    if (float16_instructions_flush()) {
      WARN("flush-to-zero is left off, since this emulator gets it wrong");
      _mm_setcsr(_mm_getcsr() & ~flushing);
    }
#elif defined(__aarch64__)
    std::uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    control |= 1 << 19 | 1 << 24 | 1 << 25 | 1 << 26; // Flush both sizes; default NaN; other half.
    __asm__ volatile("msr fpcr, %0" : : "r"(control));
#endif
  }
  hostile_environment(const hostile_environment&) = delete;
  hostile_environment& operator=(const hostile_environment&) = delete;
  ~hostile_environment() {
    std::fesetenv(&saved_);
#if defined(__SSE2__)
    _mm_setcsr(saved_control_); // mingw-w64's fesetenv leaves flushing on.
#endif
  }

private:
  std::fenv_t saved_{};
#if defined(__SSE2__)
  unsigned saved_control_ = _mm_getcsr();
#endif
};

template <class From, class To, saturation S>
void check_in_each_mode() {
  std::fesetenv(FE_DFL_ENV); // Linking with -ffast-math switches flushing on at start-up.
  const std::vector<From> source = critical_inputs<From, To>();
  const std::vector<To> expected = cast_each<To, S>(source);
  for (std::size_t i = 0; i != source.size(); ++i) {
    if constexpr (sizeof(To) <= 2) {
      const oracle& to = oracle::of<To>();
      if (!to.same(expected[i].bits(), to.round(exact(source[i]), S))) FAIL("cast, at " << i);
    } else {
      if (bits_of(exact(expected[i])) != bits_of(exact(source[i]))) FAIL("cast, at " << i);
    }
  }

  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    const hostile_environment environment(mode);
    const int mode_in_force = std::fegetround(); // WebAssembly has only one.
    CHECK(difference(cast_each<To, S>(source), expected) == "");
    for_each_kernel([&] {
      std::vector<To> target(source.size());
      convert<S>(source.data(), target.data(), source.size());
      CHECK(difference(target, expected) == "");
      CHECK(std::fegetround() == mode_in_force);
    });
  }
}

using each_route = joined<main_types, std::tuple<float8_e8m0fnu, float8_e3m4>>;

} // namespace

TEMPLATE_LIST_TEST_CASE("conversion ignores the floating-point environment", "[bulk]", each_route) {
  check_in_each_mode<float, TestType, saturation::none>();
  check_in_each_mode<bfloat16, TestType, saturation::keep_inf>();
  check_in_each_mode<TestType, float, saturation::none>();
}

TEST_CASE("conversion leaves subnormals switched on", "[bulk]") {
  std::fesetenv(FE_DFL_ENV);
  for_each_kernel([] {
    std::vector<float> values(200);
    CHECK(convert_in_place<float8_e4m3fn>(values.data(), values.size())->bits() == 0);
    const volatile float subnormal = with_bits<float>(1);
    CHECK(subnormal > 0);
  });
}

TEST_CASE("least_error finds better scales, with -ffast-math too", "[schemes]") {
  const std::vector<float> values = bell_curve(4096);
  const grouping blocks = grouping::per_block(1, values.size(), 1, 32);
  const auto squared_error = [&](scale_rule rule) {
    std::vector<std::uint8_t> packed(values.size() / 2);
    std::vector<float> scales(blocks.scale_count()), back(values.size());
    quantize_int4(values.data(), packed.data(), scales.data(), blocks, rule);
    dequantize_int4(packed.data(), back.data(), scales.data(), blocks);
    double sum = 0;
    for (std::size_t i = 0; i != back.size(); ++i) sum += std::pow(back[i] - values[i], 2);
    return sum;
  };
  for_each_kernel([&] {
    CHECK(squared_error(scale_rule::least_error) < 0.8 * squared_error(scale_rule::standard));
  });
}

TEST_CASE("classification and comparison ignore the floating-point environment", "[types]") {
  const hostile_environment environment(FE_DOWNWARD);
  const auto opaque = [](std::uint16_t bits) {
    const volatile std::uint16_t hidden = bits;
    return bfloat16::from_bits(hidden);
  };
  const bfloat16 zero = opaque(0), subnormal = opaque(1), infinity = opaque(0x7f80),
                 nan = opaque(0x7fc0);
  CHECK((subnormal > zero && subnormal != zero && -subnormal < zero && -zero == zero));
  CHECK((isnan(nan) && nan != opaque(0x7fc0) && !(nan <= infinity) && !(nan >= infinity)));
  CHECK((isinf(infinity) && !isfinite(infinity) && !isnormal(subnormal) && signbit(-zero)));
}
