#include "json.hpp"

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace fewbits::cli {

json json_of(const std::vector<rw::port_summary>& ports) {
  json list = json::array();
  for (const rw::port_summary& port : ports) {
    json shape = port.shape ? json::array() : json();
    for (const rw::dimension& dim : port.shape.value_or(std::vector<rw::dimension>())) {
      std::visit([&shape](const auto& size) { shape.push_back(size); }, dim);
    }
    list.push_back({{"name", port.name},
                    {"type", port.type},
                    {"shape", shape},
                    {"has_default", port.has_default}});
  }
  return list;
}

json json_of(const rw::model_summary& summary) {
  return {{"file_bytes", summary.file_bytes},  {"data_files", summary.data_files},
          {"ir_version", summary.ir_version},  {"opsets", summary.opsets},
          {"producer", summary.producer},      {"functions", summary.functions},
          {"inputs", json_of(summary.inputs)}, {"outputs", json_of(summary.outputs)},
          {"operators", summary.operators},    {"types", json_of(summary.types)}};
}

json json_of(const rw::prune_report& pruned) {
  return {{"nodes", pruned.nodes},
          {"initializers", pruned.initializers},
          {"inputs", pruned.inputs},
          {"functions", pruned.functions},
          {"annotations", pruned.annotations}};
}

json json_of(const rw::save_report& saved, const rw::save_options& options,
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

static json json_of(const rw::difference& value) {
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
          {"mismatch", value.mismatch.empty() ? json() : json(value.mismatch)},
          {"labels", value.is_label}};
}

static json json_of(const rw::node_difference& entry) {
  json result{{"node", entry.node}, {"op_type", entry.op_type}, {"growth", entry.growth}};
  result.update(json_of(entry.value));
  return result;
}

static json json_or_null(const std::optional<double>& number) {
  return number ? json(*number) : json();
}

json json_of(const rw::criteria& required) {
  return {{"outputs", required.outputs},
          {"min_cosine", json_or_null(required.min_cosine)},
          {"max_rms", json_or_null(required.max_rms)},
          {"min_top1", json_or_null(required.min_top1)},
          {"max_kl", json_or_null(required.max_kl)},
          {"max_outside", json_or_null(required.max_outside)}};
}

static json json_of(const rw::judgement& judged, const std::vector<rw::difference>& outputs) {
  json list = json::array();
  for (const rw::difference& output : outputs) {
    const bool has_verdict = output.is_judged && (output.untested.empty() || !output.fault.empty());
    json& entry = list.emplace_back(json_of(output));
    entry.update({{"lowest_cosine", output.rows != 0 ? json(output.lowest_cosine) : json()},
                  {"top1", json_or_null(output.top1())},
                  {"kl", json_or_null(output.kl())},
                  {"passed", has_verdict ? json(output.fault.empty()) : json()},
                  {"untested", output.untested.empty() ? json() : json(output.untested)},
                  {"fault", output.fault.empty() ? json() : json(output.fault)},
                  {"worst_sample", output.worst_sample}});
  }
  return {{"verdict", judged.verdict},
          {"notes", judged.notes},
          {"worst_sample", judged.worst_sample},
          {"outputs", std::move(list)}};
}

json json_of(const rw::compare_report& report, const rw::compare_options& options) {
  json result{{"runtime", report.runtime_version},
              {"true_rounding", {report.first_rounds_truly, report.second_rounds_truly}}};
  result.update(json_of(report.judged, report.outputs));
  if (!options.inside) return result;
  const rw::inside_pointers found = pointers_into(report.inside);
  for (const auto& [key, entry] : {std::pair("first_not_finite", found.not_finite),
                                   {"largest_growth", found.growth},
                                   {"first_parting", report.first_parting()}}) {
    result[key] = entry != nullptr ? json_of(*entry) : json();
  }
  json& inside = result["inside"] = json::array();
  for (const rw::node_difference& entry : report.inside) inside.push_back(json_of(entry));
  return result;
}

json json_of(const rw::run_report& report) {
  json arrays = json::array();
  for (std::size_t sample = 0; sample < report.outputs.size(); ++sample) {
    for (std::size_t at = 0; at < report.outputs[sample].size(); ++at) {
      const onnx::TensorProto& tensor = report.outputs[sample][at];
      arrays.push_back(
          {{"key", report.keys[sample][at]},
           {"name", tensor.name()},
           {"sample", sample},
           {"type", rw::element_name(tensor)},
           {"shape", std::vector<std::int64_t>(tensor.dims().begin(), tensor.dims().end())}});
    }
  }
  return {{"runtime", report.runtime_version},
          {"true_rounding", report.rounds_truly},
          {"arrays", std::move(arrays)}};
}

json json_of(const rw::tune_report& report, json replay) {
  json result = json_of(report.conversion, report.replay);
  result.update({{"attempts", report.attempts},
                 {"stopped_early", report.stopped_early},
                 {"held_back", report.held_back},
                 {"replay", std::move(replay)}});
  result.update(json_of(report.judged, report.outputs));
  return result;
}

} // namespace fewbits::cli
