// What a decoder computes between its products.
#pragma once

#include <fewbits/fewbits.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

using floats = std::vector<float>;

/// To a float's precision, for x from -87 to 87. Unlike std::exp, a compiler can vectorise it.
inline float exponential(float x) {
  x = std::min(std::max(x, -87.0F), 87.0F);
  constexpr float shifter = 0x1.8p23F; // Adding it leaves the nearest integer in the low bits.
  const float shifted = x * 1.44269504F + shifter, doublings = shifted - shifter;
  const float r = x - doublings * 0.693359375F + doublings * 2.12194440e-4F; // ln 2, in two parts
  const float rest =
      1 + r * (1 + r * (0.5F + r * (1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r / 720)))));
  std::uint32_t bits = 0;
  std::memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127) << 23;
  float power = 0;
  std::memcpy(&power, &bits, sizeof power);
  return rest * power;
}

/// Of each row of x.
inline void rms_norm(const floats& x, const floats& gains, float epsilon, floats& y) {
  const std::size_t width = gains.size();
  y.resize(x.size());
  for (std::size_t first = 0; first != x.size(); first += width) {
    const float mean_square = fewbits::linalg::dot(&x[first], &x[first], width) / float(width);
    const float scale = 1 / std::sqrt(mean_square + epsilon);
#pragma omp simd
    for (std::size_t i = 0; i < width; ++i) y[first + i] = x[first + i] * scale * gains[i];
  }
}

/// Of the scores times `scale`.
inline void softmax(float* scores, std::size_t count, float scale) {
  float highest = -std::numeric_limits<float>::infinity(), total = 0;
#pragma omp simd reduction(max : highest)
  for (std::size_t i = 0; i < count; ++i) highest = scores[i] > highest ? scores[i] : highest;
#pragma omp simd reduction(+ : total)
  for (std::size_t i = 0; i < count; ++i)
    total += scores[i] = exponential((scores[i] - highest) * scale);
  const float share = 1 / total;
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) scores[i] *= share;
}

/// Multiplies each value by the SiLU of its gate.
inline void apply_gates(const float* gates, float* values, std::size_t count) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) values[i] *= gates[i] / (1 + exponential(-gates[i]));
}

/// Rotary position embedding: element i of each head turns together with element i + half.
class rotations {
public:
  /// For `count` tokens from position `first` on. GGUF's Llama turns neighbours, where a folder's
  /// turns a head's two halves.
  rotations(std::size_t first, std::size_t count, std::size_t head_size, float theta,
            bool turns_neighbours)
      : count_(count), half_(head_size / 2), turns_neighbours_(turns_neighbours) {
    for (std::size_t at = 0; at != count * half_; ++at) {
      const std::size_t position = first + at / half_;
      const float angle = float(position) * std::pow(theta, -float(at % half_) / float(half_));
      cos_.push_back(std::cos(angle));
      sin_.push_back(std::sin(angle));
    }
  }

  /// x has a row of heads for each token.
  void apply(floats& x) const {
    for (std::size_t head = 0; head != x.size(); head += 2 * half_) {
      const std::size_t turn = head / (x.size() / count_) * half_;
      turns_neighbours_ ? apply<2>(&x[head], &x[head + 1], turn)
                        : apply<1>(&x[head], &x[head + half_], turn);
    }
  }

private:
  template <std::size_t Step>
  void apply(float* first, float* second, std::size_t turn) const {
#pragma omp simd
    for (std::size_t i = 0; i < half_; ++i) {
      const float a = first[Step * i], b = second[Step * i];
      first[Step * i] = a * cos_[turn + i] - b * sin_[turn + i];
      second[Step * i] = b * cos_[turn + i] + a * sin_[turn + i];
    }
  }

  std::size_t count_, half_;
  bool turns_neighbours_;
  floats cos_, sin_;
};
