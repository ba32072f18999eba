// A checkpoint and its conversion as JSON, with the keys that the command prints, and on a page.
#pragma once

#include "../report/drawings.hpp"
#include "../report/interface.hpp"
#include "../report/json.hpp"
#include "inspect.hpp"

#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

inline json summary_json(const checkpoint& model) {
  const contents& read = model.contents();
  json shards = json::array();
  for (const shard& next : read.shards) {
    shards.push_back({{"name", next.name}, {"bytes", next.bytes}});
  }
  json tensors = json::array();
  for (const tensor& next : model.tensors()) {
    json entry{
        {"name", next.name}, {"type", next.type}, {"shape", next.shape}, {"bytes", next.bytes}};
    if (next.format) entry.update(json_of(*next.format));
    tensors.push_back(std::move(entry));
  }
  return {{"file_bytes", read.weight_bytes()},
          {"layout", read.layout},
          {"model_type", string_in(member(read.config, "model_type"))},
          {"shards", std::move(shards)},
          {"types", json_of(types_in(model))},
          {"tensors", std::move(tensors)}};
}

inline json conversion_json(const convert_report& report, const convert_options& options) {
  auto [converted, left] = json_of(report.weights);
  return {{"dry_run", options.dry_run},
          {"input_bytes", report.input_bytes},
          {"output_bytes", report.output_bytes},
          {"not_copied", report.not_copied},
          {"to", report.format.scheme.name},
          {"layout", layout_name(report.layout)},
          {"activations", report.dynamic_activations ? json("dynamic") : json()},
          {"converted", std::move(converted)},
          {"left", std::move(left)}};
}

inline void add_summary(rewriter::report_page& page, const checkpoint& model) {
  const contents& read = model.contents();
  page.figures += html::figure("Size", size_text(read.weight_bytes())) +
                  html::figure("Layout", read.layout) +
                  html::figure("Files", text(read.shards.size()));
  page.sections += html::types_section(types_in(model));
}

inline void add_conversion(rewriter::report_page& page, const convert_report& report) {
  using namespace html;
  table rows({"Tensor", "Shape", "Before", "After", "Relative RMS error", "Became zero", "Result"});
  std::vector<error_point> errors;
  std::size_t converted = 0;
  for (const weight_report* next : worst_first(report.weights, [](auto&) { return false; })) {
    const weight_report& weight = *next;
    converted += weight.left ? 0U : 1U;
    const conversion_loss loss = weight.loss.value_or(conversion_loss{});
    const double error = rewriter::relative_error(loss);
    if (weight.loss) errors.push_back({weight.name, error, false});
    rows.add({prose(weight.name), word(list_text(weight.shape)), bytes(weight.bytes_before),
              bytes(weight.bytes_after), weight.loss ? share(error) : word(""),
              weight.loss ? count(loss.underflow) : word(""),
              prose(weight.left ? "left: " + weight.left->text : describe(report.format))});
  }
  page.figures += figure(text("Tensors in ", report.format.scheme.name),
                         text(converted, " of ", report.weights.size())) +
                  figure("Layout", layout_name(report.layout));
  page.sections += weights_that_stand_out(std::move(errors)) + heading("Tensors") + rows.markup();
}

} // namespace fewbits::safetensors::detail
