// The scan for largest magnitudes, from which scales are chosen.
#pragma once

#include "../bulk/dispatch.hpp"
#include "../bulk/widen.hpp"
#include "elements.hpp"
#include "runs.hpp"

#include <cstddef>
#include <type_traits>

namespace fewbits {
namespace detail {

enum class non_finite { skip, keep };

/// Raises largest[run] to each run's largest magnitude. Floats without their sign sort as their
/// bits do, with infinity and then NaN on top.
template <class T, non_finite NonFinite, class Runs>
struct magnitude_scan {
  static constexpr layout from = layout_of<T>();

  const T* source;
  float* largest;
  Runs runs;

  FEWBITS_INLINE bool may_repeat() const noexcept {
    return runs.is_single() || std::is_same_v<Runs, unit_runs>;
  }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; ++i) {
      const std::uint32_t bits = code_of(cast_value<float>(source[i])) & float_magnitude;
      if (NonFinite == non_finite::keep || bits < float_infinity) raise(i, bits);
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    words<Isa> so_far = 0;
    for (std::size_t i = begin; i != end; i += Isa::step) {
      const floats<Isa> x = read<Isa, reader_for(from)>(source, i, from);
      take(x.first, i, so_far);
      take(x.second, i + words<Isa>::size, so_far);
    }
    if constexpr (std::is_same_v<Runs, aligned_runs>) raise(end - 1, Isa::largest_lane(so_far));
  }

private:
  FEWBITS_INLINE void raise(std::size_t index, std::uint32_t bits) const noexcept {
    const std::size_t at = runs.run_of(index);
    store(largest, at, larger(load<std::uint32_t>(largest, at), bits));
  }

  template <class Isa>
  FEWBITS_INLINE void take(const words<Isa>& x, std::size_t index,
                           words<Isa>& so_far) const noexcept {
    words<Isa> bits = x & float_magnitude;
    if (NonFinite == non_finite::skip) bits = if_greater(float_infinity, bits, bits, 0);
    if constexpr (std::is_same_v<Runs, unit_runs>) {
      max(bits, words<Isa>::load(largest + index)).store(largest + index);
    } else {
      static_assert(words<Isa>::size <= aligned_runs::shortest);
      so_far = max(so_far, bits);
      if (runs.starts_at(index + words<Isa>::size)) {
        raise(index, Isa::largest_lane(so_far));
        so_far = 0;
      }
    }
  }
};

template <non_finite NonFinite, class T, class Runs>
static void scan_magnitudes(const T* source, std::size_t count, float* largest,
                            Runs runs) noexcept {
  if constexpr (check_scalable<T>()) {
    run(magnitude_scan<T, NonFinite, Runs>{source, largest, runs}, count);
  }
}

} // namespace detail

/// The largest finite magnitude, or 0 if there is none.
template <class T>
[[nodiscard]] static float max_magnitude(const T* data, std::size_t count) noexcept {
  float largest = 0;
  detail::scan_magnitudes<detail::non_finite::skip>(data, count, &largest, detail::aligned_runs{});
  return largest;
}

/// Raises largest[i] to the magnitude of row[i], if that is finite. Starting from zeros, one call
/// per row finds the largest magnitude of each column.
template <class T>
static void update_max_magnitudes(const T* row, float* largest, std::size_t count) noexcept {
  detail::scan_magnitudes<detail::non_finite::skip>(row, count, largest, detail::unit_runs{});
}

namespace detail {

FEWBITS_ANYWHERE constexpr float scale_between(float largest, float target_largest) noexcept {
  constexpr std::uint32_t least_normal = exponent_step(1);
  if (!(largest > 0) || code_of(largest) >= float_infinity) return 1;
  std::uint32_t bits = code_of(largest / target_largest);
  // At the very top of float's range, a scale that was rounded up would restore to infinity.
  if (code_of(largest) >= float_infinity - 2 || bits == float_infinity) --bits;
  return from_code<float>(larger(bits, least_normal));
}

} // namespace detail

/// The scale that takes the magnitude `largest` to To's largest value. It is always a positive,
/// normal float, and is 1 if `largest` is not positive and finite.
template <class To>
[[nodiscard]] FEWBITS_ANYWHERE constexpr float scale_for(float largest) noexcept {
  constexpr detail::grid values = detail::grid_of<To>();
  return detail::scale_between(largest, values.highest);
}

} // namespace fewbits
