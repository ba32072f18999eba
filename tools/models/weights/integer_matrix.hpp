// Streams a matrix to integers and scales, laid out as a runtime's kernels want them.
//
// It takes two reads. The first chooses the scales and measures the loss. That search is most of
// the work, so its results are kept, and the second read only divides by them.
#pragma once

#include "../files/spill.hpp"
#include "encoder.hpp"
#include "matrix_values.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// For a matrix with a row for each of N channels, and K values in a row.
enum class integer_layout {
  padded_rows, ///< [N, K], in whole blocks, counting up from the lowest. Scales may be negative.
  rows,        ///< [N, K], in two's complement.
  columns,     ///< [K, N], likewise. The scales are transposed too.
};

struct integer_settings {
  scheme held;
  std::size_t block; ///< Divides `matrix_values::tile_alignment`. 0 for a scale per channel.
  scale_rule rule;   ///< For blocks.
  dtype scale_type;  ///< Of the stored scales, and of the values that they restore.
  integer_layout layout;

  [[nodiscard]] std::size_t scales_in_row(std::size_t length) const {
    return block == 0 ? 1 : block_count(length, block);
  }
};

class integer_matrix {
public:
  /// Its scales will be kept, as floats, from `offset` on in `scales`.
  integer_matrix(matrix_values source, const integer_settings& how, std::shared_ptr<spill> scales,
                 std::uint64_t offset)
      : source_(std::move(source)), how_(how), across_(how.scales_in_row(source_.columns)),
        padded_(how.block == 0 ? source_.columns : across_ * how.block), scales_(std::move(scales)),
        scales_offset_(offset) {}

  /// The source, cut into pieces of whole channels.
  [[nodiscard]] stream_extent extent() const {
    return {source_.stored.bytes.size, source_.rows_per_piece() * source_row_bytes()};
  }

  /// Chooses the scales of a piece, and returns what it loses. This must come first.
  [[nodiscard]] conversion_loss measure(const piece& part) const {
    const std::size_t first = part.offset / source_row_bytes();
    const std::size_t count = part.size / source_row_bytes();
    std::vector<float> scales =
        how_.block == 0 ? channel_scales(first, count) : std::vector<float>(count * across_);
    conversion_loss loss;
    source_.for_each_tile(first, count, padded_, [&](const rectangle& tile, const float* values) {
      float* const in_rows = &scales[(tile.first_row - first) * across_];
      if (how_.block == 0) {
        loss += loss_of(values, grouping::per_channel(1, tile.rows, tile.columns), in_rows);
        return;
      }
      const auto groups = grouping::per_block(tile.rows, tile.columns, 1, how_.block);
      const std::vector<float> chosen = block_scales(values, groups);
      loss += loss_of(values, groups, chosen.data());
      const std::size_t blocks = tile.columns / how_.block;
      for (std::size_t row = 0; row < tile.rows; ++row) {
        std::copy_n(&chosen[row * blocks], blocks,
                    in_rows + row * across_ + tile.first_column / how_.block);
      }
    });
    keep(first, count, scales);
    const std::size_t padding = count * (padded_ - source_.columns);
    loss.count -= padding;
    loss.zero -= padding;
    return loss;
  }

  static payload elements(const std::shared_ptr<const integer_matrix>& self) {
    const matrix_values values = self->laid_out();
    const scheme held = self->how_.held;
    const std::size_t width = self->laid_out_width();
    // A row of an odd number of nibbles ends inside a byte, so rows go in pairs.
    const auto fill = [self, rows = values.rows](std::size_t pair, std::size_t pairs,
                                                 char* target) {
      self->encode(2 * pair, std::min(2 * pairs, rows - 2 * pair), target);
    };
    return payload_in_units(held.element_bytes(values.rows * width), held.element_bytes(2 * width),
                            values.rows_per_piece() / 2, fill);
  }

  static payload scales(const std::shared_ptr<const integer_matrix>& self) {
    const auto read = [self](std::uint64_t offset, std::size_t size, char* target) {
      self->scales_->read(self->scales_offset_ + offset, size, target);
    };
    const payload floats{self->source_.rows * self->across_ * sizeof(float), read};
    return converted_payload({floats, dtype::float32}, self->how_.scale_type);
  }

private:
  [[nodiscard]] bool is_in_columns() const { return how_.layout == integer_layout::columns; }
  [[nodiscard]] matrix_values laid_out() const {
    return is_in_columns() ? source_.transposed() : source_;
  }
  [[nodiscard]] std::size_t laid_out_width() const {
    if (is_in_columns()) return source_.rows;
    return how_.layout == integer_layout::padded_rows ? padded_ : source_.columns;
  }
  [[nodiscard]] std::size_t source_row_bytes() const {
    return source_.columns * size_of(source_.stored.type);
  }

  /// Makes the scales exact in their stored type.
  void round(std::vector<float>& scales) const {
    if (how_.scale_type == dtype::float32) return;
    const scratch<char> stored(scales.size() * size_of(how_.scale_type));
    store_scales(scales.data(), scales.size(), stored.data(), how_.scale_type);
  }

  [[nodiscard]] std::vector<float> channel_scales(std::size_t first, std::size_t count) const {
    std::vector<float> scales(count);
    source_.for_each_tile(first, count, padded_, [&](const rectangle& tile, const float* values) {
      update_max_magnitudes(values, dtype::float32, &scales[tile.first_row - first],
                            grouping::per_channel(1, tile.rows, tile.columns));
    });
    for (float& scale : scales) scale = scale_for(how_.held, scale);
    round(scales);
    return scales;
  }

  [[nodiscard]] std::vector<float> block_scales(const float* values, const grouping& groups) const {
    auto grid = fewbits::detail::grid_of(how_.held);
    // A scale is negative only to give the extra code of -8 to a block's largest value.
    if (how_.layout != integer_layout::padded_rows) grid.lowest = -grid.highest;
    std::vector<float> scales(groups.scale_count());
    update_max_magnitudes(values, dtype::float32, scales.data(), groups);
    fewbits::detail::choose_scales(values, scales.data(), groups, grid, how_.rule);
    round(scales);
    return scales;
  }

  [[nodiscard]] conversion_loss loss_of(const float* values, const grouping& groups,
                                        const float* scales) const {
    const std::size_t count = groups.element_count();
    const scratch<char> elements(count);
    const scratch<float> after(count);
    require_suited(
        quantize_with_scales(values, dtype::float32, elements.data(), scales, how_.held, groups) &&
        dequantize(elements.data(), scales, how_.held, after.data(), dtype::float32, groups));
    conversion_loss loss = measure_loss(values, after.data(), count);
    // Rounding a scale up can carry the very largest values past the end of their type.
    const float limit = overflow_limit(how_.scale_type);
    for (std::size_t at = 0; loss.max_magnitude > limit / 2 && at < count; ++at) {
      if (std::abs(after.data()[at]) > limit && std::isfinite(values[at])) ++loss.overflow;
    }
    return loss;
  }

  /// Keeps the scales of some channels, in the order in which they will be stored.
  void keep(std::size_t first, std::size_t count, const std::vector<float>& scales) const {
    const auto write = [this](std::size_t at, const std::vector<float>& run) {
      scales_->write(scales_offset_ + at * sizeof(float),
                     {reinterpret_cast<const char*>(run.data()), run.size() * sizeof(float)});
    };
    if (!is_in_columns()) return write(first * across_, scales);
    std::vector<float> band(count);
    for (std::size_t block = 0; block < across_; ++block) {
      for (std::size_t row = 0; row < count; ++row) band[row] = scales[row * across_ + block];
      write(block * source_.rows + first, band);
    }
  }

  /// The row of the stored scales that a row of the stored elements goes by.
  [[nodiscard]] std::size_t band_of(std::size_t row) const {
    if (!is_in_columns()) return row;
    return how_.block == 0 ? 0 : row / how_.block;
  }

  /// Produces some rows of the stored elements.
  void encode(std::size_t first, std::size_t count, char* target) const {
    const std::size_t width = laid_out_width();
    const std::size_t in_band = is_in_columns() ? width : across_;
    const std::size_t scale_count = (band_of(first + count - 1) + 1 - band_of(first)) * in_band;
    const scratch<float> scales(scale_count);
    scales_->read(scales_offset_ + band_of(first) * in_band * sizeof(float),
                  scale_count * sizeof(float), reinterpret_cast<char*>(scales.data()));

    const std::size_t block = how_.block != 0 ? how_.block : width;
    const std::size_t per_scale = is_in_columns() ? 1 : block; // neighbours in a stored row
    const std::size_t row_bytes = how_.held.element_bytes(width);
    const bool has_gaps = how_.held.bits == 4 && width % 2 != 0;
    const scratch<char> spaced(has_gaps ? count * row_bytes : 0);
    char* const rows = has_gaps ? spaced.data() : target;
    laid_out().for_each_tile(first, count, width, [&](const rectangle& tile, const float* values) {
      const auto groups = grouping::per_block(1, tile.columns, 1, per_scale);
      for (std::size_t row = tile.first_row; row < tile.first_row + tile.rows; ++row) {
        const std::size_t scale =
            (band_of(row) - band_of(first)) * in_band + tile.first_column / per_scale;
        char* const elements =
            rows + (row - first) * row_bytes + how_.held.element_bytes(tile.first_column);
        require_suited(quantize_with_scales(values + (row - tile.first_row) * tile.columns,
                                            dtype::float32, elements, scales.data() + scale,
                                            how_.held, groups));
      }
    });
    if (has_gaps) close_gaps(rows, count, width, target);
    if (how_.layout == integer_layout::padded_rows) {
      flip_top_bits(target, count * row_bytes, how_.held);
    }
  }

  /// Packs rows of an odd number of nibbles, each of which starts a byte, end to end.
  static void close_gaps(const char* spaced, std::size_t rows, std::size_t width, char* target) {
    const scratch<std::uint8_t> codes(rows * width);
    for (std::size_t row = 0; row < rows; ++row) {
      fewbits::detail::unpack(reinterpret_cast<const std::uint8_t*>(spaced) +
                                  row * packed_size(width),
                              codes.data() + row * width, width);
    }
    fewbits::detail::pack(codes.data(), reinterpret_cast<std::uint8_t*>(target), rows * width);
  }

  matrix_values source_;
  integer_settings how_;
  std::size_t across_; // scales for a channel
  std::size_t padded_; // the length of a channel in whole blocks
  std::shared_ptr<spill> scales_;
  std::uint64_t scales_offset_;
};

} // namespace fewbits::rewriter::detail
