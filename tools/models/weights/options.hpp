// What follows from the options of a conversion.
#pragma once

#include "../support/error.hpp"

#include <fewbits/models/options.hpp>

#include <cstddef>

namespace fewbits::rewriter::detail {

constexpr bool is_float8_type(dtype type) { return fewbits::detail::layout_of(type).width == 8; }

inline bool makes_integers(const convert_options& options) { return options.integer_bits != 0; }

/// For weights that are widened again in the graph.
inline scaling scaling_of(const convert_options& options) {
  if (makes_integers(options)) return scaling::channel;
  if (options.scale != scaling::automatic) return options.scale;
  return is_float8_type(options.to) ? scaling::channel : scaling::none;
}

constexpr std::size_t smallest_integer_block = 16;

} // namespace fewbits::rewriter::detail
