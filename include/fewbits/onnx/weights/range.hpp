// The lowest and the highest value of a tensor.
#pragma once

#include <fewbits/bulk.hpp>
#include <fewbits/onnx/io/payload.hpp>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <mutex>
#include <vector>

namespace fewbits::rewriter {

/// Infinities count and NaNs do not. With no values at all, `lowest` is above `highest`.
struct value_range {
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();
};

namespace detail {

struct typed_payload {
  payload bytes;
  dtype type;
};

inline std::vector<value_range> find_ranges(const std::vector<typed_payload>& tensors,
                                            const work_options& work) {
  std::vector<stream_extent> extents;
  extents.reserve(tensors.size());
  for (const typed_payload& tensor : tensors) extents.push_back(tensor.bytes.extent());
  std::vector<value_range> ranges(tensors.size());
  std::mutex mutex;
  for_each_piece(extents, "measuring", work, [&](const piece& part) {
    const typed_payload& tensor = tensors[part.stream];
    const std::size_t count = part.size / size_of(tensor.type);
    const scratch<char> stored(part.size);
    const scratch<double> values(count);
    tensor.bytes.read(part.offset, part.size, stored.data());
    fewbits::convert(stored.data(), tensor.type, values.data(), dtype::float64, count);
    value_range range;
    std::for_each_n(values.data(), count, [&range](double value) {
      range = {std::min(range.lowest, value), std::max(range.highest, value)};
    });
    const std::scoped_lock lock(mutex);
    value_range& whole = ranges[part.stream];
    // Adding zero turns -0 into 0, which would otherwise depend on the order of the pieces.
    whole = {std::min(whole.lowest, range.lowest) + 0.0,
             std::max(whole.highest, range.highest) + 0.0};
  });
  return ranges;
}

} // namespace detail
} // namespace fewbits::rewriter
