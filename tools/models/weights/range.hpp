// The lowest and the highest value of a tensor, and how its magnitudes are spread.
#pragma once

#include "../support/pieces.hpp"
#include "schemes.hpp"
#include "typed_payload.hpp"

#include <fewbits/models/reports.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

namespace fewbits::rewriter::detail {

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
    constexpr int bias = 1023;
    std::array<std::uint32_t, 2 * (bias + 1)> by_biased_exponent{};
    std::for_each_n(values.data(), count, [&](double value) {
      range.lowest = std::min(range.lowest, value);
      range.highest = std::max(range.highest, value);
      std::uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof bits);
      by_biased_exponent[bits << 1U >> 53U] += value != 0; // drops the sign and the mantissa
    });
    const std::scoped_lock lock(mutex);
    value_range& whole = ranges[part.stream];
    // Adding zero turns -0 into 0, which would otherwise depend on the order of the pieces.
    whole.lowest = std::min(whole.lowest, range.lowest) + 0.0;
    whole.highest = std::max(whole.highest, range.highest) + 0.0;
    // The last exponent is that of infinity and NaN.
    for (std::size_t biased = 0; biased + 1 < by_biased_exponent.size(); ++biased) {
      const std::uint32_t found = by_biased_exponent[biased];
      if (found != 0) whole.by_exponent[static_cast<int>(biased) - bias] += found;
    }
  });
  return ranges;
}

} // namespace fewbits::rewriter::detail
