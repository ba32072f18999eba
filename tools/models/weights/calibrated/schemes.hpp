// Describes each scheme to `round_band`, and moves a band's scales and codes to it and back. Only
// the driver includes this, since that has compiled the kernels already.
//
// The band has been encoded in the usual way first. That fixes all that many groups share: a
// tensor's scale, a tile's, and the scale of a K block's scales.
#pragma once

#include "../products.hpp"
#include "rounding.hpp"

#include <fewbits/scaled.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fewbits::rewriter::detail::calibrated {

namespace numbers = fewbits::detail;

inline levels integers_within(float lowest, float highest) {
  return {levels::spacing::integers, lowest, highest};
}

/// Of the wider types it takes a part, in which rounding by adding cannot overflow.
inline levels floats_of(dtype type, bool is_signed, bool has_zero) {
  const numbers::grid all =
      numbers::grid_of(numbers::layout_of(size_of(type) > 4 ? dtype::float32 : type));
  const float highest = std::min(all.highest, 0x1p60F);
  const int mantissa_bits = std::min(all.mantissa_bits, 20);
  const int min_exponent = std::max(all.min_exponent, -70);
  return {levels::spacing::floats,
          is_signed ? -highest : 0,
          highest,
          mantissa_bits,
          min_exponent,
          has_zero ? 0 : std::ldexp(1.0F, min_exponent - mantissa_bits)};
}

/// A view whose scales lie in a plane of their own.
class in_planes {
public:
  in_planes(const writable_matrix_view& view, const encode_options& how)
      : view_(view),
        space{std::min(view.held.block, view.columns()), floats_of(view.held.element, true, true)} {
    const scheme& held = view.held;
    const bool is_capped = held.is_integer && how.largest_code != 0 && !held.has_zero_points();
    if (held.is_integer) {
      const numbers::grid all = numbers::grid_of(held);
      const float most = is_capped ? float(how.largest_code) : -all.lowest;
      space.numbers = integers_within(std::max(all.lowest, -most), std::min(all.highest, most));
    }
    if (how.rule.value_or(usual_rule(held)) != scale_rule::least_error || held.block_rows != 1)
      return;
    const bool is_signed =
        held.is_integer && held.bits == 4 && !held.has_zero_points() && !how.positive_scales;
    space.scales = floats_of(held.scale_type(), is_signed, false);
    space.has_zero_points = held.has_zero_points();
    if (space.has_zero_points) space.minimums = space.numbers;
  }

  void read(std::size_t row, band& to) const {
    for_each_span(row, [&](std::size_t, const numbers::items&, const numbers::items& groups) {
      std::array<float, numbers::chunk_size> scales, zeros;
      numbers::read_factors(view_, groups, scales.data());
      std::fill_n(zeros.begin(), groups.count, 0.0F);
      if (view_.held.has_zero_points()) {
        numbers::read_integers(view_.zero_points, view_.held, groups, zeros.data());
      }
      for (std::size_t g = 0; g < groups.count; ++g) {
        to.scales[groups.column + g][row] = scales[g];
        to.minimums[groups.column + g][row] = scales[g] * zeros[g];
        to.units[groups.column + g][row] = view_.tensor_scale;
      }
    });
  }

  void write(std::size_t row, const float* codes, band& from) const {
    const scheme& held = view_.held;
    for_each_span(row, [&](std::size_t column, const numbers::items& elements,
                           const numbers::items& groups) {
      numbers::write_integers(codes + column, view_.elements, held, elements);
      if (!space.scales) return;
      std::array<float, numbers::chunk_size> scales, zeros;
      for (std::size_t g = 0; g < groups.count; ++g) {
        const float scale = from.scales[groups.column + g][row];
        scales[g] = scale / view_.tensor_scale;
        zeros[g] = scale != 0 ? from.minimums[groups.column + g][row] / scale : 0;
      }
      numbers::scatter(view_.scales, numbers::scale_bits(held), groups, [&](std::uint8_t* stored) {
        fewbits::convert(scales.data(), dtype::float32, stored, held.scale_type(), groups.count);
      });
      if (held.has_zero_points())
        numbers::write_integers(zeros.data(), view_.zero_points, held, groups);
    });
  }

private:
  template <class Visit>
  void for_each_span(std::size_t row, const Visit& visit) const {
    numbers::for_each_span(view_.slice(row, 1),
                           [&](std::size_t, std::size_t column, auto elements, auto groups) {
                             visit(column, elements, groups);
                           });
  }

  writable_matrix_view view_;

public:
  value_space space;
};

/// A view of GGUF's blocks, of a type that has no counterpart in planes.
class in_blocks {
public:
  explicit in_blocks(const writable_matrix_view& view)
      : view_(view), layout_(numbers::layout_of(view.held.blocks)),
        space{layout_.group,
              integers_within(float(number_of(layout_, 0)),
                              float(number_of(layout_, (1U << layout_.code_bits()) - 1)))} {
    if (layout_.kind == numbers::code_kind::nonlinear) space.numbers.kind = levels::spacing::iq4;
    const auto lowest = float(-layout_.factor_offset);
    const levels factors =
        integers_within(lowest, lowest + float((1 << layout_.factor_bits()) - 1));
    space.scales =
        layout_.has_factors() ? factors : floats_of(dtype::float16, !layout_.has_minimums(), true);
    if (!layout_.has_minimums()) return;
    space.minimums = layout_.has_factors() ? factors : floats_of(dtype::float16, true, true);
  }

  void read(std::size_t row, band& to) const {
    for_each_block(row, [&](const std::uint8_t* block, std::size_t first_group) {
      const numbers::scale_and_minimum whole = scales_of_block(layout_, block);
      for (unsigned g = 0; g != layout_.groups(); ++g) {
        const numbers::scale_and_minimum own = scales_of_group(layout_, block, whole, g);
        to.scales[first_group + g][row] = own.scale;
        to.minimums[first_group + g][row] = own.minimum;
        to.units[first_group + g][row] = layout_.has_factors() ? whole.scale : 1;
        to.minimum_units[first_group + g][row] = layout_.has_factors() ? whole.minimum : 1;
      }
    });
  }

  void write(std::size_t row, const float* codes, band& from) const {
    std::array<std::uint8_t, 256> code_for{};
    for (unsigned code = 0; code != 1U << layout_.code_bits(); ++code) {
      code_for[std::uint8_t(number_of(layout_, code))] = std::uint8_t(code);
    }
    const auto times = [](float multiple, float unit) {
      return unit != 0 ? std::lround(multiple / unit) : 0;
    };
    for_each_block(row, [&](std::uint8_t* block, std::size_t first_group) {
      numbers::block_fields made;
      for (unsigned i = 0; i != layout_.values; ++i) {
        made.codes[i] = code_for[std::uint8_t(int(codes[first_group * layout_.group + i]))];
      }
      const numbers::scale_and_minimum whole = scales_of_block(layout_, block);
      made.scale = float16(layout_.has_factors() ? whole.scale : from.scales[first_group][row]);
      made.minimum =
          float16(layout_.has_factors() ? whole.minimum : -from.minimums[first_group][row]);
      for (unsigned g = 0; layout_.has_factors() && g != layout_.groups(); ++g) {
        made.factors[g] = std::uint8_t(times(from.scales[first_group + g][row], whole.scale) +
                                       layout_.factor_offset);
        made.factors[layout_.groups() + g] =
            std::uint8_t(times(from.minimums[first_group + g][row], whole.minimum));
      }
      write_block(layout_, made, block);
    });
  }

private:
  template <class Visit>
  void for_each_block(std::size_t row, const Visit& visit) const {
    for (std::size_t column = 0; column != view_.columns(); column += layout_.values) {
      visit(numbers::block_at(view_.elements, layout_, view_.first_row() + row, column),
            column / layout_.group);
    }
  }

  writable_matrix_view view_;
  numbers::block_layout layout_;

public:
  value_space space;
};

/// A row whose errors could not be squared and added up keeps its usual encoding.
template <class Layout>
void round_again(const Layout& layout, const float* values, std::size_t rows,
                 const input_metric& metric) {
  const std::size_t columns = metric.order.size();
  band rounded(rows, columns, (columns - 1) / layout.space.group + 1);
  transpose({values, columns}, rows, columns, {rounded.values[0], lines::stride});
  std::vector<bool> is_usable(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const float energy = dot(values + row * columns, values + row * columns, columns);
    is_usable[row] = energy > 0x1p-80F && energy < 0x1p60F;
    if (is_usable[row]) layout.read(row, rounded);
    for (std::size_t j = 0; !is_usable[row] && j < columns; ++j) rounded.values[j][row] = 0;
  }
  round_band(rounded, layout.space, metric);
  const scratch<float> codes(rows * columns);
  transpose({rounded.values[0], lines::stride}, columns, rows, {codes.data(), columns});
  for (std::size_t row = 0; row < rows; ++row) {
    if (is_usable[row]) layout.write(row, codes.data() + row * columns, rounded);
  }
}

/// Improves a view of whole rows, at most `lines::most_rows`, that `how` has encoded from the
/// values.
static inline void improve(const writable_matrix_view& view, const float* values,
                           encode_options how, const input_metric& metric) {
  const std::size_t rows = view.rows();
  if (!view.held.has_blocks()) return round_again(in_planes(view, how), values, rows, metric);
  const scheme counterpart = numbers::counterpart_of(view.held.blocks);
  if (!counterpart.has_scales()) return round_again(in_blocks(view), values, rows, metric);
  const writable_matrix_view shape(counterpart, rows, view.columns(), nullptr);
  const scratch<char> elements(shape.element_bytes()), scales(shape.scale_bytes());
  writable_matrix_view planes = shape.over<void>(elements.data(), scales.data(), nullptr);
  how.tensor_scale = 1;
  static_cast<void>(encode(values, dtype::float32, planes, how));
  round_again(in_planes(planes, how), values, rows, metric);
  numbers::keep_codes(matrix_view(planes), view);
}

} // namespace fewbits::rewriter::detail::calibrated
