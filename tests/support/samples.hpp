// Seeded values that are the same with every standard library.
#pragma once

#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

namespace test {

/// Nearly normal, with a spread of 1: each is the sum of twelve uniform values.
inline std::vector<float> bell_curve(std::size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<float> values(count, -6);
  for (float& x : values) {
    for (int i = 0; i != 12; ++i) x += std::ldexp(static_cast<float>(random() >> 12), -20);
  }
  return values;
}

/// The same in stretches of very different size, some of them zero.
inline std::vector<float> uneven_weights(std::size_t count, unsigned seed = 1) {
  std::vector<float> values = bell_curve(count, seed);
  for (std::size_t i = 0; i != count; ++i) {
    const int stretch = static_cast<int>((i / 48 + seed) * 7 % 11);
    values[i] = stretch == 5 ? 0 : std::ldexp(values[i], stretch - 8);
  }
  return values;
}

} // namespace test
