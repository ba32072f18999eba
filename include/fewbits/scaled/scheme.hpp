// The ways in which a tensor can be held, and the rules that choose its scales.
#pragma once

#include "../bulk/dtype.hpp"

#include <cstddef>

namespace fewbits {

enum class scale_rule {
  standard,    ///< From the largest magnitude. For MX that is the OCP rule, which can clip.
  no_clipping, ///< The least scale under which nothing saturates.
  least_error, ///< The best of a few candidates, the standard one among them, by squared error.
};

/// How the scales are stored. A value is its element times its scale.
enum class scale_format {
  none,
  float32,
  mx,    ///< float8_e8m0fnu.
  nvfp4, ///< float8_e4m3fn, times one float for the tensor.
};

inline constexpr std::size_t mx_block_size = 32;
inline constexpr std::size_t nvfp4_block_size = 16;

/// How a tensor is held, for use at run time. Get one from the static functions.
struct scheme {
  const char* name; ///< "int4", "mxfp8" and so on; failing that, the element's.
  dtype element;    ///< For integers, float32, which holds each of them.
  bool is_integer;  ///< In two's complement.
  int bits;         ///< That an element takes. 4 means two to a byte, the earlier in the low bits.
  scale_format scales;
  std::size_t block; ///< The elements that share a scale, or 0 if the caller chooses.

  /// With no scales, as `convert` writes.
  static constexpr scheme plain(dtype type) noexcept { return of(type, scale_format::none); }

  /// With float scales, as `quantize` writes.
  static constexpr scheme scaled(dtype type) noexcept { return of(type, scale_format::float32); }

  /// -127 to 127, with float scales.
  static constexpr scheme int8() noexcept { return integers("int8", 8); }

  /// -8 to 7, packed, with float scales.
  static constexpr scheme int4() noexcept { return integers("int4", 4); }

  /// As `quantize_mx` writes, with at least a byte for each element.
  static constexpr scheme mx(dtype type) noexcept {
    const int width = detail::layout_of(type).width;
    scheme result = of(type, scale_format::mx);
    if (width == 8 || width == 6) result.name = width == 8 ? "mxfp8" : "mxfp6";
    result.block = mx_block_size;
    return result;
  }

  static constexpr scheme mxfp8() noexcept { return mx(dtype::float8_e4m3fn); }

  static constexpr scheme mxfp4() noexcept {
    return {"mxfp4", dtype::float4_e2m1fn, false, 4, scale_format::mx, mx_block_size};
  }

  static constexpr scheme nvfp4() noexcept {
    return {"nvfp4", dtype::float4_e2m1fn, false, 4, scale_format::nvfp4, nvfp4_block_size};
  }

  /// The bytes that `count` elements take.
  constexpr std::size_t element_bytes(std::size_t count) const noexcept {
    return bits == 4 ? count / 2 + count % 2 : count * static_cast<std::size_t>(bits / 8);
  }

  /// The bytes that `count` scales take.
  constexpr std::size_t scale_bytes(std::size_t count) const noexcept {
    if (scales == scale_format::none) return 0;
    return scales == scale_format::float32 ? count * sizeof(float) : count;
  }

  friend constexpr bool operator==(const scheme& a, const scheme& b) noexcept {
    return a.element == b.element && a.is_integer == b.is_integer && a.bits == b.bits &&
           a.scales == b.scales;
  }
  friend constexpr bool operator!=(const scheme& a, const scheme& b) noexcept { return !(a == b); }

private:
  static constexpr scheme of(dtype type, scale_format format) noexcept {
    return {name_of(type), type, false, 8 * static_cast<int>(size_of(type)), format, 0};
  }
  static constexpr scheme integers(const char* called, int width) noexcept {
    return {called, dtype::float32, true, width, scale_format::float32, 0};
  }
};

} // namespace fewbits
