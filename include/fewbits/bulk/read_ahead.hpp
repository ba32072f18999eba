// Asks for memory before a loop reaches it. The processor's own prefetcher stops at each page.
#pragma once

#include "lanes.hpp"

#include <cstddef>

namespace fewbits::detail {

inline constexpr std::size_t cache_line = 64;

FEWBITS_INLINE void prefetch([[maybe_unused]] const void* address) noexcept {
#if defined(__GNUC__)
  __builtin_prefetch(address);
#endif
}

/// Only as far as the second-level cache, for what would crowd the first.
FEWBITS_INLINE void prefetch_far([[maybe_unused]] const void* address) noexcept {
#if defined(__GNUC__)
  __builtin_prefetch(address, 0, 2);
#endif
}

/// An array that may be in the cache already is better off without prefetching.
FEWBITS_INLINE bool may_be_cached(std::size_t count) noexcept {
  return count < std::size_t{1} << 18;
}

class read_ahead {
public:
  FEWBITS_INLINE explicit read_ahead(std::size_t count) noexcept
      : end_(may_be_cached(count) ? 0 : count - 2 * distance) {}

  FEWBITS_INLINE bool applies_at(std::size_t index) const noexcept { return index < end_; }

  /// Asks for one step's worth of elements, some way after `index`.
  template <class Isa>
  FEWBITS_INLINE static void fetch(const void* array, int element_bytes,
                                   std::size_t index) noexcept {
    const auto size = static_cast<std::size_t>(element_bytes);
    FEWBITS_UNROLL
    for (std::size_t byte = 0; byte < Isa::step * size; byte += cache_line) {
      prefetch(static_cast<const char*>(array) + index * size + byte + distance);
    }
  }

private:
  static constexpr std::size_t distance = 2048; ///< In bytes.

  std::size_t end_;
};

} // namespace fewbits::detail
