// Learns all that is needed to decide about a graph, and that does not depend on the decisions.
#pragma once

#include "../opset/raise.hpp"
#include "../opset/side_effects.hpp"
#include "../storage/equalise.hpp"
#include "precautions.hpp"
#include "rescaling.hpp"
#include "widening.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

inline void require_known_types(graph_index& index) {
  if (!index.skeleton().training_info().empty()) {
    fail("training", "a model with training graphs cannot compute in another type",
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

/// The opset that gives a type its Cast. It is a later one if that lets more heavy operators work
/// in the type, and the model would still load there.
inline int opset_to_compute(graph_index& index, const convert_options& options,
                            const keep_rules& keep) {
  const int target = onnx_type(options.to.element);
  const int needed = std::max(
      index.main().opset(), may_need_casts(index, options, keep) ? element(target).cast_opset : 0);
  const std::vector<graph_node*> nodes = index.nodes();
  int best = needed;
  for (const graph_node* node : nodes) {
    if (!node->has(trait::heavy) || keep.keeps_work_of(*node)) continue;
    best = std::max(best, opset_that_narrows(*node, target));
  }
  const auto would_not_load = [&](const graph_node* node) {
    return !releases_that_lose_cpu(*node, needed, best).empty();
  };
  return best != needed && std::any_of(nodes.begin(), nodes.end(), would_not_load) ? needed : best;
}

struct graph_facts {
  std::vector<weight> weights;
  weight_judge judge;
  frailty frail;
  rescaling rescaled;
  value_estimates estimates;
  wiring wires;
  std::vector<std::optional<precaution>> precautions; // by site
  widening_result widened;                            // what was in the other 16-bit type
};

/// Lets each node have a type of its own. Calls of one function may need different types, the model
/// may be in the other 16-bit type, an old opset may lack this one, and a CastLike ties its type to
/// another value's.
inline widening_result untie_types(graph_index& index, const convert_options& options,
                                   keep_rules& keep) {
  require_known_types(index);
  if (!index.skeleton().functions().empty()) keep.inline_calls(index);
  widening_result widened = widening(index, options, keep).run();
  if (const int opset = opset_to_compute(index, options, keep); opset > index.main().opset()) {
    raise_opset(index, opset);
    infer_types(index);
  }
  spell_out_casts(index, keep);
  return widened;
}

/// The labels of the nodes that `untie_types` would add if nothing were kept. Tuning sees those,
/// and may name one in a recipe whose `keep` then makes it needless.
inline std::vector<std::string> labels_without_keep(model copy, convert_options options) {
  options.keep.clear();
  graph_index index(copy);
  if (options.freeze_inputs) freeze_defaults(index);
  infer_types(index);
  const std::size_t first_new_node = index.node_count();
  keep_rules keep(index, options);
  try {
    untie_types(index, options, keep);
  } catch (const error&) {
    return {}; // the model converts only with `keep`, so tuning saw no other graph
  }
  std::vector<std::string> labels;
  for (const graph_node* node : index.nodes()) {
    if (node->id >= first_new_node) labels.push_back(label_of(*node));
  }
  return labels;
}

/// Whether a layer has weights so small that the model's inputs must be huge to matter.
inline bool may_get_huge_inputs(const layer_facts& facts, dtype to) {
  return facts.least_weights < safe_range(to).least;
}

/// The sizes of the values, once the model's inputs have been brought into range where a layer's
/// weights show that some are not.
inline value_sizes sizes_with_even_inputs(graph_index& index, const convert_options& options,
                                          const keep_rules& keep) {
  const dtype to = options.to.element;
  // bfloat16 has float32's range.
  const auto reads =
      to == dtype::float16 ? size_walk::depth::tables_too : size_walk::depth::first_layers;
  const auto walk = [&] { return size_walk(index, layer_map(index), reads, options.work).run(); };
  value_sizes sizes = walk();
  if (!sizes.has_uneven_layers()) return sizes;
  const weight_judge judge(index, options);
  bool has_changed = false;
  for (weight& next : find_weights(index, options.to)) {
    const auto has_need = [to](const layer_facts& facts) { return may_get_huge_inputs(facts, to); };
    has_changed =
        (!judge.obstacle(next, keep) && equalise(index, next, sizes, has_need)) || has_changed;
  }
  return has_changed ? walk() : sizes;
}

/// Needs the types. It changes the graph, but no result except by widening it.
inline graph_facts study(graph_index& index, const convert_options& options, keep_rules& keep) {
  // 1. Let each node have a type of its own.
  widening_result widened = untie_types(index, options, keep);

  // 2. Bound the activations by the weights, and scale down the products that could overflow.
  const dtype to = options.to.element;
  value_sizes sizes = sizes_with_even_inputs(index, options, keep);
  rescaling rescaled(index, sizes, to);
  frailty frail(index, std::move(sizes));

  // 3. See what 16 bits would do to each constant, and to the values that follow from those.
  std::vector<weight> weights = find_weights(index, options.to);
  weight_judge judge(index, options);
  const payload_store& payloads = *index.source().payloads;
  judge.measure(weights, [&](const weight& next) { return payloads.has_values(next.tensor); });
  for (weight& next : weights) {
    if (options.saturation || element_count(next.tensor) < 2) continue;
    next.frail = frail.by_purpose(next);
    if (!next.frail) next.frail = frail.by_values(next, options.to);
    if (!next.frail && may_get_huge_inputs(frail.facts_of(next), to)) next.frail = uneven();
  }
  value_estimates estimates(index, weights, options);

  // 4. Note where the author asked for float32. The Casts that say so do nothing else, and go.
  const authored_regions authored(index, estimates, widened.casts);
  remove_idle_casts(index, keep);

  // 5. List the choices between 16 bits and float32, and the rule against each, if there is one.
  wiring wires(index, options);
  const precaution_rules rules(index, wires, estimates, authored, judge.needs(), frail, weights,
                               to);
  std::vector<std::optional<precaution>> precautions;
  for (const site& place : wires.sites()) {
    std::optional<precaution>& next = precautions.emplace_back();
    if (place.node == nullptr) continue;
    next = rescaled.added(*place.node) ? precaution{{}, /*is_firm=*/true} : rules.for_site(place);
  }
  return {std::move(weights),   std::move(judge), std::move(frail),       std::move(rescaled),
          std::move(estimates), std::move(wires), std::move(precautions), std::move(widened)};
}

} // namespace fewbits::rewriter::detail::compute
