// What schemes would do to weights, for `scan_weights`.
#pragma once

#include "driver.hpp"
#include "judge.hpp"

#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// Whether a type is of no use without scales, and so is tried only on matrices.
constexpr bool is_for_matrices(const scheme& type) {
  return type.is_integer || type.is_microscaled() || type.has_blocks();
}

/// The options' scaling is for the types that leave their groups open, and can have those.
inline bool takes_scaling(const scheme& type, const scan_options& options) {
  const bool is_along_rows = options.scale == scaling::channel || options.scale == scaling::block;
  return type.has_scales() && type.block == 0 && (!type.is_integer || is_along_rows);
}

inline scheme scheme_to_try(const scheme& type, const scan_options& options) {
  if (type.has_blocks()) return type;
  const bool takes_it = takes_scaling(type, options);
  if (type.is_integer && takes_it) return with_scaling(type, options.scale, options.block_size);
  return matrix_scheme(type, takes_it ? options.scale : scaling::automatic, options.block_size);
}

/// A job that adds a scheme's effect to a summary, under the name of the type that was `asked`.
inline encoding_job trial_of(const scheme& asked, const scheme& held, const matrix_values& values,
                             weight_summary& summary) {
  encoding_job job =
      is_grouped(held)
          ? encoding_job{values, stack_of(held, values.rows, values.columns, values.count)}
          : plain_job(values.stored, held.element);
  job.on_done = [&summary, asked, held](const conversion_loss& loss, float) {
    summary.effects.push_back({asked, is_grouped(held), loss, damage_in(loss, held)});
  };
  return job;
}

} // namespace fewbits::rewriter::detail
