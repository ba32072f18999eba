// What the two searches have in common: bisection, and knowing when to stop.
#pragma once

#include <fewbits/onnx/tune.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

namespace fewbits::rewriter::detail::tuning {

/// Accepts the longest stretch from `next` that passes, in steps that start at `step` items and
/// double until one fails, and then halve. `try_more(first, last)` accepts some more if they pass,
/// and says whether they did. Returns where the stretch ends, or nothing as soon as that does.
template <class Position, class TryMore>
std::optional<Position> accept_stretch(Position next, Position last, std::ptrdiff_t step,
                                       const TryMore& try_more) {
  std::optional<Position> bad; // the end of the shortest stretch that has failed
  for (;;) {
    step = bad ? (*bad - next) / 2 : std::min(step, last - next);
    if (step == 0) return next;
    const std::optional<bool> passed = try_more(next, next + step);
    if (!passed) return std::nullopt;
    if (*passed) {
      next += step;
      step *= 2;
    } else {
      bad = next + step;
    }
  }
}

/// Ends a search for good at the time limit, or when the caller says so.
class stopwatch {
public:
  explicit stopwatch(const tune_options& options) : options_(options) {}

  [[nodiscard]] bool may_go_on(const tune_progress& now) {
    const bool is_late = options_.time_limit && clock::now() - start_ >= *options_.time_limit;
    is_stopped_ =
        is_stopped_ || is_late || (options_.keep_searching && !options_.keep_searching(now));
    return !is_stopped_;
  }

  [[nodiscard]] bool is_stopped() const { return is_stopped_; }

private:
  using clock = std::chrono::steady_clock;

  const tune_options& options_;
  clock::time_point start_ = clock::now();
  bool is_stopped_ = false;
};

} // namespace fewbits::rewriter::detail::tuning
