// Reads and writes the fields of one block, at any alignment.
#pragma once

#include "../../bulk/elements.hpp"
#include "../../types/aliases.hpp"
#include "../../types/cast.hpp"
#include "layouts.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

inline constexpr unsigned largest_block = 256; ///< In values.

FEWBITS_ANYWHERE unsigned bits_in(const std::uint8_t* block,
                                  const in_two_parts<bit_range>& at) noexcept {
  const unsigned low = block[at.low.byte], high = block[at.high.byte];
  return (low >> at.low.shift & at.low.mask()) | (high >> at.high.shift & at.high.mask())
                                                     << at.low.count;
}

FEWBITS_ANYWHERE float float16_in(const std::uint8_t* bytes) noexcept {
  return cast_value<float>(from_code<float16>(static_cast<unsigned>(bytes[0] | bytes[1] << 8)));
}

struct scale_and_minimum {
  float scale = 0, minimum = 0;
};

/// What the factors of a block's groups multiply.
FEWBITS_ANYWHERE scale_and_minimum scales_of_block(const block_layout& layout,
                                                   const std::uint8_t* block) noexcept {
  if (layout.kind == code_kind::float4) return {};
  return {float16_in(block + layout.scale_at),
          layout.has_minimums() ? float16_in(block + layout.minimum_at) : 0};
}

/// Every product here is exact, and so is a scale's with a code's number if there is a minimum. So
/// a value is rounded once, whether or not a compiler fuses its steps.
FEWBITS_ANYWHERE scale_and_minimum scales_of_group(const block_layout& layout,
                                                   const std::uint8_t* block,
                                                   const scale_and_minimum& whole,
                                                   unsigned group) noexcept {
  if (!layout.has_factors()) return {whole.scale, layout.has_minimums() ? -whole.minimum : 0};
  const unsigned factor = bits_in(block, layout.factor(group));
  if (layout.kind != code_kind::float4) {
    const int times = int(factor ^ flip_of(layout.factor_offset)) - layout.factor_offset;
    if (!layout.has_minimums()) return {whole.scale * float(times), 0};
    return {whole.scale * float(times),
            whole.minimum * float(bits_in(block, layout.factor(layout.groups() + group)))};
  }
  // Neither kind of scale has a NaN here.
  if (layout.group == 32) {
    return {from_code<float>(factor < 2 ? 0x20'0000U << factor : (factor - 1) << 23), 0};
  }
  // Half of an e4m3 whose top bit is ignored, but for the byte 127, which is zero.
  const unsigned size = factor == 127 ? 0 : factor & 127;
  return {size > 7 ? from_code<float>((size << 20) + (119U << 23)) : float(size) * 0x1p-10F, 0};
}

FEWBITS_ANYWHERE float value_in_block(const block_layout& layout, const std::uint8_t* block,
                                      unsigned index) noexcept {
  const unsigned code = bits_in(block, {layout.codes.low[index], layout.codes.high[index]});
  const scale_and_minimum group =
      scales_of_group(layout, block, scales_of_block(layout, block), index / layout.group);
  return group.scale * float(number_of(layout, code ^ flip_of(layout.code_offset))) - group.minimum;
}

FEWBITS_INLINE std::uint64_t little_endian(std::uint64_t bytes) noexcept {
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
  return __builtin_bswap64(bytes);
#else
  return bytes;
#endif
}

/// Eight bytes side by side, the first the lowest.
FEWBITS_INLINE std::uint64_t eight_bytes(const std::uint8_t* bytes) noexcept {
  std::uint64_t all = 0;
  copy_bytes(bytes, &all, sizeof all);
  return little_endian(all);
}

FEWBITS_INLINE void put_eight_bytes(std::uint64_t all, std::uint8_t* bytes) noexcept {
  all = little_endian(all);
  copy_bytes(&all, bytes, sizeof all);
}

inline constexpr std::uint64_t in_each_byte = 0x0101'0101'0101'0101;

/// Calls visit(first item, where it lies) for each eight items of a field of codes.
template <class Visit>
FEWBITS_INLINE void for_each_eight(const bit_field field, unsigned count, Visit visit) noexcept {
  if (field.bits == 0) return;
  const unsigned run = larger(field.run, 8U);
  bit_range next{field.at, 0, field.bits};
  for (unsigned first = 0; first != count; first += run) {
    for (unsigned i = 0; i != run; i += 8) {
      visit(first + i, bit_range{next.byte + i, next.shift, next.count});
    }
    next.shift = field.run == 1 ? 0 : (next.shift + field.bits) % 8;
    if (next.shift == 0) next.byte += field.run;
  }
}

/// Gives each code a byte, and flips it.
FEWBITS_INLINE void read_codes(const block_layout& layout, const std::uint8_t* block,
                               std::uint8_t* codes) noexcept {
  const auto eight_at = [block](const bit_range& at) {
    return eight_bytes(block + at.byte) >> at.shift & at.mask() * in_each_byte;
  };
  for_each_eight(layout.codes.low, layout.values, [&](unsigned first, const bit_range& at) {
    put_eight_bytes(eight_at(at) ^ flip_of(layout.code_offset) * in_each_byte, codes + first);
  });
  for_each_eight(layout.codes.high, layout.values, [&](unsigned first, const bit_range& at) {
    // A byte of single bits is copied to all eight, and each keeps its own.
    const std::uint64_t own = block[at.byte] * in_each_byte & 0x8040'2010'0804'0201;
    const std::uint64_t high =
        layout.codes.high.run == 1 ? (own + 0x7f * in_each_byte) >> 7 & in_each_byte : eight_at(at);
    put_eight_bytes(eight_bytes(codes + first) | high << layout.codes.low.bits, codes + first);
  });
}

/// A block's fields as numbers. Codes and factors count up from minus their offsets.
struct block_fields {
  std::uint8_t codes[largest_block], factors[16 * 2];
  float16 scale, minimum;
};

/// The layout is a copy, which the stores of bytes then cannot change.
static inline void write_block(const block_layout layout, const block_fields& from,
                               std::uint8_t* block) noexcept {
  for (unsigned i = 0; i != layout.bytes; ++i) block[i] = 0;
  const std::uint64_t flips = flip_of(layout.code_offset) * in_each_byte;
  const auto add_eight = [block](const bit_range& at, std::uint64_t eight) {
    eight = (eight & at.mask() * in_each_byte) << at.shift;
    put_eight_bytes(eight_bytes(block + at.byte) | eight, block + at.byte);
  };
  for_each_eight(layout.codes.low, layout.values, [&](unsigned first, const bit_range& at) {
    add_eight(at, eight_bytes(from.codes + first) ^ flips);
  });
  for_each_eight(layout.codes.high, layout.values, [&](unsigned first, const bit_range& at) {
    const std::uint64_t eight = eight_bytes(from.codes + first) >> layout.codes.low.bits;
    if (layout.codes.high.run != 1) return add_eight(at, eight);
    block[at.byte] =
        static_cast<std::uint8_t>((eight & in_each_byte) * 0x0102'0408'1020'4080 >> 56);
  });

  const auto add = [block](const bit_range& at, unsigned bits) {
    block[at.byte] = static_cast<std::uint8_t>(block[at.byte] | (bits & at.mask()) << at.shift);
  };
  const unsigned factors = layout.groups() * (layout.has_minimums() ? 2 : 1);
  for (unsigned k = 0; layout.has_factors() && k != factors; ++k) {
    const in_two_parts<bit_range> at = layout.factor(k);
    const unsigned factor = from.factors[k] ^ flip_of(layout.factor_offset);
    add(at.low, factor);
    add(at.high, factor >> at.low.count);
  }
  const auto add_float16 = [&](unsigned at, const float16& value) {
    if (at == block_layout::absent) return;
    add({at, 0, 8}, value.bits());
    add({at + 1, 0, 8}, unsigned{value.bits()} >> 8);
  };
  add_float16(layout.scale_at, from.scale);
  add_float16(layout.minimum_at, from.minimum);
}

} // namespace fewbits::detail
