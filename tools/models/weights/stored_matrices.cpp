#include "stored_matrices.hpp"

#include <fewbits/linalg/read_element.hpp>

#include <algorithm>
#include <string>

namespace fewbits::rewriter::detail {
namespace {

/// The least rectangle that has all the rows and columns as which a plane stores some.
rectangle stored_part(const plane<void>& in, const rectangle& part) {
  const auto span_of = [](const std::uint32_t* order, std::size_t first, std::size_t count) {
    if (order == nullptr) return std::pair(first, count);
    const auto [least, most] = std::minmax_element(order + first, order + first + count);
    return std::pair(std::size_t{*least}, std::size_t{*most} + 1 - *least);
  };
  const auto [row, rows] = span_of(in.row_order, part.first_row, part.rows);
  const auto [column, columns] = span_of(in.column_order, part.first_column, part.columns);
  return {row, rows, column, columns};
}

/// Points a plane at a copy of some items. If it lies by columns, a few rows are a little of each
/// of its lines, so those pieces are put side by side.
void fetch(const payload& bytes, plane<void>& in, std::size_t bits, const rectangle& wanted,
           std::optional<held_range>& copy) {
  if (bytes.size == 0) return;
  const rectangle part = stored_part(in, wanted);
  plane<void> plain = in;
  plain.row_order = plain.column_order = nullptr;
  const plane_range all(plain, bits, part);
  const std::size_t first_line = part.first_column / in.column_run;
  const std::size_t lines = (part.first_column + part.columns - 1) / in.column_run + 1 - first_line;
  const std::size_t line_size = in.column_step * bits / 8;
  const plane_range one(plain, bits,
                        {part.first_row, part.rows, first_line * in.column_run, in.column_run});
  constexpr std::size_t worth_a_read = 1024;
  if (bytes.memory != nullptr || lines == 1 || in.column_step * bits % 8 != 0 ||
      line_size < one.size + worth_a_read) {
    return all.point(in, copy.emplace(bytes, all.offset, all.size).data());
  }
  const auto read_lines = [&](std::uint64_t, std::size_t, char* target) {
    for (std::size_t line = 0; line < lines; ++line) {
      const std::uint64_t offset = one.offset + line * line_size;
      bytes.read(offset, std::min<std::uint64_t>(one.size, bytes.size - offset),
                 target + line * one.size);
    }
  };
  const std::size_t step = one.size * 8 / bits;
  one.point(in, copy.emplace(payload{lines * one.size, read_lines}, 0, lines * one.size).data());
  in.first += first_line * (in.column_step - step);
  in.column_step = step;
}

} // namespace

fetched_part::fetched_part(const stored_matrices& from, std::size_t number, const rectangle& part)
    : view(part_of(from.at(number), part)) {
  const scheme& held = view.held;
  fetch(from.elements, view.elements, std::size_t(held.bits), items_in(held, part), elements_);
  if (!held.has_scales()) return;
  const rectangle groups = groups_in(held, part);
  fetch(from.scales, view.scales, 8 * held.scale_bytes(1), groups, scales_);
  fetch(from.zero_points, view.zero_points, std::size_t(held.bits), groups, zero_points_);
}

bool are_zero_points_zero(const stored_matrices& stored) {
  const std::string bytes = stored.zero_points.read_all();
  const scheme& held = stored.held();
  for (std::size_t number = 0; number < stored.count; ++number) {
    const writable_matrix_view view = stored.at(number);
    const plane<const void> zeros = view.zero_points.at<const void>(bytes.data());
    for (std::size_t row = 0; row < held.groups_down(view.rows()); ++row) {
      for (std::size_t column = 0; column < held.groups_across(view.columns()); ++column) {
        if (fewbits::detail::integer_in(zeros, row, column, held.bits) != 0) return false;
      }
    }
  }
  return true;
}

} // namespace fewbits::rewriter::detail
