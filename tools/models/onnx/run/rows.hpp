// The figures that are taken along the last axis: cosine, top-1 and KL divergence.
//
// Elements that are infinite or NaN alike on both sides, as masked logits are, are passed over.
#pragma once

#include <fewbits/onnx/compare.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace fewbits::rewriter::detail {

/// One row of a value, and the same row of its reference.
struct row_pair {
  const double* references;
  const double* values;
  std::size_t size;

  template <class Visit>
  void for_each_finite(const Visit& visit) const {
    for (std::size_t at = 0; at < size; ++at) {
      if (std::isfinite(references[at]) && std::isfinite(values[at])) {
        visit(references[at], values[at]);
      }
    }
  }
};

/// Exactly 1 for rows that are equal, and 0 if just one is zero.
inline double cosine_of(const row_pair& row) {
  double product = 0, squared_reference = 0, squared_value = 0;
  bool are_equal = true;
  row.for_each_finite([&](double reference, double value) {
    product += reference * value;
    squared_reference += reference * reference;
    squared_value += value * value;
    are_equal = are_equal && reference == value;
  });
  if (are_equal) return 1;
  const double lengths = std::sqrt(squared_reference) * std::sqrt(squared_value);
  return lengths != 0 && std::isfinite(lengths) ? std::clamp(product / lengths, -1.0, 1.0) : 0;
}

/// The place of the first of the largest elements. NaN is less than any number.
inline std::ptrdiff_t top_of(const double* first, std::size_t size) {
  const auto is_less = [](double a, double b) {
    return a < b || (std::isnan(a) && !std::isnan(b));
  };
  return std::max_element(first, first + size, is_less) - first;
}

/// With p and q the softmax of a and b, the sum of p log(p / q). Taking the largest from each side
/// keeps the exponentials finite, and gives
///
///     sum(exp(a) * (a - b)) / sum(exp(a)) + log(sum(exp(b)) / sum(exp(a)))
inline double kl_of(const row_pair& row) {
  double top_reference = std::numeric_limits<double>::lowest(), top_value = top_reference;
  row.for_each_finite([&](double reference, double value) {
    top_reference = std::max(top_reference, reference);
    top_value = std::max(top_value, value);
  });
  double reference_sum = 0, value_sum = 0, weighted_gap = 0;
  row.for_each_finite([&](double reference, double value) {
    const double a = reference - top_reference, b = value - top_value;
    const double weight = std::exp(a);
    reference_sum += weight;
    value_sum += std::exp(b);
    if (weight != 0) weighted_gap += weight * (a - b);
  });
  if (reference_sum == 0) return 0;
  return std::max(weighted_gap / reference_sum + std::log(value_sum / reference_sum), 0.0);
}

/// Whether the reference is probabilities that sum to 1, as nearly as 16 bits let them.
inline bool is_distribution(const row_pair& row) {
  constexpr double slack = 0.02;
  double sum = 0, least = 0;
  row.for_each_finite([&](double reference, double) {
    sum += reference;
    least = std::min(least, reference);
  });
  return least == 0 && std::abs(sum - 1) <= slack;
}

/// For probabilities, the sum of p log(p / q) - p + q. The last two terms cancel if both sides sum
/// to 1. Otherwise they keep each term from going negative, so a wrong sum counts as an error too.
inline double plain_kl_of(const row_pair& row) {
  constexpr double rounds_to_zero = 0x1p-25; // in float16
  double sum = 0;
  row.for_each_finite([&](double p, double q) {
    if (p != 0) sum += p * std::log(p / (q > 0 ? q : std::min(p, rounds_to_zero)));
    sum += std::abs(q) - p;
  });
  return std::max(sum, 0.0);
}

/// A row that is padding, or has no two numbers to compare, would agree whatever the models are.
inline void add_row(difference& total, const row_pair& row) {
  std::size_t finite = 0;
  bool is_zero = true;
  row.for_each_finite([&](double reference, double value) {
    ++finite;
    is_zero = is_zero && reference == 0 && value == 0;
  });
  if (finite < 2 || is_zero) return;
  ++total.rows;
  for (std::size_t at = 0; finite != row.size && at < row.size; ++at) {
    total.masked += row.references[at] == -std::numeric_limits<double>::infinity() &&
                    row.references[at] == row.values[at];
  }
  if (is_distribution(row)) {
    ++total.distributions;
    total.summed_plain_kl += plain_kl_of(row);
  }
  total.agreeing_rows += top_of(row.references, row.size) == top_of(row.values, row.size);
  total.lowest_cosine = std::min(total.lowest_cosine, cosine_of(row));
  total.summed_kl += kl_of(row);
}

} // namespace fewbits::rewriter::detail
