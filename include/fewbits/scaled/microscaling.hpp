// The block formats MXFP8, MXFP6, MXFP4 and NVFP4.
//
// Blocks run along the array, and the last may be short. For a matrix whose rows are not a whole
// number of blocks, call once per row. A block that holds a NaN or an infinity gets a NaN scale
// and zero elements, so all of it comes back as NaN: 4- and 6-bit elements cannot say NaN.
#pragma once

#include "../types/aliases.hpp"
#include "arrays.hpp"
#include "block_scales.hpp"
#include "magnitudes.hpp"
#include "scheme.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {

/// How many scales `count` elements need.
constexpr std::size_t block_count(std::size_t count, std::size_t block_size) noexcept {
  return detail::run_count(count, block_size);
}

/// Quantises to an MX format, such as MXFP8 with float8_e4m3fn or float8_e5m2 elements.
/// A block's standard scale is 2^(floor(log2(its largest magnitude)) - Element's top exponent), and
/// at least 2^-127. Elements saturate, which can clip the largest; the other rules may double it.
template <class From, class Element>
static void quantize_mx(const From* source, Element* elements, float8_e8m0fnu* scales,
                        std::size_t count, scale_rule rule = scale_rule::standard) noexcept {
  static_assert(detail::layout_of<Element>().max_exponent >= 1,
                "fewbits: an MX element must reach 2; choose a smaller bias");
  detail::quantize_blocks(detail::mx_scales{}, source, elements, scales, count, rule);
}

template <class Element, class To>
static void dequantize_mx(const Element* elements, To* target, const float8_e8m0fnu* scales,
                          std::size_t count) noexcept {
  detail::restore_blocks(detail::mx_scales{}, elements, target, scales, count);
}

/// `quantize_mx` to float4_e2m1fn, packed into `packed_size(count)` bytes.
template <class From>
static void quantize_mxfp4(const From* source, std::uint8_t* packed, float8_e8m0fnu* scales,
                           std::size_t count, scale_rule rule = scale_rule::standard) noexcept {
  using namespace detail;
  quantize_blocks(mx_scales{}, source, nibbles<float4_e2m1fn>{packed}, scales, count, rule);
}

template <class To>
static void dequantize_mxfp4(const std::uint8_t* packed, To* target, const float8_e8m0fnu* scales,
                             std::size_t count) noexcept {
  using namespace detail;
  const nibbles<float4_e2m1fn, const std::uint8_t> elements{packed};
  restore_blocks(mx_scales{}, elements, target, scales, count);
}

/// NVFP4's scale for a tensor with this largest magnitude: largest / (6 * 448), or 1 for 0.
[[nodiscard]] FEWBITS_INLINE constexpr float nvfp4_tensor_scale(float largest) noexcept {
  return detail::scale_between(largest, 6 * 448);
}

/// Quantises to NVFP4: packed float4_e2m1fn elements, each worth element * (block scale * tensor
/// scale). A block's standard scale is its largest magnitude / (6 * tensor scale), or 1 if that
/// rounds to 0.
template <class From>
static void quantize_nvfp4(const From* source, std::uint8_t* packed, float8_e4m3fn* scales,
                           std::size_t count, float tensor_scale,
                           scale_rule rule = scale_rule::standard) noexcept {
  using namespace detail;
  const nibbles<float4_e2m1fn> elements{packed};
  quantize_blocks(nvfp4_scales{tensor_scale}, source, elements, scales, count, rule);
}

/// The same for a whole tensor. Chooses the tensor scale and returns it.
template <class From>
[[nodiscard]] static float quantize_nvfp4(const From* source, std::uint8_t* packed,
                                          float8_e4m3fn* scales, std::size_t count,
                                          scale_rule rule = scale_rule::standard) noexcept {
  const float tensor_scale = nvfp4_tensor_scale(max_magnitude(source, count));
  quantize_nvfp4(source, packed, scales, count, tensor_scale, rule);
  return tensor_scale;
}

template <class To>
static void dequantize_nvfp4(const std::uint8_t* packed, To* target, const float8_e4m3fn* scales,
                             std::size_t count, float tensor_scale) noexcept {
  using namespace detail;
  const nibbles<float4_e2m1fn, const std::uint8_t> elements{packed};
  restore_blocks(nvfp4_scales{tensor_scale}, elements, target, scales, count);
}

} // namespace fewbits
