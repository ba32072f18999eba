// A choice of nodes, the roundings that follow from it, and whether the outputs then pass.
#pragma once

#include <fewbits/onnx/compute/planner.hpp>
#include <fewbits/onnx/interface/tune.hpp>
#include <fewbits/onnx/run/difference.hpp>
#include <fewbits/onnx/run/rounding.hpp>
#include <fewbits/onnx/tune/simulator.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// The share of the tolerance that a model may use. Another runtime sums in another order, so some
/// values round the other way, and the largest error moves a little.
constexpr double usable_share = 0.9;

/// How a model did on all the samples.
struct verdict {
  bool passed = true;
  double rms_error = 0;   // the largest relative error of an output, by root mean square
  double atol_needed = 0; // to pass, margin included
};

/// The samples, and what the float32 model makes of them.
class sample_judge {
public:
  sample_judge(std::vector<tensor_list> samples, simulator& simulation, const tune_options& options)
      : samples_(std::move(samples)), options_(options) {
    for (const tensor_list& sample : samples_) expected_.push_back(simulation.measure(sample));
  }

  /// `run(sample)` gives the outputs. `measured` receives the differences at the full tolerance.
  template <class Run>
  verdict verdict_on(const Run& run, std::vector<difference>* measured = nullptr) const {
    const tolerance usable{usable_share * options_.allowed.rtol,
                           usable_share * options_.allowed.atol};
    std::vector<difference> totals;
    verdict found;
    for (std::size_t at = 0; at < samples_.size(); ++at) {
      const tensor_list outputs = run(samples_[at]);
      add_differences(totals, expected_[at], outputs, usable);
      if (measured != nullptr) add_differences(*measured, expected_[at], outputs, options_.allowed);
      if (options_.validate)
        found.passed = found.passed && options_.validate(expected_[at], outputs);
    }
    for (const difference& total : totals) {
      if (!options_.validate) found.passed = found.passed && total.is_within();
      found.rms_error = std::max(found.rms_error, total.relative_error());
      found.atol_needed = std::max(found.atol_needed, total.atol_needed / usable_share);
    }
    return found;
  }

private:
  std::vector<tensor_list> samples_, expected_;
  const tune_options& options_;
};

/// What tuning adds to the options of a conversion.
struct choice {
  /// The nodes to keep in float32, with the reason for each, by `id`.
  std::map<std::size_t, std::pair<const graph_node*, reason>> kept;
  /// The nodes to narrow against the precautions, by `id`.
  std::map<std::size_t, const graph_node*> narrowed;
};

/// Where values are rounded under a choice, once the planner has applied its rules.
struct rounding_pattern {
  std::vector<bool> narrow; // by site
  std::vector<bool> rounds; // by reading
  std::size_t narrow_nodes = 0, nodes = 0;
};

/// Whether a node's results are already rounded if its operands are.
inline bool rounds_nothing(const graph_node& node) {
  return node.bodies.empty() && !node.inputs.empty() && node.has(trait::rounds_nothing);
}

/// Marks as rounded what is so in any case, which gives choices with the same results one pattern.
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
struct subject {
  graph_index& index;
  const compute::planner& studied;
  const keep_rules& keep;
  const tune_options& options;
};

inline rounding_pattern pattern_of(const choice& picked, const subject& tuned) {
  const compute::planner& studied = tuned.studied;
  keep_rules keep = tuned.keep;
  for (const auto& entry : picked.kept) keep.add(*entry.second.first);
  const compute::plan chosen = studied.make_plan(keep, [&](const graph_node& node) {
    return picked.narrowed.count(node.id) != 0 ||
           matches_any(tuned.options.convert.narrow, label_of(node));
  });
  value_set stored_narrow;
  for (const weight& next : studied.weights_under(chosen, keep)) {
    if (next.is_narrowed()) stored_narrow.add(next.value);
  }
  const compute::wiring& wires = studied.wires();
  rounding_pattern found;
  for (std::size_t id = 0; id < wires.sites().size(); ++id)
    found.narrow.push_back(chosen.is_narrow(id));
  for (const compute::reading& read : wires.readings()) {
    found.rounds.push_back(chosen.is_narrow(read.site) || stored_narrow.has(read.value) ||
                           chosen.is_narrow(wires.source_of(*read.value)));
  }
  mark_rounded_already(wires, found.rounds);
  for (const auto& outcome : studied.outcomes(chosen)) {
    found.narrow_nodes += !outcome.second;
    ++found.nodes;
  }
  return found;
}

} // namespace fewbits::rewriter::detail::tuning
