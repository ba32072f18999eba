// Weights as the bytes that a processor multiplies. Twice a float4 value is an integer too.
#pragma once

#include "../scaled/elements.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

template <class Matrix>
inline constexpr bool has_integer_weights =
    Matrix::is_packed || is_integer<typename Matrix::element>;

/// What a word of a panel holds, and how its products are added.
enum class word_kind {
  bytes,       ///< Four, whose products are added in 32 bits.
  small_bytes, ///< Four of at most 24, whose products are added in two halves of 16 bits.
  shorts,      ///< Two, since the processor could not add the products of whole bytes.
};

/// What makes an element an integer.
template <class Element>
inline constexpr int integer_factor = is_integer<Element> ? 1 : 2;

/// Each code of 4 bits as an integer, plus `offset`.
template <class Element>
struct integer_table {
  std::uint8_t of[16] = {};

  constexpr explicit integer_table(int offset) noexcept {
    for (std::size_t code = 0; code != 16; ++code) {
      const auto value = static_cast<int>(values_of<Element>.of[code] * integer_factor<Element>);
      of[code] = static_cast<std::uint8_t>(value + offset);
    }
  }
};

/// A weight is multiplied as weight * factor + offset. The offset makes it unsigned where the
/// instruction needs that: int4 is at least -8, and twice a float4 at least -12.
template <class Ops, class Element, bool Packed>
struct integer_weights {
  using V = shorts<typename Ops::isa>;

  static constexpr int factor = integer_factor<Element>;
  static constexpr int nibble_offset = Ops::wants_unsigned ? (is_integer<Element> ? 8 : 12) : 0;
  static constexpr int offset = Packed ? nibble_offset : Ops::byte_offset;

  V low, high; ///< From each byte's two nibbles. Whole bytes are in `low`.

  FEWBITS_INLINE static integer_weights from(const V& bytes) noexcept {
    // Flipping an integer's top bit adds or takes off half its range.
    constexpr int flip = offset ^ bias_of<Element>;
    if constexpr (!Packed) {
      return {bytes ^ (flip * 0x0101), 0};
    } else if constexpr (offset == 8) {
      const V flipped = bytes ^ (flip * 0x1111);
      return {flipped & 0x0f0f, (flipped >> 4) & 0x0f0f};
    } else {
      static constexpr integer_table<Element> table(offset);
      return {Ops::isa::look_up(table.of, bytes & 0x0f0f),
              Ops::isa::look_up(table.of, (bytes >> 4) & 0x0f0f)};
    }
  }
};

} // namespace fewbits::detail
