// From what users ask for to a whole scheme. Every container goes by these, so a type has one
// default everywhere; a container departs from it only where its loader forces it to.
#pragma once

#include "../support/error.hpp"

#include <fewbits/models/names.hpp>
#include <fewbits/scaled/encode.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace fewbits::rewriter::detail {

using rewriter::describe;
using rewriter::scaling_of;

constexpr std::size_t usual_block = 32;

/// The most values that a search or a zero point may cover, since they are held at once.
constexpr std::size_t longest_row = 1U << 20;

constexpr bool is_float8_type(dtype type) { return fewbits::detail::layout_of(type).width == 8; }

/// Whether its values share scales, which it has in a plane or within its blocks.
constexpr bool is_grouped(const scheme& held) { return held.has_scales() || held.has_blocks(); }

/// That an element takes, without its share of the scales.
constexpr int code_bits(const scheme& held) {
  return held.has_blocks() ? int(fewbits::detail::layout_of(held.blocks).code_bits()) : held.bits;
}

/// Whether it is MX or NVFP4.
constexpr bool is_block_format(const scheme& held) {
  return fewbits::detail::has_standard_blocks(held);
}

/// Whether it has elements of this type, with scales that are not those of a block format.
constexpr bool is_scaled(const scheme& held, dtype element) {
  return held.has_elements_of(element) && held.has_scales() && !is_block_format(held);
}

/// Blocks for integers and channels for floats, unless it has groups or needs none.
constexpr scheme with_usual_groups(const scheme& to) {
  if (!to.has_scales() || to.block != 0) return to;
  return to.is_integer ? to.per_block(usual_block) : to.per_channel();
}

/// A type with the groups that the options `scale` and `block_size` ask for, if they ask for any.
/// Throws a usage error if it cannot have them, or cannot be encoded.
scheme with_scaling(const scheme& to, scaling scale, std::uint64_t block_size);

/// The same for a container that can hold GGUF's blocks too.
scheme with_any_scaling(const scheme& to, scaling scale, std::uint64_t block_size);

/// The scheme of a file's matrices, with a row for each output. Throws a usage error if there is
/// none.
scheme matrix_scheme(const scheme& to, scaling scale, std::uint64_t block_size);

/// Throws a usage error if a rule was asked for that a file's scales cannot follow.
void require_rule_applies(const scheme& to, std::optional<scale_rule> asked);

/// How a report shows a scheme. Its channels or its blocks lie along `axis`.
weight_format format_of(const scheme& held, std::size_t axis);

/// The same, for a matrix with a row for each output.
inline weight_format format_of(const scheme& held) {
  return format_of(held, scaling_of(held) == scaling::block ? 1 : 0);
}

/// Why a matrix is not made of whole groups.
std::optional<reason> misfit(const scheme& held, std::size_t rows, std::size_t columns);

/// The words in a table of names, as a list for people.
template <class Table>
std::string words_in(const Table& names) {
  return with_commas(names, [](const auto& entry) { return entry.first; });
}

} // namespace fewbits::rewriter::detail
