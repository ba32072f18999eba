// A layer kept in 4.5 bits a weight, and multiplied as it is.
#include <fewbits/fewbits.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  // Row r is a sine wave of r + 1 cycles, so the product finds the frequency of a signal.
  constexpr std::size_t rows = 4, columns = 256, count = rows * columns;
  const auto wave = [](std::size_t cycles, std::size_t i) {
    return std::sin(6.2831853F * float(cycles * i) / columns);
  };
  std::vector<float> weights, signal, strengths(rows);
  for (std::size_t i = 0; i != count; ++i) weights.push_back(wave(i / columns + 1, i));
  for (std::size_t i = 0; i != columns; ++i) signal.push_back(wave(3, i) * 2 / columns);

  std::vector<std::uint8_t> packed(fewbits::packed_size(count));
  std::vector<fewbits::float8_e4m3fn> scales(count / fewbits::nvfp4_block_size);
  const float tensor_scale =
      fewbits::quantize_nvfp4(weights.data(), packed.data(), scales.data(), count);

  const fewbits::linalg::nvfp4_matrix w(packed.data(), scales.data(), rows, columns, tensor_scale);
  fewbits::linalg::matvec(w, signal.data(), strengths.data());
  std::cout << std::lround(10 * strengths[1]) << '\n'  // 0
            << std::lround(10 * strengths[2]) << '\n'; // 10
}
