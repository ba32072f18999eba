// Conversion that also counts the values that did not survive it.
#pragma once

#include "convert.hpp"

#include <cstddef>

namespace fewbits {

struct conversion_counts {
  /// Finite values that rounded beyond the largest, whatever the policy then made of them.
  std::size_t overflow = 0;
  /// Non-zero values that rounded to zero, or below the least value of a format with no zero.
  std::size_t underflow = 0;
  /// NaNs in the source, and negative values if the target has no sign.
  std::size_t nan = 0;
};

namespace detail {

/// Rounding is monotonic, so a magnitude's bits tell its fate: it underflows up to one bound and
/// overflows above another. Each has a value for positive and for negative sources.
template <class Word>
struct fate_bounds {
  Word last_underflow[2];
  Word last_in_range[2];
};

/// Searches the finite, non-zero codes of `from` for the last that rounds to at most `code`.
template <class Word>
constexpr Word last_rounding_to(std::make_signed_t<Word> code, bool negative, const layout& from,
                                const layout& to, const policy& how) noexcept {
  Word low = 0;
  auto high = Word(from.max_code);
  while (low != high) {
    const Word middle = high - (high - low) / 2;
    const Word x = middle | (negative ? Word(from.sign_bit) : 0);
    if (round_magnitude(decode(x, from), to, how, 0) <= code) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// Counts on floats, or on doubles if From is double.
template <class From, class To, rounding R>
struct fate_counting {
  using wide = std::conditional_t<sizeof(From) == 8, double, float>;
  using word = word_for<From, To>;
  static constexpr layout from = layout_of<From>();
  static constexpr layout to = layout_of<To>();
  static constexpr layout seen = layout_of<wide>();

  static constexpr word bound(std::make_signed_t<word> code, bool negative) noexcept {
    return last_rounding_to<word>(code, negative, seen, to, {saturation::none, R});
  }
  static constexpr std::make_signed_t<word> vanished = to.has_zero ? 0 : -1;
  static constexpr auto largest = std::make_signed_t<word>(to.max_code);
  static constexpr fate_bounds<word> bounds{{bound(vanished, false), bound(vanished, true)},
                                            {bound(largest, false), bound(largest, true)}};

  const From* source;
  conversion_counts* counts;

  FEWBITS_INLINE static bool may_repeat() noexcept { return false; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; ++i) {
      const word x = code_of(cast_value<wide>(source[i]));
      const word magnitude = x & word(seen.magnitude_mask);
      const bool negative = magnitude != x;
      if (magnitude > seen.infinity_code || (negative && magnitude != 0 && !to.has_zero)) {
        ++counts->nan;
      } else if (magnitude != 0 && magnitude != seen.infinity_code) {
        counts->underflow += magnitude <= bounds.last_underflow[negative];
        counts->overflow += magnitude > bounds.last_in_range[negative];
      }
    }
  }

  /// A call covers one chunk, so a lane's three counts fit in ten bits each.
  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    static_assert(chunk_size / words<Isa>::size < 1024);
    words<Isa> tally = 0;
    for (std::size_t i = begin; i != end; i += Isa::step) {
      const floats<Isa> x = read<Isa, reader_for(from)>(source, i, from);
      tally = tally + fate(x.first) + fate(x.second);
    }
    std::uint32_t tallies[words<Isa>::size];
    tally.store(tallies);
    for (const std::uint32_t lane : tallies) {
      counts->overflow += lane & 1023;
      counts->underflow += (lane >> 10) & 1023;
      counts->nan += lane >> 20;
    }
  }

private:
  /// 1 in the ten bits of the count that `x` adds to, if any.
  template <class V>
  FEWBITS_INLINE static V fate(const V& x) noexcept {
    constexpr std::uint32_t overflow = 1, underflow = 1 << 10, nan = 1 << 20;
    const V magnitude = x & float_magnitude;
    const V last_underflow =
        if_equal(x, magnitude, bounds.last_underflow[0], bounds.last_underflow[1]);
    const V last_in_range =
        if_equal(x, magnitude, bounds.last_in_range[0], bounds.last_in_range[1]);
    V result = if_greater(magnitude, last_underflow, 0, V(underflow));
    result = if_greater(magnitude, last_in_range, overflow, result);
    result = if_equal(magnitude, float_infinity, 0, result);
    if (!to.has_zero) result = if_equal(x, magnitude, result, nan);
    return if_equal(magnitude, 0, 0, if_greater(magnitude, float_infinity, nan, result));
  }
};

} // namespace detail

/// Does what `convert` does, and counts what overflowed, underflowed or was NaN.
template <saturation S = saturation::none, rounding R = rounding::nearest_even, class From,
          class To>
[[nodiscard]] static conversion_counts convert_and_count(const From* source, To* target,
                                                         std::size_t count) noexcept {
  conversion_counts counts;
  detail::for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    fewbits::convert<S, R>(source + first, target + first, length);
    const detail::fate_counting<From, To, R> job{source + first, &counts};
    if constexpr (sizeof(From) == 8 || sizeof(To) == 8) {
      job.scalars(0, length);
    } else {
      detail::run(job, length);
    }
  });
  return counts;
}

} // namespace fewbits
