// Chooses a weight's scheme, and which of its elements share a scale.
#pragma once

#include "options.hpp"
#include "shape.hpp"

#include <fewbits/models/reports.hpp>
#include <fewbits/scaled/grouping.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace fewbits::rewriter::detail {

/// The axis of a weight that its operator's output channels run along, and the one that it sums
/// over. Either may be `no_axis`.
struct weight_axes {
  int channel;
  int summed;
};

inline bool gets_scales(const integers& dims, const convert_options& options) {
  return scaling_of(options) != scaling::none && dims.size() >= 2;
}

inline grouping grouping_of(const weight_format& format, const integers& dims) {
  const std::size_t count = element_count(dims);
  if (format.scale == scaling::none || format.scale == scaling::tensor) {
    return grouping::per_tensor(count);
  }
  const auto extent = static_cast<std::size_t>(dims[format.axis]);
  const std::size_t inner = stride_of(dims, static_cast<int>(format.axis));
  return {count / (extent * inner), extent, inner, format.block_size};
}

/// The format that was asked for or, where that would spend more on scales than it saves, the next
/// coarser one. Without `known` axes, rows are channels. A weight that gets scales is not empty.
inline weight_format choose_format(const integers& dims, const std::optional<weight_axes>& known,
                                   const convert_options& options) {
  if (!gets_scales(dims, options)) return {scheme::plain(options.to)};
  const auto first_long =
      std::find_if(dims.begin(), dims.end() - 1, [](auto dim) { return dim > 1; });
  const weight_axes axes = known.value_or(
      weight_axes{static_cast<int>(first_long - dims.begin()), static_cast<int>(dims.size()) - 1});
  const auto length_of = [&dims](int axis) {
    return axis != no_axis ? static_cast<std::uint64_t>(dims[static_cast<std::size_t>(axis)]) : 1;
  };

  constexpr std::uint64_t fewest_per_scale = 8;
  const scheme scaled = makes_integers(options) ? scheme::int8() : scheme::scaled(options.to);
  const scaling wanted = scaling_of(options);
  if (wanted == scaling::block &&
      length_of(axes.summed) >= std::min(options.block_size, fewest_per_scale)) {
    return {scaled, scaling::block, static_cast<std::size_t>(axes.summed), options.block_size};
  }
  const std::uint64_t channels = length_of(axes.channel);
  // Integers have too little range for a quiet channel to share a loud one's scale.
  if (wanted != scaling::tensor && channels > 1 &&
      (scaled.is_integer || element_count(dims) / channels >= fewest_per_scale)) {
    return {scaled, scaling::channel, static_cast<std::size_t>(axes.channel)};
  }
  return {scaled, scaling::tensor};
}

} // namespace fewbits::rewriter::detail
