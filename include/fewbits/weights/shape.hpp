// The dimensions of a tensor.
#pragma once

#include <algorithm>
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

} // namespace fewbits::rewriter::detail
