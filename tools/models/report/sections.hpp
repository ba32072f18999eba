// What a page says about a model, its weights and its conversion.
#pragma once

#include "../weights/judge.hpp"
#include "drawings.hpp"
#include "verdicts.hpp"

#include <fewbits/models/page.hpp>
#include <fewbits/scaled/scheme_text.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter {
namespace detail::html {

inline cell shape(const integers& dims) {
  double elements = 1;
  for (const std::int64_t dim : dims) elements *= static_cast<double>(dim);
  return keyed(elements, list_text(dims));
}

/// A tensor under the name of the layer that reads it, since exporters number their weights.
inline cell tensor_name(const std::string& name, const std::string& layer) {
  if (layer.empty()) return prose(name);
  return {text(prose(layer).markup, " <small>", escaped(name), "</small>")};
}

inline std::string format_text(const weight_report& weight, const scheme& to) {
  if (weight.left) return "skipped: " + weight.left->text;
  if (!weight.format) return name_of(to);
  return describe_format(weight) + (weight.fallback ? ", because " + weight.fallback->text : "");
}

inline std::string formats_paragraph(const std::vector<const weight_report*>& converted) {
  std::map<std::string, std::uint64_t> counts;
  for (const weight_report* weight : converted) {
    if (weight->format) ++counts[describe(weight->format->scheme)];
  }
  const auto words_for = [](const auto& entry) { return text(entry.second, " in ", entry.first); };
  return counts.empty() ? "" : paragraph(text("Tensors: ", with_commas(counts, words_for), "."));
}

inline std::string weights_section(const std::vector<weight_report>& weights, const scheme& to) {
  const auto scheme_of = [&to](const weight_report& weight) {
    return weight.format ? weight.format->scheme : to;
  };
  const auto is_damaged = [&](const weight_report& weight) {
    return weight.loss && !weight.is_calibrated && damage_in(*weight.loss, scheme_of(weight));
  };
  // Integers have even steps, and no range of exponents to draw against.
  const auto is_drawn = [&](const weight_report& weight) {
    return weight.range && !to.is_integer && scheme_of(weight).has_elements_of(to);
  };
  const bool has_drawings = std::any_of(weights.begin(), weights.end(), is_drawn);
  table rows({"Tensor", "Shape", "Before", "After", has_drawings ? magnitudes_header() : "",
              "Relative RMS error", "Became zero", "Result"});
  std::map<std::string, std::vector<error_point>> errors;
  bool has_scales = false;
  for (const weight_report* next : worst_first(weights, is_damaged)) {
    const weight_report& weight = *next;
    const bool is_narrowed = !weight.left && weight.loss;
    const conversion_loss loss = weight.loss.value_or(conversion_loss{});
    if (is_narrowed) {
      errors[describe(scheme_of(weight))].push_back(
          {weight.layer.empty() ? weight.name : weight.layer + " (" + weight.name + ")",
           relative_error(loss), is_damaged(weight)});
    }
    has_scales = has_scales || weight.scaled_range;
    const std::optional<value_range>& range =
        weight.scaled_range ? weight.scaled_range : weight.range;
    rows.add({tensor_name(weight.name, weight.layer), shape(weight.shape),
              bytes(weight.bytes_before), bytes(weight.bytes_after),
              range && is_drawn(weight) ? magnitudes(*range) : word(""),
              is_narrowed ? share(relative_error(loss)) : word(""),
              is_narrowed ? count(loss.underflow) : word(""),
              prose(format_text(weight, to), is_damaged(weight))});
  }
  const std::string start =
      !has_drawings ? "<div>"
                    : text("<div style='", range_style(to.element), "'><p>Magnitudes",
                           has_scales ? ", divided by their scales," : "", " against the range of ",
                           name_of(to), ": ", range_key(), "</p>");
  return formats_paragraph(converted_among(weights)) +
         (have_telling_errors(converted_among(weights)) ? weights_that_stand_out(std::move(errors))
                                                        : "") +
         folded("Tensors, the worst first", start + rows.markup() + "</div>");
}

inline std::string nodes_section(std::vector<node_report> nodes) {
  // What running the model has shown comes before what the rules say of any model.
  std::stable_partition(nodes.begin(), nodes.end(), [](const node_report& node) {
    return node.left && is_listed(node.left->code, "overflow chain error");
  });
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> by_operator;
  table left({"Node", "Operator", "Kind", "Reason"});
  for (const node_report& node : nodes) {
    auto& [narrow, wide] = by_operator[node.op_type];
    ++(node.left ? wide : narrow);
    if (!node.left) continue;
    left.add({prose(node.name), word(node.op_type), word(node.left->code), prose(node.left->text)});
  }
  table totals({"Operator", "In 16 bits", "In float32"});
  for (const auto& [op_type, counts] : by_operator) {
    totals.add({word(op_type), count(counts.first), count(counts.second)});
  }
  return folded("Nodes that stayed in float32", left.markup()) +
         folded("Operators", totals.markup());
}

inline cell effect(const weight_summary& weight, const scheme& type) {
  const auto found = std::find_if(weight.effects.begin(), weight.effects.end(),
                                  [type](const type_effect& tried) { return tried.type == type; });
  if (found == weight.effects.end()) return word("");
  const double error = found->loss.overflow != 0 ? HUGE_VAL : relative_error(found->loss);
  return keyed(error, found->damage ? found->damage->code : percent(error),
               found->damage.has_value());
}

} // namespace detail::html

void add_conversion(report_page& page, const convert_report& report,
                    const convert_options& options) {
  using namespace detail;
  const auto converted = [](const auto& parts) {
    const auto is_converted = [](const auto& part) { return !part.left; };
    return text(std::count_if(parts.begin(), parts.end(), is_converted), " of ", parts.size());
  };
  if (page.verdict.empty()) add_verdict(page, describe(report.weights));
  page.figures += html::figure("Tensors converted", converted(report.weights));
  page.sections += html::weights_section(report.weights, options.to);
  if (!report.nodes.empty()) {
    page.figures += html::figure(text("Nodes in ", name_of(options.to)), converted(report.nodes)) +
                    html::figure("Casts added", text(report.casts));
    page.sections += html::nodes_section(report.nodes);
  }
  if (report.opset.before != report.opset.after) {
    page.figures += html::figure("Opset", text(report.opset.before, " to ", report.opset.after));
  }
}

void add_weights(report_page& page, const std::vector<weight_summary>& weights,
                 const scan_options& options) {
  using namespace detail::html;
  using detail::text;
  std::vector<std::string> headers{"Tensor", "Type",    "Shape",
                                   "Lowest", "Highest", magnitudes_header()};
  std::string choices;
  std::string first_range;
  for (const scheme& type : options.types) {
    std::string& header = headers.emplace_back(to_string(type).c_str());
    std::replace(header.begin(), header.end(), '_', ' ');
    // Integers and the block formats have no range of their own.
    if (type.is_integer || type.is_microscaled()) continue;
    if (choices.empty()) first_range = range_style(type.element);
    choices += text("<option value='", range_style(type.element), "'>", name_of(type));
  }
  table rows(headers);
  for (const weight_summary& weight : weights) {
    std::vector<cell> cells{tensor_name(weight.name, weight.layer),
                            word(name_of(weight.type)),
                            shape(weight.shape),
                            number(weight.range.lowest),
                            number(weight.range.highest),
                            magnitudes(weight.range)};
    for (const scheme& type : options.types) cells.push_back(effect(weight, type));
    rows.add(cells);
  }
  page.sections += folded(
      "Tensors",
      text("<div class=ranged style='", first_range,
           "'><p>Magnitudes, unscaled, against the range of <select aria-label=Type "
           "autocomplete=off>",
           choices, "</select>: ", range_key(), "</p>",
           paragraph(
               "Under each type is the relative RMS error that converting would cause, scales "
               "included, or the overflow or underflow for which the tensor would be skipped."),
           rows.markup(), "</div>"));
}

} // namespace fewbits::rewriter
