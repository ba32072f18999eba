// The reports that are particular to ONNX, as JSON.
#pragma once

#include <fewbits/onnx/run.hpp>
#include <fewbits/report/json.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace fewbits::rewriter::detail {

inline json json_of(const std::vector<port_summary>& ports) {
  json list = json::array();
  for (const port_summary& port : ports) {
    json shape = port.shape ? json::array() : json();
    for (const dimension& dim : port.shape.value_or(std::vector<dimension>())) {
      std::visit([&shape](const auto& size) { shape.push_back(size); }, dim);
    }
    list.push_back({{"name", port.name},
                    {"type", port.type},
                    {"shape", shape},
                    {"has_default", port.has_default}});
  }
  return list;
}

inline json json_of(const model_summary& summary) {
  return {{"file_bytes", summary.file_bytes},  {"data_files", summary.data_files},
          {"ir_version", summary.ir_version},  {"opsets", summary.opsets},
          {"producer", summary.producer},      {"functions", summary.functions},
          {"inputs", json_of(summary.inputs)}, {"outputs", json_of(summary.outputs)},
          {"operators", summary.operators},    {"types", json_of(summary.types)}};
}

inline json json_of(const prune_report& pruned) {
  return {{"nodes", pruned.nodes},
          {"initializers", pruned.initializers},
          {"inputs", pruned.inputs},
          {"functions", pruned.functions},
          {"annotations", pruned.annotations}};
}

inline json json_of(const save_report& saved, const save_options& options,
                    std::uint64_t input_bytes) {
  const auto list_of = [](const std::vector<std::filesystem::path>& paths) {
    return std::vector<std::string>(paths.begin(), paths.end());
  };
  return {{"data", saved.data.empty() ? json() : json(saved.data.string())},
          {"left_behind", list_of(saved.left_behind)},
          {"deleted", list_of(saved.deleted)},
          {"dry_run", options.dry_run},
          {"input_bytes", input_bytes},
          {"output_bytes", saved.bytes}};
}

inline json json_of(const difference& value) {
  return {{"name", value.name},
          {"within", value.is_within()},
          {"count", value.count},
          {"outside", value.outside},
          {"share_outside", value.share_outside()},
          {"not_finite", value.not_finite},
          {"max_error", value.max_error},
          {"max_relative_error", value.max_relative_error},
          {"relative_error", value.relative_error()},
          {"cosine", value.cosine()},
          {"atol_needed", value.atol_needed},
          {"max_magnitude", value.max_magnitude},
          {"mismatch", value.mismatch.empty() ? json() : json(value.mismatch)}};
}

inline json json_of(const node_difference& entry) {
  json result{{"node", entry.node}, {"op_type", entry.op_type}};
  result.update(json_of(entry.value));
  return result;
}

template <class Difference>
json json_of_each(const std::vector<Difference>& differences) {
  json list = json::array();
  for (const Difference& next : differences) list.push_back(json_of(next));
  return list;
}

inline json json_of(const compare_report& report, const compare_options& options) {
  json result{{"runtime", report.runtime_version},
              {"true_rounding", {report.first_rounds_truly, report.second_rounds_truly}},
              {"outputs", json_of_each(report.outputs)}};
  if (!options.inside) return result;
  const node_difference* parting = report.first_parting();
  result["first_parting"] = parting != nullptr ? json_of(*parting) : json();
  result["inside"] = json_of_each(report.inside);
  return result;
}

/// `replay` is the front end's way to spell `report.replay`.
inline json json_of(const tune_report& report, json replay) {
  json result = json_of(report.conversion, report.replay);
  result.update({{"attempts", report.attempts},
                 {"stopped_early", report.stopped_early},
                 {"replay", std::move(replay)},
                 {"outputs", json_of_each(report.outputs)}});
  return result;
}

} // namespace fewbits::rewriter::detail
