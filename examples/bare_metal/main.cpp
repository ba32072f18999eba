// The demo's digit classifier on a Cortex-M0 with 16 KiB of RAM. Its weights stay in flash, as
// float8, and are multiplied from there.
#include "board.hpp"
#include "model.hpp"

#include <fewbits/fewbits.hpp>

#include <cstddef>

namespace {

constexpr std::size_t widest = 256;

/// Replaces a layer's inputs with its outputs.
void apply(const layer& dense, float* features, bool relu) {
  float sums[widest];
  const fewbits::linalg::matrix weights(dense.weights, dense.inputs, dense.outputs);
  fewbits::linalg::matvec_transposed(weights, features, sums);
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
