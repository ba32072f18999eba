// Shares the rows of an array in memory out among threads.
#pragma once

#include "../../support/pieces.hpp"

#include <algorithm>
#include <cstddef>

namespace fewbits::rewriter::detail::arrays {

constexpr std::size_t piece_bytes = 1U << 20;

/// Covers the rows with calls of work(first, count), in which `first` is a multiple of `band`.
/// A small array is one call, with nothing allocated.
template <class Work>
void for_each_band(std::size_t rows, std::size_t row_bytes, std::size_t band, unsigned threads,
                   const Work& work) {
  if (rows * row_bytes < 2 * piece_bytes) return work(std::size_t{0}, rows);
  const std::size_t grain = std::max<std::size_t>(piece_bytes / (band * row_bytes), 1) * band;
  for_each_piece({{rows * row_bytes, grain * row_bytes}}, "converting", {threads},
                 [&](const piece& part) { work(part.offset / row_bytes, part.size / row_bytes); });
}

} // namespace fewbits::rewriter::detail::arrays
