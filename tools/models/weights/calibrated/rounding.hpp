// Rounds a band of rows so that their outputs change least. It knows no scheme, but only that
//
//     value = its group's scale * a number - its group's minimum
//
// and which numbers, scales and minimums there can be.
#pragma once

#include "statistics.hpp"

#include <cstddef>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// The values that a number can have, or a scale as a multiple of its unit.
struct levels {
  enum class spacing { integers, floats, iq4 };

  spacing kind;
  float lowest, highest; ///< Floats with a `lowest` of 0 are positive, and others symmetric.
  int mantissa_bits = 0, min_exponent = 0;
  float least = 0; ///< For floats, the least magnitude.
};

struct value_space {
  std::size_t group; ///< The last may be short.
  levels numbers;
  std::optional<levels> scales{};   ///< Unset, the scales and minimums stay as they are.
  std::optional<levels> minimums{}; ///< Unset, there are none.
  bool has_zero_points = false;     ///< A minimum's unit is its group's scale.
};

/// A float for each row of a band, on each of some lines.
class lines {
public:
  static constexpr std::size_t most_rows = 128;
  static constexpr std::size_t stride = most_rows + 16; ///< Lines then share few sets of the cache.

  explicit lines(std::size_t count) : all_(count * stride) {}

  float* operator[](std::size_t line) { return all_.data() + line * stride; }

private:
  std::vector<float> all_;
};

struct band {
  band(std::size_t height, std::size_t columns, std::size_t groups)
      : rows(height), values(columns), scales(groups), minimums(groups), units(groups),
        minimum_units(groups) {}

  std::size_t rows;
  lines values; ///< A line for each column.
  lines scales, minimums, units, minimum_units;
};

/// Turns a band's values into their numbers. A group keeps its scale and minimum unless others are
/// better.
void round_band(band& rounded, const value_space& space, const input_metric& metric);

} // namespace fewbits::rewriter::detail
