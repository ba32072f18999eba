// The search of `scale_rule::least_error`: which of a group's candidate scales loses least.
//
// Each lane tries one candidate, and adds up its squared errors in the order of the elements. So
// the width of a vector changes no sum, and every kernel makes the same choice.
#pragma once

#include "../bulk/dispatch.hpp"
#include "arrays.hpp"
#include "elements.hpp"
#include "grouping.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

inline constexpr std::size_t candidate_count = 16;

/// Candidate k is base * factors[k].
struct candidates {
  float base;
  const float* factors;
};

template <class Source, bool Integers>
struct scale_search {
  Source source;
  group where;
  grid values;
  candidates scales;
  std::uint32_t* best;

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    using V = words<Isa>;
    static constexpr std::uint32_t numbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    V inverted = 0;
    for (std::size_t k = begin; k != end; k += V::size) {
      const V factor = V::load(scales.factors + k);
      const V reciprocal = Isa::divide(code_of(1.0F), Isa::multiply(code_of(scales.base), factor));
      const V error = Isa::multiply(squared_error(reciprocal), Isa::multiply(factor, factor));
      // The candidate's number takes the error's last bits. Of equals, the first wins.
      const V key = (error & (float_magnitude - (candidate_count - 1))) | V::load(numbers + k);
      inverted = max(inverted, ~key);
    }
    *best = ~Isa::largest_lane(inverted) % candidate_count;
  }

private:
  /// Clearing a product's last bit keeps a compiler from fusing it with the sum that follows.
  static constexpr std::uint32_t unfused_magnitude = float_magnitude - 1;

  /// In squared steps of the scale. Partial sums keep a long group's total from stalling.
  template <class Isa>
  FEWBITS_INLINE words<Isa> squared_error(const words<Isa>& reciprocal) const noexcept {
    constexpr std::size_t part = 1024;
    words<Isa> total = 0;
    for (std::size_t run = 0; run != where.runs; ++run) {
      const std::size_t first = where.first + run * where.stride, last = first + where.length;
      for (std::size_t i = first; i != last;) {
        words<Isa> minus_sum = 0;
        for (const std::size_t stop = smaller(i + part, last); i != stop; ++i) {
          const std::uint32_t x = bits_at(source, i);
          if ((x & float_magnitude) >= float_infinity) continue;
          const words<Isa> miss = distance_to_grid(Isa::multiply(x, reciprocal));
          minus_sum = Isa::subtract(minus_sum, Isa::multiply(miss, miss) & unfused_magnitude);
        }
        total = Isa::subtract(total, minus_sum);
      }
    }
    return total;
  }

  /// Rounds by adding a power of two whose last bit is one step of the grid, as
  /// bulk/round_by_adding.hpp explains, and taking it off again.
  template <class Isa>
  FEWBITS_INLINE words<Isa> distance_to_grid(const words<Isa>& x) const noexcept {
    const words<Isa> magnitude = x & unfused_magnitude;
    words<Isa> bounded = 0, minus_power = code_of(-0x1p23F);
    if constexpr (Integers) {
      bounded = clipped(x, magnitude, values);
    } else {
      bounded = min(magnitude, code_of(values.highest));
      minus_power = max(bounded & float_infinity, power_of_two<Isa>(values.min_exponent)) +
                    (float_sign + exponent_step(23 - values.mantissa_bits));
    }
    const words<Isa> minus_sum = Isa::subtract(minus_power, bounded);
    return Isa::subtract(magnitude, Isa::subtract(minus_power, minus_sum));
  }
};

/// Within these bounds no step of the search overflows, and no candidate restores to infinity.
static constexpr bool is_searchable(float scale, const grid& values) noexcept {
  return scale >= 0x1p-100F && scale <= 0x1p100F && values.highest <= 0x1p20F;
}

/// The number of the candidate with the least squared error over the group's finite values.
template <bool Integers = false, class Source>
static std::size_t best_candidate(Source source, const group& where, const grid& values,
                                  const candidates& scales) noexcept {
  std::uint32_t best = 0;
  run_across(scale_search<Source, Integers>{source, where, values, scales, &best}, candidate_count);
  return best;
}

} // namespace fewbits::detail
