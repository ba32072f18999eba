// Cuts any range of a tensor into stretches that the functions of scaled/ can take whole.
//
// A `grouping` sees a tensor as slabs of rows: [outer, extent, inner]. Weights are streamed in
// ranges that may start and end anywhere, so a range is the rest of a row, the rest of a block, the
// rest of a slab, some whole slabs, and so on down again. Each of those is a grouping of its own.
#pragma once

#include <fewbits/scaled/grouping.hpp>

#include <algorithm>
#include <cstddef>

namespace fewbits::rewriter::detail {

/// In blocks, the rows that share one row of scales are a band. These number the bands.
inline std::size_t bands_per_slab(const grouping& groups) {
  return fewbits::detail::run_count(groups.extent, groups.block);
}

inline std::size_t band_of(const grouping& groups, std::size_t element) {
  const std::size_t row = element / groups.inner;
  return row / groups.extent * bands_per_slab(groups) + row % groups.extent / groups.block;
}

inline std::size_t band_start(const grouping& groups, std::size_t band) {
  const std::size_t slab = band / bands_per_slab(groups);
  const std::size_t row = band % bands_per_slab(groups) * groups.block;
  return (slab * groups.extent + row) * groups.inner;
}

/// The number of an element's scale.
inline std::size_t scale_of(const grouping& groups, std::size_t element) {
  if (groups.block == 0) return element / groups.inner % groups.extent;
  return band_of(groups, element) * groups.inner + element % groups.inner;
}

/// The longest stretch from `first`, of at most `count` elements, whose scales are the whole
/// tensor's from `scale_of(groups, first)` on.
inline grouping stretch_at(const grouping& groups, std::size_t first, std::size_t count) {
  const auto [outer, extent, inner, block] = groups;
  const std::size_t column = first % inner;
  if (column != 0 || count < inner) return {1, 1, std::min(count, inner - column), block};
  const std::size_t row = first / inner % extent;
  if (row == 0 && count >= extent * inner) return {count / (extent * inner), extent, inner, block};
  std::size_t rows = std::min(count / inner, extent - row);
  if (block != 0 && row % block != 0) rows = std::min(rows, block - row % block);
  return {1, rows, inner, block};
}

/// Covers a range with calls of visit(offset in the range, stretch, number of its first scale).
template <class Visit>
void for_each_stretch(const grouping& groups, std::size_t first, std::size_t count,
                      const Visit& visit) {
  for (std::size_t done = 0; done < count;) {
    const grouping stretch = stretch_at(groups, first + done, count - done);
    visit(done, stretch, scale_of(groups, first + done));
    done += stretch.element_count();
  }
}

} // namespace fewbits::rewriter::detail
