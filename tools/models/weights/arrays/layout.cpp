// Quantised arrays: the members of `arrays::layout`.
#include "names.hpp"
#include "range.hpp"

#include <fewbits/arrays.hpp>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace fewbits::arrays {

namespace rw = rewriter::detail;
namespace own = rw::arrays;

namespace {

writable_matrix_view checked_shape(const scheme& held, std::size_t rows, std::size_t columns) {
  if (rows == 0 || columns == 0) {
    rw::fail("usage", "the array is empty, so it has no scales", "Give it at least one value.");
  }
  if (held.has_blocks() && columns % held.block != 0) {
    rw::fail(
        "usage",
        rw::text(held.name, " needs rows that are a multiple of ", held.block, ", not ", columns),
        "Choose a type with smaller blocks, or int4 or int8, which take any rows.");
  }
  return {held, rows, columns, nullptr};
}

rw::shared_metric metric_for(const scheme& held, std::size_t columns, sample_inputs inputs,
                             rw::crew& team) {
  if (!rw::is_grouped(held) || held.bits > 8) {
    rw::fail("usage",
             rw::text("`inputs` is for a type of 8 bits or fewer that has scales, and this is ",
                      to_string(held).c_str()),
             "Leave it out.");
  }
  rw::input_statistics statistics(columns);
  if (!statistics.add(inputs.values, inputs.count, team)) {
    rw::fail("not-finite", "`inputs` has NaN, infinity or values beyond 10^13",
             "Leave out those rows.");
  }
  return statistics.metric(rw::group_size(held), team);
}

} // namespace

layout::layout(std::string_view name, std::optional<std::string_view> scale, std::size_t rows,
               std::size_t columns)
    : shape_(checked_shape(own::scheme_for(name, scale), rows, columns)) {}

layout::layout(const matrix_view& like) : shape_(like.held, like.rows(), like.columns(), nullptr) {}

std::string layout::name() const {
  scheme open = held();
  const bool has_word = open.block_rows == 1 || open == open.per_tensor() ||
                        open == open.per_tile(usual_tile_size, usual_tile_size);
  if (open.has_scales() && !rw::is_block_format(open) && has_word) open = open.per_tile(1, 0);
  return to_string(open.has_scales() || open.has_blocks() ? open : open.element);
}

std::string layout::scale() const {
  // The text of a scheme that has nothing else to say.
  const scheme& held = shape_.held;
  if (!rw::is_grouped(held)) return "none";
  const std::string words = to_string(scheme::int8().per_tile(held.block_rows, held.block));
  return words.substr(words.find(',') + 1);
}

stored_array layout::elements() const { return integers_or_floats(rows(), columns()); }

stored_array layout::scales() const {
  const scheme& held = shape_.held;
  return {name_of(held.scale_type()), held.has_scales() ? held.groups_down(rows()) : rows(),
          held.has_scales() ? held.groups_across(columns()) : 0, shape_.scale_bytes()};
}

stored_array layout::zero_points() const {
  const stored_array groups = scales();
  return integers_or_floats(groups.rows, shape_.held.has_zero_points() ? groups.columns : 0);
}

stored_array layout::integers_or_floats(std::size_t height, std::size_t width) const {
  const scheme& held = shape_.held;
  const std::size_t row_bytes = held.element_bytes(width);
  if (held.bits == 4 || held.has_blocks()) return {"uint8", height, row_bytes, height * row_bytes};
  return {held.is_integer ? "int8" : name_of(held.element), height, width, height * row_bytes};
}

writable_matrix_view layout::view_of(const stored_matrix& bytes) const {
  writable_matrix_view view = shape_.over<void>(bytes.elements, bytes.scales, bytes.zero_points);
  view.tensor_scale = bytes.tensor_scale;
  return view;
}

float layout::quantize(const char* source, dtype from, const stored_matrix& target,
                       std::optional<std::string_view> rule,
                       std::optional<std::string_view> saturation, unsigned threads,
                       sample_inputs inputs) const {
  const scheme& held = shape_.held;
  const std::size_t count = rows() * columns(), size = count * size_of(from);
  rw::encoding_job job{{{rw::payload_over(source, size), from}, rows(), columns()},
                       {view_of(target)}};
  if (rule) job.how.rule = own::look_up(rewriter::scale_rule_names, *rule, "a scale rule");
  if (held.has_blocks()) rw::require_rule_applies(held, job.how.rule);
  job.how.overflow = saturation_for(saturation, held.element);
  if (!saturation) own::require_in_range(source, from, count, held, threads);
  job.measures = false;
  if (inputs.count != 0) {
    rw::crew team("calibrating", {threads});
    threads = team.options().threads;
    if (const rw::shared_metric metric = metric_for(held, columns(), inputs, team))
      job.inputs = {metric};
  }
  float tensor_scale = 1;
  job.on_done = [&tensor_scale](const conversion_loss&, float found) { tensor_scale = found; };

  // Nothing else writes the half of a byte that pads a row.
  if (held.bits == 4 && columns() % 2 != 0) std::fill_n(target.elements, elements().bytes, 0);
  std::fill_n(target.zero_points, zero_points().bytes, 0);
  rw::driver encoder("converting", size, {threads});
  encoder.add({job}, size);
  encoder.finish();
  return tensor_scale;
}

void layout::copy(const matrix_view& source, const stored_matrix& target) const {
  writable_matrix_view view = view_of(target);
  if (!repack(source, view)) throw std::invalid_argument("fewbits: the view has another scheme");
}

bool layout::is_layout_of(const matrix_view& other) const {
  const auto is_alike = [](const plane<void>& own, const plane<const void>& theirs) {
    return theirs.has_plain_rows() && theirs.row_step == own.row_step && theirs.first == 0 &&
           theirs.bias == 0;
  };
  return other.first_row() == 0 && other.first_column() == 0 &&
         is_alike(shape_.elements, other.elements) &&
         (!held().has_scales() || is_alike(shape_.scales, other.scales)) &&
         (!held().has_zero_points() || is_alike(shape_.zero_points, other.zero_points));
}

void dequantize(const matrix_view& all, char* target, dtype to, unsigned threads) {
  const std::size_t rows = all.rows(), columns = all.columns();
  const std::size_t width = size_of(to);
  if (rows == 1) {
    constexpr std::size_t band = 4096;
    return own::for_each_band(columns, width, band, threads, [&](auto first, auto count) {
      decode(all.part(0, 1, first, count), target + first * width, to);
    });
  }
  own::for_each_band(rows, columns * width, 1, threads, [&](auto first, auto count) {
    decode(all.slice(first, count), target + first * columns * width, to);
  });
}

} // namespace fewbits::arrays
