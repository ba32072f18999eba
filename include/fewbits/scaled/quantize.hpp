// Quantisation of a tensor with a float scale per tensor, per channel or per block.
#pragma once

#include "grouping.hpp"
#include "magnitudes.hpp"
#include "scaling.hpp"

#include <cstddef>

namespace fewbits {

/// Chooses each group's scale, `scale_for<To>` its largest finite magnitude, and converts the
/// group as `convert_scaled` does. A group of zeros gets the scale 1. NaN and infinity do not
/// affect a scale, and become what `cast<To, S>` makes of them.
/// `scales` receives `groups.scale_count()` values.
template <saturation S = saturation::finite, class From, class To>
static void quantize(const From* source, To* target, float* scales,
                     const grouping& groups) noexcept {
  using namespace detail;
  const std::size_t scale_count = groups.scale_count();
  for (std::size_t i = 0; i != scale_count; ++i) scales[i] = 0;
  for_each_piece(groups, [&](std::size_t first, std::size_t count, std::size_t scale, auto runs) {
    scan_magnitudes<non_finite::skip>(source + first, count, scales + scale, runs);
  });
  for (std::size_t i = 0; i != scale_count; ++i) scales[i] = scale_for<To>(scales[i]);
  for_each_piece(groups, [&](std::size_t first, std::size_t count, std::size_t scale, auto runs) {
    apply_scales<scaling_op::divide, S>(source + first, target + first, count, scales + scale,
                                        runs);
  });
}

/// Multiplies each element by its group's scale, in float, and converts the product to To.
template <class From, class To>
static void dequantize(const From* source, To* target, const float* scales,
                       const grouping& groups) noexcept {
  using namespace detail;
  for_each_piece(groups, [&](std::size_t first, std::size_t count, std::size_t scale, auto runs) {
    apply_scales<scaling_op::multiply, saturation::none>(source + first, target + first, count,
                                                         scales + scale, runs);
  });
}

} // namespace fewbits
