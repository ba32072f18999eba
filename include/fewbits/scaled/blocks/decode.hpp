// The values of some blocks.
#pragma once

#include "../../bulk/dispatch.hpp"
#include "../view.hpp"
#include "fields.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits::detail {

/// The block that has an element, by the rows and columns of the view's plane.
template <class Void>
FEWBITS_INLINE auto* block_at(const plane<Void>& in, const block_layout& layout, std::size_t row,
                              std::size_t column) noexcept {
  using byte = std::conditional_t<std::is_const_v<Void>, const std::uint8_t, std::uint8_t>;
  return static_cast<byte*>(in.data) + in.index(row, column / layout.values * layout.bytes);
}

/// An element of this job is a block. Its loops are plain enough for compilers to vectorise.
struct block_decoding {
  block_type type;
  const std::uint8_t* blocks;
  float* values;

  template <class>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    const block_layout layout = layout_of(type);
    std::int8_t table[16];
    for (unsigned code = 0; code != 16; ++code) {
      table[code] = static_cast<std::int8_t>(number_of(layout, code));
    }
    const bool is_linear = layout.kind == code_kind::linear;
    const int offset = is_linear ? layout.code_offset : 128;
    float* __restrict target = values + begin * layout.values;
    for (std::size_t number = begin; number != end; ++number) {
      const std::uint8_t* const block = blocks + number * layout.bytes;
      std::uint8_t codes[largest_block];
      read_codes(layout, block, codes);
      for (unsigned i = 0; !is_linear && i != layout.values; ++i) {
        codes[i] = static_cast<std::uint8_t>(table[codes[i]] + offset);
      }
      const scale_and_minimum whole = scales_of_block(layout, block);
      const std::uint8_t* next = codes;
      for (unsigned g = 0; next != codes + layout.values; ++g) {
        const scale_and_minimum group = scales_of_group(layout, block, whole, g);
        for (unsigned done = 0; done != layout.group; done += 16, next += 16, target += 16) {
          for (unsigned i = 0; i != 16; ++i) {
            target[i] = group.scale * float(next[i] - offset) - group.minimum;
          }
        }
      }
    }
  }
};

/// Writes any `count` neighbours in a row of a view's plane.
template <class Void>
static void decode_blocks(const basic_matrix_view<Void>& from, std::size_t row, std::size_t column,
                          std::size_t count, float* values) noexcept {
  const block_layout layout = layout_of(from.held.blocks);
  for (std::size_t done = 0, some = 0; done != count; done += some) {
    const std::uint8_t* const block = block_at(from.elements, layout, row, column + done);
    const auto into = static_cast<unsigned>((column + done) % layout.values);
    const std::size_t whole = into == 0 ? (count - done) / layout.values : 0;
    if (whole != 0) {
      run_across(block_decoding{from.held.blocks, block, values + done}, whole);
      some = whole * layout.values;
      continue;
    }
    float all[largest_block];
    run_across(block_decoding{from.held.blocks, block, all}, 1);
    some = smaller<std::size_t>(layout.values - into, count - done);
    copy_bytes(all + into, values + done, some * sizeof(float));
  }
}

} // namespace fewbits::detail
