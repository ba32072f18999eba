// What a model with quantised activations does around a product, apart from its container.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// value = (integer - zero_point) * scale, for an int8. A uint8 has 128 taken off both.
struct activation_format {
  float scale;
  int zero_point;
};

/// Each channel is multiplied and added to, and then all are limited and rounded.
struct rounding_stage {
  explicit rounding_stage(std::size_t channels) : gains(channels, 1), offsets(channels) {}

  void limit_to(double low, double high) {
    lowest = std::clamp(lowest, low, high);
    highest = std::clamp(highest, low, high);
  }

  std::vector<double> gains, offsets;
  double lowest = -std::numeric_limits<double>::infinity(), highest = -lowest;
  std::optional<activation_format> output{}; ///< Unset if the model leaves floats.
};

struct quantized_layer {
  std::string first_node, last_node;
  activation_format input;
  std::vector<std::int32_t> sum_offsets{}; ///< A bias that is added to the integers' sums, if any.
  std::vector<rounding_stage> stages{};    ///< Only the last may leave floats.
};

} // namespace fewbits::rewriter::detail
