// The demo's digit classifier on a Cortex-M0 with 16 KiB of RAM. Its weights stay in flash, as
// float8, and are multiplied from there. `fewbits export` writes digits.hpp.
#include "board.hpp"
#include "images.hpp"

#include <digits.hpp>

#include <cstddef>

namespace {

constexpr std::size_t widest = 256;

enum class activation { none, relu };

/// Replaces a layer's inputs with its outputs.
template <class Matrix>
void apply(const Matrix& weights, const float* biases, float* features, activation then) {
  float sums[widest];
  fewbits::linalg::matvec(weights, features, sums);
  for (std::size_t o = 0; o != weights.rows(); ++o) {
    const float sum = sums[o] + biases[o];
    features[o] = then == activation::relu && sum < 0 ? 0 : sum;
  }
}

int classify(const char* pixels) {
  float features[widest];
  for (std::size_t i = 0; i != 64; ++i) {
    features[i] =
        float(pixels[i] < 'a' ? pixels[i] - '0' : pixels[i] - 'a' + 10) / digits::darkest[0];
  }
  apply(digits::layer1_weight, digits::layer1_bias, features, activation::relu);
  apply(digits::layer2_weight, digits::layer2_bias, features, activation::relu);
  apply(digits::layer3_weight, digits::layer3_bias, features, activation::none);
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
