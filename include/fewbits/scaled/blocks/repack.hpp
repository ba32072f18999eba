// Makes blocks of the codes that another scheme has already.
#pragma once

#include "../zero_points.hpp"
#include "decode.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// The scheme that has a block type's values in planes. Most have none, and get plain floats.
constexpr scheme counterpart_of(block_type type) noexcept {
  switch (type) {
  case block_type::q4_0: return scheme::int4().per_block(32).with_scales(dtype::float16);
  case block_type::q8_0: return scheme::int8().per_block(32).with_scales(dtype::float16);
  case block_type::mxfp4: return scheme::mxfp4();
  case block_type::nvfp4: return scheme::nvfp4();
  default: return {};
  }
}

/// Whether blocks have room for a scheme's codes. Its scales may still not be float16 values.
constexpr bool can_keep_codes(const scheme& from, block_type to) noexcept {
  if (from.has_blocks() || !from.has_scales()) return false;
  if (!from.is_integer) return from == counterpart_of(to);
  const bool has_room = to == block_type::q4_1
                            ? from.bits == 4
                            : from.has_elements_of(counterpart_of(to)) && !from.has_zero_points();
  return has_room && (from.block == scheme::whole || from.block % 32 == 0);
}

/// `to` is whole blocks, and `can_keep_codes`. An integer's scale is rounded to float16.
template <class Void>
static void keep_codes(const basic_matrix_view<Void>& from,
                       const writable_matrix_view& to) noexcept {
  const scheme& held = from.held;
  const block_layout layout = layout_of(to.held.blocks);
  const unsigned flip = held.is_integer ? 1U << (held.bits - 1) : 0;
  const std::size_t per_scale = smaller(held.block, chunk_size);
  for_each_span(from, [&](std::size_t r, std::size_t c, const items& elements,
                          const items& groups) {
    item_buffer buffer, scale_buffer;
    float scales[chunk_size / 16], zeros[chunk_size / 16];
    const std::uint8_t* const bytes = gather(from.scales, scale_bits(held), groups, scale_buffer);
    widen_scales(held, bytes, scales, groups.count);
    apply_tensor_scale(from, scales, groups.count);
    clear(zeros, groups.count);
    if (held.has_zero_points()) read_integers(from.zero_points, held, groups, zeros);
    const std::uint8_t* const codes = gather(from.elements, element_bits(held), elements, buffer);

    std::uint8_t* block = block_at(to.elements, layout, to.first_row() + r, to.first_column() + c);
    for (std::size_t first = 0; first != elements.count; first += layout.values) {
      block_fields made;
      for (std::size_t i = 0; i != layout.values; i += 2) {
        const std::uint8_t* const pair = codes + (first + i) * element_bits(held) / 8;
        made.codes[i] = std::uint8_t((held.bits == 4 ? *pair & 15U : pair[0]) ^ flip);
        made.codes[i + 1] = std::uint8_t((held.bits == 4 ? unsigned{*pair} >> 4 : pair[1]) ^ flip);
      }
      const std::size_t g = first / per_scale;
      if (!held.is_integer) copy_bytes(bytes + g, made.factors, layout.groups());
      made.scale = float16(scales[g]);
      made.minimum = float16(-float(made.scale) * (zeros[g] + float(flip)));
      write_block(layout, made, block);
      block += layout.bytes;
    }
  });
}

} // namespace fewbits::detail
