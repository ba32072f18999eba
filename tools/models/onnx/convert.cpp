// Converts a model, and hands it to `inspect`, which finds the same weights.
#include "check/graph_rules.hpp"
#include "compute/pass.hpp"
#include "graph/requested_ports.hpp"
#include "inspect.hpp"
#include "opset/side_effects.hpp"
#include "storage/pass.hpp"
#include "storage/scaled_ranges.hpp"

#include <fewbits/onnx/convert.hpp>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// A widening leaves the rules to a second run.
static convert_report run_passes(model& source, const convert_options& options, bool widens,
                                 const storage_reviser& revise = {}) {
  graph_index index(source);
  keep_rules keep(index, options);
  convert_report report;
  report.warnings = require_valid(index);
  const bool had_functions = !source.skeleton.functions().empty();
  report.opset.before = index.main().opset();
  report.ir_version.before = source.skeleton.ir_version();
  if (options.freeze_inputs) freeze_defaults(index);
  throw_errors(unmatched_ports(index, options.convert_io));

  std::vector<weight> weights;
  if (widens) {
    compute::convert_to_float32(index, options, keep, report);
  } else if (options.compute) {
    weights = compute::convert_operators(index, options, keep, report);
  } else {
    weights = convert_storage(index, options, keep, revise);
    compute::prevent_crashes(index);
    if (!options.convert_io.empty()) {
      raise_versions(index, element(onnx_type(options.to)).cast_opset, options.to, options, keep);
      compute::convert_interface(index, options, report);
    }
  }
  keep.require_matches();
  index.commit();

  if (options.find_ranges) {
    report_ranges(source, weights, options.work);
    report_scaled_ranges(weights, options.work);
  }
  for (weight& next : weights) {
    if (next.is_narrowed() && next.narrow) {
      next.report.format = next.narrow->format;
      next.report.fallback = next.narrow->fallback;
    }
    if (next.is_equalised && next.is_narrowed()) {
      next.report.fallback = {"equalised",
                              "its inputs differ widely in size, so they were equalised"};
    }
    report.weights.push_back(std::move(next.report));
  }
  warn_of_damage(report, options);
  warn_of_tensorrt(report, options);
  append(report.warnings, side_effects_of_raising(index, static_cast<int>(report.opset.before)));
  report.inlined_functions = had_functions && source.skeleton.functions().empty();
  report.opset.after = index.main().opset();
  report.ir_version.after = source.skeleton.ir_version();
  return report;
}

/// Gives the weights of a model that has been widened the types of the rules.
static void follow_rules(model& source, convert_options options, convert_report& report) {
  options.compute = false;
  options.convert_io.clear();
  convert_report more = run_passes(source, options, /*widens=*/false);
  std::move(more.weights.begin(), more.weights.end(), std::back_inserter(report.weights));
  report.opset.after = more.opset.after;
  report.ir_version.after = more.ir_version.after;
  report.inlined_functions = report.inlined_functions || more.inlined_functions;
  for (finding& found : more.warnings) {
    const auto is_same = [&found](const finding& known) { return known.message == found.message; };
    if (std::none_of(report.warnings.begin(), report.warnings.end(), is_same)) {
      report.warnings.push_back(std::move(found));
    }
  }
}

convert_report convert_with(model& source, const convert_options& options,
                            const storage_reviser& revise) {
  validate(options);
  const bool widens = options.to == dtype::float32;
  convert_report report = run_passes(source, options, widens, revise);
  if (widens && !options.rules.empty()) follow_rules(source, options, report);
  require_valid_result(source);
  return report;
}

} // namespace detail

convert_report convert(model& source, const convert_options& options) {
  return detail::convert_with(source, options, {});
}

convert_report convert_weights(onnx::ModelProto& proto, const convert_options& options) {
  using namespace detail;
  for_each_tensor(proto, [](const onnx::TensorProto& tensor, tensor_site site) {
    require_sane_shape(tensor, site);
    if (!is_external(tensor)) require_resident_values(tensor, site);
  });
  // The values move out to payloads, so that the copy which is converted shares them.
  model original;
  original.skeleton.Swap(&proto);
  for_each_tensor(original.skeleton, [&](auto& tensor, auto) { original.payloads->adopt(tensor); });
  const auto fill = [&proto](model& from) {
    for_each_tensor(from.skeleton, [&from](onnx::TensorProto& tensor, tensor_site) {
      const payload* values = from.payloads->find(tensor);
      if (values == nullptr) return;
      clear_values(tensor);
      tensor.set_raw_data(values->read_all());
    });
    proto = std::move(from.skeleton);
  };
  try {
    model converted = original;
    convert_report report = convert(converted, options);
    fill(converted);
    return report;
  } catch (...) {
    fill(original);
    throw;
  }
}

} // namespace fewbits::rewriter
