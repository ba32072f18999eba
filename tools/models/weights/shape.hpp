// The dimensions of a tensor.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fewbits::rewriter::detail {

using integers = std::vector<std::int64_t>;

/// The product of the dimensions. Whoever read them has made sure that it does not overflow.
template <class Dims>
std::uint64_t element_count(const Dims& dims) {
  std::uint64_t count = 1;
  for (const std::int64_t dim : dims) count *= static_cast<std::uint64_t>(dim);
  return count;
}

/// Whether two axes or more are longer than 1.
template <class Dims>
bool is_matrix(const Dims& dims) {
  return std::count_if(dims.begin(), dims.end(), [](std::int64_t dim) { return dim > 1; }) >= 2;
}

/// A part of a matrix.
struct rectangle {
  std::size_t first_row, rows, first_column, columns;
};

constexpr int no_axis = -1;

/// The axis of a weight that its operator's output channels run along, and the one that it sums
/// over. Either may be `no_axis`.
struct weight_axes {
  int channel;
  int summed;
  std::uint64_t outputs = 0; ///< How many it has, along however many axes, if that is known.
};

/// The product of the dimensions after an axis: how far apart its elements lie.
inline std::uint64_t stride_of(const integers& dims, int axis) {
  return element_count(integers(dims.begin() + (axis + 1), dims.end()));
}

/// The axis of a tensor that has most in common with one axis of the same elements in another
/// shape, or `no_axis` if that has length 1. An axis spans the strides from its own to that of the
/// axis before it. From [64, 4, 12] to [64, 48], the 48 spans the 4 and the 12, so it gives axis 2.
inline int axis_before_reshape(const integers& before, const integers& after, int axis) {
  int best = no_axis;
  double most_in_common = 1;
  for (int other = 0; other < static_cast<int>(before.size()); ++other) {
    const std::uint64_t low = std::max(stride_of(before, other), stride_of(after, axis));
    const std::uint64_t high = std::min(stride_of(before, other - 1), stride_of(after, axis - 1));
    const double in_common = static_cast<double>(high) / static_cast<double>(low);
    if (in_common <= most_in_common) continue;
    best = other;
    most_in_common = in_common;
  }
  return best;
}

} // namespace fewbits::rewriter::detail
