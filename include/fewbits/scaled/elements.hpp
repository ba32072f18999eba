// The elements of a scaled tensor: any float format, or integers of 8 or 4 bits.
#pragma once

#include "../bulk/lanes.hpp"
#include "../bulk/widen.hpp"
#include "../types/basic_float.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// One 4-bit integer, in the low bits of a byte.
enum class int4_code : std::uint8_t {};

/// Integers that count up from the lowest, as files hold them: 8 or 128 stands for 0.
enum class biased_int4 : std::uint8_t {};
enum class biased_int8 : std::uint8_t {};

template <class T>
inline constexpr int integer_bits = 0;
template <>
inline constexpr int integer_bits<std::int8_t> = 8;
template <>
inline constexpr int integer_bits<int4_code> = 4;
template <>
inline constexpr int integer_bits<biased_int8> = 8;
template <>
inline constexpr int integer_bits<biased_int4> = 4;

/// What an integer's code has added to its value.
template <class T>
inline constexpr int bias_of = 0;
template <>
inline constexpr int bias_of<biased_int8> = 128;
template <>
inline constexpr int bias_of<biased_int4> = 8;

template <class T>
inline constexpr bool is_integer = integer_bits<T> != 0;

/// The values that an element can have. Integers are like a float format's subnormals: evenly
/// spaced, with no exponent to move them.
struct grid {
  bool is_integer;
  int mantissa_bits;
  int min_exponent;
  float highest;
  float lowest; ///< -highest, except for int4 or around a zero point.
};

FEWBITS_ANYWHERE constexpr grid grid_of(const layout& f) noexcept {
  const auto highest = from_code<float>(transcode(std::uint32_t(f.max_code), f, binary32(), {}));
  return {false, f.mantissa_bits, f.min_exponent, highest, -highest};
}

FEWBITS_ANYWHERE constexpr grid integer_grid(int bits) noexcept {
  return bits == 4 ? grid{true, 3, 3, 7, -8} : grid{true, 7, 7, 127, -127};
}

template <class T>
FEWBITS_ANYWHERE constexpr grid grid_of() noexcept {
  if constexpr (is_integer<T>) {
    return integer_grid(integer_bits<T>);
  } else {
    return grid_of(layout_of<T>());
  }
}

template <class T>
FEWBITS_ANYWHERE constexpr float value_of(T x) noexcept {
  if constexpr (bias_of<T> != 0) {
    return static_cast<float>(static_cast<int>(x) - bias_of<T>);
  } else if constexpr (integer_bits<T> == 4) {
    return static_cast<float>((static_cast<int>(x) ^ 8) - 8);
  } else if constexpr (is_integer<T>) {
    return x;
  } else {
    return cast_value<float>(x);
  }
}

template <>
struct value_table<int4_code> {
  float of[16] = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
};

template <>
struct value_table<biased_int4> {
  float of[16] = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
};

/// `value_of` for one step of codes, each in the low bits of a short.
template <class T, class Isa>
FEWBITS_INLINE floats<Isa> values_of_codes(const shorts<Isa>& code) noexcept {
  if constexpr (is_integer<T>) {
    // At the top of a word, the element's sign bit is the word's.
    constexpr int bits = integer_bits<T>;
    const floats<Isa> x = Isa::as_high_halves((code ^ bias_of<T>) << (16 - bits));
    const words<Isa> unit = power_of_two<Isa>(bits - 32);
    return {Isa::multiply(Isa::int_to_float(x.first), unit),
            Isa::multiply(Isa::int_to_float(x.second), unit)};
  } else {
    constexpr layout from = layout_of<T>();
    return widen_codes<Isa, reader_for(from)>(code, from);
  }
}

/// The same for one step of elements, from `index` on.
template <class Isa, class T>
FEWBITS_INLINE floats<Isa> read_values(const T* source, std::size_t index) noexcept {
  if constexpr (is_integer<T>) {
    return values_of_codes<T>(Isa::load_bytes(source + index));
  } else {
    constexpr layout from = layout_of<T>();
    return read<Isa, reader_for(from)>(source, index, from);
  }
}

/// The magnitude of the grid's last value on the side of `x`.
template <class Isa>
FEWBITS_INLINE words<Isa> end_of_grid(const words<Isa>& x, const grid& values) noexcept {
  const words<Isa> highest = code_of(values.highest);
  if (values.lowest == -values.highest) return highest;
  return if_equal(x & float_sign, 0, highest, code_of(values.lowest) & float_magnitude);
}

/// The codes of the nearest integers, with ties to even, and 0 for NaN.
template <class To, class Isa>
FEWBITS_INLINE words<Isa> round_to_integer(const words<Isa>& x) noexcept {
  constexpr grid values = grid_of<To>();
  const words<Isa> magnitude = x & float_magnitude;
  const words<Isa> bounded = min(magnitude, end_of_grid(x, values)) | (x & float_sign);
  // Near 1.5 * 2^23 a float's last bit is worth 1, so the sum ends in the two's complement.
  const words<Isa> sum = Isa::subtract(bounded, words<Isa>(code_of(-0x1.8p23F)));
  return if_greater(magnitude, float_infinity, 0, sum & ((1U << integer_bits<To>)-1));
}

} // namespace fewbits::detail
