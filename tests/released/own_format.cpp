// A format of your own, with the same casts, limits, text and SIMD kernels as the others.
#include <fewbits/fewbits.hpp>
#include <fewbits/text.hpp>

#include <iostream>
#include <limits>

// 2 exponent bits, 5 mantissa bits and a bias of 1, with one NaN per sign and no infinity.
using float8_e2m5 = fewbits::basic_float<fewbits::float_format<2, 5, 1, fewbits::encoding::fn>>;

int main() {
  const float values[] = {0.1F, 3.14159F, 100};
  float8_e2m5 small[3];
  fewbits::convert<fewbits::saturation::finite>(values, small, 3);

  std::cout << small[1] << '\n'                                        // 3.125
            << small[2] << '\n'                                        // 7.75
            << std::numeric_limits<float8_e2m5>::denorm_min() << '\n'; // 0.03125
}
