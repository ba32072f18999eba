// Writes a layer with quantised activations as a `linalg::integer_layer`.
#pragma once

#include "exported.hpp"
#include "quantized_layer.hpp"

#include <fewbits/linalg/integers.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

class integer_layer_source {
public:
  /// Nothing unless the matrix is the model's own int8, with at most a scale for each row, and
  /// multipliers can follow the model to half a step.
  static std::optional<integer_layer_source> of(const exported& matrix,
                                                const quantized_layer& layer) {
    constexpr std::size_t most_columns = 65'000; // Zero points double a sum's range.
    if (!matrix.held.has_elements_of(scheme::int8()) || matrix.held.block < matrix.size.columns ||
        matrix.size.columns > most_columns) {
      return std::nullopt;
    }
    integer_layer_source made(matrix, layer);
    std::vector<channel> channels = made.read_rows(matrix);
    for (const rounding_stage& stage : layer.stages) {
      if (!made.add_stage(stage, channels)) return std::nullopt;
    }
    return made;
  }

  [[nodiscard]] const quantized_layer& described() const { return *layer_; }

  /// Adds its part of the header, after that of the matrix. Returns the size of its arrays.
  std::uint64_t append_to(transaction& file, const std::string& symbol,
                          const std::string& matrix) const {
    std::uint64_t bytes = 0;
    const auto array = [&](const auto& values, const std::string& name) {
      if (values.empty()) return std::string("nullptr");
      constexpr std::size_t width = sizeof values[0];
      bytes += width * values.size();
      return append_array(file, width == 1 ? "::std::int8_t" : "::std::int32_t", width,
                          text(symbol, "_", name),
                          {reinterpret_cast<const char*>(values.data()), width * values.size()});
    };
    append_text(file, "\nnamespace storage {\n");
    const std::string zeros = array(zero_points_, "row_zeros");
    std::string next = "nullptr", name;
    for (std::size_t at = stages_.size(); at-- != 0; next = "&" + name) {
      const stage_arrays& stage = stages_[at];
      const std::string multipliers = array(stage.multipliers, text(at, "_multipliers"));
      const std::string shifts = array(stage.shifts, text(at, "_shifts"));
      const std::string bias = array(stage.bias, text(at, "_bias"));
      name = text(symbol, "_", at, "_stage");
      append_text(file, "inline constexpr ::fewbits::linalg::requantization ", name, "{\n    ",
                  multipliers, ", ", shifts, ", ", stage.output.zero_point, ",\n    ", bias, ", ",
                  stage.lowest, ", ", stage.highest, ", ", next, "};\n");
    }
    const auto spelt = [](const activation_format& format) {
      return text("{", formatted("%aF", format.scale), ", ", format.zero_point, "}");
    };
    append_text(file, "} // namespace storage\n/// The nodes from ",
                quote_for_comment(layer_->first_node), " to ", quote_for_comment(layer_->last_node),
                ", in integers.\ninline constexpr ::fewbits::linalg::integer_layer<::std::",
                layer_->stages.back().output ? "int8_t" : "int32_t", "> ", symbol,
                "{\n    {storage::", matrix, "_elements.values, ", size_.rows, ", ", size_.columns,
                "}, ", zeros, ",\n    storage::", name, ", ", spelt(layer_->input), ", ",
                spelt(stages_.back().output), "};\n");
    return bytes;
  }

private:
  /// A stage meets the value (sum + offset) * unit, where the sum is at most `reach` in magnitude.
  struct channel {
    double unit, offset, reach;
  };

  struct stage_arrays {
    std::vector<std::int32_t> multipliers{}, bias{};
    std::vector<std::int8_t> shifts{};
    activation_format output{};
    std::int32_t lowest = 0, highest = 0;
  };

  static constexpr double most = std::numeric_limits<std::int32_t>::max();

  integer_layer_source(const exported& matrix, const quantized_layer& layer)
      : layer_(&layer), size_(matrix.size) {}

  std::vector<channel> read_rows(const exported& matrix) {
    const scheme& held = matrix.held;
    const std::vector<float> scales =
        floats_in({payload_in_memory(matrix.bytes.scales), held.scale_type()});
    const std::vector<std::int8_t> elements = values_from<std::int8_t>(matrix.bytes.elements);
    const std::vector<std::int8_t> zeros = values_from<std::int8_t>(matrix.bytes.zero_points);
    std::vector<channel> channels;
    for (std::size_t row = 0; row != size_.rows; ++row) {
      const std::size_t group = row / held.block_rows;
      if (held.has_zero_points()) zero_points_.push_back(zeros[group]);
      double sum = 0, sizes = 0;
      for (std::size_t column = 0; column != size_.columns; ++column) {
        const int weight =
            elements[row * size_.columns + column] - (zeros.empty() ? 0 : zeros[group]);
        sum += weight;
        sizes += std::abs(weight);
      }
      const double bias = layer_->sum_offsets.empty() ? 0 : layer_->sum_offsets[row];
      const double scale = double(scales[group]) * matrix.tensor_scale / matrix.tensor_divisor;
      channels.push_back(
          {scale * layer_->input.scale, bias - sum * layer_->input.zero_point, 128 * sizes});
    }
    return channels;
  }

  /// For results that the model leaves in floats: the step of the coarsest sums, or else the finest
  /// in which all fit 30 bits.
  static activation_format format_for_floats(const rounding_stage& stage,
                                             const std::vector<channel>& channels) {
    double step = std::numeric_limits<float>::min();
    for (std::size_t c = 0; c != channels.size(); ++c) {
      const double unit = std::abs(channels[c].unit * stage.gains[c]);
      const double reach =
          unit * (channels[c].reach + std::abs(channels[c].offset)) + std::abs(stage.offsets[c]);
      step = std::max({step, unit, reach / 0x1p30});
    }
    return {static_cast<float>(step), 0};
  }

  /// Leaves the channels as the next stage meets them.
  bool add_stage(const rounding_stage& stage, std::vector<channel>& channels) {
    stage_arrays& made = stages_.emplace_back();
    made.output = stage.output ? *stage.output : format_for_floats(stage, channels);
    const double step = made.output.scale, end = stage.output ? 128 : most;
    const auto limit = [&](double value) {
      const double integer = std::nearbyint(value / step) + made.output.zero_point;
      return static_cast<std::int32_t>(std::clamp(integer, -end, end - 1));
    };
    made.lowest = limit(stage.lowest);
    made.highest = limit(stage.highest);
    for (std::size_t c = 0; c != channels.size(); ++c) {
      // In steps of the output, the result is sum * factor + constant.
      const double factor = channels[c].unit * stage.gains[c] / step;
      const double beyond = 2 * end + std::abs(factor) * channels[c].reach;
      const double constant =
          std::clamp(channels[c].offset * factor + stage.offsets[c] / step, -beyond, beyond);
      // A channel that is all but dead needs a larger factor, for its bias to fit.
      const double least = std::max(std::abs(constant) / (most - 1), 0x1p-62);
      const double used = std::copysign(std::max(std::abs(factor), least), factor);
      const double bias = std::nearbyint(constant / used);
      const double error =
          std::abs(used - factor) * channels[c].reach + std::abs(bias * used - constant);
      if (!(error <= 0.5 && std::abs(used) < 0x1p30)) return false;
      const linalg::fixed_point number = linalg::fixed_point_of(used);
      made.multipliers.push_back(number.multiplier);
      made.shifts.push_back(static_cast<std::int8_t>(number.shift));
      made.bias.push_back(static_cast<std::int32_t>(bias));
      channels[c] = {step / 0x1p16, -0x1p16 * made.output.zero_point, 0x1p23};
    }
    return true;
  }

  const quantized_layer* layer_;
  extent size_;
  std::vector<std::int8_t> zero_points_;
  std::vector<stage_arrays> stages_;
};

} // namespace fewbits::rewriter::detail
