// A choice of nodes, and the roundings that follow from it.
#pragma once

#include "../compute/planner.hpp"

#include <fewbits/onnx/tune.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// A node that tuning keeps in float32.
struct kept_node {
  const graph_node* node;
  reason why;
};

/// What tuning adds to the options of a conversion.
struct choice {
  /// The nodes to keep in float32, by `id`.
  std::map<std::size_t, kept_node> kept;
  /// The nodes to narrow against the precautions, by `id`.
  std::map<std::size_t, const graph_node*> narrowed;
  /// The nodes whose weights may be stored narrow even while they are kept, by `id`.
  std::set<std::size_t> storing;
};

/// Where values are rounded under a choice, once the planner has applied its rules.
struct rounding_pattern {
  std::vector<bool> narrow; // by site
  std::vector<bool> rounds; // by reading
  std::size_t narrow_nodes = 0, nodes = 0;
  std::size_t narrow_heavy = 0, heavy = 0; // the matrix multiplications among those
};

/// Whether a node's results are already rounded if its operands are.
inline bool rounds_nothing(const graph_node& node) {
  return node.bodies.empty() && !node.inputs.empty() && node.has(trait::rounds_nothing);
}

/// Marks the result of a Reshape or the like as rounded if all its operands are. Choices that give
/// the same results then have the same pattern, which is run only once.
inline void mark_rounded_already(const compute::wiring& wires, std::vector<bool>& rounds) {
  const auto is_rounded = [&rounds](std::size_t at) -> bool { return rounds[at]; };
  for (const compute::site& place : wires.sites()) {
    if (place.node == nullptr || !rounds_nothing(*place.node) || place.readings.empty() ||
        !std::all_of(place.readings.begin(), place.readings.end(), is_rounded)) {
      continue;
    }
    for (const graph_value* result : place.results) {
      for (const std::size_t at : wires.readers_of(*result)) rounds[at] = true;
    }
  }
}

/// The graph that is being tuned, and what the user has asked for.
class subject {
public:
  graph_index& index;
  const compute::planner& studied;
  const keep_rules& keep;
  const tune_options& options;
  const glob_set wanted, held; // the user's `narrow` and `keep_compute`

  subject(graph_index& graph, const compute::planner& facts, const keep_rules& rules,
          const tune_options& asked)
      : index(graph), studied(facts), keep(rules), options(asked), wanted(asked.convert.narrow),
        held(asked.convert.keep_compute) {
    weights_ = studied.weights_under(plan_for({}, keep), keep);
    for (const weight& next : weights_) {
      if (!next.is_narrowed() || is_small(element_count(next.tensor), options.convert)) continue;
      for (const layout_use& reader : uses_through_layout(*next.value)) {
        storable_[reader.at.node->id].push_back(&next);
      }
    }
  }

  /// The weights of a node that the rules would store narrow, whichever type it works in.
  [[nodiscard]] std::vector<const weight*> storable_weights(const graph_node& node) const {
    const auto found = storable_.find(node.id);
    return found != storable_.end() ? found->second : std::vector<const weight*>();
  }

  /// Whether a node that is kept needs `keep`, for its weights' sake, and not just `keep_compute`.
  [[nodiscard]] bool keeps_weights_of(const graph_node& node, const choice& picked) const {
    return storable_.count(node.id) != 0 && picked.storing.count(node.id) == 0;
  }

  [[nodiscard]] bool is_wanted(const graph_node& node, const choice& picked) const {
    return picked.narrowed.count(node.id) != 0 || wanted.matches(label_of(node));
  }

  [[nodiscard]] compute::plan plan_for(const choice& picked, const keep_rules& rules) const {
    return studied.make_plan(
        rules, [&](const graph_node& node) { return is_wanted(node, picked); },
        [&](const graph_node& node) {
          return picked.kept.count(node.id) != 0 || held.matches(label_of(node));
        });
  }

private:
  std::vector<weight> weights_;                                // under the rules alone
  std::map<std::size_t, std::vector<const weight*>> storable_; // by the `id` of a node
};

inline rounding_pattern pattern_of(const choice& picked, const subject& tuned) {
  const compute::planner& studied = tuned.studied;
  keep_rules keep = tuned.keep;
  for (const auto& [id, kept] : picked.kept) {
    if (tuned.keeps_weights_of(*kept.node, picked)) keep.add(*kept.node);
  }
  const compute::plan chosen = tuned.plan_for(picked, keep);
  value_set stored_narrow;
  for (const weight& next : studied.weights_under(chosen, keep)) {
    if (next.is_narrowed()) stored_narrow.add(next.value);
  }
  const compute::wiring& wires = studied.wires();
  rounding_pattern found;
  for (std::size_t id = 0; id < wires.sites().size(); ++id) {
    found.narrow.push_back(chosen.is_narrow(id));
  }
  for (const compute::reading& read : wires.readings()) {
    found.rounds.push_back(chosen.is_narrow(read.site) || stored_narrow.has(read.value) ||
                           chosen.is_narrow(wires.source_of(*read.value)));
  }
  mark_rounded_already(wires, found.rounds);
  for (const auto& [node, left] : studied.outcomes(chosen)) {
    found.narrow_nodes += !left;
    ++found.nodes;
    if (!node->has(trait::heavy)) continue;
    found.narrow_heavy += !left;
    ++found.heavy;
  }
  return found;
}

} // namespace fewbits::rewriter::detail::tuning
