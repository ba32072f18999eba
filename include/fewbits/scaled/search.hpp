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

  /// The range is always that of all the candidates.
  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t, std::size_t) const noexcept {
    using V = words<Isa>;
    static constexpr std::uint32_t numbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    constexpr std::size_t count = candidate_count / V::size;
    trial<Isa> trials[count];
    FEWBITS_UNROLL
    for (std::size_t k = 0; k != count; ++k) trials[k] = start<Isa>(k * V::size);
    add_errors(trials);

    V inverted = 0; // The least key is the largest of their complements.
    FEWBITS_UNROLL
    for (std::size_t k = 0; k != count; ++k) {
      const V factor = V::load(scales.factors + k * V::size);
      const V error = Isa::multiply(trials[k].error, Isa::multiply(factor, factor));
      // The candidate's number takes the error's last bits. Of equals, the first wins.
      const V key =
          (error & (float_magnitude - (candidate_count - 1))) | V::load(numbers + k * V::size);
      inverted = max(inverted, ~key);
    }
    *best = ~Isa::largest_lane(inverted) % candidate_count;
  }

private:
  /// Clearing a product's last bit keeps a compiler from fusing it with the sum that follows.
  static constexpr std::uint32_t unfused_magnitude = float_magnitude - 1;

  /// One vector of candidates.
  template <class Isa>
  struct trial {
    words<Isa> reciprocal;
    words<Isa> limits[2]; ///< The end of the grid that a positive and a negative value meet.
    words<Isa> error;     ///< In squared steps of the scale.
  };

  template <class Isa>
  FEWBITS_INLINE trial<Isa> start(std::size_t first) const noexcept {
    using V = words<Isa>;
    const V scale = Isa::multiply(code_of(scales.base), V::load(scales.factors + first));
    return {Isa::divide(code_of(1.0F), scale),
            {end_of_grid(scale, values), end_of_grid(scale ^ float_sign, values)},
            0};
  }

  /// Sums in parts, so that a long group's total does not swallow the small terms. The parts are
  /// negative because the instruction sets have `subtract` and no addition of floats.
  template <class Isa, std::size_t Count>
  FEWBITS_INLINE void add_errors(trial<Isa> (&trials)[Count]) const noexcept {
    constexpr std::size_t part = 1024;
    for (std::size_t run = 0; run != where.runs; ++run) {
      const std::size_t first = where.first + run * where.stride, last = first + where.length;
      for (std::size_t i = first; i != last;) {
        words<Isa> minus_sums[Count];
        FEWBITS_UNROLL
        for (words<Isa>& sum : minus_sums) sum = 0;
        for (const std::size_t stop = smaller(i + part, last); i != stop; ++i) {
          const std::uint32_t x = bits_at(source, i);
          if ((x & float_magnitude) >= float_infinity) continue;
          FEWBITS_UNROLL
          for (std::size_t k = 0; k != Count; ++k) {
            const words<Isa> miss = distance_to_grid(x, trials[k]);
            minus_sums[k] =
                Isa::subtract(minus_sums[k], Isa::multiply(miss, miss) & unfused_magnitude);
          }
        }
        FEWBITS_UNROLL
        for (std::size_t k = 0; k != Count; ++k) {
          trials[k].error = Isa::subtract(trials[k].error, minus_sums[k]);
        }
      }
    }
  }

  /// Rounds by adding a power of two whose last bit is one step of the grid, as
  /// bulk/round_by_adding.hpp explains, and taking it off again.
  template <class Isa>
  FEWBITS_INLINE words<Isa> distance_to_grid(std::uint32_t x, const trial<Isa>& t) const noexcept {
    const words<Isa> magnitude = Isa::multiply(x, t.reciprocal) & unfused_magnitude;
    const words<Isa> bounded = min(magnitude, t.limits[Integers ? x >> 31 : 0]);
    words<Isa> minus_power = code_of(-0x1p23F);
    if constexpr (!Integers) {
      minus_power = max(bounded & float_infinity, power_of_two<Isa>(values.min_exponent)) +
                    (float_sign + exponent_step(23 - values.mantissa_bits));
    }
    // The masks change no bit. They keep -ffast-math from cancelling the two steps.
    const words<Isa> minus_sum = Isa::subtract(minus_power, bounded) | float_sign;
    return Isa::subtract(magnitude, Isa::subtract(minus_power, minus_sum) & float_magnitude);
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
