// A checkpoint and its conversion on a page.
#pragma once

#include "../report/drawings.hpp"
#include "../weights/schemes.hpp"
#include "names.hpp"

#include <fewbits/models/page.hpp>
#include <fewbits/safetensors.hpp>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors {

void add_summary(rewriter::report_page& page, const checkpoint_summary& summary) {
  using namespace detail;
  page.figures += html::figure("Size", size_text(summary.file_bytes)) +
                  html::figure("Layout", summary.layout) +
                  html::figure("Files", text(summary.shards.size()));
  page.sections += html::types_section(summary.types);
}

void add_conversion(rewriter::report_page& page, const convert_report& report) {
  using namespace detail;
  using namespace html;
  table rows({"Tensor", "Shape", "Before", "After", "Relative RMS error", "Became zero", "Result"});
  std::vector<error_point> errors;
  std::size_t converted = 0;
  bool has_others = false;
  for (const weight_report* next : worst_first(report.weights, [](auto&) { return false; })) {
    const weight_report& weight = *next;
    converted += weight.left ? 0U : 1U;
    has_others = has_others || (weight.format && weight.format->scheme != report.format.scheme);
    const conversion_loss loss = weight.loss.value_or(conversion_loss{});
    const double error = rewriter::relative_error(loss);
    if (weight.loss) errors.push_back({weight.name, error, false});
    rows.add({prose(weight.name), word(list_text(weight.shape)), bytes(weight.bytes_before),
              bytes(weight.bytes_after), weight.loss ? share(error) : word(""),
              weight.loss ? count(loss.underflow) : word(""),
              prose(weight.left ? "left: " + weight.left->text
                                : describe(weight.format.value_or(report.format).scheme))});
  }
  page.figures +=
      figure(has_others ? "Tensors converted" : text("Tensors in ", report.format.scheme.name),
             text(converted, " of ", report.weights.size())) +
      figure("Layout", layout_name(report.layout));
  page.sections += weights_that_stand_out(std::move(errors)) + heading("Tensors") + rows.markup();
}

} // namespace fewbits::safetensors
