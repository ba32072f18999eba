// The schemes that a whole matrix can be given, by name, and how each shares its scales.
#pragma once

#include "names.hpp"

#include <fewbits/models/reports.hpp>
#include <fewbits/scaled/grouping.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fewbits::rewriter::detail {

/// Those that are more than the name of a floating-point type.
inline constexpr std::array<scheme, 5> further_schemes{
    scheme::int8(), scheme::int4(), scheme::mxfp8(), scheme::mxfp4(), scheme::nvfp4()};

constexpr std::size_t tile_size = 128;

/// Work is done in whole rows, so this bounds the memory that it takes.
constexpr std::size_t longest_row = 1U << 20;

constexpr bool has_scales(const scheme& held) { return held.scales != scale_format::none; }

/// Takes the result of `quantize` or its kin, which is false only if the library has a bug.
inline void require_suited(bool done) {
  if (!done) throw std::logic_error("fewbits: the scheme does not suit the grouping");
}

/// Whether one scale serves several rows.
constexpr bool spans_rows(scaling scale) {
  return scale == scaling::tensor || scale == scaling::tile;
}

/// The format of matrices with a row for each output. Throws a usage error if there is none.
inline weight_format matrix_format(const scheme& to, scaling scale, std::uint64_t block_size) {
  const bool is_automatic = scale == scaling::automatic;
  if (to.block != 0) {
    if (is_automatic || (scale == scaling::block && block_size == to.block)) {
      return {to, scaling::block, 1, to.block};
    }
    fail("usage", text(to.name, " always has a scale for each ", to.block, " values"),
         text("Leave out ", control::scale, "."));
  }
  if (!to.is_integer && (scale == scaling::none || (is_automatic && !has_scales(to)))) {
    return {scheme::plain(to.element)};
  }
  if (!to.is_integer && !is_float8_type(to.element)) {
    fail("usage", text(to.name, " takes no scales here"), text("Leave out ", control::scale, "."));
  }
  if (to.is_integer && (scale == scaling::none || spans_rows(scale))) {
    fail("usage", text(to.name, " needs a scale for each channel or block"),
         text("Leave out ", control::scale, ", or try ", control::blocks_of_32, "."));
  }
  const scheme scaled = to.is_integer ? to : scheme::scaled(to.element);
  if (is_automatic) scale = to.bits == 4 ? scaling::block : scaling::channel;
  if (scale == scaling::tile) return {scaled, scale, 0, tile_size};
  if (scale != scaling::block) return {scaled, scale};
  if (block_size == 0 || block_size % 8 != 0 || block_size > longest_row) {
    fail("usage", "a block must be a multiple of 8 values, up to 2^20",
         text("Try ", control::blocks_of_32, "."));
  }
  return {scaled, scale, 1, block_size};
}

/// The rule that was asked for, or the usual one. Throws a usage error if it does not apply.
inline scale_rule rule_for(const weight_format& format, std::optional<scale_rule> asked) {
  if (asked && !has_scales(format.scheme)) {
    fail("usage", text(format.scheme.name, " gets no scales, so there is no rule to choose"),
         text("Leave out ", control::scale_rule, "."));
  }
  if (asked == scale_rule::least_error && spans_rows(format.scale)) {
    fail("usage", "least_error searches within a row, and these scales serve many rows",
         text("Leave out ", control::scale_rule, ", or use ", control::scale, " channel."));
  }
  const bool gains_by_search = format.scheme.is_integer || format.scheme.block != 0;
  return asked.value_or(gains_by_search ? scale_rule::least_error : scale_rule::standard);
}

/// Which elements of a matrix share a scale.
inline tiling tiles_of(const weight_format& format, std::size_t rows, std::size_t columns) {
  switch (format.scale) {
  case scaling::tensor: return {rows, columns, rows, columns};
  case scaling::tile: return {rows, columns, format.block_size, format.block_size};
  case scaling::block: return {rows, columns, 1, format.block_size};
  default: return {rows, columns, 1, columns};
  }
}

constexpr std::size_t scales_down(const tiling& tiles) {
  return fewbits::detail::run_count(tiles.rows, tiles.tile_rows);
}

constexpr std::size_t scales_across(const tiling& tiles) {
  return fewbits::detail::run_count(tiles.columns, tiles.tile_columns);
}

/// Why a matrix cannot be given a format with scales.
inline std::optional<reason> misfit(const weight_format& format, std::size_t rows,
                                    std::size_t columns) {
  if (rows == 0 || columns == 0) return reason{"shape", "it is empty"};
  if (columns > longest_row) return reason{"shape", "its rows are longer than 2^20"};
  const tiling tiles = tiles_of(format, rows, columns);
  if (rows % tiles.tile_rows != 0 || columns % tiles.tile_columns != 0) {
    return reason{"shape", text("it does not divide into ", scaling_name(format.scale), "s of ",
                                format.block_size)};
  }
  if (format.scheme.bits == 4 && columns % 2 != 0) return reason{"shape", "its rows are odd"};
  return std::nullopt;
}

} // namespace fewbits::rewriter::detail
