// How a floating-point format is described, and what follows from the description.
#pragma once

#include "config.hpp"

#include <cstdint>
#include <type_traits>

namespace fewbits {

/// How a format spells NaN, infinity and zero.
enum class encoding {
  ieee,          ///< The top exponent is infinity or NaN, as in IEEE 754.
  fn,            ///< No infinity. The magnitude of all ones is NaN.
  fnuz,          ///< No infinity and no -0. The code of -0 is NaN.
  finite,        ///< No infinity and no NaN.
  exponent_only, ///< Powers of two, with no sign, zero or infinity. All ones is NaN.
};

namespace detail {

/// The masks, limits and special codes of a format. A "code" is a bit pattern; those below have
/// the sign bit clear, except the NaN of an FNUZ format.
struct layout {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  encoding kind;

  int width = 0; ///< Bits in use, the lowest of the storage.
  int bytes = 0;
  int min_exponent = 0; ///< Of the least normal value.
  int max_exponent = 0; ///< Of the largest finite value.
  bool has_infinity = false;
  bool has_nan = false;
  bool has_zero = false;
  std::uint64_t sign_bit = 0; ///< Zero if there is none.
  std::uint64_t magnitude_mask = 0;
  std::uint64_t implicit_bit = 0; ///< One above the mantissa field.
  std::uint64_t max_code = 0;
  /// Infinity; failing that NaN; failing that the largest value. It follows `max_code` directly
  /// or equals it, so that clamping a code to it handles overflow.
  std::uint64_t infinity_code = 0;
  std::uint64_t nan_code = 0; ///< The quiet NaN; failing that the largest value.

  FEWBITS_ANYWHERE constexpr layout(int exponent, int mantissa, int exponent_bias,
                                    encoding specials) noexcept
      : exponent_bits(exponent), mantissa_bits(mantissa), bias(exponent_bias), kind(specials) {
    has_infinity = kind == encoding::ieee;
    has_nan = kind != encoding::finite;
    has_zero = kind != encoding::exponent_only;
    width = exponent_bits + mantissa_bits + (has_zero ? 1 : 0);
    bytes = (width + 7) / 8;

    magnitude_mask = (std::uint64_t{1} << (exponent_bits + mantissa_bits)) - 1;
    sign_bit = has_zero ? magnitude_mask + 1 : 0;
    implicit_bit = std::uint64_t{1} << mantissa_bits;

    max_code = magnitude_mask;
    if (kind == encoding::ieee) max_code -= implicit_bit;
    if (kind == encoding::fn || kind == encoding::exponent_only) max_code -= 1;
    infinity_code = max_code + (has_nan ? 1 : 0);
    nan_code = infinity_code + (has_infinity ? implicit_bit / 2 : 0);

    min_exponent = (has_zero ? 1 : 0) - bias;
    max_exponent = static_cast<int>(max_code >> mantissa_bits) - bias;
  }

  FEWBITS_ANYWHERE friend constexpr bool operator==(const layout& a, const layout& b) noexcept {
    return a.exponent_bits == b.exponent_bits && a.mantissa_bits == b.mantissa_bits &&
           a.bias == b.bias && a.kind == b.kind;
  }
};

FEWBITS_ANYWHERE constexpr layout binary16() noexcept { return {5, 10, 15, encoding::ieee}; }
FEWBITS_ANYWHERE constexpr layout brain16() noexcept { return {8, 7, 127, encoding::ieee}; }
FEWBITS_ANYWHERE constexpr layout binary32() noexcept { return {8, 23, 127, encoding::ieee}; }
FEWBITS_ANYWHERE constexpr layout binary64() noexcept { return {11, 52, 1023, encoding::ieee}; }

} // namespace detail

/// Describes a format for `basic_float`. A normal value is 1.mantissa * 2^(exponent - Bias).
/// The format has at most 16 bits, and float holds each of its values.
///
///     using float8_e2m5 = basic_float<float_format<2, 5, 1, encoding::fn>>;
template <int ExponentBits, int MantissaBits, int Bias, encoding Encoding = encoding::ieee>
struct float_format {
  static constexpr int exponent_bits = ExponentBits;
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr int bias = Bias;
  static constexpr encoding kind = Encoding;
};

template <class Format>
class FEWBITS_MAY_ALIAS basic_float;

namespace detail {

template <class T>
inline constexpr bool is_basic_float = false;
template <class Format>
inline constexpr bool is_basic_float<basic_float<Format>> = true;

/// The format of each type that conversions accept; void for any other.
template <class T>
struct format_of {
  using type = void;
};
template <class Format>
struct format_of<basic_float<Format>> {
  using type = Format;
};
template <>
struct format_of<float> {
  using type = float_format<8, 23, 127>;
};
template <>
struct format_of<double> {
  using type = float_format<11, 52, 1023>;
};
#if FEWBITS_HAS_NATIVE_FLOAT16
__extension__ using native_float16 = _Float16;
template <>
struct format_of<native_float16> {
  using type = float_format<5, 10, 15>;
};
#endif
#if FEWBITS_HAS_ARM_FP16
template <>
struct format_of<__fp16> {
  using type = float_format<5, 10, 15>;
};
#endif
#if FEWBITS_HAS_NATIVE_BFLOAT16
template <>
struct format_of<__bf16> {
  using type = float_format<8, 7, 127>;
};
#endif

template <class T>
inline constexpr bool is_float = !std::is_void_v<typename format_of<T>::type>;

template <class T>
FEWBITS_ANYWHERE constexpr layout layout_of() noexcept {
  using format = typename format_of<T>::type;
  return {format::exponent_bits, format::mantissa_bits, format::bias, format::kind};
}

template <int Bytes>
using unsigned_of =
    std::conditional_t<Bytes <= 2, std::conditional_t<Bytes == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>;

/// Rejects a description that the library cannot honour.
template <class Format>
constexpr bool check_format() noexcept {
  constexpr layout f = layout_of<basic_float<Format>>();
  static_assert(f.exponent_bits >= 1 && f.mantissa_bits >= 0 && f.width <= 16,
                "fewbits: give a format at least 1 exponent bit and at most 16 bits in all");
  static_assert(!f.has_infinity || f.mantissa_bits >= 1,
                "fewbits: encoding::ieee needs a mantissa bit to spell NaN; use encoding::fn");
  static_assert(f.has_zero || f.mantissa_bits == 0,
                "fewbits: encoding::exponent_only has no mantissa; give it 0 mantissa bits");
  static_assert(f.max_exponent >= f.min_exponent,
                "fewbits: this format has no normal values; give it another exponent bit");
  static_assert(f.bias <= 127 && f.max_exponent <= 127,
                "fewbits: a format's range must lie within float's; change the bias or use fewer "
                "exponent bits");
  return true;
}

} // namespace detail
} // namespace fewbits
