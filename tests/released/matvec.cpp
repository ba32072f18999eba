// A toy engine: a matrix kept as float8 with a scale per row, multiplied by a vector.
#include <fewbits/fewbits.hpp>

#include <cmath>
#include <cstddef>
#include <iostream>
#include <numeric>
#include <vector>

class matrix {
public:
  matrix(const std::vector<float>& weights, std::size_t rows)
      : columns_(weights.size() / rows), weights_(weights.size()), scales_(rows) {
    const auto per_row = fewbits::grouping::per_channel(1, rows, columns_);
    fewbits::quantize(weights.data(), weights_.data(), scales_.data(), per_row);
  }

  std::vector<float> operator*(const std::vector<float>& x) const {
    std::vector<float> y, row(columns_);
    for (std::size_t r = 0; r != scales_.size(); ++r) {
      // Widen first: a sum kept in float8 would stop growing after a few terms.
      fewbits::convert(&weights_[r * columns_], row.data(), columns_);
      y.push_back(scales_[r] * std::inner_product(row.begin(), row.end(), x.begin(), 0.0F));
    }
    return y;
  }

private:
  std::size_t columns_;
  std::vector<fewbits::float8_e4m3fn> weights_;
  std::vector<float> scales_;
};

int main() {
  // Row r is a sine wave of r + 1 cycles, so the product finds the frequency of a signal.
  constexpr std::size_t rows = 4, columns = 256;
  const auto wave = [](std::size_t cycles, std::size_t i) {
    return std::sin(6.2831853F * float(cycles * i) / columns);
  };
  std::vector<float> weights, signal;
  for (std::size_t i = 0; i != rows * columns; ++i) weights.push_back(wave(i / columns + 1, i));
  for (std::size_t i = 0; i != columns; ++i) signal.push_back(wave(3, i) * 2 / columns);

  const std::vector<float> strengths = matrix(weights, rows) * signal;
  std::cout << std::lround(10 * strengths[1]) << '\n'  // 0
            << std::lround(10 * strengths[2]) << '\n'; // 10
}
