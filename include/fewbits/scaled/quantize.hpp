// Quantisation of a tensor with a float scale per tensor, channel, block or tile.
#pragma once

#include "arrays.hpp"
#include "grouping.hpp"
#include "magnitudes.hpp"
#include "scaling.hpp"
#include "scheme.hpp"
#include "search.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

template <non_finite NonFinite, class Source, class Groups>
static void scan_groups(Source source, float* largest, const Groups& groups) noexcept {
  for_each_piece(groups, [&](std::size_t first, std::size_t count, std::size_t scale, auto runs) {
    scan_magnitudes<NonFinite>(source + first, count, largest + scale, runs);
  });
}

template <scaling_op Op, saturation S, class Source, class Target, class Groups>
static void scale_groups(Source source, Target target, const float* scales,
                         const Groups& groups) noexcept {
  check_apart(source, target, groups.element_count(), scales, groups.scale_count());
  for_each_piece(groups, [&](std::size_t first, std::size_t count, std::size_t scale, auto runs) {
    apply_scales<Op, S>(source + first, target + first, count, scales + scale, runs);
  });
}

/// The largest magnitudes on each side of zero.
struct reach {
  float above = 0, below = 0;
};

/// The group's values are finite.
template <class Source>
static reach reach_of(Source source, const group& where) noexcept {
  // As signed integers the positive floats sort on top, and as unsigned ones the negative.
  std::int32_t above = 0;
  std::uint32_t below = float_sign;
  for (std::size_t run = 0; run != where.runs; ++run) {
    for (std::size_t i = 0; i != where.length; ++i) {
      const std::uint32_t x = bits_at(source, where.first + run * where.stride + i);
      above = larger(above, static_cast<std::int32_t>(x));
      below = larger(below, x);
    }
  }
  return {from_code<float>(above), from_code<float>(below - float_sign)};
}

/// Whether a group has a value with these bits.
template <class Source>
static bool holds(Source source, const group& where, std::uint32_t bits) noexcept {
  constexpr std::size_t step = 16; // Compilers vectorise a loop of a fixed length at -O2.
  std::uint32_t found = 0;
  for (std::size_t run = 0; run != where.runs; ++run) {
    std::size_t i = where.first + run * where.stride;
    const std::size_t last = i + where.length;
    for (; last - i >= step; i += step) {
      for (std::size_t k = 0; k != step; ++k) found |= bits_at(source, i + k) == bits ? ~0U : 0;
    }
    for (; i != last; ++i) found |= bits_at(source, i) == bits ? ~0U : 0;
  }
  return found != 0;
}

/// The standard scale, or the next one up if rounding left it too small.
static constexpr float unclipped_scale(float largest, float highest) noexcept {
  const float scale = scale_between(largest, highest);
  const bool clips = largest / scale > highest && code_of(largest) < float_infinity - 2;
  return from_code<float>(code_of(scale) + (clips ? 1 : 0));
}

/// The candidates of `least_error`, as multiples of the standard scale, which comes first. Each of
/// the others takes the largest magnitude to some place near the end of the grid.
struct candidate_factors {
  float factors[2][candidate_count] = {}; ///< As they are, and with all but the first negated.

  constexpr explicit candidate_factors(const grid& values) noexcept {
    factors[0][0] = factors[1][0] = 1;
    for (int k = 1; k != int(candidate_count); ++k) {
      // The largest magnitude lands on |lowest| + (8 - k) / 5, from 1.4 beyond the last integer to
      // 1.4 short of it. For floats it lands on highest * (31.75 - k) / 28, 1.1 to 0.6 times the
      // last.
      factors[0][k] = values.is_integer ? 5 * values.highest / float(8 - k - 5 * int(values.lowest))
                                        : 28 / (31.75F - float(k));
      factors[1][k] = -factors[0][k];
    }
  }
};

/// Turns each group's largest magnitude into its scale.
template <class Source, class Groups>
static void choose_scales(Source source, float* scales, const Groups& groups, const grid& values,
                          scale_rule rule) noexcept {
  const auto standard = [&values](float largest) {
    return code_of(largest) >= float_infinity ? from_code<float>(float_nan)
                                              : scale_between(largest, values.highest);
  };
  if (rule == scale_rule::standard || groups.element_count() == 0) {
    const std::size_t count = groups.scale_count();
    for (std::size_t i = 0; i != count; ++i) scales[i] = standard(scales[i]);
    return;
  }

  const candidate_factors tries(values);
  const bool is_lopsided = values.lowest != -values.highest;
  const auto by_rule = [&](const group& where, float largest) {
    const float scale = standard(largest);
    if (largest == 0 || code_of(largest) >= float_infinity) return scale;
    if (rule == scale_rule::no_clipping) {
      const reach sides = is_lopsided ? reach_of(source, where) : reach{largest, largest};
      return larger(sides.above > 0 ? unclipped_scale(sides.above, values.highest) : 0,
                    sides.below > 0 ? unclipped_scale(sides.below, -values.lowest) : 0);
    }
    if (!is_searchable(scale, values)) return scale;
    // A negative scale gives the extra negative code to the side that reaches further.
    const bool negates = is_lopsided && !holds(source, where, code_of(largest) | float_sign);
    const candidates tried{scale, tries.factors[negates]};
    const std::size_t best = values.is_integer
                                 ? best_candidate</*Integers=*/true>(source, where, values, tried)
                                 : best_candidate(source, where, values, tried);
    return scale * tried.factors[best];
  };
  for_each_group(groups, [&](const group& where) {
    *scales = by_rule(where, *scales);
    ++scales;
  });
}

/// The encoder of every scheme with float scales.
template <saturation S, class Source, class Target, class Groups>
static void quantize_groups(Source source, Target target, float* scales, const Groups& groups,
                            scale_rule rule) noexcept {
  check_all_apart(source, target, groups.element_count(), scales, groups.scale_count());
  const grid values = grid_in(target);
  clear(scales, groups.scale_count());
  if (values.is_integer) {
    scan_groups<non_finite::keep>(source, scales, groups);
  } else {
    scan_groups<non_finite::skip>(source, scales, groups);
  }
  choose_scales(source, scales, groups, values, rule);
  scale_groups<scaling_op::divide, S>(source, target, scales, groups);
}

} // namespace detail

/// Chooses each group's scale, and converts the group as `convert_scaled` does. The standard scale
/// is `scale_for<To>` the largest finite magnitude, and a group of zeros gets 1. `groups` is a
/// `grouping` or a `tiling`, and `scales` receives `groups.scale_count()` values.
///
/// NaN and infinity do not affect a scale, and become what `cast<To, S>` makes of them. To may also
/// be std::int8_t, which can hold neither: then their group gets a NaN scale and zero elements.
template <saturation S = saturation::finite, class From, class To, class Groups = grouping>
static void quantize(const From* source, To* target, float* scales, const Groups& groups,
                     scale_rule rule = scale_rule::standard) noexcept {
  detail::quantize_groups<S>(source, target, scales, groups, rule);
}

/// The same with scales of the caller's own.
template <saturation S = saturation::finite, class From, class To, class Groups = grouping>
static void quantize_with_scales(const From* source, To* target, const float* scales,
                                 const Groups& groups) noexcept {
  detail::scale_groups<detail::scaling_op::divide, S>(source, target, scales, groups);
}

/// Multiplies each element by its group's scale, in float, and converts the product to To.
template <class From, class To, class Groups = grouping>
static void dequantize(const From* source, To* target, const float* scales,
                       const Groups& groups) noexcept {
  using namespace detail;
  scale_groups<scaling_op::multiply, saturation::none>(source, target, scales, groups);
}

/// `quantize` to integers from -8 to 7, in two's complement, packed as `pack_nibbles` does into
/// `packed_size(groups.element_count())` bytes. The standard scale is the largest magnitude / 7.
/// Under `least_error` a scale may be negative.
template <class From, class Groups = grouping>
static void quantize_int4(const From* source, std::uint8_t* packed, float* scales,
                          const Groups& groups, scale_rule rule = scale_rule::standard) noexcept {
  using namespace detail;
  quantize_groups<saturation::finite>(source, nibbles<int4_code>{packed}, scales, groups, rule);
}

template <class To, class Groups = grouping>
static void dequantize_int4(const std::uint8_t* packed, To* target, const float* scales,
                            const Groups& groups) noexcept {
  using namespace detail;
  scale_groups<scaling_op::multiply, saturation::none>(
      nibbles<int4_code, const std::uint8_t>{packed}, target, scales, groups);
}

} // namespace fewbits
