// What becomes of the values that lie beyond a type's range, when the caller names no policy.
#pragma once

#include "../driver.hpp"
#include "rows.hpp"

#include <fewbits/scaled.hpp>

#include <cmath>
#include <cstddef>
#include <limits>
#include <mutex>

namespace fewbits::rewriter::detail::arrays {

/// An infinity stays wherever the type has one.
inline saturation usual_saturation(dtype to) {
  return fewbits::detail::layout_of(to).has_infinity ? saturation::keep_inf : saturation::finite;
}

/// Counts NaNs, infinities and magnitudes beyond the limit. The other fields mean nothing.
inline conversion_loss count_extremes(const char* source, dtype type, std::size_t count,
                                      float limit, unsigned threads) {
  namespace numbers = fewbits::detail;
  conversion_loss found;
  std::mutex mutex;
  const auto look_at = [&](std::size_t, std::size_t length, const float* values) {
    float peak = 0;
    numbers::scan_magnitudes<numbers::non_finite::keep>(values, length, &peak,
                                                        numbers::aligned_runs{});
    if (peak <= limit) return;
    const conversion_loss more = measure_loss(values, values, length, limit);
    const std::scoped_lock lock(mutex);
    found += more;
  };
  for_each_band(count, size_of(type), 1, threads, [&](std::size_t first, std::size_t length) {
    numbers::for_each_widened(numbers::any_values<const void>{source, type} + first, length,
                              look_at);
  });
  return found;
}

/// Throws a usage error unless the scheme holds every value, apart from rounding.
inline void require_in_range(const char* source, dtype from, std::size_t count, const scheme& to,
                             unsigned threads) {
  const dtype range = to.has_scales() ? dtype::float32 : to.element;
  const float limit = overflow_limit(from, to);
  const conversion_loss found = count_extremes(source, from, count, limit, threads);

  const auto refuse = [&](std::size_t some, const auto&... fault) {
    fail("usage", text(some, " of ", count, " values ", fault...),
         "Replace them or choose another scheme, or name a saturation to accept the loss.");
  };
  const fewbits::detail::layout& element = fewbits::detail::layout_of(to.element);
  const bool keeps_specials = !to.is_integer && !to.is_microscaled() && !to.has_blocks();
  if (found.nan != 0 && !(keeps_specials && element.has_nan)) {
    refuse(found.nan, "are NaN, which ", to.name, " cannot hold");
  }
  if (found.infinite != 0 && !(keeps_specials && element.has_infinity)) {
    refuse(found.infinite, "are infinite, which ", to.name, " cannot hold");
  }
  if (found.overflow != 0) {
    refuse(found.overflow, "overflow ", to.has_blocks() ? to.name : name_of(range),
           ", which ends at ", formatted("%g", to.has_blocks() ? limit : max_of(range)));
  }
}

} // namespace fewbits::rewriter::detail::arrays
