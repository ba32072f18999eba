// Conversion of arrays, into another buffer or in place.
#pragma once

#include "conversion.hpp"

#include <cstddef>

namespace fewbits {

/// Sets target[i] to `cast<To, S, R>(source[i])`, bit for bit. The buffers must not overlap.
template <saturation S = saturation::none, rounding R = rounding::nearest_even, class From,
          class To>
static void convert(const From* source, To* target, std::size_t count) noexcept {
  if constexpr (detail::check_elements<From, To>()) {
    detail::convert_typed<From, To, S, R>(source, target, count);
  }
}

/// Converts to a type that is no larger, within the same buffer, and returns the buffer's start.
/// The source values are gone. The buffer may be refilled as From after the result has been read.
template <class To, saturation S = saturation::none, rounding R = rounding::nearest_even,
          class From>
[[nodiscard]] static To* convert_in_place(From* data, std::size_t count) noexcept {
  static_assert(sizeof(To) <= sizeof(From),
                "fewbits: the result would outgrow the buffer; call widen_in_place");
  if constexpr (detail::check_elements<From, To>()) {
    detail::convert_typed<From, To, S, R>(data, data, count);
  }
  return reinterpret_cast<To*>(data);
}

/// Converts the `count` values of From at the start of a buffer to a larger type, within that
/// buffer, which must be aligned for To. Returns null, and changes nothing, if `capacity_bytes`
/// cannot hold the result.
template <class To, class From, saturation S = saturation::none,
          rounding R = rounding::nearest_even>
[[nodiscard]] static To* widen_in_place(void* buffer, std::size_t capacity_bytes,
                                        std::size_t count) noexcept {
  static_assert(sizeof(To) > sizeof(From), "fewbits: To is not larger; call convert_in_place");
  if (count > capacity_bytes / sizeof(To)) return nullptr;
  auto* const source = static_cast<From*>(buffer);
  auto* const target = static_cast<To*>(buffer);

  // Work from the back, each time on the elements whose results lie beyond what is still unread.
  constexpr std::size_t growth = sizeof(To) / sizeof(From);
  while (count != 0) {
    const std::size_t first = count == 1 ? 0 : (count + growth - 1) / growth;
    fewbits::convert<S, R>(source + first, target + first, count - first);
    count = first;
  }
  return target;
}

} // namespace fewbits
