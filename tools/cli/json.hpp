// Reports as JSON, with the keys that the command prints.
#pragma once

#include <fewbits/models/reports.hpp>
#include <fewbits/safetensors.hpp>

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {

namespace rw = rewriter;
namespace st = safetensors;
using json = nlohmann::ordered_json;

json json_of(const rw::finding& found);
json json_of(const rw::weight_format& format);

/// The weights that were converted, and those that were left.
std::pair<json, json> json_of(const std::vector<rw::weight_report>& weights);

json json_of(const rw::convert_report& report, const rw::convert_options& options);
json json_of(const std::map<std::string, rw::type_summary>& totals);
json json_of(const std::vector<rw::weight_summary>& weights);
json json_of(const st::checkpoint& model, const st::checkpoint_summary& summary);
json json_of(const st::convert_report& report, const st::convert_options& options);

} // namespace fewbits::cli
