// The storage pass: weights become narrow, and the operators keep their types.
#pragma once

#include "../../weights/rules.hpp"
#include "../opset/raise.hpp"
#include "integer_nodes.hpp"
#include "store.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Raises the opset to at least `opset`, and the IR version as far as a type needs.
inline void raise_versions(graph_index& index, int opset, const scheme& to,
                           const convert_options& options, keep_rules& keep) {
  if (index.main().opset() < opset) {
    if (must_inline_to_raise(index, opset)) keep.inline_calls(index);
    raise_opset(index, opset);
    if (!options.convert_io.empty()) infer_types(index);
  }
  if (!to.is_integer) raise_ir_version(index, element(onnx_type(to)).ir_version);
}

/// Why TensorRT, going by its documents, would refuse a weight in the `dequantize` form.
inline const char* tensorrt_objection(const weight_format& format) {
  const bool is_in_blocks = format.scale == scaling::block;
  if (format.scheme.bits == 4) {
    const bool is_taken = format.block_size == 64 || format.block_size == 128;
    return is_taken ? nullptr : "int4 weights only in blocks of 64 or 128";
  }
  if (format.scheme.is_integer) {
    return is_in_blocks ? "int8 weights only with a scale for each channel" : nullptr;
  }
  return is_in_blocks || format.scheme.element != dtype::float8_e4m3fn
             ? "float8 weights only as float8_e4m3fn, with a scale for each channel"
             : nullptr;
}

/// The `dequantize` form is meant for TensorRT, which documents only some types and scales.
inline void warn_of_tensorrt(convert_report& report, const convert_options& options) {
  if (options.form != weight_form::dequantize) return;
  for (const weight_report& next : report.weights) {
    if (!next.format || next.format->scheme.bits > 8) continue;
    const char* const objection = tensorrt_objection(*next.format);
    if (objection == nullptr) continue;
    const bool is_float = !next.format->scheme.is_integer;
    report.warnings.push_back(
        {severity::warning, is_float ? "float8-rule" : "quantization-rule",
         text("TensorRT takes ", objection),
         text("ONNX Runtime loads this model. For TensorRT, ",
              is_float ? "choose that type and " : "", "leave out ", control::scale, ".")});
    return;
  }
}

/// Takes the weights that stay wide out of their matrices, and drops a matrix with none left.
inline void drop_left_weights(std::vector<planned_matrix>& matrices) {
  std::vector<planned_matrix> narrowed;
  for (planned_matrix& matrix : matrices) {
    auto& members = matrix.members;
    const auto is_left = [](const auto& next) { return !next.stored->is_narrowed(); };
    members.erase(std::remove_if(members.begin(), members.end(), is_left), members.end());
    if (!members.empty()) narrowed.push_back(std::move(matrix));
  }
  matrices = std::move(narrowed);
}

/// The weights that are wider than the type that they are to get, and any others that a rule names.
inline std::vector<weight> weights_with_types(graph_index& index, const convert_options& options,
                                              bool was_inlined) {
  const scheme usual = target_of(options);
  if (options.rules.empty()) return find_weights(index, usual);
  rule_set rules(options.rules);
  std::vector<weight> weights;
  for (weight& next : find_weights(index, scheme::int8())) {
    std::vector<std::string> names{next.report.name};
    for (const layout_use& reader : uses_through_layout(*next.value)) {
      names.push_back(label_of(*reader.at.node));
    }
    // Inlining puts the name of the call and a slash before the names in a function.
    for (std::size_t at = 0; was_inlined && at < names.size(); ++at) {
      const std::size_t slash = names[at].find('/');
      if (slash != std::string::npos) names.push_back(names[at].substr(slash + 1));
    }
    const type_rule* const rule = rules.first_for(names);
    next.has_rule = rule != nullptr;
    next.to = next.has_rule ? rule->to : usual;
    // The caller has widened all that is to be float32.
    const bool shrinks = is_narrower(next.to, next.report.from) && next.to != dtype::float32;
    if (!shrinks && !next.has_rule) continue;
    if (!shrinks) next.report.left = {"rule", text("its rule's ", next.to.name, " is no narrower")};
    weights.push_back(std::move(next));
  }
  rules.require_matches("weight, nor a node that reads one");
  return weights;
}

/// Needs the types. Returns every weight, with the reason if it was left.
inline std::vector<weight> convert_storage(graph_index& index, const convert_options& options,
                                           keep_rules& keep, bool was_inlined = false) {
  // Inlining moves the weights that are in functions, so they must then be found again.
  const auto inline_and_start_again = [&] {
    keep.inline_calls(index);
    return convert_storage(index, options, keep, /*was_inlined=*/true);
  };

  // Judge the weights by the graph.
  std::vector<weight> weights = weights_with_types(index, options, was_inlined);
  const weight_judge judge(index, options);
  for (weight& next : weights) {
    next.report.left = judge.obstacle(next, keep);
    if (next.is_narrowed()) next.report.left = judge.not_worthwhile(next);
    if (next.is_narrowed() && next.to.is_integer && is_read_in_function(*next.value)) {
      return inline_and_start_again();
    }
  }

  // Judge those that remain by their values: first the matrices that can stay narrow at run time.
  integer_planner planner(index, options);
  std::vector<planned_matrix> matrices;
  const auto gets_integers = [](const weight& next) { return next.to.is_integer; };
  if (std::any_of(weights.begin(), weights.end(), gets_integers)) matrices = planner.plan(weights);
  judge.measure(weights,
                [](const weight& next) { return next.is_narrowed() && !next.report.loss; });
  int opset = 0;
  for (weight& next : weights) {
    if (next.is_narrowed()) next.report.left = judge.harm(next);
    if (next.is_narrowed() && next.narrow) {
      opset = std::max(opset, opset_to_store(judge.form_for(next), next.narrow->format));
    }
  }
  drop_left_weights(matrices);
  for (const planned_matrix& matrix : matrices) opset = std::max(opset, opset_to_store(matrix));

  if (index.main().opset() < opset && must_inline_to_raise(index, opset)) {
    return inline_and_start_again();
  }
  planner.require_matches();
  for (const weight& next : weights) {
    if (next.is_narrowed()) raise_versions(index, opset, next.to, options, keep);
  }
  for (const planned_matrix& matrix : matrices) matrix_storer(index, matrix).store();
  for (weight& next : weights) {
    if (next.is_narrowed() && next.narrow) weight_storer(index, next).store(judge.form_for(next));
  }
  return weights;
}

} // namespace fewbits::rewriter::detail
