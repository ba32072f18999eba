// What the encoder and the decoder need from an array, for pointers and for packed nibbles.
// any_array.hpp adds arrays whose type is known only at run time.
//
//     array + n                               the array from element n on
//     scan_magnitudes, apply_scales           the kernels
//     bits_at(source, index)                  a value, as a float's bits
//     grid_in(target), clear(target, count)   the values that it can hold; zeros
//     addresses_of(array, count)              where it lies, for `check_apart`
#pragma once

#include "../bulk/nibbles.hpp"
#include "../types/preconditions.hpp"
#include "elements.hpp"
#include "scaling.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

template <class T>
FEWBITS_INLINE std::uint32_t bits_at(const T* source, std::size_t index) noexcept {
  return code_of(cast_value<float>(source[index]));
}

template <class T>
static constexpr grid grid_in(const T*) noexcept {
  return grid_of<T>();
}

template <class T>
static void clear(T* target, std::size_t count) noexcept {
  for (std::size_t i = 0; i != count; ++i) target[i] = {};
}

/// Packed elements, which may start in the middle of a byte.
template <class Element, class Byte = std::uint8_t>
struct nibbles {
  Byte* bytes;
  std::size_t first = 0;

  constexpr nibbles operator+(std::size_t count) const noexcept { return {bytes, first + count}; }
};

template <class Element, class Byte>
FEWBITS_INLINE address_range addresses_of(nibbles<Element, Byte> array,
                                          std::size_t count) noexcept {
  return addresses_of(array.bytes + array.first / 2,
                      count == 0 ? 0 : packed_size(array.first % 2 + count));
}

template <class Element>
static constexpr grid grid_in(nibbles<Element>) noexcept {
  return grid_of<Element>();
}

template <class Element>
static void clear(nibbles<Element> target, std::size_t count) noexcept {
  for (std::size_t i = target.first; i != target.first + count; ++i) {
    target.bytes[i / 2] &= static_cast<std::uint8_t>(i % 2 == 0 ? 0xf0 : 0x0f);
  }
}

/// Stretches must be written in order, since each pads its last byte. `count` is not 0.
template <class Element>
static void put(nibbles<Element> target, const Element* elements, std::size_t count) noexcept {
  std::uint8_t* const byte = target.bytes + target.first / 2;
  const std::size_t odd = target.first % 2;
  if (odd) *byte = static_cast<std::uint8_t>((*byte & 0x0f) | load<std::uint8_t>(elements, 0) << 4);
  pack(elements + odd, byte + odd, count - odd);
}

template <class Element>
static void get(nibbles<Element, const std::uint8_t> source, Element* elements,
                std::size_t count) noexcept {
  const std::uint8_t* const byte = source.bytes + source.first / 2;
  const std::size_t odd = source.first % 2;
  if (odd) store(elements, 0, static_cast<std::uint8_t>(*byte >> 4));
  unpack(byte + odd, elements + odd, count - odd);
}

// The lengths of a chunk and of a run are both powers of two. So a chunk holds whole runs, or lies
// within one.

template <scaling_op Op, saturation S, class From, class Element, class Runs>
static void apply_scales(const From* source, nibbles<Element> target, std::size_t count,
                         const float* scales, Runs runs) noexcept {
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    Element elements[chunk_size];
    apply_scales<Op, S>(source + first, elements, length, scales + runs.run_of(first), runs);
    put(target + first, elements, length);
  });
}

template <scaling_op Op, saturation S, class Element, class To, class Runs>
static void apply_scales(nibbles<Element, const std::uint8_t> source, To* target, std::size_t count,
                         const float* scales, Runs runs) noexcept {
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    Element elements[chunk_size];
    get(source + first, elements, length);
    apply_scales<Op, S>(elements, target + first, length, scales + runs.run_of(first), runs);
  });
}

} // namespace fewbits::detail
