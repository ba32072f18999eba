// Which elements of a tensor share a scale.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fewbits::rewriter::detail {

/// Elements next to each other that share one scale or, if `spread`, have consecutive ones.
struct scale_run {
  std::size_t offset; // from the start of the range that was asked about
  std::size_t count;
  std::uint64_t scale;
  bool spread;
};

/// Sees a tensor as [outer, length, inner] around one axis.
///
/// Per channel, the scales are [length]; one scale for the tensor is the case of length 1. In
/// blocks they are [outer, blocks, inner], and the `block` x `inner` elements behind one row of
/// them are a band.
struct scale_layout {
  std::uint64_t outer = 1, length = 1, inner = 1;
  std::uint64_t block = 0; // 0 unless in blocks
  int axis = -1;           // -1 for one scale

  static scale_layout whole(std::uint64_t count) { return {1, 1, count}; }

  static scale_layout along(const std::vector<std::int64_t>& dims, int axis,
                            std::uint64_t block = 0) {
    scale_layout layout{1, 1, 1, block, axis};
    int at = 0;
    for (const std::int64_t dim : dims) {
      (at < axis    ? layout.outer
       : at == axis ? layout.length
                    : layout.inner) *= static_cast<std::uint64_t>(dim);
      ++at;
    }
    return layout;
  }

  [[nodiscard]] std::uint64_t blocks() const { return (length - 1) / block + 1; }
  [[nodiscard]] std::uint64_t scale_count() const {
    return block != 0 ? outer * blocks() * inner : length;
  }

  [[nodiscard]] std::uint64_t band_of(std::uint64_t element) const {
    const std::uint64_t row = element / inner;
    return row / length * blocks() + row % length / block;
  }
  [[nodiscard]] std::uint64_t band_start(std::uint64_t band) const {
    return (band / blocks() * length + band % blocks() * block) * inner;
  }

  /// Cuts `count` elements from `first` into runs, which the bulk converters can take whole.
  template <class Visit>
  void for_each_run(std::uint64_t first, std::size_t count, const Visit& visit) const {
    for (std::size_t done = 0; done < count;) {
      const std::uint64_t element = first + done;
      const std::uint64_t position = element / inner % length;
      std::uint64_t size = inner - element % inner;
      if (inner == 1) size = length - position;
      if (inner == 1 && block != 0) size = std::min(size, block - position % block);
      const scale_run run{done,
                          static_cast<std::size_t>(std::min<std::uint64_t>(size, count - done)),
                          block != 0 ? band_of(element) * inner + element % inner : position,
                          (block != 0) == (inner != 1)};
      visit(run);
      done += run.count;
    }
  }
};

} // namespace fewbits::rewriter::detail
