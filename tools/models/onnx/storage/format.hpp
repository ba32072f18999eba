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
  integers dims{}; // in which it is stored, if those are not the weight's own
};

inline bool gets_scales(const integers& dims, const scheme& to) {
  return to.has_scales() && dims.size() >= 2;
}

/// The format that was asked for or, where that would spend more on scales than it saves, the next
/// coarser one. Without `known` axes, rows are channels. A weight that gets scales is not empty.
inline chosen_format choose_format(const integers& dims, const std::optional<weight_axes>& known,
                                   const scheme& to, weight_form form) {
  if (!gets_scales(dims, to)) return {{scheme::plain(to.element)}};
  const auto first_long =
      std::find_if(dims.begin(), dims.end() - 1, [](auto dim) { return dim > 1; });
  const weight_axes axes = known.value_or(
      weight_axes{static_cast<int>(first_long - dims.begin()), static_cast<int>(dims.size()) - 1});
  // Integers in a kernel have their blocks along each output's weights, as in every container.
  if (to.is_integer && dims.size() > 2 && form == weight_form::cast && axes.channel == 0 &&
      axes.outputs == std::uint64_t(dims[0]) &&
      scaling_of(with_usual_groups(to)) == scaling::block) {
    const integers rows{dims[0], static_cast<std::int64_t>(stride_of(dims, 0))};
    chosen_format flat = choose_format(rows, weight_axes{0, 1, axes.outputs}, to, form);
    flat.dims = rows;
    return flat;
  }
  const auto length_of = [&dims](int axis) {
    return axis != no_axis ? static_cast<std::uint64_t>(dims[static_cast<std::size_t>(axis)]) : 1;
  };

  constexpr std::size_t fewest_per_scale = 8;
  const scheme asked = with_usual_groups(to);
  // Blocks keep a quiet input of a convolution apart from the loud ones. TensorRT takes none.
  const bool has_integer_blocks = scaling_of(asked) == scaling::block && form == weight_form::cast;
  const scheme wanted = !to.is_integer       ? asked
                        : has_integer_blocks ? scheme::int8().per_block(asked.block)
                                             : scheme::int8().per_channel();
  const std::uint64_t channels = length_of(axes.channel);
  weight_format format = format_of(wanted.per_tensor(), 0);
  const std::uint64_t inputs = length_of(axes.summed);
  const bool shares_scales = axes.outputs > channels;
  if (scaling_of(wanted) == scaling::block && inputs >= std::min(wanted.block, fewest_per_scale)) {
    format = format_of(wanted, static_cast<std::size_t>(axes.summed));
  } else if (shares_scales && scaling_of(wanted) == scaling::channel && form == weight_form::cast &&
             inputs >= fewest_per_scale && inputs * axes.outputs == element_count(dims)) {
    // The outputs lie along all the other axes, so each is one block of this.
    format = {wanted, scaling::block, static_cast<std::size_t>(axes.summed), inputs};
  } else if (scaling_of(wanted) != scaling::tensor && channels > 1 &&
             // Integers have too little range for a quiet channel to share a loud one's scale.
             (to.is_integer || element_count(dims) / channels >= fewest_per_scale)) {
    format = format_of(wanted.per_channel(), static_cast<std::size_t>(axes.channel));
  }
  if (shares_scales && format.scale == scaling::channel) {
    return {format, reason{"loader", "its outputs lie along several axes, and its scales on one"}};
  }
  if (format.scheme == asked && scaling_of(asked) == scaling::block && axes.outputs != 0 &&
      inputs * axes.outputs != element_count(dims)) {
    return {format, reason{"loader", "it has several reduction axes, and its groups lie on one"}};
  }
  if (format.scheme == asked && !known && format.scale != scaling::tensor) {
    return {format, reason{"shape", "no operator shows what its axes are, so each row has scales"}};
  }
  if (format.scheme == asked) return {format};
  return {format, to.is_integer && wanted != asked
                      ? reason{"loader", "no operator that reads it takes such integers"}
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

/// The search for a scale takes a channel's values as one row. Where the channels lie between two
/// other axes, this is a job that finds the scales for `job_for`'s.
inline std::optional<encoding_job> search_for(const typed_payload& values, const integers& dims,
                                              const weight_format& format) {
  if (format.scale != scaling::channel) return std::nullopt;
  const auto rows = static_cast<std::size_t>(dims[format.axis]);
  const std::size_t columns = element_count(dims) / rows;
  const std::size_t inner = stride_of(dims, static_cast<int>(format.axis));
  if (inner == 1 || inner == columns || columns > longest_row) return std::nullopt;
  const std::size_t run = inner * size_of(values.type), row = columns * size_of(values.type);
  // The driver asks for whole rows.
  const auto read = [=](std::uint64_t offset, std::size_t size, char* target) {
    const std::size_t count = size / row;
    for (std::size_t outer = 0; outer < row / run; ++outer) {
      const held_range runs(values.bytes, (outer * rows + offset / row) * run, count * run);
      for (std::size_t at = 0; at < count; ++at) {
        std::copy_n(runs.data() + at * run, run, target + at * row + outer * run);
      }
    }
  };
  return encoding_job{{{{values.bytes.size, read}, values.type}, rows, columns},
                      stack_of(format.scheme, rows, columns)};
}

} // namespace fewbits::rewriter::detail
