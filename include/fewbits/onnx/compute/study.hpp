// Learns all that is needed to decide about a graph, and that does not depend on the decisions.
#pragma once

#include <fewbits/onnx/compute/precautions.hpp>
#include <fewbits/onnx/opset/raise.hpp>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

inline void require_known_types(graph_index& index) {
  if (!index.skeleton().training_info().empty()) {
    fail("training", "a model with training graphs cannot compute in 16 bits",
         text("Export the model for inference, or leave out ", control::compute, "."));
  }
  for (const graph_scope* scope : index.scopes()) {
    if (scope->opset() <= newest_opset()) continue;
    fail("opset",
         text("opset ", scope->opset(),
              " is newer than fewbits knows, so no operator's types are known"),
         text("Export the model at opset ", newest_opset(), " or lower, or leave out ",
              control::compute, "."));
  }
}

/// Whether the result may need a Cast: beside a float32 value, or to widen a float64 weight again.
inline bool may_need_casts(graph_index& index, const convert_options& options,
                           const keep_rules& keep) {
  const auto values = index.values();
  if (std::any_of(values.begin(), values.end(), holds_float32)) return true;
  const weight_judge judge(index, options);
  const std::vector<weight> weights = find_weights(index, options.to);
  return std::any_of(weights.begin(), weights.end(), [&](const weight& next) {
    return !judge.obstacle(next, keep) && !judge.not_worthwhile(next);
  });
}

/// The opset that gives a type its Cast, and lets the most heavy operators work in it.
inline int opset_to_compute(graph_index& index, const convert_options& options,
                            const keep_rules& keep) {
  const int target = onnx_type(options.to);
  int opset = may_need_casts(index, options, keep) ? element(target).cast_opset : 0;
  for (const graph_node* node : index.nodes()) {
    if (node->has(trait::heavy)) opset = std::max(opset, opset_that_narrows(*node, target));
  }
  return opset;
}

struct graph_facts {
  std::vector<weight> weights;
  weight_judge judge;
  value_estimates estimates;
  wiring wires;
  value_set steering;
  std::vector<std::optional<precaution>> precautions; // by site
};

/// Needs the types. It changes the graph, but no result.
inline graph_facts study(graph_index& index, const convert_options& options, keep_rules& keep) {
  require_known_types(index);

  // 1. Let each node have a type of its own. Calls of one function may need different types, an
  //    old opset may lack the 16-bit type, and a CastLike ties its type to another value's.
  if (!index.skeleton().functions().empty()) keep.inline_calls(index);
  if (const int opset = opset_to_compute(index, options, keep); opset > index.main().opset()) {
    raise_opset(index, opset);
    infer_types(index);
  }
  spell_out_casts(index, keep);

  // 2. Read the weights, for their magnitudes and for what 16 bits would do to them.
  std::vector<weight> weights = find_weights(index, options.to);
  weight_judge judge(index, options);
  const payload_store& payloads = index.source().payloads;
  judge.measure(weights, [&](const weight& next) { return payloads.has_values(next.tensor); });

  // 3. From those, estimate the size of every other value.
  value_estimates estimates(index, weights, options);

  // 4. Note where the author asked for float32. The Casts that say so do nothing else, and go.
  const authored_regions authored(index, estimates);
  remove_idle_casts(index, keep);

  // 5. List the choices between 16 bits and float32, and the rule against each, if there is one.
  wiring wires(index, options);
  const precaution_rules rules(index, wires, estimates, authored, weights, options.to);
  std::vector<std::optional<precaution>> precautions;
  for (const site& place : wires.sites()) {
    precautions.push_back(place.node != nullptr ? rules.for_site(place) : std::nullopt);
  }
  return {std::move(weights), std::move(judge), std::move(estimates),
          std::move(wires),   rules.steering(), std::move(precautions)};
}

} // namespace fewbits::rewriter::detail::compute
