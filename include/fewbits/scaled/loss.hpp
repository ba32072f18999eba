// What a conversion cost, from the values before it and those restored after it.
#pragma once

#include "../bulk/dispatch.hpp"
#include "../bulk/elements.hpp"
#include "../bulk/widen.hpp"

#include <cstddef>
#include <limits>
#include <type_traits>

namespace fewbits {

struct conversion_loss {
  std::size_t count = 0;
  std::size_t nan = 0; ///< In the source, like the next two.
  std::size_t infinite = 0;
  std::size_t zero = 0;
  std::size_t overflow = 0;     ///< Finite, and beyond the limit in magnitude.
  std::size_t underflow = 0;    ///< Not zero before, and zero after.
  float max_magnitude = 0;      ///< Of the finite source values.
  float max_error = 0;          ///< Over the values that are finite before and after.
  double squared_magnitude = 0; ///< The sum over the finite source values.
  double squared_error = 0;     ///< The sum over the values that are finite before and after.

  FEWBITS_INLINE constexpr conversion_loss& operator+=(const conversion_loss& other) noexcept {
    count += other.count;
    nan += other.nan;
    infinite += other.infinite;
    zero += other.zero;
    overflow += other.overflow;
    underflow += other.underflow;
    max_magnitude = detail::larger(max_magnitude, other.max_magnitude);
    max_error = detail::larger(max_error, other.max_error);
    squared_magnitude += other.squared_magnitude;
    squared_error += other.squared_error;
    return *this;
  }
};

namespace detail {

/// Counts, finds the maxima, and writes out the magnitudes and errors that count, zero elsewhere.
///
/// With `Trusts`, its vectors take it that no value is beyond the limit or NaN, before or after,
/// which halves their work, and write out only the errors. If it was not so, they count an
/// overflow.
template <bool Trusts>
struct loss_scan {
  const float* before;
  const float* after;
  std::uint32_t limit;
  float* magnitudes;
  float* errors;
  conversion_loss* loss;

  FEWBITS_INLINE static bool may_repeat() noexcept { return false; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; ++i) {
      const std::uint32_t was = code_of(before[i]) & float_magnitude;
      const std::uint32_t error = code_of(before[i] - after[i]) & float_magnitude;
      magnitudes[i] = from_code<float>(was < float_infinity ? was : 0);
      errors[i] = from_code<float>(error < float_infinity ? error : 0);
      loss->nan += was > float_infinity;
      loss->infinite += was == float_infinity;
      loss->zero += was == 0;
      loss->overflow += was < float_infinity && was > limit;
      loss->underflow += was != 0 && (code_of(after[i]) & float_magnitude) == 0;
      loss->max_magnitude = larger(loss->max_magnitude, magnitudes[i]);
      loss->max_error = larger(loss->max_error, errors[i]);
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    using V = words<Isa>;
    V nan = 0, infinite = 0, zero = 0, overflow = 0, underflow = 0, max_magnitude = 0,
      max_error = 0;
    for (std::size_t i = begin; i != end; i += V::size) {
      const V x = V::load(before + i), y = V::load(after + i);
      const V was = x & float_magnitude;
      const V difference = Isa::subtract(x, y) & float_magnitude;
      const V magnitude = Trusts ? was : if_greater(float_infinity, was, was, 0);
      const V error = Trusts ? difference : if_greater(float_infinity, difference, difference, 0);
      error.store(errors + i);
      // A true comparison is all ones, which is -1.
      constexpr std::uint32_t yes = 0xffff'ffff;
      if constexpr (!Trusts) {
        magnitude.store(magnitudes + i);
        nan = nan - if_greater(was, float_infinity, yes, 0);
        infinite = infinite - if_equal(was, float_infinity, yes, 0);
        overflow = overflow - if_greater(magnitude, limit, yes, 0);
      }
      const V was_zero = if_equal(was, 0, yes, 0);
      zero = zero - was_zero;
      underflow = underflow - (~was_zero & if_equal(y & float_magnitude, 0, yes, 0));
      max_magnitude = max(max_magnitude, magnitude);
      max_error = max(max_error, error);
    }
    const std::uint32_t most = Isa::largest_lane(max_magnitude),
                        worst = Isa::largest_lane(max_error);
    if (Trusts && (most > limit || larger(most, worst) >= float_infinity)) {
      ++loss->overflow;
      return;
    }
    *loss += {0,
              sum(nan),
              sum(infinite),
              sum(zero),
              sum(overflow),
              sum(underflow),
              from_code<float>(most),
              from_code<float>(worst)};
  }

private:
  template <class V>
  FEWBITS_INLINE static std::size_t sum(const V& counts) noexcept {
    std::uint32_t values[V::size];
    counts.store(values);
    std::uint32_t total = 0;
    for (const std::uint32_t value : values) total += value;
    return total;
  }
};

/// Adds squares into a fixed number of sums, each in order, so that the total is the same however
/// wide the vectors are that the compiler uses. A float's square is exact as a double, so fusing
/// the multiplication changes nothing either. An element of this job is one value for each sum.
struct square_sums {
  static constexpr std::size_t ways = 16;

  const float* values;
  double* sums;

  FEWBITS_INLINE static bool may_repeat() noexcept { return false; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    double local[ways];
    for (std::size_t k = 0; k != ways; ++k) local[k] = sums[k];
    for (const float* row = values + begin * ways; row != values + end * ways; row += ways) {
      FEWBITS_UNROLL // That keeps the sums in registers.
          for (std::size_t k = 0; k != ways; ++k) local[k] += double(row[k]) * double(row[k]);
    }
    for (std::size_t k = 0; k != ways; ++k) sums[k] = local[k];
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    scalars(begin, end);
  }
};

/// `count` is a whole number of rows.
template <class Float>
static double sum_of_squares(const Float* values, std::size_t count) noexcept {
  double sums[square_sums::ways] = {};
  run(square_sums{values, sums}, count / square_sums::ways);
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

} // namespace detail

/// Compares values with what came back after converting them and restoring them to float.
/// The result is the same on every instruction set. Leave Float as it is: this is a template so
/// that only a caller pays to compile it.
template <class Float = float>
[[nodiscard]] static conversion_loss
measure_loss(const float* before, const float* after, std::size_t count,
             float limit = std::numeric_limits<float>::max()) noexcept {
  using namespace detail;
  conversion_loss loss;
  loss.count = count;
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    alignas(64) Float magnitudes[chunk_size];
    alignas(64) Float errors[chunk_size];
    const auto scan = [&](auto trusts) {
      conversion_loss found;
      run(loss_scan<decltype(trusts)::value>{before + first, after + first,
                                             code_of(limit) & float_magnitude, magnitudes, errors,
                                             &found},
          length);
      return found;
    };
    const bool has_whole_rows = length % square_sums::ways == 0;
    conversion_loss found = has_whole_rows ? scan(std::true_type()) : conversion_loss();
    const bool is_plain = has_whole_rows && found.nan + found.infinite + found.overflow == 0;
    if (!is_plain) found = scan(std::false_type());
    for (; length % square_sums::ways != 0; ++length) magnitudes[length] = errors[length] = 0;
    found.squared_magnitude = sum_of_squares(is_plain ? before + first : magnitudes, length);
    found.squared_error = sum_of_squares(errors, length);
    loss += found;
  });
  return loss;
}

} // namespace fewbits
