// Copies a matrix to another layout, with no rounding.
#pragma once

#include "blocks/repack.hpp"
#include "planes.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {

/// Whether `to` can hold all that `from` can: it has the same elements, the same scales or floats,
/// and groups that lie within those of `from`. GGUF's q4_0, q8_0, mxfp4 and nvfp4 can hold what
/// the schemes of the same values can.
constexpr bool can_repack(const scheme& from, const scheme& to) noexcept {
  const auto nests = [](std::size_t outer, std::size_t inner) {
    return outer == scheme::whole || (inner != 0 && outer % inner == 0 && inner != scheme::whole);
  };
  if (from.has_blocks() || to.has_blocks()) {
    return detail::can_keep_codes(from, to.blocks) && to.block_rows == 1 &&
           can_repack(from, detail::counterpart_of(to.blocks));
  }
  if (!from.has_elements_of(to) || from.has_scales() != to.has_scales()) return false;
  if (!from.has_scales()) return true;
  return (from.scales == to.scales || to.scales == scale_format::float32) &&
         from.offset == to.offset && (to.has_tensor_scale || !from.has_tensor_scale) &&
         nests(from.block, to.block) && nests(from.block_rows, to.block_rows);
}

/// Gives `to` the values of `from`, and its tensor scale. `to` has the same shape, and starts where
/// a group does. Returns false, and writes nothing, unless `can_repack`.
template <class Void>
[[nodiscard]] static bool repack(const basic_matrix_view<Void>& from,
                                 writable_matrix_view& to) noexcept {
  using namespace detail;
  if (!can_repack(from.held, to.held)) return false;
  FEWBITS_REQUIRE(from.rows() == to.rows() && from.columns() == to.columns(),
                  "the views differ in shape");
  check_view(from);
  check_view(to);
  to.tensor_scale = from.tensor_scale;
  to.tensor_divisor = from.tensor_divisor;
  const scheme& held = to.held;
  if (held.has_blocks()) return keep_codes(from, to), true;
  const auto copy = [](const plane<Void>& source, items some, const plane<void>& target,
                       const items& place, std::size_t bits) {
    item_buffer buffer;
    const std::uint8_t* const found = gather(source, bits, some, buffer);
    scatter(target, bits, place, [&](std::uint8_t* bytes) {
      for (std::size_t i = 0; i != (some.count * bits + 7) / 8; ++i) bytes[i] = found[i];
    });
  };
  for_each_span(to, [&](std::size_t r, std::size_t c, const items& elements, const items& groups) {
    const std::size_t row = from.first_row() + r, column = from.first_column() + c;
    copy(from.elements, {row, column, elements.count}, to.elements, elements, element_bits(held));
    if (!held.has_scales() || (r != 0 && elements.row % held.block_rows != 0)) return;
    // Groups of one size go together, and those that were cut up one by one.
    const std::size_t most = from.held.block == held.block ? span_size(from.held) : 1;
    for (std::size_t g = 0, count = 0; g != groups.count; g += count) {
      count = smaller(most, groups.count - g);
      const items source{row / from.held.block_rows, (column + g * held.block) / from.held.block,
                         count};
      const items place{groups.row, groups.column + g, count};
      if (held.has_zero_points()) {
        copy(from.zero_points, source, to.zero_points, place, element_bits(held));
      }
      if (from.held.scales == held.scales) {
        copy(from.scales, source, to.scales, place, scale_bits(held));
      } else {
        scatter(to.scales, scale_bits(held), place, [&](std::uint8_t* scales) {
          read_scales(from, source, reinterpret_cast<float*>(scales));
        });
      }
    }
  });
  return true;
}

} // namespace fewbits
