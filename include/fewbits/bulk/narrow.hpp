// Vector code that writes floats in any format, by the fastest route that is exact for it.
#pragma once

#include "lanes.hpp"
#include "round.hpp"
#include "round_by_adding.hpp"
#include "widen.hpp"

namespace fewbits::detail {

/// The ways to write a format.
enum class writer {
  floats,    ///< float itself.
  bfloat16,  ///< To nearest even, on the two halves of each float.
  float16,   ///< To nearest even, with the instruction set's own conversion.
  via_short, ///< A byte format, rounded in 16-bit lanes: twice as many at a time.
  general,
  exponent,
};

static constexpr writer writer_for(const layout& to, const policy& how) noexcept {
  if (to.bytes == 4) return writer::floats;
  if (!to.has_zero) return writer::exponent;
  if (to == brain16() && how.is_nearest_even()) return writer::bfloat16;
  if (to == binary16() && how.is_nearest_even()) return writer::float16;
  const bool fits = to.bytes == 1 && to.mantissa_bits <= 5 && !how.stochastic;
  return fits ? writer::via_short : writer::general;
}

/// Whether reading `from` as float makes each NaN quiet. Only float's prefixes are read as they
/// are.
FEWBITS_INLINE constexpr bool reads_as_quiet(const layout& from) noexcept {
  return from.bias <= 64;
}

/// Whether each value of `from`, read as a float, has only zeros in its low half, and is a quiet
/// NaN if it is one. Then the high half is the value as a bfloat16.
FEWBITS_INLINE constexpr bool fits_high_half(const layout& from) noexcept {
  return from.mantissa_bits <= 7 && reads_as_quiet(from);
}

/// Whether `narrow` can take `from` as it is, with no detour through float.
static constexpr bool narrows_directly(const layout& from, const layout& to,
                                       const policy& how) noexcept {
  return (from == binary16() || from == brain16()) && writer_for(to, how) == writer::via_short &&
         to.bias <= from.bias + 1 && to.max_exponent <= from.max_exponent;
}

/// Rounds to bfloat16 "to odd": the last bit is set if anything was cut off. With two bits to
/// spare, the result is on the same side of every code and tie of the target as the float was.
template <class Isa>
FEWBITS_INLINE shorts<Isa> sticky_high_half(const word_halves<Isa>& x) noexcept {
  return x.high | min(x.low, 1);
}

template <class V>
FEWBITS_INLINE V narrow_to_float(const V& x, saturation overflow) noexcept {
  if (overflow != saturation::finite) return x;
  return if_equal(x & float_magnitude, float_infinity, x - 1, x);
}

template <class Isa>
FEWBITS_INLINE shorts<Isa> narrow_to_bfloat16(const floats<Isa>& values, const layout& from,
                                              saturation overflow) noexcept {
  constexpr layout to = brain16();
  const word_halves<Isa> x = Isa::halves(values);
  shorts<Isa> code = x.high;
  // The low half's top bit says "a half or more". Taking 1 off first keeps an even tie down.
  if (!fits_high_half(from)) code = code + (floored_difference(x.low, ~x.high & 1) >> 15);

  if (overflow == saturation::finite) {
    code = if_equal(code & to.magnitude_mask, to.infinity_code, code - 1, code);
  }
  if (overflow == saturation::keep_inf && from.max_exponent == to.max_exponent) {
    code = if_equal(x.high & to.magnitude_mask, to.max_code, x.high, code);
  }
  if (fits_high_half(from)) return code;
  if (reads_as_quiet(from)) {
    return if_greater(x.high & to.magnitude_mask, to.infinity_code, x.high, code);
  }
  constexpr std::uint64_t quiet_bit = to.nan_code - to.infinity_code;
  return if_greater(sticky_high_half(x) & to.magnitude_mask, to.infinity_code, x.high | quiet_bit,
                    code);
}

/// Limits the magnitude of finite floats. The offset wraps infinity and NaN around to zero.
template <class V>
FEWBITS_INLINE V clamp_finite(const V& x, std::uint32_t largest) noexcept {
  constexpr std::uint32_t offset = 0 - float_infinity;
  return x - floored_difference((x & float_magnitude) + offset, largest + offset);
}

template <class Isa>
FEWBITS_INLINE shorts<Isa> narrow_to_float16(const floats<Isa>& x, saturation overflow) noexcept {
  constexpr layout to = binary16();
  if (overflow == saturation::keep_inf) {
    constexpr std::uint32_t largest = 0x477f'e000; // 65504
    return Isa::to_float16({clamp_finite(x.first, largest), clamp_finite(x.second, largest)});
  }
  const shorts<Isa> code = Isa::to_float16(x);
  if (overflow == saturation::none) return code;
  return code + if_equal(code & to.magnitude_mask, to.infinity_code, 0xffff, 0);
}

/// The codes are in the order of `halves`.
template <class Isa, writer Writer>
FEWBITS_INLINE shorts<Isa> narrow_floats(const floats<Isa>& x, const layout& from, const layout& to,
                                         const policy& how, const floats<Isa>& random) noexcept {
  if constexpr (Writer == writer::bfloat16) {
    return narrow_to_bfloat16(x, from, how.overflow);
  } else if constexpr (Writer == writer::via_short) {
    if constexpr (Isa::has_fixed_rounding) {
      if (rounds_by_adding(to, how)) return narrow_by_adding(x, to, how);
    }
    const word_halves<Isa> parts = Isa::halves(x);
    return narrow(fits_high_half(from) ? parts.high : sticky_high_half(parts), brain16(), to, how);
  } else if constexpr (Writer == writer::exponent) {
    const floats<Isa> codes{narrow_to_exponent(x.first, to, how, random.first),
                            narrow_to_exponent(x.second, to, how, random.second)};
    return Isa::halves(codes).low;
  } else {
    const floats<Isa> codes{narrow(x.first, binary32(), to, how, random.first),
                            narrow(x.second, binary32(), to, how, random.second)};
    return Isa::halves(codes).low;
  }
}

/// Writes one step of elements, from `index` on. `x` holds values of the format `from`.
template <class Isa, writer Writer>
FEWBITS_INLINE void write(void* target, std::size_t index, const floats<Isa>& x, const layout& from,
                          const layout& to, const policy& how,
                          const floats<Isa>& random = {0, 0}) noexcept {
  if constexpr (Writer == writer::floats) {
    auto* values = static_cast<std::uint32_t*>(target) + index;
    narrow_to_float(x.first, how.overflow).store(values);
    narrow_to_float(x.second, how.overflow).store(values + words<Isa>::size);
  } else if constexpr (Writer == writer::float16) {
    narrow_to_float16(x, how.overflow).store(static_cast<std::uint16_t*>(target) + index);
  } else {
    const shorts<Isa> code = narrow_floats<Isa, Writer>(x, from, to, how, random);
    if (to.bytes == 1) Isa::store_bytes_in_order(static_cast<std::uint8_t*>(target) + index, code);
    if (to.bytes == 2) Isa::in_order(code).store(static_cast<std::uint16_t*>(target) + index);
  }
}

} // namespace fewbits::detail
