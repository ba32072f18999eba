// Arrays cut into runs of consecutive elements, each run with one scale.
#pragma once

#include "../bulk/elements.hpp"

#include <cstddef>
#include <limits>

namespace fewbits::detail {

/// Runs of 2^shift elements. None is shorter than a vector of floats, so none ends inside one.
struct aligned_runs {
  static constexpr std::size_t shortest = 16;
  static constexpr int endless = std::numeric_limits<std::size_t>::digits - 1;

  int shift = endless;

  FEWBITS_INLINE bool is_single() const noexcept { return shift == endless; }
  FEWBITS_INLINE std::size_t run_of(std::size_t index) const noexcept { return index >> shift; }
  FEWBITS_INLINE bool starts_at(std::size_t index) const noexcept {
    return run_of(index) << shift == index;
  }
};

/// Runs of one element.
struct unit_runs {
  FEWBITS_INLINE static bool is_single() noexcept { return false; }
  FEWBITS_INLINE static std::size_t run_of(std::size_t index) noexcept { return index; }
};

/// Cuts `count` elements, in runs of `length`, into pieces that one kernel call can do, and calls
/// visit(first_element, element_count, first_run, runs) for each.
template <class Visit>
static void for_each_piece(std::size_t count, std::size_t length, Visit visit) noexcept {
  if (length == 1) return visit(std::size_t{0}, count, std::size_t{0}, unit_runs{});
  if (length >= aligned_runs::shortest && (length & (length - 1)) == 0) {
    const aligned_runs runs{63 - leading_zeros(std::uint64_t{length})};
    return visit(std::size_t{0}, count, std::size_t{0}, runs);
  }
  for (std::size_t first = 0, index = 0; first < count; ++index) {
    const std::size_t size = smaller(length, count - first);
    visit(first, size, index, aligned_runs{});
    first += size;
  }
}

static constexpr std::size_t run_count(std::size_t count, std::size_t length) noexcept {
  return count / length + (count % length != 0 ? 1 : 0);
}

template <class... Elements>
constexpr bool check_scalable() noexcept {
  static_assert(((sizeof(Elements) <= 4) && ...),
                "fewbits: scaling is done in float; convert doubles to float first");
  return check_elements<Elements...>();
}

} // namespace fewbits::detail
