// What a page says about a comparison.
#pragma once

#include <fewbits/onnx/interface/compare.hpp>
#include <fewbits/report/drawings.hpp>
#include <fewbits/report/interface.hpp>
#include <fewbits/support/linkage.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace fewbits::rewriter {
namespace detail::html {

/// A table of differences, after some columns that say what each is about.
inline table differences_after(std::vector<std::string> headers) {
  headers.insert(headers.end(), {"Largest magnitude", "Max abs error", "Relative RMS error",
                                 "Cosine", "Outside", "atol needed"});
  return table(std::move(headers));
}

inline void add_difference(table& rows, std::vector<cell> cells, const difference& value) {
  cells.insert(cells.end(),
               {number(value.max_magnitude), number(value.max_error), share(value.relative_error()),
                keyed(value.cosine(), formatted("%.7f", value.cosine())),
                share(value.share_outside(), !value.is_within()), number(value.atol_needed)});
  rows.add(cells);
}

} // namespace detail::html

FEWBITS_API void add_outputs(report_page& page, const std::vector<difference>& outputs,
                             tolerance allowed) {
  using namespace detail;
  html::table rows = html::differences_after({"Output"});
  std::size_t within = 0;
  for (const difference& output : outputs) {
    html::add_difference(rows, {html::prose(output.name)}, output);
    within += output.is_within();
  }
  page.figures += html::figure(formatted("Outputs within rtol %g", allowed.rtol) +
                                   formatted(", atol %g", allowed.atol),
                               text(within, " of ", outputs.size()), within != outputs.size());
  page.sections += html::heading("Outputs") + rows.markup();
}

FEWBITS_API void add_inside(report_page& page, const std::vector<node_difference>& inside) {
  using namespace detail::html;
  table rows = differences_after({"Step", "Node", "Operator", "Value"});
  std::vector<error_point> errors;
  for (const auto& [node, op_type, value] : inside) {
    errors.push_back({op_type + " " + (node.empty() ? value.name : node), value.relative_error(),
                      !value.is_within()});
    add_difference(rows, {count(errors.size()), prose(node), word(op_type), prose(value.name)},
                   value);
  }
  const auto first =
      std::find_if(errors.begin(), errors.end(), [](auto& point) { return point.is_bad; });
  page.sections += heading("Error along the graph") +
                   paragraph("The relative RMS error of each node's result. " +
                             (first == errors.end() ? "None is outside the tolerance."
                                                    : "Red is outside the tolerance, first at " +
                                                          first->label + ".")) +
                   error_chart(errors) + heading("Values inside") + rows.markup();
}

} // namespace fewbits::rewriter
