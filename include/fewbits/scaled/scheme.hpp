// The ways in which a tensor can be held, and the rules that choose its scales.
#pragma once

#include "../bulk/dtype.hpp"
#include "blocks/layouts.hpp"

#include <cstddef>
#include <optional>

namespace fewbits {

enum class scale_rule {
  standard,    ///< From the largest magnitude. For MX that is the OCP rule, which can clip.
  no_clipping, ///< The least scale under which nothing saturates.
  least_error, ///< The best of a few candidates, the standard one among them, by squared error.
};

/// How the scales are stored.
enum class scale_format {
  none,
  float32,
  mx,    ///< float8_e8m0fnu.
  nvfp4, ///< float8_e4m3fn.
  float16,
  bfloat16,
  float64,
};

/// What is taken off a group's elements before they are scaled.
enum class offset_kind {
  none,
  zero_point, ///< An integer like the elements.
};

inline constexpr std::size_t mx_block_size = 32;
inline constexpr std::size_t nvfp4_block_size = 16;

namespace detail {

FEWBITS_HOST_DEVICE constexpr dtype scale_type_of(scale_format format) noexcept {
  switch (format) {
  case scale_format::mx: return dtype::float8_e8m0fnu;
  case scale_format::nvfp4: return dtype::float8_e4m3fn;
  case scale_format::float16: return dtype::float16;
  case scale_format::bfloat16: return dtype::bfloat16;
  case scale_format::float64: return dtype::float64;
  default: return dtype::float32;
  }
}

/// `none` for a type that scales cannot have.
constexpr scale_format scale_format_of(dtype type) noexcept {
  for (int i = 1; i <= static_cast<int>(scale_format::float64); ++i) {
    if (scale_type_of(static_cast<scale_format>(i)) == type) return static_cast<scale_format>(i);
  }
  return scale_format::none;
}

} // namespace detail

/// What the bytes of a matrix mean:
///
///     value = (element - its group's zero point) * (its group's scale * the tensor's scale)
///
/// Start from one of the static functions, and give it groups: `scheme::int4().per_block(32)`.
struct scheme {
  /// The size of a group that spans all of an axis.
  static constexpr std::size_t whole = ~std::size_t{0};

  const char* name; ///< "int4", "mxfp8" and so on; failing that, the element's.
  dtype element;    ///< For integers, float32, which holds each of them.
  bool is_integer = false;
  int bits; ///< That an element takes. 4 means two to a byte, the earlier in the low bits.
  scale_format scales;
  std::size_t block = 0;      ///< The columns of a group, or 0 if they are left open.
  std::size_t block_rows = 1; ///< Its rows. The last groups may be short, either way.
  offset_kind offset = offset_kind::none;
  bool has_tensor_scale = false;
  /// Set for GGUF's blocks, which hold their own scales. A group is then a block, the elements are
  /// counted in bytes, and `has_scales` is false.
  block_type blocks = block_type::none;

  /// What a type's name stands for: `scaled` if it takes one byte, and otherwise `plain`.
  constexpr scheme(dtype type = dtype::float32) noexcept
      : name(name_of(type)), element(type), bits(8 * static_cast<int>(size_of(type))),
        scales(bits == 8 ? scale_format::float32 : scale_format::none) {}

  /// With no scales, as `convert` writes.
  static constexpr scheme plain(dtype type) noexcept { return of(type, scale_format::none); }

  /// With float scales, as `quantize` writes.
  static constexpr scheme scaled(dtype type) noexcept { return of(type, scale_format::float32); }

  /// -127 to 127, with float scales.
  static constexpr scheme int8() noexcept { return scaled(dtype::float32).as("int8", 8, true); }

  /// -8 to 7, packed, with float scales.
  static constexpr scheme int4() noexcept { return scaled(dtype::float32).as("int4", 4, true); }

  /// As `quantize_mx` writes, with at least a byte for each element.
  static constexpr scheme mx(dtype type) noexcept {
    const int width = detail::layout_of(type).width;
    scheme result = of(type, scale_format::mx).per_block(mx_block_size);
    if (width == 8 || width == 6) result.name = width == 8 ? "mxfp8" : "mxfp6";
    return result;
  }

  static constexpr scheme mxfp8() noexcept { return mx(dtype::float8_e4m3fn); }
  static constexpr scheme mxfp4() noexcept { return mx(dtype::float4_e2m1fn).as("mxfp4", 4); }

  static constexpr scheme nvfp4() noexcept {
    scheme result = of(dtype::float4_e2m1fn, scale_format::nvfp4).as("nvfp4", 4);
    result.has_tensor_scale = true;
    return result.per_block(nvfp4_block_size);
  }

  /// As a GGUF file holds it.
  static constexpr scheme gguf(block_type type) noexcept {
    scheme result = plain(dtype::float32).as(name_of(type), 8);
    result.blocks = type;
    result.block = detail::layout_of(type).values;
    return result;
  }

  /// Reads what `to_string` writes, in any letter case, and the usual short names such as "bf16".
  static constexpr std::optional<scheme> parse(const char* text, std::size_t size) noexcept;
  static constexpr std::optional<scheme> parse(const char* text) noexcept;
  template <class String>
  static constexpr auto parse(const String& text) noexcept
      -> decltype(parse(text.data(), text.size())) {
    return parse(text.data(), text.size());
  }

  /// The same with these groups, and with float scales if it had none.
  [[nodiscard]] constexpr scheme per_tile(std::size_t rows, std::size_t columns) const noexcept {
    scheme result = has_scales() ? *this : with_scales(dtype::float32);
    result.block = columns;
    result.block_rows = rows;
    return result;
  }
  [[nodiscard]] constexpr scheme per_block(std::size_t columns) const noexcept {
    return per_tile(1, columns);
  }
  [[nodiscard]] constexpr scheme per_channel() const noexcept { return per_tile(1, whole); }
  [[nodiscard]] constexpr scheme per_tensor() const noexcept { return per_tile(whole, whole); }

  /// The type is one that `scale_format` has.
  [[nodiscard]] constexpr scheme with_scales(dtype type) const noexcept {
    scheme result = *this;
    result.scales = detail::scale_format_of(type);
    return result;
  }

  /// For integers.
  [[nodiscard]] constexpr scheme with_zero_points() const noexcept {
    scheme result = *this;
    result.offset = offset_kind::zero_point;
    return result;
  }

  /// The scheme of the matrix's transpose.
  [[nodiscard]] constexpr scheme transposed() const noexcept {
    scheme result = *this;
    result.block = block == 0 ? 0 : block_rows;
    result.block_rows = block == 0 ? block_rows : block;
    return result;
  }

  FEWBITS_HOST_DEVICE constexpr bool has_blocks() const noexcept {
    return blocks != block_type::none;
  }
  constexpr bool has_scales() const noexcept { return scales != scale_format::none; }
  constexpr bool has_zero_points() const noexcept { return offset == offset_kind::zero_point; }

  /// Whether the scales take one byte each, as those of MX and NVFP4 do.
  constexpr bool is_microscaled() const noexcept { return size_of(scale_type()) == 1; }

  FEWBITS_HOST_DEVICE constexpr dtype scale_type() const noexcept {
    return detail::scale_type_of(scales);
  }

  /// How many groups lie down so many rows, and across so many columns. 0 without groups.
  constexpr std::size_t groups_down(std::size_t rows) const noexcept {
    return block == 0 || rows == 0 ? 0 : (rows - 1) / block_rows + 1;
  }
  constexpr std::size_t groups_across(std::size_t columns) const noexcept {
    return block == 0 || columns == 0 ? 0 : (columns - 1) / block + 1;
  }

  /// The bytes that `count` elements take. For blocks, that is with their scales.
  constexpr std::size_t element_bytes(std::size_t count) const noexcept {
    if (has_blocks()) {
      const detail::block_layout layout = detail::layout_of(blocks);
      return count == 0 ? 0 : ((count - 1) / layout.values + 1) * layout.bytes;
    }
    return bits == 4 ? count / 2 + count % 2 : count * static_cast<std::size_t>(bits / 8);
  }

  /// The bytes that `count` scales take.
  constexpr std::size_t scale_bytes(std::size_t count) const noexcept {
    return has_scales() ? count * size_of(scale_type()) : 0;
  }

  /// Whether an element's bits mean the same in both, before any scale.
  constexpr bool has_elements_of(const scheme& other) const noexcept {
    return element == other.element && is_integer == other.is_integer && bits == other.bits &&
           blocks == other.blocks;
  }

  /// Whether the same bytes mean the same in both.
  friend constexpr bool operator==(const scheme& a, const scheme& b) noexcept {
    return a.has_elements_of(b) && a.scales == b.scales && a.block == b.block &&
           a.block_rows == b.block_rows && a.offset == b.offset &&
           a.has_tensor_scale == b.has_tensor_scale;
  }
  friend constexpr bool operator!=(const scheme& a, const scheme& b) noexcept { return !(a == b); }

private:
  static constexpr scheme of(dtype type, scale_format format) noexcept {
    scheme result(type);
    result.scales = format;
    return result;
  }

  constexpr scheme as(const char* called, int width, bool integers = false) const noexcept {
    scheme result = *this;
    result.name = called;
    result.bits = width;
    result.is_integer = integers;
    return result;
  }
};

constexpr const char* name_of(const scheme& held) noexcept { return held.name; }

/// The rule that `encode`, the command and Python follow unless they are told another. The search
/// gains little for float8 with float scales, or where a scale serves many rows.
constexpr scale_rule usual_rule(const scheme& to) noexcept {
  const bool gains =
      (to.is_integer || to.is_microscaled() || to.has_blocks()) && to.block_rows == 1;
  return gains ? scale_rule::least_error : scale_rule::standard;
}

} // namespace fewbits
