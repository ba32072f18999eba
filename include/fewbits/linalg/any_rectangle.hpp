// Fills panels from the views that have no fused kernels, such as those with zero points.
#pragma once

#include "../scaled/decode.hpp"
#include "float_panels.hpp"
#include "read_element.hpp"
#include "viewed_matrix.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// Whether `any_rectangle_reader` can read a view.
static inline bool has_rows_of_bytes(const matrix_view& w) noexcept {
  const scheme& held = w.held;
  const plane<const void>& stored = w.elements;
  const bool has_known_bias = stored.bias == 0 || stored.bias == 1 << (held.bits - 1);
  const bool has_known_elements =
      held.is_integer
          ? has_known_bias
          : held.bits == 8 && reader_for(layout_of(held.element)) == reader::via_float16;
  return has_known_elements && lies_in_rows(w) && (held.bits == 8 || stored.row_step % 2 == 0) &&
         (held.block >= w.columns() || held.block % least_granule == 0);
}

/// Writes whole steps, with the bits that `decode` gives. One loop serves every type.
struct any_rectangle_reader {
  static constexpr std::size_t band = 16;

  const matrix_view* view;
  rectangle part;
  float* values;
  std::size_t stride;
  int shift;
  std::size_t first, granules;
  const float *scales, *zeros; ///< For each granule of each row in the range.

  /// The range is of rows in the rectangle, at most `band` of them.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    using Isa = typename Ops::isa;
    using V = words<Isa>;
    const matrix_view& w = *view;
    const std::size_t bits = element_bits(w.held);
    const layout format = layout_of(w.held.element);
    const std::size_t last = part.width - 1, offset = part.column - (first << shift);
    for (std::size_t r = begin; r != end; ++r) {
      const std::size_t index =
          w.elements.index(w.first_row() + part.row + r, w.first_column() + part.column);
      const std::uint8_t* const row =
          static_cast<const std::uint8_t*>(w.elements.data) + index * bits / 8;
      const std::size_t first_item = (r - begin) * granules;
      for (std::size_t column = 0; column < part.width; column += Isa::step) {
        const std::uint8_t* source = row + column * bits / 8;
        std::uint8_t edge[Isa::step];
        if (FEWBITS_RARELY(part.width - column < Isa::step)) {
          clear(edge, Isa::step);
          copy_bytes(source, edge, w.held.element_bytes(part.width - column));
          source = edge;
        }
        const floats<Isa> x = elements_at<Ops>(source, format);
        FEWBITS_UNROLL
        for (std::size_t half = 0; half != 2; ++half) {
          const std::size_t at = column + half * V::size;
          const std::size_t item = first_item + ((smaller(at, last) + offset) >> shift);
          const V steps = Isa::subtract(half == 0 ? x.first : x.second, V(code_of(zeros[item])));
          Isa::multiply(steps, V(code_of(scales[item]))).store(values + r * stride + at);
        }
      }
    }
  }

private:
  template <class Ops>
  FEWBITS_INLINE floats<typename Ops::isa> elements_at(const std::uint8_t* source,
                                                       const layout& format) const noexcept {
    using Isa = typename Ops::isa;
    const bool is_biased = view->elements.bias != 0;
    if (!view->held.is_integer) return read<Isa, reader::via_float16>(source, 0, format);
    if (view->held.bits == 8) {
      return is_biased ? Ops::values(reinterpret_cast<const biased_int8*>(source))
                       : Ops::values(reinterpret_cast<const std::int8_t*>(source));
    }
    const floats<Isa> ones{code_of(1.0F), code_of(1.0F)};
    if (is_biased) return in_order<Ops>(Ops::template nibble_values<biased_int4>(source, ones));
    return in_order<Ops>(Ops::template nibble_values<int4_code>(source, ones));
  }

  template <class Ops, class Floats>
  FEWBITS_INLINE static Floats in_order(const Floats& x) noexcept {
    return {Ops::natural_order(x.first), Ops::natural_order(x.second)};
  }
};

/// A `float_source::read` for any view.
template <class Ops>
static void read_any_rectangle(const void* matrix, const rectangle& part, float* values,
                               std::size_t stride) noexcept {
  const matrix_view& w = *static_cast<const matrix_view*>(matrix);
  if (!has_rows_of_bytes(w)) {
    return decode_rows(w.part(part.row, part.height, part.column, part.width),
                       {values, dtype::float32}, stride);
  }
  constexpr std::size_t band = any_rectangle_reader::band;
  const viewed_matrix<std::uint8_t> m(w); // For its scales alone.
  const int shift = granule_shift(m.block);
  const std::size_t first = part.column >> shift,
                    granules = ((part.column + part.width - 1) >> shift) + 1 - first;
  const std::size_t repeats = larger<std::size_t>(m.block >> shift, 1);
  float scales[band * (deepest_panel / least_granule + 1)], zeros[sizeof scales / sizeof(float)];
  for (std::size_t row = 0; row < part.height; row += band) {
    const std::size_t height = smaller(band, part.height - row);
    m.read_granules(part.row + row, height, first, granules, shift, scales);
    apply_tensor_scale(w, scales, height * granules);
    clear(zeros, height * granules);
    for (std::size_t g = 0; w.held.has_zero_points() && g != granules; ++g) {
      const std::size_t across = m.first_group + (first + g) / repeats;
      for (std::size_t r = 0, down = m.first_row + part.row + row; r != height; ++r, ++down) {
        const std::size_t group_row = w.held.block_rows == 1 ? down : down / w.held.block_rows;
        zeros[r * granules + g] = float(integer_in(w.zero_points, group_row, across, w.held.bits));
      }
    }
    Ops::run(any_rectangle_reader{&w, part, values, stride, shift, first, granules, scales, zeros},
             row, row + height);
  }
}

template <class Ops>
static float_source float_source_of(const matrix_view& w) noexcept {
  float_source source{&w, read_any_rectangle<Ops>, w.rows(), w.columns()};
  if (!has_rows_of_bytes(w)) return source;
  const viewed_matrix<std::uint8_t> bytes(w);
  source.elements =
      w.held.bits == 4 ? element_rows(viewed_matrix<int4_code, true>(w)) : element_rows(bytes);
  source.scales = scale_rows(bytes);
  return source;
}

} // namespace fewbits::detail
