// Where the rows and columns of a matrix lie among the values of a row-major tensor.
//
// A tensor [2, 3, 4] whose middle axis is summed over has the rows {2 by 12, 4 by 1} and the
// columns {3 by 4}. A transpose only reorders such runs, and a reshape only cuts and joins them.
#pragma once

#include "../shape.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

struct axis_run {
  std::size_t length, stride;

  bool operator==(const axis_run& other) const {
    return length == other.length && stride == other.stride;
  }
};

/// One axis, from its slowest run to its fastest.
using strided_axis = std::vector<axis_run>;
using strided_axes = std::vector<strided_axis>;

inline std::size_t length_of(const strided_axis& axis) {
  std::size_t length = 1;
  for (const axis_run& run : axis) length *= run.length;
  return length;
}

inline integers lengths_of(const strided_axes& axes) {
  integers dims;
  for (const strided_axis& axis : axes) dims.push_back(static_cast<std::int64_t>(length_of(axis)));
  return dims;
}

inline std::size_t offset_along(const strided_axis& axis, std::size_t position) {
  std::size_t offset = 0;
  for (auto run = axis.rbegin(); run != axis.rend(); ++run) {
    offset += position % run->length * run->stride;
    position /= run->length;
  }
  return offset;
}

/// Several axes as one, in the fewest runs.
inline strided_axis flattened(const strided_axes& axes) {
  strided_axis all;
  for (const strided_axis& axis : axes) {
    for (const axis_run& run : axis) {
      if (!all.empty() && all.back().stride == run.length * run.stride) {
        all.back() = {all.back().length * run.length, run.stride};
      } else if (run.length != 1) {
        all.push_back(run);
      }
    }
  }
  return all;
}

inline strided_axes row_major_axes(const integers& dims) {
  strided_axes axes(dims.size());
  for (std::size_t axis = dims.size(), stride = 1; axis-- != 0;) {
    const auto length = static_cast<std::size_t>(dims[axis]);
    if (length != 1) axes[axis] = {{length, stride}};
    stride *= length;
  }
  return axes;
}

/// The same values in another shape, none of whose dimensions is 0. Nothing if an axis would end
/// within a step of a run.
inline std::optional<strided_axes> reshaped_axes(const strided_axes& axes, const integers& dims) {
  strided_axis rest = flattened(axes);
  auto next = rest.begin();
  strided_axes made;
  for (const std::int64_t dim : dims) {
    strided_axis& axis = made.emplace_back();
    for (auto wanted = static_cast<std::size_t>(dim); wanted != 1; wanted /= axis.back().length) {
      if (next == rest.end()) return std::nullopt;
      if (wanted % next->length == 0) {
        axis.push_back(*next++);
        continue;
      }
      if (next->length % wanted != 0) return std::nullopt;
      next->length /= wanted;
      axis.push_back({wanted, next->length * next->stride});
    }
  }
  return next == rest.end() ? std::optional(made) : std::nullopt;
}

struct arrangement {
  integers shape; ///< The axes that make up the rows, and then those of the columns.
  strided_axis rows, columns;
  /// For each reshape that runs cannot follow: the order of the values before it. The strides of
  /// what comes after count positions in that order.
  strided_axes earlier{};

  /// The first `row_axes` of the axes make up the rows.
  static arrangement of(const strided_axes& axes, std::size_t row_axes) {
    const auto middle = axes.begin() + static_cast<std::ptrdiff_t>(row_axes);
    return {lengths_of(axes), flattened({axes.begin(), middle}), flattened({middle, axes.end()})};
  }

  /// A row for each index along the first axis, and a vector as one row.
  static arrangement as_stored(const integers& dims) {
    return of(row_major_axes(dims), dims.size() < 2 ? 0 : 1);
  }

  [[nodiscard]] bool is_row_major() const { return is_in_order({rows, columns}); }
  [[nodiscard]] bool is_column_major() const { return is_in_order({columns, rows}); }

  [[nodiscard]] bool is_like(const arrangement& other) const {
    return rows == other.rows && columns == other.columns && earlier == other.earlier;
  }

  /// Calls visit(row, column, position in the tensor), row by row.
  template <class Visit>
  void for_each_value(const Visit& visit) const {
    std::vector<std::size_t> offsets(length_of(columns));
    for (std::size_t at = 0; at < offsets.size(); ++at) offsets[at] = offset_along(columns, at);
    for (std::size_t row = 0, height = length_of(rows); row < height; ++row) {
      const std::size_t first = offset_along(rows, row);
      for (std::size_t column = 0; column < offsets.size(); ++column) {
        std::size_t position = first + offsets[column];
        for (auto order = earlier.rbegin(); order != earlier.rend(); ++order) {
          position = offset_along(*order, position);
        }
        visit(row, column, position);
      }
    }
  }

private:
  [[nodiscard]] bool is_in_order(const strided_axes& axes) const {
    return earlier.empty() && flattened(axes).size() <= 1;
  }
};

} // namespace fewbits::rewriter::detail
