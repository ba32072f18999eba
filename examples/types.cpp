// The types and their saturation policies.
#include <fewbits/text.hpp>

#include <iostream>

int main() {
  using namespace fewbits;
  constexpr float8_e4m3fn weight(0.3F); // Narrowing is explicit, and rounds once.
  static_assert(weight == 0.3125F && weight.bits() == 0x2a);

  std::cout << weight * weight << '\n'                                          // 0.0976562
            << cast<float8_e4m3fn>(500) << '\n'                                 // nan
            << cast<float8_e4m3fn, saturation::finite>(500) << '\n'             // 448
            << cast<float16, saturation::keep_inf>(-1e9) << '\n'                // -65504
            << cast<bfloat16, saturation::none, rounding::upward>(257) << '\n'; // 258
}
