// Vector arithmetic that reads any format as float, exactly.
#pragma once

#include "../types/transcode.hpp"
#include "lanes.hpp"

namespace fewbits::detail {

inline constexpr std::uint32_t float_sign = 0x8000'0000;
inline constexpr std::uint32_t float_magnitude = 0x7fff'ffff;
inline constexpr std::uint32_t float_infinity = 0x7f80'0000;
inline constexpr std::uint32_t float_nan = 0x7fc0'0000;

/// Adding this to a float's bits multiplies it by 2^exponent.
FEWBITS_ANYWHERE constexpr std::uint32_t exponent_step(int exponent) noexcept {
  return static_cast<std::uint32_t>(exponent) << 23;
}

template <class Isa>
FEWBITS_INLINE words<Isa> power_of_two(int exponent) noexcept {
  return exponent_step(127 + exponent);
}

/// The ways to read a format, fastest first.
enum class reader {
  floats,       ///< float itself.
  float_prefix, ///< bfloat16: a shift.
  via_float16,  ///< float16, and a small format moved into its bits: the CPU's conversion.
  general,
};

static constexpr reader reader_for(const layout& from) noexcept {
  if (from.bytes == 4) return reader::floats;
  if (is_prefix_of(from, binary32())) return reader::float_prefix;
  // The bias bounds keep the factor that corrects it, and every product, a normal float.
  const bool fits = from.bytes == 1 && from.has_zero && from.exponent_bits <= 5 &&
                    from.bias >= -64 && from.bias <= 64;
  return fits || is_prefix_of(from, binary16()) ? reader::via_float16 : reader::general;
}

/// Puts a small format's fields in float16's, which handles its subnormals, and then corrects
/// the bias with a multiplication by a power of two. That is exact, in any rounding mode.
template <class Isa>
FEWBITS_INLINE floats<Isa> widen_via_float16(const shorts<Isa>& code, const layout& from) noexcept {
  constexpr layout half = binary16();
  const shorts<Isa> sign_on_top = code << (16 - from.width);
  if (is_prefix_of(from, half)) return Isa::from_float16(sign_on_top);

  const shorts<Isa> magnitude = code & from.magnitude_mask;
  shorts<Isa> bits = magnitude << (half.mantissa_bits - from.mantissa_bits);
  int exponent = half.bias - from.bias;
  if (from.exponent_bits == 5 && !from.has_infinity) {
    // The top exponent holds numbers here but not in float16, so halve every value.
    bits = max(floored_difference(bits, half.implicit_bit), bits >> 1);
    ++exponent;
  }

  if (from.has_infinity) {
    bits = if_greater(magnitude, from.max_code, bits | half.infinity_code, bits);
  }
  if (from.kind == encoding::fn) bits = if_equal(magnitude, from.nan_code, half.nan_code, bits);
  bits = bits | (sign_on_top & half.sign_bit);
  if (from.kind == encoding::fnuz) bits = if_equal(bits, half.sign_bit, half.nan_code, bits);

  const floats<Isa> x = Isa::from_float16(bits);
  const words<Isa> factor = power_of_two<Isa>(exponent);
  return {Isa::multiply(x.first, factor), Isa::multiply(x.second, factor)};
}

/// For the same formats, with no float16 instruction: an integer significand times a signed power
/// of two, both worked out in 16-bit lanes. An infinity or a NaN takes the power's place.
template <class Isa>
FEWBITS_INLINE floats<Isa> widen_by_multiplying(const shorts<Isa>& code,
                                                const layout& from) noexcept {
  constexpr layout high = brain16();
  const shorts<Isa> magnitude = code & from.magnitude_mask;
  const shorts<Isa> binade = floored_difference(magnitude >> from.mantissa_bits, 1);
  const floats<Isa> integers = Isa::as_high_halves(magnitude - (binade << from.mantissa_bits));
  // The significands sit 16 bits up, which the exponent makes up for.
  const auto least = static_cast<unsigned>(high.bias + from.min_exponent - from.mantissa_bits - 16);
  shorts<Isa> power = ((binade + least) << 7) | ((code << (16 - from.width)) & high.sign_bit);

  shorts<Isa> payload = 0; // Aligned to the top.
  if (from.has_infinity) {
    payload = floored_difference(magnitude, from.infinity_code) << (16 - from.mantissa_bits);
    power = power | if_greater(magnitude, from.max_code, high.infinity_code, 0);
  }
  if (from.kind == encoding::fn) {
    power = power | if_equal(magnitude, from.nan_code, high.nan_code, 0);
  }
  if (from.kind == encoding::fnuz) {
    power =
        if_equal(code & (from.sign_bit | from.magnitude_mask), from.nan_code, high.nan_code, power);
  }

  const floats<Isa> powers = Isa::from_halves(payload << 7, power | (payload >> 9));
  return {Isa::multiply(Isa::int_to_float(integers.first), powers.first),
          Isa::multiply(Isa::int_to_float(integers.second), powers.second)};
}

/// Widens codes that sit in the high halves of words.
template <class Isa>
FEWBITS_INLINE words<Isa> widen(const words<Isa>& high_code, const layout& from) noexcept {
  const words<Isa> magnitude = (high_code >> 16) & from.magnitude_mask;
  const words<Isa> aligned = magnitude << (23 - from.mantissa_bits);
  words<Isa> bits = aligned + exponent_step(127 - from.bias);

  if (from.has_zero) {
    // A subnormal is an integer times 2^unit, and converting an integer normalises it.
    const int unit = from.min_exponent - from.mantissa_bits;
    const words<Isa> subnormal = Isa::int_to_float(magnitude) + exponent_step(unit);
    bits = if_greater(from.implicit_bit, magnitude, subnormal, bits);
    // That leaves zero, and any value that is a subnormal even as a float.
    if (unit >= -126) {
      bits = if_equal(magnitude, 0, 0, bits);
    } else {
      bits = if_greater(1U << (-126 - unit), magnitude, magnitude << (unit + 149), bits);
    }
  } else {
    bits = max(bits, 1U << 22); // 2^-127 is a subnormal float.
  }

  if (from.has_infinity) {
    bits = if_equal(magnitude, from.infinity_code, float_infinity, bits);
    bits = if_greater(magnitude, from.infinity_code, aligned | float_nan, bits);
  } else if (from.has_nan && from.kind != encoding::fnuz) {
    bits = if_equal(magnitude, from.nan_code, float_nan, bits);
  }
  if (from.has_zero) bits = bits | ((high_code << (16 - from.width)) & float_sign);
  if (from.kind == encoding::fnuz) bits = if_equal(bits, float_sign, float_nan, bits);
  return bits;
}

/// Widens one step of codes, each in the low bits of a short.
template <class Isa, reader Reader>
FEWBITS_INLINE floats<Isa> widen_codes(const shorts<Isa>& code, const layout& from) noexcept {
  if constexpr (Reader == reader::float_prefix) {
    return Isa::as_high_halves(code << (16 - from.width));
  } else if constexpr (Reader == reader::via_float16 && Isa::has_float16) {
    return widen_via_float16(code, from);
  } else {
    if constexpr (Reader == reader::via_float16) {
      if constexpr (Isa::multiplies_nan_intact) return widen_by_multiplying(code, from);
    }
    const floats<Isa> x = Isa::as_high_halves(code);
    return {widen(x.first, from), widen(x.second, from)};
  }
}

/// Reads one step of elements, from `index` on.
template <class Isa, reader Reader>
FEWBITS_INLINE floats<Isa> read(const void* source, std::size_t index,
                                const layout& from) noexcept {
  if constexpr (Reader == reader::floats) {
    const auto* values = static_cast<const std::uint32_t*>(source) + index;
    return {words<Isa>::load(values), words<Isa>::load(values + words<Isa>::size)};
  } else {
    return widen_codes<Isa, Reader>(
        from.bytes == 1 ? Isa::load_bytes(static_cast<const std::uint8_t*>(source) + index)
                        : shorts<Isa>::load(static_cast<const std::uint16_t*>(source) + index),
        from);
  }
}

} // namespace fewbits::detail
