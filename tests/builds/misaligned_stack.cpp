// Runs each kernel with the stack at each multiple of 16 bytes, modulo 64.
#include <fewbits/bulk.hpp>

#include <cstdio>
#include <initializer_list>

using namespace fewbits;

namespace {

[[gnu::noinline]] void convert_and_print() {
  float values[256] = {500};
  const auto* small = convert_in_place<float8_e4m3fn, saturation::finite>(values, 256);
  std::printf("%g\n", static_cast<double>(*small));
}

[[gnu::noinline]] void below(std::size_t bytes) {
  *static_cast<volatile char*>(__builtin_alloca(bytes)) = 0;
  convert_and_print();
}

} // namespace

int main() {
  for (const isa kernels : {isa::scalar, isa::avx2, isa::avx512}) {
    for (std::size_t bytes = 16; use_isa(kernels) && bytes <= 64; bytes += 16) below(bytes);
  }
}
