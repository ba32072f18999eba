// Checks of what the manual asks of a caller. With NDEBUG they are not compiled.
#pragma once

#include "config.hpp"

#include <cstddef>
#include <cstdint>

/// Stops the program unless the condition holds. `cause` is a string literal.
#if defined(NDEBUG)
#define FEWBITS_REQUIRE(condition, cause) static_cast<void>(sizeof(!(condition)))
#elif FEWBITS_IS_MICROCONTROLLER
#define FEWBITS_REQUIRE(condition, cause)                                                          \
  ((condition) ? void() : ::fewbits::detail::stop("fewbits: " cause))
#else
#include <cassert>
#define FEWBITS_REQUIRE(condition, cause) assert((condition) && "fewbits: " cause)
#endif

namespace fewbits::detail {

#if FEWBITS_IS_MICROCONTROLLER
/// There is nowhere to print, and `assert` would bring in a heap. A debugger shows the cause.
[[noreturn, gnu::noinline]] inline void stop(const char* cause) noexcept {
  __asm__ volatile("" : : "r"(cause));
  __builtin_trap();
}
#endif

/// The addresses from `begin` up to `end`.
struct address_range {
  std::uintptr_t begin, end;

  FEWBITS_INLINE bool is_missing() const noexcept { return begin == 0 && end != 0; }
};

template <class T>
FEWBITS_INLINE address_range addresses_of(const T* array, std::size_t count) noexcept {
  const auto begin = reinterpret_cast<std::uintptr_t>(array);
  return {begin, begin + count * sizeof(T)};
}

FEWBITS_INLINE bool overlap(address_range a, address_range b) noexcept {
  return larger(a.begin, b.begin) < smaller(a.end, b.end);
}

} // namespace fewbits::detail
