// Fills a view from values: the one encoder that the tools use for every scheme.
#pragma once

#include "block_scales.hpp"
#include "blocks/repack.hpp"
#include "blocks/search.hpp"
#include "microscaling.hpp"
#include "planes.hpp"
#include "quantize.hpp"
#include "zero_points.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>

namespace fewbits {

struct encode_options {
  std::optional<scale_rule> rule{}; ///< Unset, it is `usual_rule`.
  /// Unset, floats keep their infinities where they can, and an infinity or a NaN among integers
  /// makes its group NaN. Set, floats follow it, and integers saturate. MX and NVFP4 ignore it.
  std::optional<saturation> overflow{};
  float tensor_scale = 0;       ///< For NVFP4. With 0, it is chosen for the values at hand.
  bool positive_scales = false; ///< Keeps `least_error` from giving int4 a negative scale.
  /// For symmetric integers, the largest magnitude of a code, or 0 for any. It overrides `rule`.
  int largest_code = 0;
  float scale_of_zeros = 1; ///< For a group of integers that are all zero.
};

/// Whether `encode` can choose this scheme's scales. Those of one byte it chooses only as MX and
/// NVFP4 do.
constexpr bool can_encode(const scheme& to) noexcept {
  if (to.has_blocks()) return to.block_rows == 1;
  if (!to.has_scales()) return !to.is_integer && to.bits != 4;
  if (to.element == dtype::float64 || (to.has_zero_points() && !to.is_integer)) return false;
  if (!to.is_microscaled()) return !to.has_tensor_scale;
  return detail::has_standard_blocks(to) && !to.is_integer &&
         (to.scales == scale_format::nvfp4 || !to.has_tensor_scale);
}

namespace detail {

/// Groups side by side, in rows that start `stride` apart. The last group may be short.
struct group_row {
  std::size_t rows, columns, block, stride;

  constexpr std::size_t element_count() const noexcept { return rows * columns; }
  constexpr std::size_t scale_count() const noexcept { return run_count(columns, block); }
};

template <class Visit>
static void for_each_piece(const group_row& g, Visit visit) noexcept {
  for (std::size_t row = 0; row != g.rows; ++row) {
    visit_stretch(row * g.stride, g.columns, 0, g.block, visit);
  }
}

template <class Visit>
static void for_each_group(const group_row& g, Visit visit) noexcept {
  for (std::size_t column = 0, width = 0; column != g.columns; column += width) {
    width = smaller(g.block, g.columns - column);
    visit(width == g.stride ? group{column, g.rows * width}
                            : group{column, width, g.rows, g.stride});
  }
}

/// The most groups whose scales are chosen at a time.
inline constexpr std::size_t most_groups = chunk_size / 8;

/// Rounds float scales to their stored type, and stores them. They go away from zero: then none
/// becomes zero, and none makes a value clip.
template <class Float>
static void write_scales(const Float* scales, const writable_matrix_view& to,
                         const items& groups) noexcept {
  const dtype type = to.held.scale_type();
  scatter(to.scales, scale_bits(to.held), groups, [&](std::uint8_t* stored) {
    if (size_of(type) != 2) {
      return fewbits::convert(scales, dtype::float32, stored, type, groups.count);
    }
    std::uint32_t sizes[most_groups];
    for (std::size_t i = 0; i != groups.count; ++i) sizes[i] = code_of(scales[i]) & float_magnitude;
    fewbits::convert(sizes, dtype::float32, stored, type, groups.count, saturation::finite,
                     rounding::upward);
    for (std::size_t i = 0; i != groups.count; ++i) {
      const std::uint32_t sign = (code_of(scales[i]) & float_sign) >> 16;
      store(stored, i, static_cast<std::uint16_t>(load<std::uint16_t>(stored, i) | sign));
    }
  });
}

template <class Kind, class Source>
static void choose_byte_scales(const Kind& kind, Source source, std::size_t count,
                               const float* largest, const writable_matrix_view& to,
                               const items& groups, scale_rule rule) noexcept {
  scatter(to.scales, 8, groups, [&](std::uint8_t* stored) {
    kind.choose(source, count, largest, reinterpret_cast<typename Kind::stored*>(stored),
                grid_of(to.held), rule);
  });
}

/// Chooses and stores the scales, and any zero points, of a part that is one row of whole groups.
template <class Source>
static void choose_for_part(Source source, std::size_t stride, const writable_matrix_view& to,
                            const encode_options& options) noexcept {
  const scheme& held = to.held;
  const group_row shape{to.rows(), to.columns(), held.block, stride};
  const items groups{to.first_row() / held.block_rows, to.first_column() / held.block,
                     shape.scale_count()};
  const scale_rule rule = options.rule.value_or(usual_rule(held));
  float scales[most_groups];
  clear(scales, groups.count);
  if (held.is_microscaled() || (held.is_integer && !options.overflow)) {
    scan_groups<non_finite::keep>(source, scales, shape);
  } else {
    scan_groups<non_finite::skip>(source, scales, shape);
  }
  if (held.scales == scale_format::mx) {
    return choose_byte_scales(mx_scales{}, source, shape.columns, scales, to, groups, rule);
  }
  if (held.scales == scale_format::nvfp4) {
    const nvfp4_scales kind{to.tensor_scale};
    return choose_byte_scales(kind, source, shape.columns, scales, to, groups, rule);
  }
  grid values = grid_of(held);
  bool are_zeros[most_groups];
  for (std::size_t g = 0; g != groups.count; ++g) are_zeros[g] = code_of(scales[g]) == 0;
  if (held.has_zero_points()) {
    float zeros[most_groups];
    std::size_t g = 0;
    for_each_group(shape, [&](const group& where) {
      const scale_and_zero chosen = choose_zero_point(source, where, scales[g], values, rule);
      scales[g] = chosen.scale;
      zeros[g++] = chosen.zero;
    });
    write_integers(zeros, to.zero_points, held, groups);
  } else {
    const bool is_capped = held.is_integer && options.largest_code != 0;
    if (is_capped) values.highest = smaller(values.highest, float(options.largest_code));
    if (is_capped || options.positive_scales) values.lowest = -values.highest;
    choose_scales(source, scales, shape, values, is_capped ? scale_rule::no_clipping : rule);
  }
  for (std::size_t g = 0; held.is_integer && g != groups.count; ++g) {
    if (are_zeros[g]) scales[g] = options.scale_of_zeros;
  }
  write_scales(scales, to, groups);
}

template <class Void>
static void encode_span(any_values<Void> source, const writable_matrix_view& to,
                        const items& elements, const items& groups, saturation overflow) noexcept {
  const scheme& held = to.held;
  const std::size_t count = elements.count;
  if (!held.has_scales()) {
    return scatter(to.elements, element_bits(held), elements, [&](std::uint8_t* codes) {
      fewbits::convert(source.data, source.type, codes, held.element, count, overflow);
    });
  }
  float factors[chunk_size];
  read_factors(to, groups, factors);
  if (held.has_zero_points()) {
    static constexpr scheme floats = scheme::scaled(dtype::float32);
    alignas(64) float steps[chunk_size];
    const any_elements<std::uint8_t> target{reinterpret_cast<std::uint8_t*>(steps), &floats};
    scale_span<scaling_op::divide>(source, target, count, factors, held.block);
    add_zero_points(to, groups, 1, steps, count);
    return write_integers(steps, to.elements, held, elements);
  }
  // A scale that was rounded may leave a finite value just past the end.
  if (overflow == saturation::none) overflow = saturation::keep_inf;
  if (held.is_microscaled()) overflow = saturation::finite;
  scatter(to.elements, element_bits(held), elements, [&](std::uint8_t* codes) {
    const any_elements<std::uint8_t> target{codes, &held, overflow};
    scale_span<scaling_op::divide>(source, target, count, factors, held.block);
    for (std::size_t g = 0; held.is_microscaled() && g != groups.count; ++g) {
      if ((code_of(factors[g]) & float_magnitude) <= float_infinity) continue;
      clear(target + g * held.block, smaller(held.block, count - g * held.block));
    }
  });
}

template <class Void>
static void encode_elements(any_values<Void> source, std::size_t stride,
                            const writable_matrix_view& to,
                            const encode_options& options) noexcept {
  const saturation overflow = options.overflow.value_or(saturation::keep_inf);
  for_each_span(to, [&](std::size_t row, std::size_t column, items elements, items groups) {
    encode_span(source + (row * stride + column), to, elements, groups, overflow);
  });
}

/// A block type with a counterpart gets the values that it would, from encode_planes(values, view).
template <class Void, class Encode>
static void encode_blocks(any_values<Void> source, const writable_matrix_view& to, bool saturates,
                          Encode encode_planes) noexcept {
  const block_layout layout = layout_of(to.held.blocks);
  FEWBITS_REQUIRE(to.first_column() % layout.values == 0 && to.columns() % layout.values == 0,
                  "a part that is encoded must be whole blocks");
  // Short rows that follow each other are searched together.
  const bool is_dense = to.elements.row_step == to.held.element_bytes(to.columns());
  const std::size_t count = is_dense ? to.rows() * to.columns() : to.columns();
  const scheme planes = counterpart_of(to.held.blocks);
  for (std::size_t row = 0; row != to.rows(); row = is_dense ? to.rows() : row + 1) {
    const any_values<Void> values = source + row * count;
    std::uint8_t* const blocks =
        block_at(to.elements, layout, to.first_row() + row, to.first_column());
    if (!planes.has_scales() && layout.kind == code_kind::linear) {
      block_search<true>(layout, saturates).encode(values, count, blocks);
    } else if (!planes.has_scales()) {
      block_search<false>(layout, saturates).encode(values, count, blocks);
    } else {
      for_each_chunk(count, [&](std::size_t first, std::size_t length) {
        alignas(64) std::uint8_t codes[chunk_size], scales[chunk_size / 16];
        writable_matrix_view made(planes, 1, length, codes, scales);
        encode_planes((values + first).data, made);
        keep_codes(made, {to.held, 1, length, blocks + to.held.element_bytes(first)});
      });
    }
  }
}

} // namespace detail

/// Writes the elements for row-major values, under the scales and zero points that `to` has. Any
/// part of a matrix can be done alone.
template <class Void = const void>
static void encode_with_scales(const void* source, dtype from, const writable_matrix_view& to,
                               const encode_options& options = {}) noexcept {
  using namespace detail;
  check_view(to);
  FEWBITS_REQUIRE(!to.held.has_blocks(), "GGUF's blocks are made with their scales, by encode");
  encode_elements(any_values<Void>{source, from}, to.columns(), in_longest_rows(to), options);
}

/// Chooses scales for row-major values, and fills the view, its `tensor_scale` too. Elements are
/// chosen for the scales as they are stored. A part of a matrix must be made of whole groups.
/// Returns false, and writes nothing, unless `can_encode`.
template <class Void = const void>
[[nodiscard]] static bool encode(const void* source, dtype from, writable_matrix_view& to,
                                 encode_options options = {}) noexcept {
  using namespace detail;
  if (!can_encode(to.held)) return false;
  check_view(to);
  if (to.held.has_blocks()) {
    // A GGUF file needs another tensor for a tensor scale, so none is chosen unasked.
    const bool takes_scale = to.held.blocks == block_type::nvfp4 && options.tensor_scale != 0;
    to.tensor_scale = options.tensor_scale = takes_scale ? options.tensor_scale : 1;
    to.tensor_divisor = 1;
    encode_blocks(any_values<Void>{source, from}, to, options.overflow.has_value(),
                  [&](const void* values, writable_matrix_view& planes) {
                    (void)fewbits::encode<Void>(values, from, planes, options);
                  });
    return true;
  }
  if (!to.held.has_scales()) return encode_with_scales<Void>(source, from, to, options), true;
  FEWBITS_REQUIRE(to.first_row() % to.held.block_rows == 0 &&
                      to.first_column() % to.held.block == 0,
                  "a part that is given its scales must start where a group does");
  const any_values<Void> values{source, from};
  to.tensor_scale = to.tensor_divisor = 1;
  if (to.held.has_tensor_scale) {
    float largest = 0;
    if (options.tensor_scale == 0) {
      scan_magnitudes<non_finite::skip>(values, to.rows() * to.columns(), &largest, aligned_runs{});
    }
    to.tensor_scale =
        options.tensor_scale != 0 ? options.tensor_scale : nvfp4_tensor_scale(largest);
  }

  // A part is small enough to stay in the cache between choosing its scales and using them.
  const writable_matrix_view all =
      to.held.is_microscaled() && to.columns() % to.held.block != 0 ? to : in_longest_rows(to);
  const std::size_t block = all.held.block, stride = all.columns();
  const std::size_t step = block * larger<std::size_t>(smaller(chunk_size / block, most_groups), 1);
  for (std::size_t row = 0, height = 0; row != all.rows(); row += height) {
    height = smaller(all.held.block_rows, all.rows() - row);
    for (std::size_t column = 0, width = 0; column != stride; column += width) {
      width = smaller(step, stride - column);
      const writable_matrix_view part = all.part(row, height, column, width);
      const any_values<Void> first = values + (row * stride + column);
      if (from == dtype::float32) { // The search reads these faster.
        choose_for_part(static_cast<const float*>(first.data), stride, part, options);
      } else {
        choose_for_part(first, stride, part, options);
      }
      encode_elements(first, stride, part, options);
    }
  }
  return true;
}

} // namespace fewbits
