// The weights that ONNX Runtime's own operators find packed in bytes. Where no scheme has their
// elements, those are read as floats.
#pragma once

#include "quantized.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

/// Floats that are worked out one by one, as they are read.
template <class ValueAt>
payload floats_from(std::size_t count, ValueAt value_at) {
  const auto shared = std::make_shared<const ValueAt>(std::move(value_at));
  return {count * sizeof(float), [shared](std::uint64_t offset, std::size_t size, char* target) {
            for (std::size_t at = 0; at < size / sizeof(float); ++at) {
              fewbits::detail::store(target, at, (*shared)(offset / sizeof(float) + at));
            }
          }};
}

struct packed_rows {
  std::int64_t rows, columns, block, bits;
  bool is_padded; ///< To whole blocks.

  /// Whether the sizes are positive, and could be those of these bytes.
  [[nodiscard]] bool fits_in(const payload& elements) const {
    return rows > 0 && columns > 0 && block > 0 &&
           std::uint64_t(columns) <= 2 * elements.size / std::uint64_t(rows);
  }
};

/// The same integers as floats, less zero points that are floats too, as HQQ's are.
inline stored_matrices shifted(const stored_matrices& from, const typed_payload& zeros) {
  const writable_matrix_view& view = from.view;
  auto value_at = [codes = from.elements.read_all(), points = floats_in(zeros),
                   view](std::size_t at) {
    const std::size_t row = at / view.columns(), column = at % view.columns();
    const std::uint8_t code =
        code_at(codes, view.elements.index(row, column), std::size_t(view.held.bits));
    return float(code) - points[view.scales.index(row, column / view.held.block)];
  };
  const scheme held =
      scheme::scaled(dtype::float32).per_block(view.held.block).with_scales(view.held.scale_type());
  return {stack_of(held, view.rows(), view.columns()),
          floats_from(view.rows() * view.columns(), std::move(value_at)), from.scales};
}

/// MatMulNBits' and GatherBlockQuantized's integers. Nothing if the sizes disagree.
inline std::optional<stored_matrices> matrices_of(const packed_rows& shape, const payload& elements,
                                                  const operand& scales,
                                                  const std::optional<operand>& zeros) {
  const std::optional<dtype> scale_type = scales.scale_type();
  if (!shape.fits_in(elements) || (shape.bits != 4 && shape.bits != 8) || !scale_type) {
    return std::nullopt;
  }
  const auto rows = std::size_t(shape.rows), columns = std::size_t(shape.columns);
  scheme held = shape.bits == 4 ? scheme::int4() : scheme::int8();
  held = held.per_block(std::size_t(shape.block)).with_scales(*scale_type);
  if (zeros) held = held.with_zero_points();
  const std::size_t blocks = held.groups_across(columns);
  const std::size_t row_bytes = held.element_bytes(shape.is_padded ? blocks * held.block : columns);
  if (elements.size % rows != 0 || elements.size / rows != row_bytes ||
      scales.count() != rows * blocks) {
    return std::nullopt;
  }
  stored_matrices made{stack_of(held, rows, columns), elements, scales.bytes};
  made.view.elements.row_step = row_bytes * 8 / std::size_t(held.bits);
  count_from_lowest(made.view);
  if (!zeros) return made;
  if (const std::optional<dtype> type = element(zeros->type).number) {
    if (zeros->count() != scales.count()) return std::nullopt;
    return shifted(made, {zeros->bytes, *type});
  }
  made.zero_points = zeros->bytes;
  const bool fits =
      zeros->type == data_type::UINT8 && zeros->count() == made.view.zero_point_bytes();
  return fits ? std::optional(made) : std::nullopt;
}

/// MatMulBnb4's: codes for a table of 16 values, the earlier in the high bits, in blocks that run
/// on from row to row. Nothing if the sizes disagree.
inline std::optional<stored_matrices> codebook_matrices(const packed_rows& shape,
                                                        std::int64_t quant_type,
                                                        const payload& elements,
                                                        const operand& scales) {
  static constexpr std::array<float, 8> fp4_twelfths{0, 0.0625F, 8, 12, 4, 6, 2, 3};
  static constexpr std::array<float, 16> nf4{-1,           -0.6961928F,  -0.52507305F,  -0.3949175F,
                                             -0.28444138F, -0.18477343F, -0.091050036F, 0,
                                             0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                                             0.44070983F,  0.562617F,    0.72295684F,   1};
  const std::optional<dtype> scale_type = scales.scale_type();
  if (!shape.fits_in(elements) || !scale_type || (quant_type != 0 && quant_type != 1)) {
    return std::nullopt;
  }
  const auto count = std::size_t(shape.rows * shape.columns);
  const scheme held =
      scheme::scaled(dtype::float32).per_block(std::size_t(shape.block)).with_scales(*scale_type);
  if (elements.size != (count + 1) / 2 || scales.count() != held.groups_across(count)) {
    return std::nullopt;
  }
  auto value_at = [codes = elements.read_all(), quant_type](std::size_t at) {
    const std::uint8_t code = code_at(codes, at ^ 1U, 4);
    return quant_type == 1 ? nf4[code] : fp4_twelfths[code % 8] / (code < 8 ? 12.0F : -12.0F);
  };
  return stored_matrices{stack_of(held, 1, count), floats_from(count, std::move(value_at)),
                         scales.bytes};
}

} // namespace fewbits::rewriter::detail::exporting
