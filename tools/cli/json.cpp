#include "json.hpp"
#include "calibration.hpp"

#include <fewbits/scaled/scheme_text.hpp>

#include <fewbits/models/names.hpp>

#include <array>
#include <cstddef>

namespace fewbits::cli {

json json_of(const rw::finding& found) {
  return {{"severity", severity_name(found.level)},
          {"code", found.code},
          {"file", found.file},
          {"message", found.message},
          {"advice", found.advice}};
}

static json json_of(const conversion_loss& loss) {
  return {{"relative_error", rw::relative_error(loss)},
          {"max_error", loss.max_error},
          {"max_magnitude", loss.max_magnitude},
          {"overflow", loss.overflow},
          {"underflow", loss.underflow},
          {"infinite", loss.infinite},
          {"nan", loss.nan}};
}

json json_of(const rw::weight_format& format) {
  json result{{"scheme", format.scheme.name}, {"scale", scaling_name(format.scale)}};
  if (format.scale == rw::scaling::channel || format.scale == rw::scaling::block) {
    result["axis"] = format.axis;
  }
  if (format.block_size != 0) result["block_size"] = format.block_size;
  result["format"] = to_string(format.scheme).c_str();
  return result;
}

std::pair<json, json> json_of(const std::vector<rw::weight_report>& weights) {
  json converted = json::array();
  json left = json::array();
  for (const rw::weight_report& weight : weights) {
    json entry{{"name", weight.name},
               {"type", weight.was ? weight.was->scheme.name : name_of(weight.from)},
               {"shape", weight.shape},
               {"bytes_before", weight.bytes_before},
               {"bytes_after", weight.bytes_after}};
    if (!weight.layer.empty()) entry["layer"] = weight.layer;
    if (weight.format) entry.update(json_of(*weight.format));
    if (weight.stays_narrow) entry["stays_narrow"] = *weight.stays_narrow;
    if (weight.activations) {
      constexpr std::array names{"exact", "blocks", "dynamic"};
      entry["activations"] = names.at(static_cast<std::size_t>(*weight.activations));
    }
    if (weight.fallback) {
      entry.update({{"fallback", weight.fallback->code}, {"explanation", weight.fallback->text}});
    }
    if (weight.is_calibrated) entry["calibrated"] = true;
    if (weight.same_as) entry["same_as"] = *weight.same_as;
    if (weight.loss) entry.update(json_of(*weight.loss));
    if (weight.left) {
      entry.update({{"reason", weight.left->code}, {"explanation", weight.left->text}});
    }
    (weight.left ? left : converted).push_back(std::move(entry));
  }
  return {std::move(converted), std::move(left)};
}

json json_of(const rw::convert_report& report, const rw::convert_options& options) {
  auto [converted, left] = json_of(report.weights);
  json narrow_nodes = json::array();
  json wide_nodes = json::array();
  for (const rw::node_report& node : report.nodes) {
    json entry{{"name", node.name}, {"op_type", node.op_type}};
    if (node.left) entry.update({{"reason", node.left->code}, {"explanation", node.left->text}});
    (node.left ? wide_nodes : narrow_nodes).push_back(std::move(entry));
  }
  const auto change = [](rw::version_change number) {
    return json{{"before", number.before}, {"after", number.after}};
  };
  return {{"to", options.to.name},
          {"activations", options.dynamic_activations ? json("dynamic") : json()},
          {"opset", change(report.opset)},
          {"ir_version", change(report.ir_version)},
          {"inlined_functions", report.inlined_functions},
          {"calibration", json_of(report.calibration)},
          {"converted", std::move(converted)},
          {"left", std::move(left)},
          {"converted_nodes", std::move(narrow_nodes)},
          {"left_nodes", std::move(wide_nodes)},
          {"converted_io", report.converted_io},
          {"casts", report.casts}};
}

json json_of(const std::map<std::string, rw::type_summary>& totals) {
  json types = json::object();
  for (const auto& [name, total] : totals) {
    types[name] = {
        {"tensors", total.tensors}, {"elements", total.elements}, {"bytes", total.bytes}};
  }
  return types;
}

json json_of(const std::vector<rw::weight_summary>& weights) {
  json list = json::array();
  for (const rw::weight_summary& weight : weights) {
    json effects = json::object();
    for (const rw::type_effect& effect : weight.effects) {
      json& entry = effects[to_string(effect.type).c_str()] = json_of(effect.loss);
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

json json_of(const st::checkpoint& model, const st::checkpoint_summary& summary) {
  json shards = json::array();
  for (const st::shard_summary& next : summary.shards) {
    shards.push_back({{"name", next.name}, {"bytes", next.bytes}});
  }
  json tensors = json::array();
  for (const st::tensor& next : model.tensors()) {
    json entry{
        {"name", next.name}, {"type", next.type}, {"shape", next.shape}, {"bytes", next.bytes}};
    if (next.format) entry.update(json_of(*next.format));
    tensors.push_back(std::move(entry));
  }
  return {{"file_bytes", summary.file_bytes}, {"layout", summary.layout},
          {"model_type", summary.model_type}, {"shards", std::move(shards)},
          {"types", json_of(summary.types)},  {"tensors", std::move(tensors)}};
}

json json_of(const st::convert_report& report, const st::convert_options& options) {
  auto [converted, left] = json_of(report.weights);
  return {{"dry_run", options.dry_run},
          {"input_bytes", report.input_bytes},
          {"output_bytes", report.output_bytes},
          {"not_copied", report.not_copied},
          {"to", report.mix.empty() ? report.format.scheme.name : report.mix},
          {"files", report.files},
          {"layout", layout_name(report.layout)},
          {"activations", report.dynamic_activations ? json("dynamic") : json()},
          {"calibration", json_of(report.calibration)},
          {"converted", std::move(converted)},
          {"left", std::move(left)}};
}

} // namespace fewbits::cli
