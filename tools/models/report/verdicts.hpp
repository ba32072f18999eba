// The sentences with which a page, and the command's output, start.
#pragma once

#include "html.hpp"

#include <fewbits/models/names.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

inline std::vector<const weight_report*> converted_among(const std::vector<weight_report>& all) {
  std::vector<const weight_report*> converted;
  for (const weight_report& weight : all) {
    if (!weight.left) converted.push_back(&weight);
  }
  return converted;
}

} // namespace detail

bool have_telling_errors(const std::vector<const weight_report*>& converted) {
  return std::any_of(converted.begin(), converted.end(), [](auto* next) { return next->loss; }) &&
         std::none_of(converted.begin(), converted.end(),
                      [](auto* next) { return next->is_calibrated; });
}

std::string describe(const std::vector<weight_report>& weights) {
  using namespace detail;
  const std::vector<const weight_report*> converted = converted_among(weights);
  if (converted.empty()) return "No tensor was converted.";
  const std::string count =
      text("Converted ", converted.size(), " of ", counted(weights.size(), "tensor"));
  if (!have_telling_errors(converted)) return count + ".";
  std::vector<double> errors;
  for (const weight_report* weight : converted) {
    if (weight->loss) errors.push_back(relative_error(*weight->loss));
  }
  std::sort(errors.begin(), errors.end());
  return text(count, ", with a relative RMS error of ", html::percent(errors[errors.size() / 2]),
              " at the median and ", html::percent(errors.back()), " at worst.");
}

std::string describe_format(const weight_report& weight) {
  return detail::text(describe(weight.format.value_or(weight_format{}).scheme),
                      weight.activations == activation_rounding::dynamic ? ", dynamic activations"
                                                                         : "",
                      weight.stays_narrow == false ? ", dequantised on loading" : "");
}

std::string describe(const std::map<std::string, type_summary>& types,
                     const std::vector<finding>& findings) {
  using namespace detail;
  double elements = 0, bytes = 0;
  std::uint64_t tensors = 0;
  for (const auto& [name, total] : types) {
    tensors += total.tensors;
    elements += double(total.elements);
    bytes += double(total.bytes);
  }
  const char* const fault = has_errors(findings) ? "It has errors. " : "";
  if (elements == 0) return text(fault, "There are no weights.");
  return text(fault,
              elements < 1e6   ? formatted("%.0f", elements)
              : elements < 1e9 ? formatted("%.4g million", elements / 1e6)
                               : formatted("%.4g billion", elements / 1e9),
              " parameters in ", counted(tensors, "tensor"),
              formatted(", at %.3g bits per weight.", 8 * bytes / elements));
}

} // namespace fewbits::rewriter
