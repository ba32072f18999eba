// Layers of integers, as statically quantised models have them. No float is computed.
//
//     value = (integer - zero point) * scale
#pragma once

#include "../types/preconditions.hpp"
#include "integer_sums.hpp"
#include "views.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits {
namespace linalg {

/// multiplier * 2^(shift - 31), as in TensorFlow Lite and CMSIS-NN.
struct fixed_point {
  std::int32_t multiplier, shift;
};

/// The nearest to a factor under 2^30 in magnitude. For a constant expression, or a host.
constexpr fixed_point fixed_point_of(double factor) noexcept {
  FEWBITS_REQUIRE(factor > -0x1p30 && factor < 0x1p30, "a factor must be under 2^30 in magnitude");
  double size = factor < 0 ? -factor : factor;
  std::int32_t shift = 0;
  for (; size >= 1 && shift != 30; ++shift) size /= 2;
  for (; size < 0.5 && shift != -31; --shift) size *= 2;
  const auto multiplier =
      static_cast<std::int32_t>(detail::smaller(size * 0x1p31 + 0.5, 0x1p31 - 1));
  return {factor < 0 ? -multiplier : multiplier, shift};
}

/// How sums become a layer's results. Each array has an item for each result.
struct requantization {
  const std::int32_t* multipliers;
  const std::int8_t* shifts; ///< From -31 to 30.
  std::int32_t zero_point = 0;
  const std::int32_t* bias = nullptr;        ///< Added to the sums first, saturating.
  std::int32_t lowest = -128, highest = 127; ///< A ReLU raises the first to the zero point.
  /// For a model that rounds again, as after adding a bias. Its sums are these results * 2^16.
  const requantization* next = nullptr;
};

} // namespace linalg

namespace detail {

/// The most columns whose sum is sure to fit 32 bits.
inline constexpr std::size_t longest_integer_row = 131'071;

FEWBITS_INLINE constexpr std::int32_t within(std::int64_t value,
                                             std::int32_t lowest = -0x7fff'ffff - 1,
                                             std::int32_t highest = 0x7fff'ffff) noexcept {
  return static_cast<std::int32_t>(
      smaller<std::int64_t>(larger<std::int64_t>(value, lowest), highest));
}

static inline std::int32_t requantized(std::int32_t sum, const linalg::requantization& first,
                                       std::size_t channel) noexcept {
  for (const linalg::requantization* how = &first;; how = how->next) {
    const int dropped = 31 - how->shifts[channel];
    FEWBITS_REQUIRE(dropped >= 1 && dropped <= 62, "a shift must be from -31 to 30");
    if (how->bias != nullptr) sum = within(std::int64_t{sum} + how->bias[channel]);
    const std::int64_t product = std::int64_t{sum} * how->multipliers[channel];
    const std::int64_t under_half = (std::int64_t{1} << (dropped - 1)) - 1;
    const std::int64_t nearest = (product + under_half + (product >> dropped & 1)) >> dropped;
    const std::int32_t result = within(nearest + how->zero_point, how->lowest, how->highest);
    if (how->next == nullptr) return result;
    sum = within(std::int64_t{result} * 0x1'0000);
  }
}

} // namespace detail

namespace linalg {

/// sums = W x, exactly.
static inline void matvec(const matrix<std::int8_t>& w, const std::int8_t* x,
                          std::int32_t* sums) noexcept {
  using namespace detail;
  const auto& m = stored_in(w);
  FEWBITS_REQUIRE(m.columns <= longest_integer_row, "a row of integers may have 131,071 columns");
  FEWBITS_REQUIRE(m.rows == 0 || (sums && (m.columns == 0 || (x && m.elements))),
                  "the matrix's elements, x or the sums are null");
  FEWBITS_REQUIRE(!overlap(addresses_of(sums, m.rows), addresses_of(x, m.columns)),
                  "the sums overlap x; give them a buffer of their own");
  for (std::size_t row = 0; row < m.rows; row += 2) {
    const std::size_t other = smaller(row + 1, m.rows - 1);
    two_sums both{0, 0};
    add_integer_sums(m.elements + row * m.stride, m.elements + other * m.stride, x, m.columns,
                     both);
    sums[row] = both.first;
    sums[other] = both.second;
  }
}

/// y[i] = (sums[i] + bias[i]) * multipliers[i] * 2^(shifts[i] - 31), rounded once to the nearest
/// integer with ties to even, plus the zero point, and held within the limits. Y is std::int8_t or
/// std::int32_t. The arrays of `how` are read from item `first` on.
template <class Y>
static void requantize(const std::int32_t* sums, Y* y, std::size_t count, const requantization& how,
                       std::size_t first = 0) noexcept {
  static_assert(std::is_same_v<Y, std::int8_t> || std::is_same_v<Y, std::int32_t>,
                "fewbits: requantize writes std::int8_t or std::int32_t");
  FEWBITS_REQUIRE(count == 0 || (sums && y && how.multipliers && how.shifts),
                  "the sums, y, the multipliers or the shifts are null");
  for (std::size_t i = 0; i != count; ++i) {
    const std::int32_t result = detail::requantized(sums[i], how, first + i);
    y[i] = static_cast<Y>(sizeof(Y) == 1 ? detail::within(result, -128, 127) : result);
  }
}

/// The scale and the zero point of a layer's input or output. A layer only tells them.
struct activation_format {
  float scale;
  std::int32_t zero_point;
};

/// What `fewbits export` writes for a layer with quantised activations. Y is std::int32_t if the
/// model leaves the results in floats.
template <class Y = std::int8_t>
struct integer_layer {
  matrix<std::int8_t> weights;
  const std::int8_t* weight_zero_points; ///< One for each row, or null.
  requantization results;                ///< Its bias also takes off the input's zero point.
  activation_format input, output;
  std::size_t first_row = 0; ///< In the arrays above.

  [[nodiscard]] constexpr std::size_t rows() const noexcept { return weights.rows(); }
  [[nodiscard]] constexpr std::size_t columns() const noexcept { return weights.columns(); }

  /// Some of the rows, such as one group of a convolution.
  [[nodiscard]] constexpr integer_layer slice(std::size_t first, std::size_t count) const noexcept {
    return {
        weights.slice(first, count), weight_zero_points, results, input, output, first_row + first};
  }
};

/// The whole layer: `matvec`, the weights' zero points, and `requantize`.
template <class Y>
static void matvec(const integer_layer<Y>& layer, const std::int8_t* x, Y* y) noexcept {
  using namespace detail;
  FEWBITS_REQUIRE(!overlap(addresses_of(y, layer.rows()), addresses_of(x, layer.columns())),
                  "y overlaps x; give the result a buffer of its own");
  std::int32_t x_sum = 0;
  for (std::size_t i = 0; layer.weight_zero_points && i != layer.columns(); ++i) x_sum += x[i];
  constexpr std::size_t most = 16;
  for (std::size_t row = 0; row < layer.rows(); row += most) {
    const std::size_t count = smaller(most, layer.rows() - row), first = layer.first_row + row;
    std::int32_t sums[most];
    matvec(layer.weights.slice(row, count), x, sums);
    for (std::size_t i = 0; layer.weight_zero_points && i != count; ++i) {
      sums[i] =
          within(std::int64_t{sums[i]} - layer.weight_zero_points[first + i] * std::int64_t{x_sum});
    }
    requantize(sums, y + row, count, layer.results, first);
  }
}

} // namespace linalg
} // namespace fewbits
