// Reads a step of elements as floats, for a product.
//
// A product cares less than a conversion does: any NaN will do, and a constant factor can wait for
// the end of the sum. That allows shorter ways for the commonest formats.
#pragma once

#include "../scaled/elements.hpp"
#include "../types/aliases.hpp"

#include <cstdint>
#include <type_traits>

namespace fewbits::detail {

/// What the values that `decode` gives are still to be multiplied by.
template <class Ops, class T>
inline constexpr float unit_of =
    std::is_same_v<T, float8_e4m3fn> && Ops::isa::has_float16 ? 256 : 1;

template <class Ops, class T>
FEWBITS_INLINE floats<typename Ops::isa> decode(const T* source) noexcept {
  using Isa = typename Ops::isa;
  if constexpr (unit_of<Ops, T> != 1) {
    // Sign-extended and shifted, the code is | s | s eeee | mmm0000000 |. With the second s
    // cleared, that is the value / 256 as a float16; with it set and eeee.mmm all ones, it is a
    // NaN. Adding 1 to mmm flips that bit in just this case, so the sum tells what to flip it by.
    const shorts<Isa> code = Ops::signed_bytes(source) << 7;
    return Isa::from_float16(code ^ ((code + 0x80) & 0x4000));
  } else if constexpr (std::is_same_v<T, float8_e8m0fnu>) {
    // As a bfloat16, the least code and the NaN each need the top bit of the mantissa.
    const shorts<Isa> code = Isa::load_bytes(source);
    return Isa::as_high_halves(if_equal(code, 0xff, 0x7fc0, max(code << 7, 0x40)));
  } else if constexpr (is_integer<T> || std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>) {
    return Ops::values(source);
  } else {
    return read_values<Isa>(source, 0);
  }
}

} // namespace fewbits::detail
