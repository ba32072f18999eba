// Walks a matrix a few rows at a time, for the vector kernels.
//
//     section 0   . . . . x x x x . .    A *strip* is a range of columns, and a *tile*, marked x, a
//                 . . . . . . . . . .    few rows of one. Those lie far apart, one in each
//                 *section*:
//     section 1   . . . . x x x x . .    memory is fastest when it is read as a few streams.
//                 . . . . . . . . . .
//
// Scales that are not floats for each granule already are rewritten for a *band* of tiles at a
// time.
#pragma once

#include "../bulk/read_ahead.hpp"
#include "decode.hpp"
#include "matrix_rows.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits::detail {

inline constexpr std::size_t widest_strip = 4096;

/// Returns visit(whether a kernel scales each weight), as a constant. One scale for a row can wait
/// for the sum, but packed elements gain nothing by that.
template <class Matrix, class Visit>
static std::size_t with_blocks_or_not(const Matrix& m, Visit visit) noexcept {
  using scale = typename Matrix::scale;
  if constexpr ((std::is_same_v<scale, float> || std::is_same_v<scale, any_scale>) &&
                !Matrix::is_packed) {
    if (m.block == 0) return visit(std::false_type{});
  }
  return visit(std::bool_constant<Matrix::is_scaled>{});
}

template <class Matrix, std::size_t Rows>
struct tile {
  static constexpr std::size_t bits = Matrix::is_packed ? 4 : 8 * sizeof(typename Matrix::element);

  const std::uint8_t* rows[Rows];
  const float* scales[Rows];
  std::size_t first_granule; ///< The one that `scales` start at.
  int shift;
  std::size_t lead;                       ///< How far ahead to ask for elements, in bytes.
  const std::uint8_t* later_scales[Rows]; ///< As they are stored, from column 0.

  FEWBITS_INLINE const std::uint8_t* bytes(std::size_t row, std::size_t column) const noexcept {
    return rows[row] + (bits == 4 ? column / 2 : column * (bits / 8));
  }

  FEWBITS_INLINE const float* scale(std::size_t row, std::size_t column) const noexcept {
    return scales[row] + ((column >> shift) - first_granule);
  }

  /// Asks for the same `Step` columns of a later tile. The processor's own prefetcher stops at
  /// each page.
  template <std::size_t Step, bool InBlocks>
  FEWBITS_INLINE void read_ahead(std::size_t column) const noexcept {
    constexpr std::size_t per_line = cache_line * 8 / bits;
    if (Step < per_line && column % per_line != 0) return;
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != Rows; ++r) {
      FEWBITS_UNROLL
      for (std::size_t k = 0; k < Step; k += per_line) prefetch(bytes(r, column + k) + lead);
    }
    if constexpr (InBlocks) {
      constexpr std::size_t size = sizeof(typename Matrix::scale);
      constexpr std::size_t usual_block = size == 1 ? least_granule : 32;
      if (column % (cache_line / size * usual_block) != 0) return;
      FEWBITS_UNROLL
      for (const std::uint8_t* row : later_scales) prefetch(row + (column >> shift) * size);
    }
  }

  /// A step of one row's weights, which are still to be multiplied by `unit_of` their element. If
  /// packed, they are in `Ops::nibble_order`.
  template <class Ops, bool InBlocks>
  FEWBITS_INLINE auto weights(std::size_t row, std::size_t column) const noexcept {
    using Isa = typename Ops::isa;
    using element = typename Matrix::element;
    floats<Isa> factors{code_of(1.0F), code_of(1.0F)};
    if constexpr (InBlocks) {
      constexpr bool is_mx = std::is_same_v<typename Matrix::scale, float8_e8m0fnu>;
      constexpr bool has_one_scale = Isa::step <= (is_mx ? mx_block_size : least_granule);
      factors = {code_of(*scale(row, column)),
                 code_of(*scale(row, has_one_scale ? column : column + Isa::step / 2))};
    }
    if constexpr (Matrix::is_packed) {
      return Ops::template nibble_values<element>(bytes(row, column), factors);
    } else {
      floats<Isa> x = decode<Ops>(reinterpret_cast<const element*>(bytes(row, column)));
      if constexpr (InBlocks) {
        x = {Isa::multiply(x.first, factors.first), Isa::multiply(x.second, factors.second)};
      }
      return x;
    }
  }
};

/// Hands out the tiles of one strip, a band at a time. A tile's number is that of its first row.
template <class Ops, class Matrix, std::size_t Rows>
class tile_walk {
  using scale = typename Matrix::scale;
  using Isa = typename Ops::isa;
  static constexpr std::size_t bits = tile<Matrix, Rows>::bits;

public:
  /// The strip is columns `begin` to `end`. `reach` is how many scales the kernel loads at once,
  /// wherever it is.
  FEWBITS_INLINE tile_walk(const Matrix& m, std::size_t begin, std::size_t end,
                           std::size_t reach = 1) noexcept
      : m_(m), shift_(granule_shift(m.block)), first_granule_(begin >> shift_),
        granules_(((end - 1) >> shift_) + 1 - first_granule_), reach_(reach),
        section_(run_count(m.rows, Rows)), height_(smaller<std::size_t>(capacity / granules_, 16)),
        lead_(run_count(8 * least_lead, (end - begin) * bits)) {}

  /// What a sum with the tiles' scales is still to be multiplied by.
  FEWBITS_INLINE float unit() const noexcept { return unit_of<Ops, scale> * m_.tensor_scale; }

  /// The distance between a tile's rows. Where that leads past the last row, the tile repeats it.
  FEWBITS_INLINE std::size_t spacing() const noexcept { return section_; }

  FEWBITS_INLINE std::size_t band_begin() const noexcept { return band_begin_; }
  FEWBITS_INLINE std::size_t band_end() const noexcept { return band_end_; }

  /// Returns false after the last.
  FEWBITS_INLINE bool next_band() noexcept {
    if (band_end_ == section_) return false;
    band_begin_ = band_end_;
    band_end_ = smaller(band_begin_ + height_, section_);
    if constexpr (Matrix::is_scaled) {
      for (std::size_t r = 0; r != Rows; ++r) {
        const std::size_t first = row_of(band_begin_, r);
        parts_[r] = find_scales(first, row_of(band_end_ - 1, r) + 1 - first, buffers_[r]);
      }
    }
    return true;
  }

  FEWBITS_INLINE tile<Matrix, Rows> at(std::size_t number) const noexcept {
    tile<Matrix, Rows> t;
    t.first_granule = first_granule_;
    t.shift = shift_;
    const byte_rows stored = element_rows(m_);
    const std::size_t rows_left = m_.rows - row_of(number, Rows - 1);
    t.lead = lead_ < rows_left ? lead_ * stored.row_bytes : 0;
    const bool has_later_scales = lead_ + height_ < rows_left && has_whole_granules();
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != Rows; ++r) {
      const std::size_t row = row_of(number, r);
      t.rows[r] = stored.at(row, 0);
      if constexpr (Matrix::is_scaled) {
        t.scales[r] = parts_[r].scales + (row - parts_[r].first_row) * parts_[r].stride;
        t.later_scales[r] = has_later_scales ? stored_scales(row + lead_ + height_) : t.rows[r];
      }
    }
    return t;
  }

private:
  static constexpr std::size_t least_lead = 1024; ///< In bytes.
  /// The scales in a section's buffer. The buffers together hold four rows of the widest strip.
  static constexpr std::size_t capacity = 4 / Rows * widest_strip / least_granule;

  /// One section's scales for the band.
  struct part {
    const float* scales;
    std::size_t first_row, stride;
  };

  FEWBITS_INLINE std::size_t row_of(std::size_t number, std::size_t r) const noexcept {
    return smaller(number + r * section_, m_.rows - 1);
  }

  FEWBITS_INLINE const std::uint8_t* stored_scales(std::size_t row) const noexcept {
    if constexpr (std::is_same_v<scale, any_scale>) {
      return m_.first_scale + row * m_.scale_row_bytes;
    } else {
      return reinterpret_cast<const std::uint8_t*>(m_.scales_of(row, 0));
    }
  }

  FEWBITS_INLINE bool has_whole_granules() const noexcept {
    return (m_.block & (m_.block - 1)) == 0;
  }

  /// The granules' scales for `height` rows from `row` on: where they lie, if they can be read
  /// there, and otherwise written to `buffer`.
  FEWBITS_INLINE part find_scales(std::size_t row, std::size_t height,
                                  float* buffer) const noexcept {
    if constexpr (std::is_same_v<scale, float>) {
      // A load past a row's scales must stay clear of any gap, which another thread may write.
      const bool can_reach =
          reach_ == 1 || (m_.scale_stride == m_.scales_per_row() &&
                          (m_.rows - row - height) * m_.scale_stride + 1 >= reach_);
      if (has_whole_granules() && can_reach) {
        return {m_.scales_of(row, first_granule_), row, m_.scale_stride};
      }
    }
    write_granules<Ops>(m_, row, height, first_granule_, granules_, shift_, buffer);
    words<Isa>(0).store(buffer + height * granules_); // For a load that starts at the last scale.
    return {buffer, row, granules_};
  }

  const Matrix m_;
  const int shift_;
  const std::size_t first_granule_, granules_, reach_;
  const std::size_t section_, height_, lead_; ///< In rows. The last is how far ahead to read.
  std::size_t band_begin_ = 0, band_end_ = 0;
  part parts_[Rows] = {};
  alignas(64) float buffers_[Rows][Matrix::is_scaled ? capacity + words<Isa>::size : 1];
};

} // namespace fewbits::detail
