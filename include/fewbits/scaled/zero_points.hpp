// Integers with a zero point for each group, which lets the codes span just the group's values.
#pragma once

#include "planes.hpp"
#include "quantize.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

inline constexpr float unit_scale = 1;

template <class Void>
static void read_integers(const plane<Void>& from, const scheme& held, const items& some,
                          float* values) noexcept {
  item_buffer buffer;
  const any_elements<const std::uint8_t> codes{gather(from, element_bits(held), some, buffer),
                                               &held};
  scale_span<scaling_op::multiply>(codes, any_values<void>{values, dtype::float32}, some.count,
                                   &unit_scale, scheme::whole);
}

/// Rounds to the nearest integers, and saturates.
template <class Float>
static void write_integers(const Float* values, const plane<void>& to, const scheme& held,
                           const items& some) noexcept {
  scatter(to, element_bits(held), some, [&](std::uint8_t* codes) {
    scale_span<scaling_op::divide>(any_values<const void>{values, dtype::float32},
                                   any_elements<std::uint8_t>{codes, &held}, some.count,
                                   &unit_scale, scheme::whole);
  });
}

/// Adds `sign` times its group's zero point to each value.
template <class Void>
static void add_zero_points(const basic_matrix_view<Void>& view, const items& groups, float sign,
                            float* values, std::size_t count) noexcept {
  float zeros[chunk_size];
  read_integers(view.zero_points, view.held, groups, zeros);
  for (std::size_t g = 0, i = 0; g != groups.count; ++g) {
    const float zero = sign * zeros[g];
    const std::size_t end = i + smaller(view.held.block, count - i);
    for (; i != end; ++i) values[i] += zero;
  }
}

struct scale_and_zero {
  float scale, zero;
};

/// The standard choice spreads the codes from the least value to the greatest, and keeps 0 exact.
/// The other rules then keep that zero point, unless it would clip a whole side.
template <class Source>
static scale_and_zero choose_zero_point(Source source, const group& where, float largest,
                                        const grid& codes, scale_rule rule) noexcept {
  if (code_of(largest) >= float_infinity) return {from_code<float>(float_nan), 0};
  if (largest == 0) return {1, 0};
  const reach sides = reach_of(source, where);
  // That counts infinity and NaN, which a caller may have left out of `largest`.
  const auto finite = [largest](float x) { return code_of(x) <= code_of(largest) ? x : largest; };
  const float above = finite(sides.above), below = finite(sides.below);
  const float steps = codes.highest - codes.lowest;
  const float scale = scale_between(larger(above / 2 + below / 2, largest / 2), steps / 2);
  const int half_steps = static_cast<int>(2 * (below / scale)), nearest = (half_steps + 1) / 2;
  float down = smaller(static_cast<float>(nearest), steps);

  if (rule == scale_rule::no_clipping) {
    down = smaller(larger(down, below > 0 ? 1.0F : 0), above > 0 ? steps - 1 : steps);
    return {larger(above > 0 ? unclipped_scale(above, steps - down) : 0,
                   below > 0 ? unclipped_scale(below, down) : 0),
            codes.lowest + down};
  }
  const grid around{true, codes.mantissa_bits, codes.min_exponent, steps - down, -down};
  if (rule == scale_rule::standard || !is_searchable(scale, around)) {
    return {scale, codes.lowest + down};
  }
  // The values span from 2 steps more than the codes do to 1.5 steps fewer.
  float factors[candidate_count] = {1};
  for (std::size_t k = 1; k != candidate_count; ++k) {
    factors[k] = steps / (steps + (8.5F - static_cast<float>(k)) / 4);
  }
  const std::size_t best =
      best_candidate</*Integers=*/true>(source, where, around, {scale, factors});
  return {scale * factors[best], codes.lowest + down};
}

} // namespace fewbits::detail
