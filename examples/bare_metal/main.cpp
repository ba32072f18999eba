// The demo's digit classifier on a Cortex-M0 with 16 KiB of RAM. Its weights stay in flash, as
// float8, and are widened a row at a time.
#include "board.hpp"
#include "model.hpp"

#include <fewbits/fewbits.hpp>

#include <cstddef>

namespace {

constexpr std::size_t widest = 256;

/// Replaces a layer's inputs with its outputs.
void apply(const layer& dense, float* features, bool relu) {
  float row[widest], sums[widest] = {};
  for (std::size_t i = 0; i != dense.inputs; ++i) {
    fewbits::convert(dense.weights + i * dense.outputs, row, dense.outputs);
    for (std::size_t o = 0; o != dense.outputs; ++o) sums[o] += features[i] * row[o];
  }
  for (std::size_t o = 0; o != dense.outputs; ++o) {
    const float sum = sums[o] * dense.scales[o] + dense.biases[o];
    features[o] = relu && sum < 0 ? 0 : sum;
  }
}

int classify(const unsigned char (&pixels)[64]) {
  float features[widest];
  for (std::size_t i = 0; i != 64; ++i) features[i] = float(pixels[i]) / 16;
  for (const layer& dense : layers) apply(dense, features, dense.outputs != 10);
  int best = 0;
  for (int digit = 1; digit != 10; ++digit) {
    if (features[digit] > features[best]) best = digit;
  }
  return best;
}

} // namespace

void board::run() {
  for (const auto& image : images) put(static_cast<char>('0' + classify(image)));
  put('\n');
}
