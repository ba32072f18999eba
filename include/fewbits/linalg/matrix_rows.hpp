// How the vector kernels find a matrix's elements and scales.
//
// They see every kind of block scale as floats, one for each *granule*: the largest power of two
// that divides the block.
#pragma once

#include "decode.hpp"
#include "scalar.hpp"
#include "viewed_matrix.hpp"
#include "views.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits::detail {

inline constexpr std::size_t least_granule = 16;

/// log2 of a granule's columns. With a scale per row, the granule never ends.
static constexpr int granule_shift(std::size_t block) noexcept {
  if (block == 0) return aligned_runs::endless;
  return 63 - leading_zeros(std::uint64_t{block & (0 - block)});
}

/// Whether vectors can do this matrix: no scale changes inside one, and no row starts inside a
/// byte.
template <class Matrix>
static constexpr bool suits_vectors(const Matrix& m) noexcept {
  return m.block % least_granule == 0 && !(Matrix::is_packed && m.stride % 2 != 0);
}

/// Where a matrix's elements or scales lie: `size` bytes for every 2^shift columns.
struct byte_rows {
  const std::uint8_t* first = nullptr; ///< Null if they do not lie so.
  std::size_t row_bytes = 0, size = 0;
  int shift = 0;

  FEWBITS_INLINE const std::uint8_t* at(std::size_t row, std::size_t column) const noexcept {
    return first + row * row_bytes + (column >> shift) * size;
  }

  /// Of so many columns, which is not 0.
  FEWBITS_INLINE std::size_t bytes(std::size_t columns) const noexcept {
    return (((columns - 1) >> shift) + 1) * size;
  }
};

template <class Matrix>
FEWBITS_INLINE byte_rows element_rows(const Matrix& m) noexcept {
  if constexpr (Matrix::is_packed) {
    return {m.elements.bytes + m.elements.first / 2, m.stride / 2, 1, 1};
  } else {
    constexpr std::size_t size = sizeof(typename Matrix::element);
    return {reinterpret_cast<const std::uint8_t*>(m.elements), m.stride * size, size, 0};
  }
}

/// For reading ahead.
template <class Matrix>
FEWBITS_INLINE byte_rows scale_rows(const Matrix& m) noexcept {
  using scale = typename Matrix::scale;
  if ((m.block & (m.block - 1)) != 0) return {};
  if constexpr (std::is_same_v<scale, any_scale>) {
    if (m.scale_row_bytes == 0) return {};
    return {m.first_scale, m.scale_row_bytes, m.view->held.scale_bytes(1), granule_shift(m.block)};
  } else if constexpr (Matrix::is_scaled) {
    return {reinterpret_cast<const std::uint8_t*>(m.scales), m.scale_stride * sizeof(scale),
            sizeof(scale), granule_shift(m.block)};
  }
  return {};
}

template <class Ops, class Scale>
FEWBITS_INLINE void widen_byte_scales(const Scale* source, float* target,
                                      std::size_t count) noexcept {
  using Isa = typename Ops::isa;
  if (count < Isa::step) {
    for (std::size_t i = 0; i != count; ++i) target[i] = value_at(source, i) / unit_of<Ops, Scale>;
    return;
  }
  for (std::size_t next = 0; next < count; next += Isa::step) {
    const std::size_t i = smaller(next, count - Isa::step);
    const floats<Isa> x = decode<Ops>(source + i);
    x.first.store(target + i);
    x.second.store(target + i + words<Isa>::size);
  }
}

/// Writes the scales of `count` granules, from number `first` on, for each of `height` rows. They
/// are still to be multiplied by `unit_of` their type.
template <class Ops, class Matrix>
FEWBITS_INLINE void write_granules(const Matrix& m, std::size_t row, std::size_t height,
                                   std::size_t first, std::size_t count, int shift,
                                   float* target) noexcept {
  using scale = typename Matrix::scale;
  if constexpr (std::is_same_v<scale, any_scale>) {
    m.read_granules(row, height, first, count, shift, target);
  } else if constexpr (std::is_same_v<scale, float>) {
    using V = words<typename Ops::isa>;
    const std::size_t repeats = larger<std::size_t>(m.block >> shift, 1);
    const std::size_t in_vectors = repeats == 1 ? count - count % V::size : 0;
    for (std::size_t g = 0; g != in_vectors; g += V::size) {
      for (std::size_t r = 0; r != height; ++r) {
        V::load(m.scales_of(row + r, first + g)).store(target + r * count + g);
      }
    }
    for (std::size_t g = in_vectors; g != count; ++g) {
      const float* const column = m.scales_of(row, (first + g) / repeats);
      for (std::size_t r = 0; r != height; ++r) target[r * count + g] = column[r * m.scale_stride];
    }
  } else {
    const bool is_one_run = count == m.scale_stride;
    for (std::size_t r = 0; r != (is_one_run ? 1 : height); ++r) {
      widen_byte_scales<Ops>(m.scales_of(row + r, first), target + r * count,
                             is_one_run ? height * count : count);
    }
  }
}

} // namespace fewbits::detail
