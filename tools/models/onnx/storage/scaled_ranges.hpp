// Where the values of scaled weights lie in their type's range.
#pragma once

#include "weights.hpp"

#include <cstddef>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Reads the narrow floats of each weight that has scales, which are its values under those scales.
inline void report_scaled_ranges(std::vector<weight>& weights, const work_options& work) {
  std::vector<typed_payload> payloads;
  std::vector<weight_report*> reports;
  for (weight& next : weights) {
    if (!next.narrow) continue;
    const scheme& held = next.narrow->format.scheme;
    if (held.is_integer || !held.has_scales()) continue;
    payloads.push_back({next.narrow->elements, held.element});
    reports.push_back(&next.report);
  }
  std::vector<value_range> ranges = find_ranges(payloads, work);
  for (std::size_t at = 0; at < ranges.size(); ++at) {
    // The values that became zero lay below half of the least subnormal.
    const fewbits::detail::layout& format = fewbits::detail::layout_of(payloads[at].type);
    if (const std::size_t lost = reports[at]->loss.value_or(conversion_loss{}).underflow) {
      ranges[at].by_exponent[format.min_exponent - format.mantissa_bits - 2] = lost;
    }
    reports[at]->scaled_range = std::move(ranges[at]);
  }
}

} // namespace fewbits::rewriter::detail
