// The wide tensors that 16 bits would spoil, though they fit. A router's biases differ only in
// their last digits, and an error in a rotary frequency grows with the position.
#pragma once

#include "../weights/driver.hpp"
#include "../weights/range.hpp"
#include "roles.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

/// Whether it is known that a vector of this name is trained and used in 16 bits.
inline bool is_ordinary_vector(std::string_view name) {
  const std::string_view last = last_of(name);
  if (is_router(parent_of(name))) return false;
  return is_listed(last,
                   "weight bias gamma beta scale g b weight_g in_proj_bias q_bias k_bias "
                   "v_bias running_mean running_var lambda1 lambda_1 lambda_2 gamma_1 gamma_2 "
                   "final_logits_bias") ||
         starts_with(last, "bias_") || contains_any(last, {"embed", "token"});
}

inline bool survives(const tensor& source, dtype to) {
  const payload values = converted_payload(values_of(source), dtype::float64);
  const payload rounded =
      converted_payload({converted_payload(values_of(source), to), to}, dtype::float64);
  return values.read_all() == rounded.read_all();
}

/// `is_mixed` says that most of the model is narrower than float32, so its makers chose what is
/// not.
inline bool needs_its_digits(const tensor& source, dtype to, bool is_mixed) {
  constexpr std::uint64_t most_values = 1U << 20;
  const std::uint64_t count = element_count(source.shape);
  if (source.source->scaled || source.source->type->bits <= 16 || size_of(to) > 2 || count == 0) {
    return false;
  }
  const bool is_vector =
      std::count_if(source.shape.begin(), source.shape.end(), [](auto n) { return n > 1; }) <= 1;
  const bool is_delicate =
      contains_any(last_of(source.name), {"A_log", "freq", "correction_bias", "expert_bias"}) ||
      (is_vector ? is_mixed || !is_ordinary_vector(source.name)
                 : is_mixed && is_router(parent_of(source.name)));
  return is_delicate && (count > most_values || !survives(source, to));
}

/// The first of some tensors with a finite value that would overflow if a loader cast it to a type.
/// A mask does its work as an infinity too.
inline const tensor* first_to_overflow(const std::vector<const tensor*>& tensors, dtype type,
                                       const work_options& work) {
  if (type != dtype::float16) return nullptr;
  std::vector<const tensor*> wider;
  std::vector<typed_payload> payloads;
  for (const tensor* next : tensors) {
    if (!next->format || next->source->type->bits < 16 || next->source->scaled ||
        next->source->type->number == type || is_mask(next->name)) {
      continue;
    }
    wider.push_back(next);
    payloads.push_back(values_of(*next));
  }
  const std::vector<rewriter::value_range> ranges = find_ranges(payloads, work);
  for (std::size_t at = 0; at < ranges.size(); ++at) {
    const double largest = std::max(-ranges[at].lowest, ranges[at].highest);
    const auto& exponents = ranges[at].by_exponent; // of the finite values
    if (exponents.empty()) continue;
    if (std::isfinite(largest) ? largest > overflow_limit(type) : exponents.rbegin()->first > 15) {
      return wider[at];
    }
  }
  return nullptr;
}

} // namespace fewbits::safetensors::detail
