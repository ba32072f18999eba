// A checkpoint's tensors as views of its mapped files.
#pragma once

#include "tensor.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>

namespace fewbits::safetensors::detail {

inline const void* mapped(const file_span& span) {
  return span.size != 0 ? span.file->mapped() + span.offset : nullptr;
}

/// The same values with a row for each of `rows` equal parts, if their groups allow that.
inline std::optional<writable_matrix_view> with_rows(const matrix_stack& stack, std::size_t rows) {
  const writable_matrix_view& each = stack.view;
  const scheme& held = each.held;
  if (stack.count == 1 && each.rows() == rows) return each;
  if (rows == 0) return each.slice(0, 0);
  const std::size_t size = stack.count * each.rows() * each.columns(), columns = size / rows;
  if (held.has_blocks()) {
    writable_matrix_view view(held, rows, columns, nullptr);
    view.tensor_scale = each.tensor_scale;
    return stack.tensor_scales.empty() ? std::optional(view) : std::nullopt;
  }
  const bool has_one_scale =
      held.groups_down(each.rows()) * held.groups_across(each.columns()) == 1;
  const std::size_t block = std::min(held.block, each.columns());
  if (!each.elements.is_row_major() || each.elements.row_step != each.columns() ||
      each.zero_points.row_run != 1 ||
      !(has_one_scale || (held.block_rows == 1 && each.columns() % block == 0))) {
    return std::nullopt;
  }
  const scheme joined = !has_one_scale     ? held.per_block(block)
                        : stack.count == 1 ? held.per_tensor()
                                           : held.per_channel();
  writable_matrix_view view(joined, rows, columns, nullptr);
  view.elements.row_step = columns;
  view.elements.bias = each.elements.bias;
  view.zero_points = each.zero_points;
  view.zero_points.row_step = view.scales.row_step * each.zero_points.column_step;
  view.tensor_scale = each.tensor_scale;
  view.tensor_divisor = each.tensor_divisor;
  return view;
}

/// The whole of a tensor that has a format or, with an index, one matrix of a stack.
inline matrix_view view_of(const tensor& from, std::optional<std::size_t> index) {
  const tensor_source& source = *from.source;
  const integers& shape = from.shape;
  if (index && (shape.size() != 3 || *index >= std::size_t(shape[0]))) {
    fail("usage",
         text("tensor ", quote(from.name), " is ", list_text(shape), ", and has no matrix number ",
              *index),
         "Only a tensor of three axes takes an index, which counts along the first.");
  }
  const std::size_t first_axis = shape.size() < 2 ? 1 : std::size_t(shape[0]);
  const std::size_t rows = index ? std::size_t(shape[1]) : first_axis;
  std::optional<writable_matrix_view> view;
  if (!source.scaled) {
    const int outer_axes = index ? 2 : int(shape.size() >= 2);
    const std::size_t columns = element_count(integers(shape.begin() + outer_axes, shape.end()));
    const scheme held = scheme::plain(source.type->number.value_or(dtype::float32));
    view = stack_of(held, rows, columns).at(index.value_or(0));
  } else if (!index) {
    view = with_rows(*source.scaled, rows);
  } else if (source.scaled->count == first_axis) {
    view = source.scaled->at(*index);
  } else {
    view = source.scaled->view.slice(*index * rows, rows);
  }
  if (!view) {
    fail("usage", text("the scales of tensor ", quote(from.name), " are for a stack of matrices"),
         "Give the index of one.");
  }
  const void* zero_points = mapped(source.zero_points);
  if (read_once* const mended = source.mended_zero_points.get()) {
    std::call_once(mended->flag, [&] { mended->bytes = source.scaled->zero_points.read_all(); });
    zero_points = mended->bytes.data();
  }
  return view->over(mapped(source.span), mapped(source.scales), zero_points);
}

} // namespace fewbits::safetensors::detail
