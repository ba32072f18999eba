// Access to array elements by their bits.
#pragma once

#include "../types/basic_float.hpp"

#include <cstddef>
#include <type_traits>

namespace fewbits::detail {

/// Stops the compiler from reordering a conversion in place around accesses of either type.
template <class Bits>
struct FEWBITS_MAY_ALIAS aliasing {
  Bits bits;
};

template <class Bits>
FEWBITS_INLINE Bits load(const void* array, std::size_t index) noexcept {
  return static_cast<const aliasing<Bits>*>(array)[index].bits;
}

template <class Bits>
FEWBITS_INLINE void store(void* array, std::size_t index, Bits bits) noexcept {
  static_cast<aliasing<Bits>*>(array)[index].bits = bits;
}

FEWBITS_INLINE void copy_bytes(const void* source, void* target, std::size_t count) noexcept {
#if defined(__GNUC__)
  __builtin_memcpy(target, source, count);
#else
  for (std::size_t i = 0; i != count; ++i) store(target, i, load<std::uint8_t>(source, i));
#endif
}

template <class Word>
FEWBITS_INLINE Word load_code(const void* array, std::size_t index, const layout& f) noexcept {
  if (f.bytes == 1) return load<std::uint8_t>(array, index);
  if (f.bytes == 2) return load<std::uint16_t>(array, index);
  if (f.bytes == 4) return load<std::uint32_t>(array, index);
  return load<Word>(array, index);
}

template <class Word>
FEWBITS_INLINE void store_code(void* array, std::size_t index, const layout& f,
                               Word code) noexcept {
  if (f.bytes == 1) return store(array, index, static_cast<std::uint8_t>(code));
  if (f.bytes == 2) return store(array, index, static_cast<std::uint16_t>(code));
  if (f.bytes == 4) return store(array, index, static_cast<std::uint32_t>(code));
  store(array, index, code);
}

template <class... Elements>
constexpr bool check_elements() noexcept {
  static_assert(!(std::is_integral_v<Elements> || ...),
                "fewbits: integer elements are ambiguous; for bit patterns, call the form of "
                "convert that takes void pointers and a dtype for each");
  static_assert(((is_float<Elements> || std::is_integral_v<Elements>) && ...),
                "fewbits: elements must be a basic_float, float or double, and a target not const");
  return (is_float<Elements> && ...);
}

} // namespace fewbits::detail
