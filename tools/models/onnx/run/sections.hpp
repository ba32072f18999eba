// What a page says about a comparison.
#pragma once

#include "../../report/drawings.hpp"
#include "../../weights/schemes.hpp"

#include <fewbits/models/page.hpp>
#include <fewbits/onnx/compare.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail::html {

inline cell cosine(double value) {
  return std::isinf(value) ? word("") : keyed(value, formatted("%.7f", value));
}

inline std::string label_of(const node_difference& entry) {
  return entry.op_type + " " + (entry.node.empty() ? entry.value.name : entry.node);
}

/// Where infinity or NaN begins, then the nodes by the error that they add.
inline std::string inside_table(const std::vector<node_difference>& inside) {
  std::vector<std::size_t> order(inside.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank_of = [&inside](std::size_t at) {
    return std::pair(inside[at].begins_not_finite, inside[at].growth);
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return rank_of(a) > rank_of(b); });
  table rows({"Step", "Node", "Operator", "Value", "Error added", "Relative RMS error",
              "Infinite or NaN", "Largest magnitude", "Max abs error", "Outside"});
  for (const std::size_t at : order) {
    const node_difference& entry = inside[at];
    const difference& value = entry.value;
    rows.add({count(at + 1), prose(entry.node), word(entry.op_type), prose(value.name),
              share(entry.growth), share(value.relative_error()),
              count(value.not_finite, entry.begins_not_finite), number(value.max_magnitude),
              number(value.max_error), share(value.share_outside())});
  }
  return rows.markup();
}

} // namespace detail::html

void add_judgement(report_page& page, const judgement& judged, bool passed) {
  add_verdict(page, judged.verdict, passed);
  for (const std::string& note : judged.notes) add_note(page, note);
}

void add_outputs(report_page& page, const std::vector<difference>& outputs, tolerance allowed) {
  using namespace detail::html;
  using detail::formatted;
  table rows({"Output", "Result", "Relative RMS error", "Lowest cosine", "Top-1", "Mean KL",
              formatted("Outside rtol %g", allowed.rtol) + formatted(", atol %g", allowed.atol),
              "atol needed", "Max abs error", "Largest magnitude"});
  // Differences that come straight from `add_differences` are held to the tolerance.
  const bool has_verdicts =
      std::any_of(outputs.begin(), outputs.end(), [](const auto& next) { return next.is_judged; });
  std::size_t judged = 0, failed = 0;
  for (const difference* output : worst_outputs_first(outputs)) {
    const bool is_judged = output->is_judged || !has_verdicts;
    const bool fails = has_verdicts ? !output->fault.empty() : !output->is_within();
    const bool is_tested = output->untested.empty();
    judged += is_judged && (is_tested || fails);
    failed += fails;
    const auto top1 = output->top1(), kl = output->kl();
    rows.add({prose(output->name),
              prose(!is_judged     ? "not judged"
                    : !fails       ? (is_tested ? "passes" : "not tested")
                    : has_verdicts ? output->fault
                                   : "outside",
                    fails),
              share(output->relative_error()),
              output->rows != 0 ? cosine(output->lowest_cosine) : word(""),
              top1 ? share(*top1) : word(""), kl ? number(*kl) : word(""),
              share(output->share_outside()), number(output->atol_needed),
              number(output->max_error), number(output->max_magnitude)});
  }
  page.figures +=
      figure("Outputs that pass", detail::text(judged - failed, " of ", judged), failed != 0);
  page.sections += heading("Outputs") + rows.markup();
}

void add_inside(report_page& page, const std::vector<node_difference>& inside) {
  using namespace detail::html;
  const node_difference* const steepest = pointers_into(inside).growth;
  std::vector<error_point> errors, growths;
  for (const node_difference& entry : inside) {
    if (entry.value.is_label) continue;
    const double error = entry.value.relative_error();
    errors.push_back({label_of(entry), error, std::isinf(error) || &entry == steepest});
    if (entry.growth > 0) growths.push_back({label_of(entry), entry.growth, &entry == steepest});
  }
  std::string sources;
  for (const std::string& sentence : describe_inside(inside)) sources += paragraph(sentence);
  if (!growths.empty()) {
    sources += paragraph("These nodes add most to the relative RMS error of their operands.") +
               ranking(std::move(growths));
  }
  sources +=
      paragraph("The relative RMS error of each node's floats, along the graph. Red marks "
                "where it grows most, and values that are infinite, NaN or of another shape.") +
      error_chart(errors);
  page.sections +=
      folded("Where the error comes from", sources) + folded("Values inside", inside_table(inside));
}

} // namespace fewbits::rewriter
