// Quantisation with the types and the scheme known only at run time. Each call gives the same
// bytes as its typed form. A double is rounded to float first, and stops at the largest float.
//
// Every function here is a template, so that only a caller pays to compile it.
#pragma once

#include "any_array.hpp"
#include "block_scales.hpp"
#include "grouping.hpp"
#include "quantize.hpp"
#include "scheme.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits {

struct quantize_options {
  scale_rule rule = scale_rule::standard;
  saturation overflow = saturation::finite; ///< Integers and the block formats always saturate.
  float tensor_scale = 1;                   ///< For NVFP4: see `nvfp4_tensor_scale`.
};

namespace detail {

/// Whether the calls below can do this. A scheme that has groups must agree with the caller's.
template <class Groups>
static constexpr bool suits(const scheme& held, const Groups& groups) noexcept {
  if (!held.has_scales()) return true;
  if (held.element == dtype::float64 || held.offset != offset_kind::none) return false;
  if (held.scales != scale_format::float32 && !has_standard_blocks(held)) return false;
  if (held.block == 0) return true;
  if constexpr (std::is_same_v<Groups, grouping>) {
    if (held.block == scheme::whole) {
      return groups.block == 0 && groups.outer == 1 &&
             (held.block_rows == 1 || (held.block_rows == scheme::whole && groups.extent == 1));
    }
    return held.block_rows == 1 && groups.block == held.block && groups.inner == 1;
  } else {
    return !held.is_microscaled() && groups.tile_rows == held.block_rows &&
           groups.tile_columns == held.block;
  }
}

/// For a block format, calls visit(kind of scales, first element, count, first scale) for each
/// stretch that has no short block inside it.
template <class Groups, class Visit>
static void for_each_row(const scheme& held, [[maybe_unused]] const Groups& groups,
                         [[maybe_unused]] float tensor_scale,
                         [[maybe_unused]] Visit visit) noexcept {
  if constexpr (std::is_same_v<Groups, grouping>) {
    const std::size_t total = groups.element_count();
    const std::size_t length = groups.extent % held.block == 0 ? total : groups.extent;
    for (std::size_t first = 0, scale = 0; first != total; first += length) {
      if (held.scales == scale_format::mx) visit(mx_scales{}, first, length, scale);
      if (held.scales == scale_format::nvfp4) {
        visit(nvfp4_scales{tensor_scale}, first, length, scale);
      }
      scale += run_count(length, held.block);
    }
  }
}

template <class Scales, class Void>
static auto* stored_as(const Scales&, Void* scales) noexcept {
  using stored = typename Scales::stored;
  return static_cast<std::conditional_t<std::is_const_v<Void>, const stored, stored>*>(scales);
}

template <class Void>
static any_elements<std::uint8_t> elements_at(Void* elements, const scheme& to,
                                              const quantize_options& options) noexcept {
  return {static_cast<std::uint8_t*>(elements), &to,
          to.is_microscaled() ? saturation::finite : options.overflow};
}

} // namespace detail

/// The largest finite magnitude, or 0 if there is none.
template <class Void = void>
[[nodiscard]] static float max_magnitude(const void* data, dtype type, std::size_t count) noexcept {
  using namespace detail;
  float largest = 0;
  scan_magnitudes<non_finite::skip>(any_values<const Void>{data, type}, count, &largest,
                                    aligned_runs{});
  return largest;
}

/// Raises each of `groups.scale_count()` values to its group's largest finite magnitude.
template <class Groups = grouping>
static void update_max_magnitudes(const void* data, dtype type, float* largest,
                                  const Groups& groups) noexcept {
  using namespace detail;
  scan_groups<non_finite::skip>(any_values<const void>{data, type}, largest, groups);
}

/// The standard float scale for this largest magnitude.
[[nodiscard]] constexpr float scale_for(const scheme& to, float largest) noexcept {
  return detail::scale_between(largest, detail::grid_of(to).highest);
}

/// Converts with the caller's scales, which are stored as the scheme says.
///
/// A block format takes `grouping::per_block(rows, columns, 1, to.block)`. This and the next two
/// return false, and write nothing, for groups that are not the scheme's, for float64 elements to
/// scale, and for what only `encode` and `decode` do: zero points, and other types of scale.
template <class Groups = grouping>
[[nodiscard]] static bool quantize_with_scales(const void* source, dtype from, void* elements,
                                               const void* scales, const scheme& to,
                                               const Groups& groups,
                                               const quantize_options& options = {}) noexcept {
  using namespace detail;
  if (!suits(to, groups)) return false;
  const any_values<const void> values{source, from};
  const auto target = elements_at(elements, to, options);
  if (to.scales == scale_format::none) {
    fewbits::convert(source, from, elements, to.element, groups.element_count(), options.overflow);
  } else if (to.scales == scale_format::float32) {
    scale_groups<scaling_op::divide, saturation::finite>(values, target,
                                                         static_cast<const float*>(scales), groups);
  } else {
    for_each_row(to, groups, options.tensor_scale,
                 [&](auto kind, std::size_t first, std::size_t count, std::size_t scale) {
                   narrow_blocks(kind, values + first, target + first,
                                 stored_as(kind, scales) + scale, count);
                 });
  }
  return true;
}

/// Chooses the scales and converts. `elements` receives `to.element_bytes(groups.element_count())`
/// bytes, and `scales` `to.scale_bytes(groups.scale_count())`.
template <class Groups = grouping>
[[nodiscard]] static bool quantize(const void* source, dtype from, void* elements, void* scales,
                                   const scheme& to, const Groups& groups,
                                   const quantize_options& options = {}) noexcept {
  using namespace detail;
  if (!suits(to, groups)) return false;
  const any_values<const void> values{source, from};
  const auto target = elements_at(elements, to, options);
  if (to.scales == scale_format::none) {
    fewbits::convert(source, from, elements, to.element, groups.element_count(), options.overflow);
  } else if (to.scales == scale_format::float32) {
    quantize_groups<saturation::finite>(values, target, static_cast<float*>(scales), groups,
                                        options.rule);
  } else {
    for_each_row(to, groups, options.tensor_scale,
                 [&](auto kind, std::size_t first, std::size_t count, std::size_t scale) {
                   quantize_blocks(kind, values + first, target + first,
                                   stored_as(kind, scales) + scale, count, options.rule);
                 });
  }
  return true;
}

template <class Groups = grouping>
[[nodiscard]] static bool dequantize(const void* elements, const void* scales, const scheme& from,
                                     void* target, dtype to, const Groups& groups,
                                     float tensor_scale = 1) noexcept {
  using namespace detail;
  if (!suits(from, groups)) return false;
  const any_elements<const std::uint8_t> source{static_cast<const std::uint8_t*>(elements), &from};
  const any_values<void> values{target, to};
  if (from.scales == scale_format::none) {
    fewbits::convert(elements, from.element, target, to, groups.element_count());
  } else if (from.scales == scale_format::float32) {
    scale_groups<scaling_op::multiply, saturation::none>(source, values,
                                                         static_cast<const float*>(scales), groups);
  } else {
    for_each_row(from, groups, tensor_scale,
                 [&](auto kind, std::size_t first, std::size_t count, std::size_t scale) {
                   restore_blocks(kind, source + first, values + first,
                                  stored_as(kind, scales) + scale, count);
                 });
  }
  return true;
}

} // namespace fewbits
