// The two steps of the search for a block's scales. A vector's lanes are groups, so its width
// changes no sum.
//
// Every kernel makes the same choice, whether or not a compiler fuses products with sums: a product
// is exact, or else goes through `times`.
#pragma once

#include "../../bulk/dispatch.hpp"
#include "layouts.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// So many groups are searched together.
inline constexpr std::size_t fitted_groups = 16;

/// Floats, with the operators that every instruction set can give them.
template <class Isa>
struct real {
  using V = words<Isa>;
  V bits;

  FEWBITS_INLINE explicit real(const V& code) noexcept : bits(code) {}
  FEWBITS_INLINE real(float value = 0) noexcept : bits(code_of(value)) {}
  FEWBITS_INLINE static real load(const float* source) noexcept { return real(V::load(source)); }

  using arg = const real&;
  FEWBITS_INLINE friend real operator-(arg a) noexcept { return real(a.bits ^ float_sign); }
  FEWBITS_INLINE friend real operator+(arg a, arg b) noexcept { return a - -b; }
  FEWBITS_INLINE friend real operator-(arg a, arg b) noexcept {
    return real(Isa::subtract(a.bits, b.bits));
  }
  FEWBITS_INLINE friend real operator*(arg a, arg b) noexcept {
    return real(Isa::multiply(a.bits, b.bits));
  }
  FEWBITS_INLINE friend real operator/(arg a, arg b) noexcept {
    return real(Isa::divide(a.bits, b.bits));
  }

  /// Clearing a product's last bit keeps a compiler from fusing it with the sum that follows.
  FEWBITS_INLINE friend real times(arg a, arg b) noexcept { return real((a * b).bits & ~1U); }

  FEWBITS_INLINE friend real if_less(arg a, arg b, arg then, arg otherwise) noexcept {
    return real(if_equal((a - b).bits & float_sign, 0, otherwise.bits, then.bits));
  }

  /// 1 / a, or 0 if a is too small for that.
  FEWBITS_INLINE friend real inverse(arg a) noexcept {
    const V size = a.bits & float_magnitude;
    return real(if_greater(size, code_of(0x1p-100F), (real(1.0F) / a).bits, 0));
  }
};

/// Near it, a float's last bit is worth 1.
inline constexpr float integer_zero = 0x1.8p23F;

/// The nearest integer in a range to x, which is within 2^22. `code` gets how far up that lies.
template <class Isa>
FEWBITS_INLINE real<Isa> nearest_within(const real<Isa>& x, float lowest, float highest,
                                        words<Isa>& code) noexcept {
  const words<Isa> first = code_of(integer_zero + lowest);
  const words<Isa> sum = min(max((x - -integer_zero).bits, first), code_of(integer_zero + highest));
  code = sum - first;
  return real<Isa>(sum) - integer_zero;
}

/// a * per_b, brought within 1024.
template <class Isa>
FEWBITS_INLINE real<Isa> steps_in(const real<Isa>& a, const real<Isa>& per_b) noexcept {
  const words<Isa> steps = (a * per_b).bits;
  return real<Isa>(min(steps & float_magnitude, code_of(1024.0F)) | (steps & float_sign));
}

/// The numbers that a block's codes stand for.
struct code_grid {
  unsigned count;
  float lowest, highest;
  bool is_linear;
  float numbers[16] = {}; ///< Unless it is linear.

  constexpr explicit code_grid(const block_layout& layout) noexcept
      : count(1U << layout.code_bits()), lowest(float(number_of(layout, 0))),
        highest(float(number_of(layout, count - 1))), is_linear(layout.kind == code_kind::linear) {
    for (unsigned code = 0; code != 16; ++code) numbers[code] = float(number_of(layout, code));
  }

  /// The nearest number to x, which is within 1024. `code` gets its code.
  template <bool IsLinear, class Isa>
  FEWBITS_INLINE real<Isa> nearest(const real<Isa>& x, words<Isa>& code) const noexcept {
    if constexpr (IsLinear) return nearest_within(x, lowest, highest, code);
    const words<Isa> raised = (x - -0x1.8p12F).bits;
    words<Isa> number = code_of(lowest);
    code = 0;
    FEWBITS_UNROLL
    for (unsigned next = 1; next != 16; ++next) {
      const std::uint32_t between = code_of(0x1.8p12F + (numbers[next - 1] + numbers[next]) / 2);
      number = if_greater(raised, between, code_of(numbers[next]), number);
      code = if_greater(raised, between, next, code);
    }
    return real<Isa>(number);
  }
};

/// Some groups' values, with a lane for each group.
struct alignas(64) group_columns {
  float values[32][fitted_groups];
  unsigned length;
};

/// A scale and a minimum for each group.
struct alignas(64) group_scales {
  float scales[fitted_groups], minimums[fitted_groups];
};

enum class minimum_kind { none, any, positive };

/// Finds each group's best scale and minimum, as if they could be any floats. It rounds the group
/// in several ways, and fits a line through each by least squares.
template <bool IsLinear>
struct group_fit {
  /// The numbers that a group's two ends are taken to. With no minimum, those are zero and the
  /// value of the largest magnitude. Each is a multiple of 1/8.
  struct stretch {
    float start, end;
  };

  const group_columns* groups;
  const code_grid* grid;
  minimum_kind minimums;
  const stretch* tries;
  std::size_t try_count;
  group_scales* best;

  /// The range is of groups.
  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t lane = begin; lane != end; lane += words<Isa>::size) fit<Isa>(lane);
  }

private:
  /// Values become integers within this, so that their products and sums are exact.
  static constexpr float span = 2048;

  template <class Isa>
  FEWBITS_INLINE void fit(std::size_t lane) const noexcept {
    using R = real<Isa>;
    const unsigned length = groups->length;
    R low = R::load(groups->values[0] + lane), high = low;
    for (unsigned i = 1; i != length; ++i) {
      const R x = R::load(groups->values[i] + lane);
      low = if_less(x, low, x, low);
      high = if_less(high, x, x, high);
    }
    if (minimums == minimum_kind::positive) low = if_less(low, R(0), low, R(0));
    const R start = minimums == minimum_kind::none ? R(0) : low;
    const R range = minimums == minimum_kind::none ? if_less(high, -low, low, high) : high - low;
    const R unit = range * (1 / span), per_unit = inverse(unit);

    R xs[32], sum_x;
    for (unsigned i = 0; i != length; ++i) {
      const R steps = times(R::load(groups->values[i] + lane) - start, per_unit);
      xs[i] = R((steps - -integer_zero).bits & float_magnitude) - integer_zero;
      sum_x = sum_x + xs[i];
    }
    const R count = float(length), zero = -times(start, per_unit);
    R best_gain = -1.0F, best_slope, best_height;
    for (const stretch* next = tries; next != tries + try_count; ++next) {
      R sum_q, sum_qq, sum_xq;
      add_up(xs, *next, sum_q, sum_qq, sum_xq);
      R height; // Of the line, where the code's number is 0.
      if (minimums != minimum_kind::none) {
        height = times(times(sum_qq, sum_x) - times(sum_q, sum_xq),
                       inverse(count * sum_qq - sum_q * sum_q));
      }
      if (minimums == minimum_kind::positive) height = if_less(zero, height, zero, height);
      const R rest = sum_xq - times(height, sum_q), slope = rest * inverse(sum_qq);
      const R gain = times(slope, rest) + times(height, sum_x * 2.0F - count * height);
      best_slope = if_less(best_gain, gain, slope, best_slope);
      best_height = if_less(best_gain, gain, height, best_height);
      best_gain = if_less(best_gain, gain, gain, best_gain);
    }
    (best_slope * unit).bits.store(best->scales + lane);
    (-start - times(best_height, unit)).bits.store(best->minimums + lane);
  }

  /// Sums run downwards, since the instruction sets have `subtract` and no addition of floats.
  template <class Isa>
  FEWBITS_INLINE void add_up(const real<Isa>* xs, const stretch& to, real<Isa>& sum_q,
                             real<Isa>& sum_qq, real<Isa>& sum_xq) const noexcept {
    using R = real<Isa>;
    const R start = to.start, minus_slope = (to.start - to.end) / span;
    R q_parts[2], qq_parts[2], xq_parts[2];
    for (unsigned i = 0; i != groups->length; i += 2) {
      FEWBITS_UNROLL
      for (unsigned part = 0; part != 2; ++part) {
        words<Isa> unused;
        const R q = grid->nearest<IsLinear>(start - xs[i + part] * minus_slope, unused);
        q_parts[part] = q_parts[part] - q;
        qq_parts[part] = qq_parts[part] - q * q;
        xq_parts[part] = xq_parts[part] - xs[i + part] * q;
      }
    }
    sum_q = -q_parts[0] - q_parts[1];
    sum_qq = -qq_parts[0] - qq_parts[1];
    sum_xq = -xq_parts[0] - xq_parts[1];
  }
};

/// Rounds each group under the best scale and minimum that can be stored, of those next to the
/// ideal.
template <bool IsLinear>
struct group_rounding {
  struct result {
    std::uint32_t factors[2][fitted_groups]; ///< Of the scales, and of the minimums.
    std::uint32_t codes[8][fitted_groups];   ///< Four to a word, the first the lowest.
  };

  const group_columns* groups;
  const code_grid* grid;
  const block_layout* layout;
  const group_scales *ideal, *units; ///< The second has what the factors multiply.
  result* best;

  /// The range is of groups.
  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    using V = words<Isa>;
    using R = real<Isa>;
    const unsigned tries = !layout->has_factors() ? 1 : layout->has_minimums() ? 4 : 2;
    for (std::size_t lane = begin; lane != end; lane += V::size) {
      const R unit = R::load(units->scales + lane), low_unit = R::load(units->minimums + lane);
      V code = 0, low_code = 0, least = float_magnitude, choice = 0;
      const R factor = factor_below(R::load(ideal->scales + lane), unit, code);
      const R low_factor = factor_below(R::load(ideal->minimums + lane), low_unit, low_code);
      for (unsigned k = 0; k != tries; ++k) {
        V codes[8];
        const V error = round(unit * (factor + float(k & 1)),
                              low_unit * (low_factor + float(k >> 1)), lane, codes);
        for (unsigned word = 0; word != groups->length / 4; ++word) {
          std::uint32_t* const kept = best->codes[word] + lane;
          (k == 0 ? codes[word] : if_greater(least, error, codes[word], V::load(kept))).store(kept);
        }
        choice = if_greater(least, error, k, choice);
        least = min(least, error);
      }
      (code + (choice & 1)).store(best->factors[0] + lane);
      (low_code + (choice >> 1)).store(best->factors[1] + lane);
    }
  }

private:
  template <class Isa>
  FEWBITS_INLINE real<Isa> factor_below(const real<Isa>& wanted, const real<Isa>& unit,
                                        words<Isa>& code) const noexcept {
    if (!layout->has_factors()) return 1.0F;
    const int lowest = -layout->factor_offset, highest = lowest + (1 << layout->factor_bits()) - 1;
    return nearest_within(steps_in(wanted, inverse(unit)) - 0.5F, float(lowest), float(highest - 1),
                          code);
  }

  /// Returns the bits of the squared error.
  template <class Isa>
  FEWBITS_INLINE words<Isa> round(const real<Isa>& scale, const real<Isa>& minimum,
                                  std::size_t lane, words<Isa>* codes) const noexcept {
    using R = real<Isa>;
    const R per_scale = inverse(scale), lift = -minimum;
    R minus_error;
    for (unsigned word = 0; word != groups->length / 4; ++word) {
      words<Isa> four = 0, code;
      R minus_part;
      FEWBITS_UNROLL
      for (unsigned i = 0; i != 4; ++i) {
        const R x = R::load(groups->values[4 * word + i] + lane) - lift;
        const R miss = x - times(scale, grid->nearest<IsLinear>(steps_in(x, per_scale), code));
        minus_part = minus_part - times(miss, miss);
        four = four | code << int(8 * i);
      }
      minus_error = minus_error + minus_part;
      codes[word] = four;
    }
    return minus_error.bits & float_magnitude;
  }
};

} // namespace fewbits::detail
