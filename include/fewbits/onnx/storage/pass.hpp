// The storage pass: weights become narrow, and the operators stay as they are.
#pragma once

#include <fewbits/onnx/opset/raise.hpp>
#include <fewbits/onnx/storage/store.hpp>

#include <algorithm>
#include <vector>

namespace fewbits::rewriter::detail {

/// Raises the opset to at least `opset`, and the IR version as far as the target type needs.
inline void raise_versions(graph_index& index, int opset, const convert_options& options,
                           keep_rules& keep) {
  if (index.main().opset() < opset) {
    if (must_inline_to_raise(index, opset)) keep.inline_calls(index);
    raise_opset(index, opset);
    if (!options.convert_io.empty()) infer_types(index);
  }
  raise_ir_version(index, element(onnx_type(options.to)).ir_version);
}

/// The `dequantize` form is there for TensorRT, which documents only some of what it can hold.
inline void warn_of_tensorrt(convert_report& report, const convert_options& options) {
  if (options.form != weight_form::dequantize) return;
  const auto is_refused = [&options](const weight_report& next) {
    return next.format &&
           (next.format->scale == scaling::block || options.to != dtype::float8_e4m3fn);
  };
  if (std::none_of(report.weights.begin(), report.weights.end(), is_refused)) return;
  report.warnings.push_back(
      {severity::warning, "float8-rule",
       "TensorRT takes float8 weights only as float8_e4m3fn, with a scale for each channel",
       text("ONNX Runtime loads this model. For TensorRT, choose that type and leave out ",
            control::scale, ".")});
}

/// Needs the types. Returns every weight, with the reason if it was left.
inline std::vector<weight> convert_storage(graph_index& index, const convert_options& options,
                                           keep_rules& keep) {
  // Judge the weights by the graph, and those that remain by their values.
  std::vector<weight> weights = find_weights(index, options.to);
  const weight_judge judge(index, options);
  for (weight& next : weights) {
    next.report.left = judge.obstacle(next, keep);
    if (next.is_narrowed()) next.report.left = judge.not_worthwhile(next);
  }
  judge.measure(weights, [](const weight& next) { return next.is_narrowed(); });
  int opset = 0;
  for (weight& next : weights) {
    if (next.is_narrowed()) next.report.left = judge.harm(next);
    if (next.is_narrowed()) opset = std::max(opset, opset_to_store(options, next.recipe->format()));
  }
  if (opset == 0) return weights;

  // Inlining moves the weights that are in functions, so they must then be found again.
  if (index.main().opset() < opset && must_inline_to_raise(index, opset)) {
    keep.inline_calls(index);
    return convert_storage(index, options, keep);
  }
  raise_versions(index, opset, options, keep);
  for (weight& next : weights) {
    if (next.is_narrowed()) weight_storer(index, next).store(options.form);
  }
  return weights;
}

} // namespace fewbits::rewriter::detail
