// A scale is applied by IEEE division. An approximate quotient shows only beside a tie.
#include "../support/kernels.hpp"

#include <fewbits/scaled.hpp>

using namespace test;

TEST_CASE("a quotient that is a tie goes to the even integer", "[scaled]") {
  std::vector<float> values, scales;
  std::vector<std::int8_t> expected;
  for (const float unit : {0x1p-148F, 1.0F, 0x1p110F}) {
    for (int multiple = 1; multiple != 1000; ++multiple) {
      for (int below = 0; below != 127; ++below) {
        scales.push_back(unit * float(multiple));
        values.push_back(scales.back() * (float(below) + 0.5F)); // Exact: it has 18 bits at most.
        expected.push_back(static_cast<std::int8_t>(below + below % 2));
      }
    }
  }
  for_each_kernel([&] {
    std::vector<std::int8_t> target(values.size());
    convert_scaled(values.data(), target.data(), values.size(), scales.data());
    CHECK(difference(target, expected) == "");
  });
}
