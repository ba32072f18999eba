#include <fewbits/fewbits.hpp>

#include <cstdio>

int main() {
  using namespace fewbits;
  float values[100] = {500};
  const float first = *convert_in_place<float8_e4m3fn, saturation::finite>(values, 100);
  std::printf("fewbits %s: %g, portable kernels %d\n", FEWBITS_VERSION, first,
              use_isa(isa::portable));
  return first == 448 ? 0 : 1;
}
