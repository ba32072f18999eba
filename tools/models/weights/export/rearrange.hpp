// Gives a weight a row for each output, and changes no value: by a view where it is a matrix or the
// transpose of one, and otherwise by a copy in memory.
#pragma once

#include "../matrix_values.hpp"
#include "named_weight.hpp"

#include <fewbits/scaled/repack.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

using fewbits::detail::copy_item;

inline matrix_values arranged_values(const typed_payload& values, const arrangement& order) {
  const std::size_t rows = length_of(order.rows), columns = length_of(order.columns);
  if (order.is_row_major() || order.is_column_major()) {
    return {values, rows, columns, !order.is_row_major()};
  }
  const std::string stored = values.bytes.read_all();
  const std::size_t bits = 8 * size_of(values.type);
  std::string arranged(stored.size(), '\0');
  order.for_each_value([&](std::size_t row, std::size_t column, std::size_t position) {
    copy_item(stored.data(), position, arranged.data(), row * columns + column, bits);
  });
  return {{payload_in_memory(std::move(arranged)), values.type}, rows, columns};
}

/// Where one of a stack's values has its items, in each plane.
struct value_items {
  std::size_t element, scale, zero_point;

  value_items(const matrix_stack& stack, std::size_t position) {
    const writable_matrix_view& view = stack.view;
    const std::size_t line = position / view.columns(), column = position % view.columns();
    const std::size_t number = line / view.rows(), row = line % view.rows();
    const std::size_t down = row / view.held.block_rows, across = column / view.held.block;
    element = number * stack.element_step + view.elements.index(row, column);
    scale = number * stack.scale_step + view.scales.index(down, across);
    zero_point = number * stack.zero_point_step + view.zero_points.index(down, across);
  }
};

/// The arrays of a matrix.
struct matrix_bytes {
  std::string elements{}, scales{}, zero_points{};

  [[nodiscard]] writable_matrix_view under(const writable_matrix_view& layout) {
    return layout.over<void>(elements.data(), scales.data(), zero_points.data());
  }

  /// Makes room for a layout, whose rows may lack their padding.
  [[nodiscard]] writable_matrix_view fit(const writable_matrix_view& layout) {
    const std::size_t items = layout.rows() * layout.elements.row_step;
    elements.assign(layout.held.has_blocks() ? items : layout.held.element_bytes(items), '\0');
    scales.assign(layout.scale_bytes(), '\0');
    zero_points.assign(layout.zero_point_bytes(), '\0');
    return under(layout);
  }
};

/// The same scheme, in which a group that covers an axis of this matrix says so.
constexpr scheme with_widest_groups(const scheme& held, std::size_t rows, std::size_t columns) {
  return held.per_tile(held.block_rows < rows ? held.block_rows : scheme::whole,
                       held.block < columns ? held.block : scheme::whole);
}

/// A weight that has scales, or has blocks that lie along its rows. It must outlive this.
class scaled_weight {
public:
  explicit scaled_weight(const named_weight& weight)
      : stored_(*weight.scaled), order_(weight.order), rows_(length_of(order_.rows)),
        columns_(length_of(order_.columns)), held_(stored_.held()) {
    if (held_.has_blocks()) return;
    if (const std::optional<writable_matrix_view> view = as_one_view()) {
      held_ = view->held;
    } else {
      find_groups();
    }
    if (held_.has_zero_points() && are_zero_points_zero(stored_)) held_.offset = offset_kind::none;
  }

  /// With a row for each output.
  [[nodiscard]] const scheme& held() const { return held_; }

  [[nodiscard]] bool can_become(const scheme& to) const {
    if (held_.has_blocks()) return to == held_;
    return !to.has_blocks() && can_repack(with_widest_groups(held_, rows_, columns_), to);
  }

  /// Fills a view of a scheme that it `can_become`.
  void repack_to(writable_matrix_view& target) const {
    matrix_bytes read{stored_.elements.read_all(), stored_.scales.read_all(),
                      stored_.zero_points.read_all()};
    if (held_.has_blocks()) {
      read.elements.copy(static_cast<char*>(target.elements.data), read.elements.size());
      target.tensor_scale = stored_.view.tensor_scale;
      return;
    }
    matrix_bytes copy;
    const std::optional<writable_matrix_view> layout = as_one_view();
    writable_matrix_view view = layout ? read.under(*layout) : copied(read, copy);
    view.held = with_widest_groups(held_, rows_, columns_);
    if (!repack(matrix_view(view), target)) throw std::logic_error("fewbits: cannot repack");
  }

private:
  [[nodiscard]] std::optional<writable_matrix_view> as_one_view() const {
    const writable_matrix_view& view = stored_.view;
    if (stored_.count != 1) return std::nullopt;
    if (order_.is_row_major() && view.rows() == rows_) return view;
    if (order_.is_column_major() && view.columns() == rows_) return view.transposed();
    return std::nullopt;
  }

  /// The largest tiles within which neither the scale nor the zero point changes.
  void find_groups() {
    std::vector<std::pair<std::size_t, std::size_t>> latest(columns_); // for each column
    std::size_t height = 0, width = 0;
    order_.for_each_value([&](std::size_t row, std::size_t column, std::size_t position) {
      const value_items items(stored_, position);
      const std::pair group(items.scale, held_.has_zero_points() ? items.zero_point : 0);
      if (height != 1 && group != latest[column]) height = std::gcd(height, row);
      if (column != 0 && group != latest[column - 1]) width = std::gcd(width, column);
      latest[column] = group;
    });
    held_ =
        held_.per_tile(height != 0 ? height : scheme::whole, width != 0 ? width : scheme::whole);
  }

  writable_matrix_view copied(const matrix_bytes& from, matrix_bytes& to) const {
    writable_matrix_view view = to.fit({held_, rows_, columns_, nullptr});
    view.elements.bias = stored_.view.elements.bias;
    view.zero_points.bias = stored_.view.zero_points.bias;
    view.tensor_scale = stored_.view.tensor_scale;
    view.tensor_divisor = stored_.view.tensor_divisor;
    const auto bits = std::size_t(held_.bits);
    order_.for_each_value([&](std::size_t row, std::size_t column, std::size_t position) {
      const value_items items(stored_, position);
      copy_item(from.elements.data(), items.element, view.elements.data,
                view.elements.index(row, column), bits);
      if (column % held_.block != 0 || row % held_.block_rows != 0) return;
      const std::size_t down = row / held_.block_rows, across = column / held_.block;
      copy_item(from.scales.data(), items.scale, view.scales.data, view.scales.index(down, across),
                8 * held_.scale_bytes(1));
      if (!held_.has_zero_points()) return;
      copy_item(from.zero_points.data(), items.zero_point, view.zero_points.data,
                view.zero_points.index(down, across), bits);
    });
    return view;
  }

  const stored_matrices& stored_;
  const arrangement& order_;
  std::size_t rows_, columns_;
  scheme held_;
};

} // namespace fewbits::rewriter::detail
