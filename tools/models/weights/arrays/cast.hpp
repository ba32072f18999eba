// Converts an array of any rank and strides, on several threads if it is large.
#pragma once

#include "rows.hpp"

#include <fewbits/arrays.hpp>
#include <fewbits/bulk.hpp>
#include <fewbits/scaled/runs.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>

namespace fewbits::rewriter::detail::arrays {

using fewbits::arrays::array_shape;
using fewbits::arrays::strided_values;

/// The outermost axis that is long enough to share out, so that each piece lies close together.
inline std::size_t axis_to_split(const array_shape& shape, const strided_values<char>& target) {
  constexpr std::size_t long_enough = 16;
  const auto merit = [&](std::size_t axis) {
    return std::pair(std::min(shape.extents[axis], long_enough), std::abs(target.strides[axis]));
  };
  std::size_t best = 0;
  for (std::size_t axis = 1; axis < shape.rank; ++axis) {
    if (merit(axis) > merit(best)) best = axis;
  }
  return best;
}

/// The arrays must not overlap.
inline void cast(const strided_values<const char>& source, const strided_values<char>& target,
                 const array_shape& shape, saturation overflow, rounding direction,
                 unsigned threads) {
  const auto convert_part = [&](const char* from, char* to, const array_shape& part) {
    convert_strided(from, source.type, source.strides.data(), to, target.type,
                    target.strides.data(), part.extents.data(), part.rank, overflow, direction);
  };
  const std::size_t count = shape.element_count();
  if (count < 2) return convert_part(source.first, target.first, shape);
  const std::size_t axis = axis_to_split(shape, target);
  const std::size_t rows = shape.extents[axis];
  constexpr std::size_t most_pieces = 32; // A transposition needs many rows at a time.
  for_each_band(rows, count / rows * std::max(size_of(source.type), size_of(target.type)),
                fewbits::detail::run_count(rows, most_pieces), threads,
                [&](std::size_t first, std::size_t length) {
                  array_shape part = shape;
                  part.extents[axis] = length;
                  convert_part(source.at(axis, first), target.at(axis, first), part);
                });
}

/// Gives the bits of `convert_stochastic`, for adjacent elements.
inline void cast_stochastic(const char* source, dtype from, char* target, dtype to,
                            std::size_t count, saturation overflow, std::uint64_t seed,
                            unsigned threads) {
  namespace bulk = fewbits::detail;
  const bulk::plan plan = bulk::make_plan(bulk::layout_of(from), bulk::layout_of(to),
                                          {overflow, rounding::nearest_even, /*stochastic=*/true});
  for_each_band(
      count, size_of(from), bulk::chunk_size, threads, [&](std::size_t first, std::size_t length) {
        bulk::convert_stochastic_by_plan<void>(plan, source + first * size_of(from),
                                               target + first * size_of(to), length, seed, first);
      });
}

} // namespace fewbits::rewriter::detail::arrays
