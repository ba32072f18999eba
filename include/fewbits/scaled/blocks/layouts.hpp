// GGUF's block types, as data. Every reader and writer of a block goes by these descriptions.
//
// A block holds its own scales. Its values come in groups of 16 or 32, and
//
//     value = the group's scale * the code's number - the group's minimum
#pragma once

#include "../../types/config.hpp"

#include <cstddef>
#include <cstdint>

// X(name, GGUF's number for it)
// clang-format off
#define FEWBITS_BLOCK_TYPES(X) \
  X(q4_0, 2) X(q4_1, 3) X(q5_0, 6) X(q5_1, 7) X(q8_0, 8) \
  X(q2_k, 10) X(q3_k, 11) X(q4_k, 12) X(q5_k, 13) X(q6_k, 14) \
  X(iq4_nl, 20) X(iq4_xs, 23) X(mxfp4, 39) X(nvfp4, 40)
// clang-format on

namespace fewbits {

#define FEWBITS_ENUMERATE(name, number) name = (number),
enum class block_type : std::uint8_t { none = 0, FEWBITS_BLOCK_TYPES(FEWBITS_ENUMERATE) };
#undef FEWBITS_ENUMERATE

#define FEWBITS_LIST(name, number) block_type::name,
inline constexpr block_type block_types[] = {FEWBITS_BLOCK_TYPES(FEWBITS_LIST)};
#undef FEWBITS_LIST

constexpr const char* name_of(block_type type) noexcept {
  switch (type) {
#define FEWBITS_NAME(name, number)                                                                 \
  case block_type::name: return #name;
    FEWBITS_BLOCK_TYPES(FEWBITS_NAME)
#undef FEWBITS_NAME
  default: return "none";
  }
}

namespace detail {

/// Some bits of one byte of a block. With a count of 0 there are none.
struct bit_range {
  unsigned byte = 0, shift = 0, count = 0;

  FEWBITS_ANYWHERE constexpr unsigned mask() const noexcept { return (1U << count) - 1; }
};

/// Items of a few bits. `run` neighbours lie in as many bytes, the next `run` in those bytes' next
/// bits, and so on until the bytes are full. `run` is a power of two.
struct bit_field {
  unsigned at = 0, bits = 0, run = 1;

  FEWBITS_ANYWHERE constexpr bit_range operator[](unsigned item) const noexcept {
    if (bits == 0) return {};
    const unsigned bit = (item >> (31 - leading_zeros(std::uint32_t{run}))) * bits;
    return {at + bit / 8 * run + (item & (run - 1)), bit % 8, bits};
  }
};

/// A number's low bits, and any that go above them.
template <class Part>
struct in_two_parts {
  Part low, high{};
};

enum class code_kind {
  linear,    ///< A code less `code_offset`. One of 8 bits is in two's complement.
  nonlinear, ///< One of 16 integers that lie closer together near zero.
  float4,    ///< Twice its value as float4_e2m1fn. The scale is then half of what is stored.
};

struct block_layout {
  static constexpr unsigned absent = ~0U;

  unsigned values = 0, bytes = 0, group = 0;
  in_two_parts<bit_field> codes{};
  int code_offset = 0;
  /// Where the block's float16 scale and minimum lie. Alone they are its one group's, and the
  /// minimum is then added.
  unsigned scale_at = absent, minimum_at = absent;
  /// Small integers that multiply those: each group's for the scale, and then each one's for the
  /// minimum. For float4 they are the scales themselves.
  in_two_parts<bit_field> factors{};
  int factor_offset = 0;
  code_kind kind = code_kind::linear;

  FEWBITS_ANYWHERE constexpr unsigned groups() const noexcept { return values / group; }
  FEWBITS_ANYWHERE constexpr bool has_minimums() const noexcept { return minimum_at != absent; }
  FEWBITS_ANYWHERE constexpr bool has_factors() const noexcept { return factors.low.bits != 0; }
  constexpr unsigned code_bits() const noexcept { return codes.low.bits + codes.high.bits; }
  constexpr unsigned factor_bits() const noexcept { return factors.low.bits + factors.high.bits; }

  FEWBITS_ANYWHERE constexpr in_two_parts<bit_range> factor(unsigned item) const noexcept {
    if (factors.low.bits != 6) return {factors.low[item], factors.high[item]};
    // Twelve bytes hold the first four of each kind whole, and the others in what is left.
    const unsigned kind_at = factors.low.at + item / 8 * 4, g = item % 8;
    if (g < 4) return {{kind_at + g, 0, 6}};
    return {{factors.low.at + 4 + g, item / 8 * 4, 4}, {kind_at + g - 4, 6, 2}};
  }
};

FEWBITS_ANYWHERE constexpr block_layout layout_of(block_type type) noexcept {
  constexpr unsigned no = block_layout::absent;
  constexpr code_kind nonlinear = code_kind::nonlinear, float4 = code_kind::float4;
  switch (type) {
  case block_type::q4_0: return {32, 18, 32, {{2, 4, 16}}, 8, 0};
  case block_type::q4_1: return {32, 20, 32, {{4, 4, 16}}, 0, 0, 2};
  case block_type::q5_0: return {32, 22, 32, {{6, 4, 16}, {2, 1, 1}}, 16, 0};
  case block_type::q5_1: return {32, 24, 32, {{8, 4, 16}, {4, 1, 1}}, 0, 0, 2};
  case block_type::q8_0: return {32, 34, 32, {{2, 8, 32}}, 128, 0};
  case block_type::q2_k: return {256, 84, 16, {{16, 2, 32}}, 0, 80, 82, {{0, 4, 16}}};
  case block_type::q3_k:
    return {256, 110, 16, {{32, 2, 32}, {0, 1, 32}}, 4, 108, no, {{96, 4, 8}, {104, 2, 4}}, 32};
  case block_type::q4_k: return {256, 144, 32, {{16, 4, 32}}, 0, 0, 2, {{4, 6}}};
  case block_type::q5_k: return {256, 176, 32, {{48, 4, 32}, {16, 1, 32}}, 0, 0, 2, {{4, 6}}};
  case block_type::q6_k:
    return {256, 210, 16, {{0, 4, 64}, {128, 2, 32}}, 32, 208, no, {{192, 8, 16}}, 128};
  case block_type::iq4_nl: return {32, 18, 32, {{2, 4, 16}}, 0, 0, no, {}, 0, nonlinear};
  case block_type::iq4_xs:
    return {256, 136, 32, {{8, 4, 16}}, 0, 0, no, {{4, 4, 1}, {2, 2, 1}}, 32, nonlinear};
  case block_type::mxfp4: return {32, 17, 32, {{1, 4, 16}}, 0, no, no, {{0, 8, 1}}, 0, float4};
  case block_type::nvfp4: return {64, 36, 16, {{4, 4, 8}}, 0, no, no, {{0, 8, 4}}, 0, float4};
  default: return {};
  }
}

/// What flips a stored integer, so that it counts up from minus its offset.
FEWBITS_ANYWHERE constexpr unsigned flip_of(int offset) noexcept { return offset == 128 ? 128 : 0; }

/// The integer that a code stands for, once it has been flipped.
FEWBITS_ANYWHERE constexpr int number_of(const block_layout& layout, unsigned code) noexcept {
  if (layout.kind == code_kind::linear) return static_cast<int>(code) - layout.code_offset;
  if (layout.kind == code_kind::float4) {
    const auto size = static_cast<int>(0xc864'3210U >> (code % 8 * 4) & 15);
    return code < 8 ? size : -size;
  }
  // A byte for each, plus 128: -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, ... 113.
  const std::uint64_t eight = code < 8 ? 0x766a'5d4f'3f2d'1801 : 0xf1d9'c5b5'a699'8d81;
  return static_cast<int>(eight >> (code % 8 * 8) & 0xff) - 128;
}

} // namespace detail
} // namespace fewbits
