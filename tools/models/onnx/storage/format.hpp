// Chooses the scheme of a weight that the graph widens again, and lays it out for the driver.
#pragma once

#include "../../weights/driver.hpp"
#include "../../weights/schemes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace fewbits::rewriter::detail {

struct chosen_format {
  weight_format format;
  std::optional<reason> fallback{};
};

inline bool gets_scales(const integers& dims, const scheme& to) {
  return to.has_scales() && dims.size() >= 2;
}

/// The format that was asked for or, where that would spend more on scales than it saves, the next
/// coarser one. Without `known` axes, rows are channels. A weight that gets scales is not empty.
inline chosen_format choose_format(const integers& dims, const std::optional<weight_axes>& known,
                                   const scheme& to) {
  if (!gets_scales(dims, to)) return {{scheme::plain(to.element)}};
  const auto first_long =
      std::find_if(dims.begin(), dims.end() - 1, [](auto dim) { return dim > 1; });
  const weight_axes axes = known.value_or(
      weight_axes{static_cast<int>(first_long - dims.begin()), static_cast<int>(dims.size()) - 1});
  const auto length_of = [&dims](int axis) {
    return axis != no_axis ? static_cast<std::uint64_t>(dims[static_cast<std::size_t>(axis)]) : 1;
  };

  constexpr std::size_t fewest_per_scale = 8;
  const scheme asked = with_usual_groups(to);
  const scheme wanted = to.is_integer ? scheme::int8().per_channel() : asked;
  const std::uint64_t channels = length_of(axes.channel);
  weight_format format = format_of(wanted.per_tensor(), 0);
  if (scaling_of(wanted) == scaling::block &&
      length_of(axes.summed) >= std::min(wanted.block, fewest_per_scale)) {
    format = format_of(wanted, static_cast<std::size_t>(axes.summed));
  } else if (scaling_of(wanted) != scaling::tensor && channels > 1 &&
             // Integers have too little range for a quiet channel to share a loud one's scale.
             (to.is_integer || element_count(dims) / channels >= fewest_per_scale)) {
    format = format_of(wanted.per_channel(), static_cast<std::size_t>(axes.channel));
  }
  if (format.scheme == asked) return {format};
  return {format, to.is_integer
                      ? reason{"loader", "no operator that reads it takes blocks of integers"}
                      : reason{"shape", "finer scales would take more room than they save"}};
}

/// A tensor is [outer, length, inner] around the format's axis, and so some stack of matrices.
inline encoding_job job_for(const typed_payload& values, const integers& dims,
                            const weight_format& format) {
  const scheme& held = format.scheme;
  if (format.scale == scaling::none) return plain_job(values, held.element);
  const auto job = [&values](const scheme& as, std::size_t rows, std::size_t columns,
                             std::size_t count = 1) {
    return encoding_job{{values, rows, columns, false, count}, stack_of(as, rows, columns, count)};
  };
  const std::size_t total = element_count(dims);
  if (format.scale == scaling::tensor) return job(held, 1, total);
  const auto length = static_cast<std::size_t>(dims[format.axis]);
  const std::size_t inner = stride_of(dims, static_cast<int>(format.axis));
  const std::size_t outer = total / (length * inner);
  if (format.scale == scaling::channel) {
    return outer == 1 ? job(held, length, inner)
                      : job(held.per_tile(scheme::whole, inner), outer, length * inner);
  }
  if (inner == 1) return job(held, outer, length);
  // Where no block would span two of them, the matrices are one.
  const scheme down = held.per_block(std::min(held.block, length)).transposed();
  return length % down.block_rows == 0 ? job(down, outer * length, inner)
                                       : job(down, length, inner, outer);
}

} // namespace fewbits::rewriter::detail
