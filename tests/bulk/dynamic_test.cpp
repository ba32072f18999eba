// The run-time form shares its arithmetic with the typed kernels but takes formats as data, which
// lets these cases try every format, policy and mode on every kernel.
#include "../support/kernels.hpp"
#include "strided_arrays.hpp"

#include <cmath>

using namespace test;

namespace {

struct format {
  detail::layout layout;
  oracle values;

  format(int exponent_bits, int mantissa_bits, int bias, encoding kind)
      : layout(exponent_bits, mantissa_bits, bias, kind),
        values(exponent_bits, mantissa_bits, bias, kind) {}
  explicit format(const detail::layout& f)
      : format(f.exponent_bits, f.mantissa_bits, f.bias, f.kind) {}
};

/// Codes and their values. Any width is kept in 64-bit words, and packed for a call.
struct sample {
  detail::layout layout;
  std::vector<std::uint64_t> storage;
  std::vector<double> values;

  template <class Real>
  explicit sample(const std::vector<Real>& reals)
      : layout(detail::layout_of<Real>()), storage(reals.size()) {
    std::memcpy(storage.data(), reals.data(), reals.size() * sizeof(Real));
    for (const Real x : reals) values.push_back(exact(x));
  }

  explicit sample(const format& f)
      : layout(f.layout), storage(std::max(f.values.code_count(), 64U)) {
    for (std::uint32_t i = 0; i != storage.size(); ++i) {
      detail::store_code(storage.data(), i, layout, i % f.values.code_count());
      values.push_back(f.values.value(i % f.values.code_count()));
    }
  }
};

/// Runs a plan on every kernel, which must agree to the bit, and returns the codes.
std::vector<std::uint64_t> run_everywhere(const sample& source, const detail::layout& to,
                                          detail::policy how) {
  std::vector<std::uint64_t> scalar;
  for_each_kernel([&] {
    std::vector<std::uint64_t> packed(source.values.size()), codes(packed.size());
    detail::convert_by_plan<void>(detail::make_plan(source.layout, to, how), source.storage.data(),
                                  packed.data(), packed.size());
    for (std::size_t i = 0; i != codes.size(); ++i) {
      codes[i] = detail::load_code<std::uint64_t>(packed.data(), i, to);
    }
    if (scalar.empty()) scalar = codes;
    if (codes != scalar) FAIL(difference(codes, scalar));
  });
  return scalar;
}

void check_narrowing(const sample& source, const format& to, saturation policy, rounding mode) {
  INFO("to " << to.values.name() << ", policy " << int(policy) << ", mode " << int(mode));
  const std::vector<std::uint64_t> codes = run_everywhere(source, to.layout, {policy, mode});
  for (std::size_t i = 0; i != codes.size(); ++i) {
    const std::uint32_t expected = to.values.round(source.values[i], policy, mode);
    if (!to.values.same(std::uint32_t(codes[i]), expected)) {
      FAIL(hex(source.values[i]) << " gave " << hex(codes[i]));
    }
  }
  SUCCEED();
}

void check_every_mode(const sample& source, const format& to) {
  for (const saturation policy : saturations) {
    for (const rounding mode : roundings) check_narrowing(source, to, policy, mode);
  }
}

void check_widening(const format& from) {
  INFO("from " << from.values.name());
  const sample source(from);
  const std::vector<std::uint64_t> codes = run_everywhere(source, detail::binary32(), {});
  for (std::size_t i = 0; i != codes.size(); ++i) {
    const double value = value_of_float_bits(std::uint32_t(codes[i]));
    if (bits_of(value) != bits_of(source.values[i])) {
      FAIL(hex(source.values[i]) << " gave " << hex(value));
    }
  }
  SUCCEED();
}

std::vector<format> named_formats() {
  std::vector<format> formats;
  for_each_type<named_types>(
      [&](auto x) { formats.emplace_back(detail::layout_of<decltype(x)>()); });
  return formats;
}

template <class From, class To>
void check_any_rank(const shape& sizes, std::mt19937& random, saturation overflow,
                    rounding direction) {
  const array_layout from = random_layout(sizes, random, true);
  const array_layout to = random_layout(sizes, random, false);
  check_strided<From, To>(sizes, from, to, overflow, direction,
                          [&](const From* source, auto* a, To* target, auto* b) {
                            convert_strided(source, dtype_of<From>, a, target, dtype_of<To>, b,
                                            sizes.data(), sizes.size(), overflow, direction);
                          });
}

} // namespace

TEST_CASE("every format, policy and mode matches the oracle at every boundary", "[bulk]") {
  for (const format& to : named_formats()) {
    check_every_mode(sample(to.values.boundaries<float>()), to);
    check_narrowing(sample(to.values.boundaries<double>()), to, saturation::keep_inf,
                    rounding::nearest_even);
  }
}

TEST_CASE("every code converts to every format in every mode", "[bulk]") {
  const std::vector<format> formats = named_formats();
  for (const format& from : formats) {
    INFO("from " << from.values.name());
    check_widening(from);
    const sample source(from);
    for (const format& to : formats) check_every_mode(source, to);
  }
}

TEST_CASE("formats drawn at random match the oracle", "[bulk]") {
  std::mt19937 random(5);
  const auto below = [&](int bound) { return int(random() % unsigned(bound)); };
  const sample halves[] = {sample(format(detail::binary16())), sample(format(detail::brain16()))};
  for (int tried = 0; tried != 250;) {
    const auto kind = static_cast<encoding>(below(5));
    const int exponent_bits = 1 + below(8);
    const int mantissa_bits = kind == encoding::exponent_only ? 0 : below(tried % 10 == 0 ? 15 : 7);
    const int usual_bias = (1 << (exponent_bits - 1)) - 1;
    const int biases[] = {usual_bias, usual_bias + below(9) - 4, 127 - below(12), below(250) - 123};
    const detail::layout f(exponent_bits, mantissa_bits, biases[below(4)], kind);
    if (f.width > 16 || f.bias > 127 || f.max_exponent > 127 || f.max_exponent < f.min_exponent ||
        (f.has_infinity && mantissa_bits == 0)) {
      continue;
    }
    ++tried;
    const format drawn(f);
    check_widening(drawn);
    const saturation policy = saturations[random() % 3];
    const rounding mode = roundings[random() % 5];
    check_narrowing(sample(drawn.values.boundaries<float>()), drawn, policy, mode);
    check_narrowing(halves[tried % 2], drawn, policy, mode);
  }
}

TEMPLATE_LIST_TEST_CASE("a dtype names its type", "[bulk]", named_types) {
  constexpr dtype type = dtype_of<TestType>;
  CHECK(size_of(type) == sizeof(TestType));
  CHECK(max_of(type) == oracle::of<TestType>().largest());

  const std::vector<float> source = random_codes<float>(100);
  std::vector<TestType> target(source.size());
  convert(source.data(), dtype::float32, target.data(), type, source.size(), saturation::finite,
          rounding::upward);
  CHECK(difference(target, cast_each<TestType, saturation::finite, rounding::upward>(source)) ==
        "");
}

TEST_CASE("bit patterns in an integer array convert in place", "[bulk]") {
  CHECK(std::string(name_of(dtype_of<float8_e4m3fn>)) == "float8_e4m3fn");
  CHECK(dtype_of<double> == dtype::float64);
  std::vector<std::uint16_t> bits(5000, 0x3c00);
  convert(bits.data(), dtype::float16, bits.data(), dtype::bfloat16, bits.size());
  CHECK(bits == std::vector<std::uint16_t>(5000, 0x3f80));
}

TEST_CASE("an array of any rank converts, with types chosen at run time", "[bulk]") {
  std::mt19937 random(2);
  for (unsigned round = 0; round != 120; ++round) {
    INFO("round " << round);
    shape sizes(round % 6);
    const std::size_t longest[] = {0, 20000, 150, 40, 12, 6};
    for (std::size_t& size : sizes) size = 1 + random() % longest[sizes.size()];
    const saturation overflow = saturations[random() % saturations.size()];
    const rounding direction = roundings[random() % roundings.size()];
    check_any_rank<double, bfloat16>(sizes, random, overflow, direction);
    check_any_rank<float8_e5m2, float8_e4m3fn>(sizes, random, overflow, direction);
    check_any_rank<float, double>(sizes, random, saturation::none, direction);
    check_any_rank<double, double>(sizes, random, saturation::none, direction);
  }
}

TEST_CASE("any number of dimensions may be 1", "[bulk]") {
  shape sizes(100, 1);
  sizes[70] = 3;
  const array_layout dense{std::vector<std::ptrdiff_t>(sizes.size(), 1), 0, 3};
  check_strided<float, float16>(sizes, dense, dense, saturation::none, rounding::nearest_even,
                                [&](const float* source, auto* a, float16* target, auto* b) {
                                  convert_strided(source, dtype::float32, a, target, dtype::float16,
                                                  b, sizes.data(), sizes.size());
                                });
}
