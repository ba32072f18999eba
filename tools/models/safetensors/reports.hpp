// A checkpoint and its conversion on a page.
#pragma once

#include "../report/html.hpp"
#include "../weights/schemes.hpp"
#include "names.hpp"

#include <fewbits/models/page.hpp>
#include <fewbits/safetensors.hpp>

namespace fewbits::safetensors {

void add_summary(rewriter::report_page& page, const checkpoint_summary& summary) {
  using namespace detail;
  rewriter::add_verdict(page, rewriter::describe(summary.types, summary.findings),
                        !rewriter::has_errors(summary.findings));
  page.figures += html::figure("Size", size_text(summary.file_bytes)) +
                  html::figure("Format", summary.layout) +
                  html::figure("Files", text(summary.shards.size()));
  page.sections += html::types_section(summary.types);
}

void add_conversion(rewriter::report_page& page, const convert_report& report) {
  using namespace detail;
  rewriter::convert_report of_weights;
  of_weights.weights = report.weights;
  rewriter::convert_options options;
  options.to = report.format.scheme;
  rewriter::add_conversion(page, of_weights, options);
  page.figures += html::figure("Format", layout_name(report.layout));
}

} // namespace fewbits::safetensors
