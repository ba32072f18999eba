// The reports that are particular to ONNX, as JSON.
#pragma once

#include "../json.hpp"

#include <fewbits/onnx/run.hpp>

#include <cstdint>
#include <vector>

namespace fewbits::cli {

json json_of(const std::vector<rw::port_summary>& ports);
json json_of(const rw::model_summary& summary);
json json_of(const rw::prune_report& pruned);
json json_of(const rw::save_report& saved, const rw::save_options& options,
             std::uint64_t input_bytes);
json json_of(const rw::criteria& required);
json json_of(const rw::compare_report& report, const rw::compare_options& options);
json json_of(const rw::run_report& report);

/// `replay` is the front end's way to spell `report.replay`.
json json_of(const rw::tune_report& report, json replay);

} // namespace fewbits::cli
