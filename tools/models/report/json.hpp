// Reports as JSON, with the keys that the command prints.
//
// This header and onnx/json.hpp need nlohmann/json, so no front header includes them.
#pragma once

#include "../weights/names.hpp"
#include "../weights/reports.hpp"

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

using json = nlohmann::ordered_json;

inline json json_of(const finding& found) {
  return {{"severity", severity_name(found.level)},
          {"code", found.code},
          {"file", found.file},
          {"message", found.message},
          {"advice", found.advice}};
}

inline json json_of(const conversion_loss& loss) {
  return {{"relative_error", relative_error(loss)},
          {"max_error", loss.max_error},
          {"max_magnitude", loss.max_magnitude},
          {"overflow", loss.overflow},
          {"underflow", loss.underflow},
          {"infinite", loss.infinite},
          {"nan", loss.nan}};
}

inline json json_of(const weight_format& format) {
  json result{{"scheme", format.scheme.name}, {"scale", scaling_name(format.scale)}};
  if (format.scale == scaling::channel || format.scale == scaling::block) {
    result["axis"] = format.axis;
  }
  if (format.block_size != 0) result["block_size"] = format.block_size;
  return result;
}

/// The weights that were converted, and those that were left.
inline std::pair<json, json> json_of(const std::vector<weight_report>& weights) {
  json converted = json::array();
  json left = json::array();
  for (const weight_report& weight : weights) {
    json entry{{"name", weight.name},
               {"type", weight.was ? weight.was->scheme.name : name_of(weight.from)},
               {"shape", weight.shape},
               {"bytes_before", weight.bytes_before},
               {"bytes_after", weight.bytes_after}};
    if (!weight.layer.empty()) entry["layer"] = weight.layer;
    if (weight.format) entry.update(json_of(*weight.format));
    if (weight.stays_narrow) entry["stays_narrow"] = *weight.stays_narrow;
    if (weight.same_as) entry["same_as"] = *weight.same_as;
    if (weight.loss) entry.update(json_of(*weight.loss));
    if (weight.left) {
      entry.update({{"reason", weight.left->code}, {"explanation", weight.left->text}});
    }
    (weight.left ? left : converted).push_back(std::move(entry));
  }
  return {std::move(converted), std::move(left)};
}

inline json json_of(const convert_report& report, const convert_options& options) {
  auto [converted, left] = json_of(report.weights);
  json narrow_nodes = json::array();
  json wide_nodes = json::array();
  for (const node_report& node : report.nodes) {
    json entry{{"name", node.name}, {"op_type", node.op_type}};
    if (node.left) entry.update({{"reason", node.left->code}, {"explanation", node.left->text}});
    (node.left ? wide_nodes : narrow_nodes).push_back(std::move(entry));
  }
  const auto change = [](version_change number) {
    return json{{"before", number.before}, {"after", number.after}};
  };
  return {{"to", target_of(options).name},
          {"opset", change(report.opset)},
          {"ir_version", change(report.ir_version)},
          {"inlined_functions", report.inlined_functions},
          {"converted", std::move(converted)},
          {"left", std::move(left)},
          {"converted_nodes", std::move(narrow_nodes)},
          {"left_nodes", std::move(wide_nodes)},
          {"converted_io", report.converted_io},
          {"casts", report.casts}};
}

inline json json_of(const std::map<std::string, type_summary>& totals) {
  json types = json::object();
  for (const auto& [name, total] : totals) {
    types[name] = {
        {"tensors", total.tensors}, {"elements", total.elements}, {"bytes", total.bytes}};
  }
  return types;
}

inline json json_of(const std::vector<weight_summary>& weights) {
  json list = json::array();
  for (const weight_summary& weight : weights) {
    json effects = json::object();
    for (const type_effect& effect : weight.effects) {
      json& entry = effects[name_of(effect.type)] = json_of(effect.loss);
      entry["scaled"] = effect.scaled;
      entry["damage"] = effect.damage ? json(effect.damage->code) : json();
    }
    list.push_back({{"name", weight.name},
                    {"type", name_of(weight.type)},
                    {"shape", weight.shape},
                    {"lowest", weight.range.lowest},
                    {"highest", weight.range.highest},
                    {"effects", std::move(effects)}});
  }
  return list;
}

} // namespace fewbits::rewriter::detail
