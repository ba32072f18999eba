// Which schemes a matrix may have in a header, what they take, and in which order they are tried.
#pragma once

#include "../matrix_values.hpp"
#include "../schemes.hpp"
#include "rearrange.hpp"

#include <fewbits/scaled/scheme_text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// The view of linalg's that takes such a matrix, or null if it needs a `matrix_view`.
constexpr const char* typed_view_for(const scheme& held, std::size_t columns) {
  const bool is_packed = held.bits == 4;
  if (held.bits > 32 || held.has_zero_points() || held.block_rows != 1 || held.has_blocks())
    return nullptr;
  if (!held.has_scales()) return "matrix";
  const bool has_whole_blocks = is_block_format(held) && columns % held.block == 0;
  if (held.scales == scale_format::nvfp4) {
    return has_whole_blocks && is_packed && !held.is_integer ? "nvfp4_matrix" : nullptr;
  }
  if (held.has_tensor_scale) return nullptr;
  if (has_whole_blocks && !held.is_integer) return is_packed ? "mxfp4_matrix" : "mx_matrix";
  if (held.scales != scale_format::float32) return nullptr;
  if (is_packed) return held.is_integer ? "int4_matrix" : nullptr;
  return "scaled_matrix";
}

/// As a view's constructor has it, but that the rows of a typed view have no padding.
inline writable_matrix_view layout_in_header(const scheme& held, extent size) {
  writable_matrix_view layout(held, size.rows, size.columns, nullptr);
  if (typed_view_for(held, size.columns) != nullptr) layout.elements.row_step = size.columns;
  return layout;
}

inline std::uint64_t bytes_in_header(const scheme& held, extent size) {
  const writable_matrix_view layout = layout_in_header(held, size);
  if (held.has_blocks()) return layout.element_bytes();
  return held.element_bytes(size.rows * layout.elements.row_step) + layout.scale_bytes() +
         layout.zero_point_bytes();
}

/// A scheme that holds all of a weight. Scales are widened and repeated for the sake of a typed
/// view, if that takes less room than the values would in `limit`.
inline scheme lossless_scheme(const scaled_weight& weight, extent size, dtype limit) {
  const scheme& own = weight.held();
  if (own.has_blocks()) return own;
  const auto is_within = [size](const scheme& held, dtype type) {
    return bytes_in_header(held, size) <= bytes_in_header(scheme::plain(type), size);
  };
  const auto named = [](const scheme& held) {
    return scheme::parse(to_string(held)).value_or(held);
  };
  const scheme in_floats = own.per_block(own.block).with_scales(dtype::float32);
  const std::size_t block = own.scales == scale_format::mx ? mx_block_size : nvfp4_block_size;
  for (const scheme& held : {own.is_microscaled() ? own.per_block(block) : in_floats, in_floats}) {
    if (weight.can_become(held) && typed_view_for(held, size.columns) != nullptr &&
        is_within(held, limit)) {
      return named(held);
    }
  }
  // The header spells no doubles, and scales count as floats in any case.
  const scheme kept = own.scales == scale_format::float64 ? own.with_scales(dtype::float32) : own;
  return is_within(kept, dtype::float32) ? named(kept) : dtype::float32;
}

/// The schemes to try for a matrix, of which each serves if those before it damage the values.
struct scheme_choices {
  std::vector<scheme> schemes{};  ///< The last loses nothing.
  std::optional<reason> misfit{}; ///< Why the first is not the one that was asked for.
};

inline std::optional<reason> misfit_in_header(const scheme& held, extent size) {
  if (held.has_blocks()) return misfit(held, size.rows, size.columns);
  if (!held.has_scales()) return std::nullopt;
  if (std::min(held.block, size.columns) > longest_row && held.block_rows == 1) {
    return misfit(held, size.rows, size.columns);
  }
  return held.is_microscaled() ? misfit(held, size.rows, size.columns) : std::nullopt;
}

/// After `asked` come its width with other scales, and then the wider types from the smallest up.
/// So asking for a narrower type never gives a larger matrix.
inline scheme_choices choices_for(const scheme& asked, const scheme& lossless, extent size) {
  const auto is_smaller = [size](const scheme& a, const scheme& b) {
    return bytes_in_header(a, size) < bytes_in_header(b, size);
  };
  std::vector<scheme> wider;
  for (const scheme& type : {lossless, scheme::int8(), scheme(dtype::float8_e4m3fn),
                             scheme::mxfp8(), scheme(dtype::float16), scheme(dtype::bfloat16)}) {
    const scheme held = with_usual_groups(type);
    if (code_bits(held) > code_bits(asked) && !misfit_in_header(held, size)) wider.push_back(held);
  }
  std::stable_sort(wider.begin(), wider.end(), is_smaller);

  scheme_choices found;
  const auto offer = [&](const scheme& held) {
    std::optional<reason> why = misfit_in_header(held, size);
    if (!why && !wider.empty() && is_smaller(wider.front(), held)) {
      why = {"shape", "its scales would take more room than they save"};
    }
    if (!why) found.schemes.push_back(held);
    return why;
  };
  found.misfit = offer(asked);
  if (asked.is_microscaled()) {
    offer(with_usual_groups(asked.bits == 4 ? scheme::int4() : scheme::scaled(asked.element)));
  } else if (asked.has_scales() && asked != asked.per_block(usual_block)) {
    offer(asked.per_block(usual_block));
  }
  for (const scheme& held : wider) {
    if (is_smaller(held, lossless)) found.schemes.push_back(held);
  }
  found.schemes.push_back(lossless);
  return found;
}

} // namespace fewbits::rewriter::detail
