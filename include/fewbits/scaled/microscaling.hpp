// The block formats MXFP8, MXFP6, MXFP4 and NVFP4.
//
// Blocks run along the array, and the last may be short. For a matrix whose rows are not a whole
// number of blocks, call once per row. A block that holds a NaN or an infinity gets a NaN scale
// and zero elements, so all of it comes back as NaN: 4- and 6-bit elements cannot say NaN.
#pragma once

#include "../bulk/convert.hpp"
#include "../bulk/nibbles.hpp"
#include "../types/aliases.hpp"
#include "../types/classify.hpp"
#include "magnitudes.hpp"
#include "scaling.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {

inline constexpr std::size_t mx_block_size = 32;
inline constexpr std::size_t nvfp4_block_size = 16;

/// How many scales `count` elements need.
constexpr std::size_t block_count(std::size_t count, std::size_t block_size) noexcept {
  return detail::run_count(count, block_size);
}

namespace detail {

inline constexpr aligned_runs mx_runs{5};
inline constexpr aligned_runs nvfp4_runs{4};

template <class Element, class Scale>
static void clear_nan_blocks(Element* elements, std::size_t count, const Scale* scales,
                             std::size_t block_size) noexcept {
  for (std::size_t first = 0; first < count; first += block_size, ++scales) {
    if (!isnan(*scales)) continue;
    for (std::size_t i = first; i != smaller(first + block_size, count); ++i) elements[i] = {};
  }
}

} // namespace detail

/// Quantises to an MX format, such as MXFP8 with float8_e4m3fn or float8_e5m2 elements.
/// A block's scale is 2^(floor(log2(its largest magnitude)) - Element's top exponent), and at
/// least 2^-127. Elements saturate, which can clip the largest.
template <class From, class Element>
static void quantize_mx(const From* source, Element* elements, float8_e8m0fnu* scales,
                        std::size_t count) noexcept {
  using namespace detail;
  constexpr int top_exponent = layout_of<Element>().max_exponent;
  static_assert(top_exponent >= 1, "fewbits: an MX element must reach 2; choose a smaller bias");

  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float8_e8m0fnu* const chunk_scales = scales + first / mx_block_size;
    float factors[chunk_size / mx_block_size] = {};
    scan_magnitudes<non_finite::keep>(source + first, length, factors, mx_runs);
    for (std::size_t b = 0; b != block_count(length, mx_block_size); ++b) {
      const auto field = static_cast<int>(code_of(factors[b]) >> 23);
      const int code = larger(field - top_exponent, 0);
      chunk_scales[b] = from_code<float8_e8m0fnu>(field == 255 ? 255 : code);
      // The reciprocal is exact, and unlike the least scale it is a normal float.
      factors[b] = from_code<float>(exponent_step(254 - code));
    }
    apply_scales<scaling_op::multiply, saturation::finite>(source + first, elements + first, length,
                                                           factors, mx_runs);
    clear_nan_blocks(elements + first, length, chunk_scales, mx_block_size);
  });
}

template <class Element, class To>
static void dequantize_mx(const Element* elements, To* target, const float8_e8m0fnu* scales,
                          std::size_t count) noexcept {
  using namespace detail;
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float factors[chunk_size / mx_block_size];
    fewbits::convert(scales + first / mx_block_size, factors, block_count(length, mx_block_size));
    apply_scales<scaling_op::multiply, saturation::none>(elements + first, target + first, length,
                                                         factors, mx_runs);
  });
}

/// `quantize_mx` to float4_e2m1fn, packed into `packed_size(count)` bytes.
template <class From>
static void quantize_mxfp4(const From* source, std::uint8_t* packed, float8_e8m0fnu* scales,
                           std::size_t count) noexcept {
  detail::for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float4_e2m1fn elements[detail::chunk_size];
    quantize_mx(source + first, elements, scales + first / mx_block_size, length);
    pack_nibbles(elements, packed + first / 2, length);
  });
}

template <class To>
static void dequantize_mxfp4(const std::uint8_t* packed, To* target, const float8_e8m0fnu* scales,
                             std::size_t count) noexcept {
  detail::for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float4_e2m1fn elements[detail::chunk_size];
    unpack_nibbles(packed + first / 2, elements, length);
    dequantize_mx(elements, target + first, scales + first / mx_block_size, length);
  });
}

/// NVFP4's scale for a tensor with this largest magnitude: largest / (6 * 448), or 1 for 0.
[[nodiscard]] FEWBITS_INLINE constexpr float nvfp4_tensor_scale(float largest) noexcept {
  return detail::scale_between(largest, 6 * 448);
}

/// Quantises to NVFP4: packed float4_e2m1fn elements, each worth element * (block scale * tensor
/// scale). A block's scale is its largest magnitude / (6 * tensor scale), or 1 if that rounds to 0.
template <class From>
static void quantize_nvfp4(const From* source, std::uint8_t* packed, float8_e4m3fn* scales,
                           std::size_t count, float tensor_scale) noexcept {
  using namespace detail;
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float8_e4m3fn* const chunk_scales = scales + first / nvfp4_block_size;
    const std::size_t blocks = block_count(length, nvfp4_block_size);
    float factors[chunk_size / nvfp4_block_size] = {};
    scan_magnitudes<non_finite::keep>(source + first, length, factors, nvfp4_runs);
    // This policy turns an infinity into the NaN that its block should get.
    convert_scaled<saturation::keep_inf>(factors, chunk_scales, blocks, 6 * tensor_scale);
    constexpr float8_e4m3fn one(1);
    for (std::size_t b = 0; b != blocks; ++b) {
      if (chunk_scales[b].bits() == 0) chunk_scales[b] = one;
    }
    restore_scaled(chunk_scales, factors, blocks, tensor_scale);

    float4_e2m1fn elements[chunk_size];
    apply_scales<scaling_op::divide, saturation::finite>(source + first, elements, length, factors,
                                                         nvfp4_runs);
    clear_nan_blocks(elements, length, chunk_scales, nvfp4_block_size);
    pack_nibbles(elements, packed + first / 2, length);
  });
}

/// The same for a whole tensor. Chooses the tensor scale and returns it.
template <class From>
[[nodiscard]] static float quantize_nvfp4(const From* source, std::uint8_t* packed,
                                          float8_e4m3fn* scales, std::size_t count) noexcept {
  const float tensor_scale = nvfp4_tensor_scale(max_magnitude(source, count));
  quantize_nvfp4(source, packed, scales, count, tensor_scale);
  return tensor_scale;
}

template <class To>
static void dequantize_nvfp4(const std::uint8_t* packed, To* target, const float8_e4m3fn* scales,
                             std::size_t count, float tensor_scale) noexcept {
  using namespace detail;
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float factors[chunk_size / nvfp4_block_size];
    restore_scaled(scales + first / nvfp4_block_size, factors,
                   block_count(length, nvfp4_block_size), tensor_scale);
    float4_e2m1fn elements[chunk_size];
    unpack_nibbles(packed + first / 2, elements, length);
    apply_scales<scaling_op::multiply, saturation::none>(elements, target + first, length, factors,
                                                         nvfp4_runs);
  });
}

} // namespace fewbits
