// The demo's digit classifier on a Cortex-M0 with 16 KiB of RAM, and with no float at all. Its
// weights stay in flash, and are multiplied from there. `fewbits export` writes digits.hpp.
#include "board.hpp"
#include "images.hpp"

#include <digits.hpp>

#include <cstddef>
#include <cstdint>

namespace {

/// What the first layer takes for each darkness. The compiler does this arithmetic.
struct pixel_table {
  static constexpr int darkest = 16;
  std::int8_t of[darkest + 1] = {};

  constexpr explicit pixel_table(fewbits::linalg::activation_format input) {
    for (int darkness = 0; darkness <= darkest; ++darkness) {
      const float steps = float(darkness) / darkest / input.scale;
      of[darkness] = static_cast<std::int8_t>(int(2 * steps + 1) / 2 + input.zero_point);
    }
  }
};

constexpr pixel_table inputs(digits::layer1_weight_layer.input);

int classify(const char* pixels) {
  std::int8_t image[64], first[256], second[128], scores[10];
  for (std::size_t i = 0; i != 64; ++i) {
    image[i] = inputs.of[pixels[i] < 'a' ? pixels[i] - '0' : pixels[i] - 'a' + 10];
  }
  // Each layer has its bias and its ReLU.
  fewbits::linalg::matvec(digits::layer1_weight_layer, image, first);
  fewbits::linalg::matvec(digits::layer2_weight_layer, first, second);
  fewbits::linalg::matvec(digits::layer3_weight_layer, second, scores);
  int best = 0;
  for (int digit = 1; digit != 10; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  return best;
}

} // namespace

void board::run() {
  for (const auto& image : images) put(static_cast<char>('0' + classify(image)));
  put('\n');
}
