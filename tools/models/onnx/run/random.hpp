// Makes up inputs for a model.
#pragma once

#include "made_up_shapes.hpp"
#include "tensor_list.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

class sample_maker {
public:
  sample_maker(model& subject, const random_options& options)
      : index_(subject), expected_(subject.skeleton), shapes_(index_, expected_, options.shapes),
        random_(options.seed) {}

  tensor_list make() && {
    tensor_list sample;
    for (const onnx::ValueInfoProto* input : shapes_.inputs()) sample.push_back(tensor_for(*input));
    return expected_.fit(std::move(sample));
  }

private:
  onnx::TensorProto tensor_for(const onnx::ValueInfoProto& input) {
    constexpr std::uint64_t most_elements = 1U << 28;
    const int type = element_in(input.type());
    const integers dims = shapes_.of(input);
    onnx::TensorProto tensor = empty_tensor(type, dims);
    tensor.set_name(input.name());
    if (is_numeric_type(type)) require_sane_shape(tensor);
    if (!is_numeric_type(type) || element_count(tensor) > most_elements) {
      fail("input-random",
           text("cannot make up input ", quote(input.name()), ": it is ",
                is_numeric_type(type) ? "too large" : summarize(input).type),
           text("Give real inputs with ", control::real_inputs, "."));
    }
    std::vector<double> values(static_cast<std::size_t>(element_count(tensor)));
    if (element(type).number) {
      fill_normally(values);
    } else if (const std::int64_t rows = tokens_of(*index_.main().find(input.name()))) {
      fill_with_tokens(values, static_cast<std::size_t>(rows));
    } else {
      const auto [lowest, count] = integers_for(type);
      for (double& value : values) value = lowest + std::floor(uniform() * count);
      if (input.name().find("mask") != std::string::npos && !dims.empty()) {
        mask_some(values, static_cast<std::size_t>(dims.back()));
      }
    }
    tensor = tensor_of_doubles(type, dims, values);
    tensor.set_name(input.name());
    return tensor;
  }

  struct integer_range {
    double lowest, count;
  };

  /// Bytes are pixels. Any other integer or flag may be a mask, a length or a divisor, and 1 is
  /// safe as each of those.
  static integer_range integers_for(int type) {
    if (type == onnx::TensorProto::UINT8) return {0, 256};
    if (type == onnx::TensorProto::INT8) return {-128, 256};
    return {1, 1};
  }

  /// The tokens that start, end and pad a text are in every real sample, often have the largest
  /// activations, and are too few to be drawn by chance. They lie at the ends of a vocabulary.
  void fill_with_tokens(std::vector<double>& values, std::size_t rows) {
    constexpr std::size_t most_first = 32, most_last = 8;
    for (double& value : values) value = std::floor(uniform() * static_cast<double>(rows));
    const std::size_t first = std::min({most_first, values.size() / 2, rows});
    const std::size_t last = std::min({most_last, values.size() / 4, rows});
    for (std::size_t at = 0; at < first; ++at) values[at] = static_cast<double>(at);
    for (std::size_t back = 1; back <= last; ++back) {
      values[values.size() - back] = static_cast<double>(rows - back);
    }
  }

  /// A mask of ones would test no masking. The ends stay in sight, for their special tokens.
  static void mask_some(std::vector<double>& mask, std::size_t length) {
    const std::size_t eighth = length / 8;
    for (std::size_t at = 0; at < mask.size(); ++at) {
      const std::size_t to_end = length - at % length;
      if (to_end > eighth && to_end <= 2 * eighth) mask[at] = 0;
    }
  }

  /// From 0 up to 1. The standard's distributions would give each library a sample of its own.
  double uniform() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }

  /// Marsaglia's polar method: a point in the unit disc gives two standard normal values.
  void fill_normally(std::vector<double>& values) {
    for (std::size_t at = 0; at < values.size();) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square > 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      values[at++] = y * factor;
      if (at < values.size()) values[at++] = x * factor;
    }
  }

  graph_index index_;
  model_interface expected_;
  made_up_shapes shapes_;
  std::mt19937_64 random_;
};

} // namespace detail

tensor_list random_sample(model subject, const random_options& options) {
  return detail::sample_maker(subject, options).make();
}

} // namespace fewbits::rewriter
