// What a layer's weights do to the sizes of its inputs.
//
// For an input of `gain * z + rest` and the weights w of one output, by Cauchy and Schwarz,
//
//     |output| <= sqrt(d) * |gain * w| + sum(|rest| * |w|)
#pragma once

#include "../../support/pieces.hpp"
#include "../../weights/matrix_values.hpp"
#include "size.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <numeric>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// A matrix with a row for each output, as a convolution has it.
struct layer_weights {
  matrix_values values;
  int axis = 0;           // of its input's channels, from the end, or 0 if that is not known
  std::size_t taps = 1;   // the columns that one input has
  std::size_t groups = 1; // of rows, each with inputs of its own

  [[nodiscard]] std::size_t inputs() const { return groups * values.columns / taps; }
};

/// Sums over a matrix. They are all that the sizes need of it.
class weight_sums {
public:
  std::vector<double> usual, gain, rest, mean; // by output: the first two are squared
  std::vector<double> squares;                 // by input

  /// `input` has a channel for each input.
  weight_sums(const layer_weights& layer, const value_size& input, const work_options& work)
      : usual(layer.values.rows), gain(usual), rest(usual), mean(usual), squares(layer.inputs()),
        layer_(layer), input_(input.channels),
        length_(layer.values.is_transposed ? layer.values.rows : layer.values.columns) {
    const typed_payload& stored = layer.values.stored;
    const std::uint64_t line = length_ * size_of(stored.type);
    constexpr std::uint64_t usual_piece = 2U << 20;
    // The total is not known, so the caller only gets the chance to stop.
    work_options polling{work.threads};
    if (work.on_progress)
      polling.on_progress = [&](const progress&) { work.on_progress({"sizing"}); };
    for_each_piece({{stored.bytes.size, std::max<std::uint64_t>(usual_piece / line, 1) * line}},
                   "sizing", polling,
                   [&](const piece& next) { add_lines(next.offset / line, next.size / line); });
  }

  /// For each input, the size of its weights beside the largest, as a power of two.
  [[nodiscard]] std::vector<float> shares_of_largest() const {
    constexpr double least_exponent = -40; // far from where a product would be subnormal
    const double most = *std::max_element(squares.begin(), squares.end());
    std::vector<float> shares;
    for (const double own : squares) {
      const double exponent = std::fmax(std::ceil(std::log2(own / most) / 2), least_exponent);
      shares.push_back(static_cast<float>(std::exp2(std::isfinite(most) ? exponent : 0)));
    }
    return shares;
  }

private:
  /// Compilers vectorise a loop of a fixed length, and its sums are the same on every processor.
  using lanes = std::array<float, 16>;
  using line_of_floats = std::vector<lanes>;

  static float& at(line_of_floats& line, std::size_t place) {
    return line[place / lanes().size()][place % lanes().size()];
  }

  static double total(const lanes& some) { return std::accumulate(some.begin(), some.end(), 0.0); }

  /// The sums for an output, or what an input adds to them for a weight of 1.
  struct terms {
    lanes usual{}, gain{}, rest{}, mean{};
  };

  /// Takes in some rows of the matrix as it is stored.
  void add_lines(std::size_t first, std::size_t count) {
    const typed_payload& stored = layer_.values.stored;
    const std::size_t bytes = length_ * size_of(stored.type);
    line_of_floats line((length_ + lanes().size() - 1) / lanes().size());
    const std::size_t step = std::max<std::size_t>(payload::usual_grain / 4 / bytes, 1);
    std::optional<held_range> held;
    const auto read = [&](std::size_t row) -> const line_of_floats& {
      if ((row - first) % step == 0) {
        held.emplace(stored.bytes, row * bytes, std::min(step, first + count - row) * bytes);
      }
      fewbits::convert(held->data() + (row - first) % step * bytes, stored.type, line.data(),
                       dtype::float32, length_);
      return line;
    };
    if (layer_.values.is_transposed) return add_inputs(first, count, line.size(), read);
    const std::size_t in_group = layer_.values.rows / layer_.groups;
    for (std::size_t row = first, end = 0; row < first + count; row = end) {
      end = std::min((row / in_group + 1) * in_group, first + count);
      add_outputs(row, end - row, row / in_group * (length_ / layer_.taps), line.size(), read);
    }
  }

  template <class Read>
  void add_inputs(std::size_t first, std::size_t count, std::size_t width, const Read& read) {
    std::vector<terms> sums(width);
    for (std::size_t row = first; row < first + count; ++row) {
      const line_of_floats& line = read(row);
      const channel_size x = input_[row];
      lanes own{};
      for (std::size_t part = 0; part < width; ++part) {
        const lanes w = line[part];
        terms& sum = sums[part];
        for (std::size_t k = 0; k < w.size(); ++k) {
          own[k] += w[k] * w[k];
          sum.usual[k] += x.usual * x.usual * (w[k] * w[k]);
          sum.gain[k] += x.gain * x.gain * (w[k] * w[k]);
          sum.rest[k] += x.rest * std::abs(w[k]);
          sum.mean[k] += x.usual * w[k];
        }
      }
      squares[row] = total(own);
    }
    const std::scoped_lock lock(mutex_);
    for (std::size_t output = 0; output < length_; ++output) {
      const terms& sum = sums[output / lanes().size()];
      const std::size_t k = output % lanes().size();
      usual[output] += sum.usual[k];
      gain[output] += sum.gain[k];
      rest[output] += sum.rest[k];
      mean[output] += sum.mean[k];
    }
  }

  template <class Read>
  void add_outputs(std::size_t first, std::size_t count, std::size_t first_input, std::size_t width,
                   const Read& read) {
    std::vector<terms> factors(width);
    for (std::size_t column = 0; column < length_; ++column) {
      const channel_size x = input_[first_input + column / layer_.taps];
      terms& factor = factors[column / lanes().size()];
      const std::size_t k = column % lanes().size();
      factor.usual[k] = x.usual * x.usual;
      factor.gain[k] = x.gain * x.gain;
      factor.rest[k] = x.rest;
      factor.mean[k] = x.usual;
    }
    line_of_floats own(width);
    for (std::size_t row = first; row < first + count; ++row) {
      const line_of_floats& line = read(row);
      terms sum;
      for (std::size_t part = 0; part < width; ++part) {
        const lanes w = line[part];
        const terms& factor = factors[part];
        lanes mine = own[part];
        for (std::size_t k = 0; k < w.size(); ++k) {
          mine[k] += w[k] * w[k];
          sum.usual[k] += factor.usual[k] * (w[k] * w[k]);
          sum.gain[k] += factor.gain[k] * (w[k] * w[k]);
          sum.rest[k] += factor.rest[k] * std::abs(w[k]);
          sum.mean[k] += factor.mean[k] * w[k];
        }
        own[part] = mine;
      }
      usual[row] = total(sum.usual);
      gain[row] = total(sum.gain);
      rest[row] = total(sum.rest);
      mean[row] = total(sum.mean);
    }
    const std::scoped_lock lock(mutex_);
    for (std::size_t column = 0; column < length_; ++column) {
      squares[first_input + column / layer_.taps] += at(own, column);
    }
  }

  const layer_weights& layer_;
  const std::vector<channel_size>& input_;
  std::size_t length_; // of a stored row
  std::mutex mutex_;
};

/// How many times larger the error of a product is than that of its operands, once each `block`
/// inputs share a scale. It is 1 unless small weights meet large inputs. Both lists have a mean
/// square for each input.
inline double magnification(const std::vector<double>& weights, const std::vector<double>& inputs,
                            std::size_t block) {
  double error = 0;
  for (std::size_t first = 0; first < weights.size(); first += block) {
    const auto begin = static_cast<std::ptrdiff_t>(first);
    const auto end = static_cast<std::ptrdiff_t>(std::min(first + block, weights.size()));
    error += std::accumulate(weights.begin() + begin, weights.begin() + end, 0.0) *
             std::accumulate(inputs.begin() + begin, inputs.begin() + end, 0.0) /
             static_cast<double>(end - begin);
  }
  const double result = std::inner_product(weights.begin(), weights.end(), inputs.begin(), 0.0);
  return result > 0 && std::isfinite(error) ? std::sqrt(error / result) : 1;
}

} // namespace fewbits::rewriter::detail
