// Arrays of 4-bit values, two to a byte.
#pragma once

#include "dispatch.hpp"
#include "elements.hpp"
#include "lanes.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

// These two jobs count in pairs. The vector kernels exist only on little-endian machines, where
// a pair's earlier element is the low byte of a short.

struct nibble_packing {
  const std::uint8_t* source;
  std::uint8_t* target;

  FEWBITS_INLINE bool may_repeat() const noexcept { return source != target; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; ++i) {
      target[i] = static_cast<std::uint8_t>((source[2 * i] & 0x0f) | (source[2 * i + 1] << 4));
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; i += Isa::step) {
      const auto pairs = shorts<Isa>::load(source + 2 * i);
      Isa::store_bytes(target + i, (pairs & 0x0f) | ((pairs >> 4) & 0xf0));
    }
  }
};

struct nibble_unpacking {
  const std::uint8_t* source;
  std::uint8_t* target;

  FEWBITS_INLINE static bool may_repeat() noexcept { return true; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; ++i) {
      target[2 * i] = source[i] & 0x0f;
      target[2 * i + 1] = source[i] >> 4;
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; i += Isa::step) {
      const shorts<Isa> packed = Isa::load_bytes(source + i);
      ((packed | (packed << 4)) & 0x0f0f).store(target + 2 * i);
    }
  }
};

template <class Byte>
static void pack(const Byte* source, std::uint8_t* packed, std::size_t count) noexcept {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(source);
  run(nibble_packing{bytes, packed}, count / 2);
  if (count % 2 != 0) packed[count / 2] = bytes[count - 1] & 0x0f;
}

template <class Byte>
static void unpack(const std::uint8_t* packed, Byte* target, std::size_t count) noexcept {
  auto* bytes = reinterpret_cast<std::uint8_t*>(target);
  run(nibble_unpacking{packed, bytes}, count / 2);
  if (count % 2 != 0) bytes[count - 1] = packed[count / 2] & 0x0f;
}

template <class Format>
constexpr bool check_nibble() noexcept {
  static_assert(layout_of<basic_float<Format>>().width <= 4,
                "fewbits: only a format of at most 4 bits can be packed; convert to one first");
  return true;
}

} // namespace detail

/// The bytes that `count` packed 4-bit values take.
constexpr std::size_t packed_size(std::size_t count) noexcept { return count / 2 + count % 2; }

/// Packs 4-bit values into `packed_size(count)` bytes in ONNX's order: the earlier element takes
/// the low bits, and an odd count is padded with zero bits. The buffers may start together, and
/// must not overlap otherwise.
template <class Format>
static void pack_nibbles(const basic_float<Format>* source, std::uint8_t* packed,
                         std::size_t count) noexcept {
  static_assert(detail::check_nibble<Format>());
  detail::pack(source, packed, count);
}

/// The reverse of `pack_nibbles`. The buffers must not overlap.
template <class Format>
static void unpack_nibbles(const std::uint8_t* packed, basic_float<Format>* target,
                           std::size_t count) noexcept {
  static_assert(detail::check_nibble<Format>());
  detail::unpack(packed, target, count);
}

} // namespace fewbits
