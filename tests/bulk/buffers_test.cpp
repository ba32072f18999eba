// Lengths, alignment and overlap. This file is also built with the sanitizers, for which each
// buffer ends exactly where its allocation does.
#include "../support/kernels.hpp"

#include <fewbits/scaled.hpp>

#include <algorithm>

using namespace test;

namespace {

/// One pair for each way of reading and of writing.
using routes = std::tuple<std::pair<float, float8_e4m3fn>, std::pair<float, float16>,
                          std::pair<float, bfloat16>, std::pair<float, float8_e8m0fnu>,
                          std::pair<float16, float8_e5m2>, std::pair<bfloat16, float16>,
                          std::pair<float8_e4m3fn, float>, std::pair<float8_e8m0fnu, bfloat16>,
                          std::pair<float8_e4m3fn, float8_e5m2fnuz>, std::pair<double, float16>>;

constexpr std::size_t longest = 3 * 64; // Three steps of the widest kernel.

/// Calls run(source, target, count) at every length and alignment. It must write `expected`, and
/// leave what lies before the target alone.
template <class From, class To, class Run>
void check_every_placement(const std::vector<From>& values, const std::vector<To>& expected,
                           Run run) {
  const std::vector<To> filler = random_codes<To>(64, 9);
  for_each_kernel([&] {
    for (std::size_t count = 0; count <= longest; ++count) {
      for (std::size_t skip = 0; skip != 64; ++skip) {
        const std::size_t source_skip = (skip * 5 + count) % 64;
        std::vector<From> source(source_skip + count);
        std::copy_n(values.begin(), count, source.data() + source_skip);
        std::vector<To> wanted(skip + count);
        std::copy_n(filler.begin(), skip, wanted.data());
        std::vector<To> target = wanted;
        std::copy_n(expected.begin(), count, wanted.data() + skip);

        run(source.data() + source_skip, target.data() + skip, count);
        if (!difference(target, wanted).empty()) {
          FAIL(count << " at " << skip << ": " << difference(target, wanted));
        }
      }
    }
    SUCCEED();
  });
}

} // namespace

TEMPLATE_LIST_TEST_CASE("convert takes every length and alignment", "[bulk]", routes) {
  using From = typename TestType::first_type;
  using To = typename TestType::second_type;
  const std::vector<From> values = random_codes<From>(longest);
  check_every_placement(
      values, cast_each<To>(values),
      [](const From* source, To* target, std::size_t count) { convert(source, target, count); });
}

TEMPLATE_LIST_TEST_CASE("conversion in place takes every length", "[bulk]", routes) {
  using From = typename TestType::first_type;
  using To = typename TestType::second_type;
  using Larger = std::conditional_t<(sizeof(To) > sizeof(From)), To, From>;
  for_each_kernel([] {
    for (std::size_t count = 1; count < 3000; count += count < longest ? 1 : 431) {
      const std::vector<From> values = random_codes<From>(count);
      std::vector<Larger> buffer(count);
      std::memcpy(static_cast<void*>(buffer.data()), values.data(), count * sizeof(From));
      const To* result = nullptr;
      if constexpr (sizeof(To) > sizeof(From)) {
        result = widen_in_place<To, From>(buffer.data(), count * sizeof(To), count);
      } else {
        result = convert_in_place<To>(buffer.data(), count);
      }
      REQUIRE(static_cast<const void*>(result) == buffer.data());
      REQUIRE(difference(std::vector<To>(result, result + count), cast_each<To>(values)) == "");
    }
  });
}

TEST_CASE("the run-time form takes long arrays of bytes", "[bulk]") {
  const std::vector<float8_e5m2> values = random_codes<float8_e5m2>(20001);
  for_each_kernel([&] {
    std::vector<float8_e4m3fn> target(values.size());
    convert(values.data(), dtype::float8_e5m2, target.data(), dtype::float8_e4m3fn, values.size());
    CHECK(difference(target, cast_each<float8_e4m3fn>(values)) == "");
  });
}

TEST_CASE("widening into too small a buffer changes nothing", "[bulk]") {
  std::vector<float16> buffer(7, 1_f16);
  CHECK(widen_in_place<float, float16>(buffer.data(), 14, 4) == nullptr);
  CHECK(widen_in_place<float, float16>(buffer.data(), 14, SIZE_MAX / 4 + 2) == nullptr);
  CHECK(difference(buffer, std::vector<float16>(7, 1_f16)) == "");
}

TEST_CASE("a buffer can be refilled after its result is read", "[bulk]") {
  // Without may_alias, compilers move these reads past the stores that refill the buffer.
  std::vector<float> buffer(64, 1);
  const volatile std::size_t unknown_zero = 0;
  float sum = 0;
  for (int round = 2; round != 6; ++round) {
    const bfloat16* result =
        convert_in_place<bfloat16>(buffer.data(), buffer.size()) + unknown_zero;
    sum += result[0] + result[1];
    std::fill(buffer.begin(), buffer.end(), float(round));
  }
  CHECK(sum == 2 * (1 + 2 + 3 + 4));
}

TEST_CASE("scaled conversion takes every length and alignment", "[bulk]") {
  const std::vector<bfloat16> values = cast_each<bfloat16>(random_codes<float16>(longest));
  std::vector<float8_e4m3fn> expected(longest);
  for (std::size_t i = 0; i != longest; ++i) {
    expected[i] = cast<float8_e4m3fn, saturation::finite>(values[i] / 3.0F);
  }
  check_every_placement(
      values, expected, [](const bfloat16* source, float8_e4m3fn* target, std::size_t count) {
        if (count % 2 == 0) return convert_scaled(source, target, count, 3.0F);
        convert_scaled(source, target, count, std::vector<float>(count, 3).data());
      });
}

TEST_CASE("nibbles pack in ONNX's order at every length", "[bulk]") {
  for_each_kernel([] {
    for (std::size_t count = 0; count != 2 * longest; ++count) {
      std::vector<float4_e2m1fn> values = random_codes<float4_e2m1fn>(count);
      std::vector<std::uint8_t> expected((count + 1) / 2);
      for (std::size_t i = 0; i != count; ++i) {
        values[i] = float4_e2m1fn::from_bits(values[i].bits());
        expected[i / 2] =
            static_cast<std::uint8_t>(expected[i / 2] + values[i].bits() * (i % 2 == 0 ? 1 : 16));
      }
      std::vector<std::uint8_t> packed(packed_size(count), 0xff);
      pack_nibbles(values.data(), packed.data(), count);
      REQUIRE(packed == expected);

      std::vector<float4_e2m1fn> unpacked(count);
      unpack_nibbles(packed.data(), unpacked.data(), count);
      REQUIRE(difference(unpacked, values) == "");

      auto* in_place = reinterpret_cast<std::uint8_t*>(values.data());
      pack_nibbles(values.data(), in_place, count);
      REQUIRE(std::equal(expected.begin(), expected.end(), in_place));
    }
  });
}

#if defined(__cpp_lib_span)
TEST_CASE("spans convert, unless the target is short", "[bulk]") {
  std::vector<float> source{1, 2, 3};
  std::vector<float16> target(4);
  CHECK(convert(std::span(source), std::span(target).first(2)).empty());
  CHECK(float(target[0]) == 0);
  CHECK(convert(std::span<const float>(source), std::span(target)).size() == 3);
  CHECK(float(target[2]) == 3);
  CHECK(float(convert_in_place<bfloat16>(std::span(source)).back()) == 3);
}
#endif
