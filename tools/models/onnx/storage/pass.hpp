// The storage pass: weights become narrow, and the operators keep their types.
#pragma once

#include "../../weights/rules.hpp"
#include "../opset/raise.hpp"
#include "equalise.hpp"
#include "integer_nodes.hpp"
#include "products.hpp"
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
    return is_taken ? nullptr : "int4 weights only with group size 64 or 128";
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

/// The user's rules, and the globs of `narrow`.
struct weight_requests {
  rule_set rules;
  glob_set narrow;

  void require_matches() const {
    constexpr const char* things = "weight, nor a node that reads one";
    rules.require_matches(things);
    throw_errors(unmatched_globs(control::narrow, narrow, things));
  }
};

/// The weights that are wider than the type that they are to get, and any others that a rule names.
inline std::vector<weight> weights_with_types(graph_index& index, const convert_options& options,
                                              weight_requests& asked, bool was_inlined) {
  const scheme usual = target_of(options);
  if (options.rules.empty() && options.narrow.empty()) return find_weights(index, usual);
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
    for (const std::string& name : names) {
      if (asked.narrow.note(name) != options.narrow.size()) next.is_named_narrow = true;
    }
    const type_rule* const rule = asked.rules.first_for(names);
    next.has_rule = rule != nullptr;
    next.to = next.has_rule ? rule->to : usual;
    // The caller has widened all that is to be float32.
    const bool shrinks = is_narrower(next.to, next.report.from) && next.to != dtype::float32;
    if (!shrinks && !next.has_rule) continue;
    if (!shrinks) next.report.left = {"rule", text("its rule's ", next.to.name, " is no smaller")};
    weights.push_back(std::move(next));
  }
  return weights;
}

/// Evens out the layers that their types would harm, and says how frail each constant then is.
inline frailty with_even_layers(graph_index& index, std::vector<weight>& weights,
                                const work_options& work) {
  // Floats keep their digits beside larger ones, and those of 16 bits have enough for any logits.
  using depth = size_walk::depth;
  depth reads = depth::first_layers;
  for (const weight& next : weights) {
    if (!next.is_narrowed() || next.to.bits > 8) continue;
    reads = std::max(reads, next.to.is_integer ? depth::all_layers : depth::after_normalisations);
  }
  frailty found(index, reads, work);
  bool has_changed = false;
  for (weight& next : weights) {
    if (!next.is_narrowed() || found.by_purpose(next)) continue;
    const auto has_need = [&to = next.to](const layer_facts& facts) {
      constexpr float peak_over_rms = 4;
      return to.is_integer ? facts.in_rows > usual_magnification
                           : loses_an_input(facts, to, peak_over_rms * facts.most_weights);
    };
    has_changed = equalise(index, next, found.sizes(), has_need) || has_changed;
  }
  return has_changed ? frailty(index, reads, work) : found;
}

/// What is to become of every weight. The matrices point to their members among the weights.
struct storage_plan {
  std::vector<weight> weights;
  std::vector<planned_matrix> matrices;
  value_sizes sizes;
  int opset = 0;
};

/// Needs the types. It changes no result, but may inline the model's functions and even out layers.
inline storage_plan plan_storage(graph_index& index, const convert_options& options,
                                 keep_rules& keep, bool was_inlined = false) {
  // Inlining moves the weights that are in functions, so they must then be found again.
  const auto inline_and_start_again = [&] {
    keep.inline_calls(index);
    return plan_storage(index, options, keep, /*was_inlined=*/true);
  };
  // Judge the weights by the graph.
  weight_requests asked{rule_set(options.rules), glob_set(options.narrow)};
  std::vector<weight> weights = weights_with_types(index, options, asked, was_inlined);
  if (index.skeleton().functions().empty()) asked.require_matches();
  const weight_judge judge(index, options);
  bool has_integers = false;
  for (weight& next : weights) {
    next.report.left = judge.obstacle(next, keep);
    if (next.is_narrowed()) next.report.left = judge.not_worthwhile(next);
    if (!next.is_narrowed() || !next.to.is_integer) continue;
    if (is_read_in_function(*next.value)) return inline_and_start_again();
    has_integers = true;
  }
  const frailty frail = with_even_layers(index, weights, options.work);

  // Judge those that remain by their values: first the matrices that can stay narrow at run time.
  std::vector<planned_matrix> matrices;
  if (has_integers) matrices = integer_planner(index, options, frail).plan(weights);
  judge.measure(weights,
                [](const weight& next) { return next.is_narrowed() && !next.report.loss; });
  const auto settle = [&](weight& next, const scheme& held) {
    next.report.left = judge.harm(next);
    if (!next.is_narrowed() || next.is_chosen()) return;
    next.report.left = frail.by_purpose(next);
    const bool is_accepted = options.saturation && !held.is_integer;
    if (next.is_narrowed() && !is_accepted) next.report.left = frail.by_values(next, held);
  };
  int opset = 0;
  for (weight& next : weights) {
    if (!next.is_narrowed() || !next.narrow) continue;
    settle(next, next.narrow->format.scheme);
    if (!next.is_narrowed()) continue;
    opset = std::max(opset, opset_to_store(form_for(next, options), next.narrow->format));
  }
  for (const planned_matrix& matrix : matrices) {
    for (const auto& member : matrix.members) settle(*member.stored, matrix.held);
  }
  drop_left_weights(matrices);
  for (const planned_matrix& matrix : matrices) opset = std::max(opset, opset_to_store(matrix));
  if (index.main().opset() < opset && must_inline_to_raise(index, opset)) {
    return inline_and_start_again();
  }
  asked.require_matches();
  return {std::move(weights), std::move(matrices), frail.sizes(), opset};
}

/// Needs the types. Returns every weight, with the reason if it was left.
inline std::vector<weight> convert_storage(graph_index& index, const convert_options& options,
                                           keep_rules& keep, const storage_reviser& revise) {
  storage_plan plan = plan_storage(index, options, keep);
  if (revise) revise(index, product_weights(index, plan.weights, plan.matrices));
  for (const weight& next : plan.weights) {
    if (next.is_narrowed()) raise_versions(index, plan.opset, next.to, options, keep);
  }
  row_scales rows;
  for (const planned_matrix& matrix : plan.matrices) {
    matrix_storer(index, matrix, plan.sizes, rows).store();
  }
  for (weight& next : plan.weights) {
    if (next.is_narrowed() && next.narrow)
      weight_storer(index, next).store(form_for(next, options));
  }
  return std::move(plan.weights);
}

} // namespace fewbits::rewriter::detail
