// Gives the columns that matter most larger weights, which are then rounded more finely, and
// divides their inputs to match where those are made: in a norm's gains, or in the rows of another
// matrix.
#pragma once

#include "../weights/calibrated/statistics.hpp"
#include "forward.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <vector>

namespace fewbits::safetensors::detail::language {

/// A matrix with its columns multiplied by some factors, and its rows divided by others. Either
/// list may be empty.
struct rescaled_matrix {
  matrix_view plain;
  floats column_factors{}, row_divisors{};

  /// Any range of its values, as floats.
  [[nodiscard]] matrix_values values() const {
    const auto read = [own = std::make_shared<const rescaled_matrix>(*this)](
                          std::uint64_t offset, std::size_t size, char* target) {
      const extent whole{own->plain.rows(), own->plain.columns()};
      for_each_rectangle(offset / 4, size / 4, whole, [&](std::size_t, const rectangle& part) {
        const scratch<float> row(part.columns);
        for (std::size_t at = part.first_row; at != part.first_row + part.rows; ++at) {
          decode_to_floats(own->plain.part(at, 1, part.first_column, part.columns), row.data());
          if (!own->column_factors.empty())
            multiply_by(row.data(), part.columns, &own->column_factors[part.first_column]);
          if (!own->row_divisors.empty())
            multiply_by(row.data(), part.columns, 1 / own->row_divisors[at]);
          target = std::copy_n(reinterpret_cast<const char*>(row.data()), 4 * part.columns, target);
        }
      });
    };
    return {{{4 * plain.rows() * plain.columns(), read}, dtype::float32},
            plain.rows(),
            plain.columns()};
  }
};

/// Each column's sum of squares over some matrices, once each row has a length of 1.
inline std::vector<double> column_sizes(const std::vector<matrix_view>& matrices, crew& team) {
  const std::size_t columns = matrices.front().columns();
  std::vector<double> sums(columns);
  for (const matrix_view& w : matrices) {
    constexpr std::size_t band = 256;
    std::vector<floats> parts(block_count(w.rows(), band), floats(columns));
    team.for_each_range(w.rows(), band, [&](std::size_t first, std::size_t count) {
      floats row(columns), &part = parts[first / band];
      for (std::size_t at = first; at != first + count; ++at) {
        decode_to_floats(w.slice(at, 1), row.data());
        const float energy = dot(row.data(), row.data(), columns), share = 1 / energy;
        for (std::size_t j = 0; std::isnormal(energy) && j < columns; ++j)
          part[j] += row[j] * row[j] * share;
      }
    });
    for (const floats& part : parts)
      std::transform(part.begin(), part.end(), sums.begin(), sums.begin(), std::plus<>());
  }
  return sums;
}

/// A factor for each of `count` channels, where column j reads channel `channel_of(j)`. A factor of
/// t cuts the column's own error by t^2, and adds t^2 times its size to its group's.
template <class ChannelOf>
floats balancing_factors(const input_metric& metric, const std::vector<double>& sizes,
                         std::size_t count, const ChannelOf& channel_of) {
  const double least =
      1e-4 * std::accumulate(sizes.begin(), sizes.end(), 1e-30) / double(sizes.size());
  std::vector<double> costs(count), ratios(count);
  for (std::size_t j = 0; j < sizes.size(); ++j) {
    costs[channel_of(metric.order[j])] += metric.weights[j];
    ratios[channel_of(j)] += std::max(sizes[j], least);
  }
  for (std::size_t at = 0; at < count; ++at)
    costs[at] = ratios[at] = std::pow(costs[at] / ratios[at], 0.25);
  const auto middle = costs.begin() + std::ptrdiff_t(count / 2);
  std::nth_element(costs.begin(), middle, costs.end());
  floats factors(count);
  for (std::size_t at = 0; at < count; ++at)
    factors[at] = float(std::clamp(ratios[at] / *middle, 1 / 16.0, 16.0));
  return factors;
}

inline typed_payload float32_payload(const floats& values) {
  return {payload_of(values), dtype::float32};
}

/// Divides gains or biases by factors, and rounds them to their type. Each factor then becomes just
/// what its value was divided by.
inline void divide_exactly(floats& values, floats& factors, dtype type) {
  floats divided(values.size());
  std::transform(values.begin(), values.end(), factors.begin(), divided.begin(), std::divides<>());
  divided = floats_in({converted_payload(float32_payload(divided), type), type});
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (values[at] == 0) continue;
    if (!std::isnormal(divided[at])) divided[at] = values[at];
    factors[at] = values[at] / divided[at];
    values[at] = divided[at];
  }
}

} // namespace fewbits::safetensors::detail::language
