// Converts as much of a model to 16 bits as its samples allow. The last function has the steps.
#pragma once

#include "../graph/requested_ports.hpp"
#include "advice.hpp"
#include "replay.hpp"
#include "search.hpp"

#include <fewbits/onnx/convert.hpp>
#include <fewbits/onnx/session.hpp>

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// What the simulation has found.
struct simulated : proposal {
  search_result found;
};

/// Runs a sample in float32, and has the simulator measure its values.
inline auto measuring(simulator& simulation) {
  return [&simulation](const tensor_list& sample) { return simulation.measure(sample); };
}

/// Whether the samples that were held back pass, and show no danger of overflow that is new.
inline bool holds_on_new_samples(const subject& tuned, simulator& simulation, sample_judge& judge,
                                 const rounding_pattern& by_rules, const candidates& before,
                                 const rounding_pattern& best) {
  if (judge.held_back().empty()) return true;
  judge.measure(measuring(simulation), judge.held_back());
  const candidates after(tuned, simulation, by_rules);
  const auto run = [&](const tensor_list& sample) { return simulation.run(sample, best.rounds); };
  return after.out_of_range == before.out_of_range &&
         after.regions.size() == before.regions.size() &&
         judge.verdict_on(run, judge.held_back(), whole_share).passed;
}

/// Searches, and searches again with every sample if those that were held back fail. Throws if
/// nothing in 16 bits passes.
inline simulated search_groups(const subject& tuned, simulator& simulation, sample_judge& judge,
                               stopwatch& watch, tune_report& report) {
  const rounding_pattern by_rules = pattern_of({}, tuned);
  simulated made;
  for (;;) {
    const candidates lists(tuned, simulation, by_rules);
    search looking(tuned, simulation, judge, watch);
    made.found = looking.run(lists);
    report.attempts += looking.attempts();
    report.stopped_early = looking.is_stopped();
    if (by_rules.narrow_nodes != 0 && looking.narrow_nodes() == 0 && !looking.is_stopped()) {
      fail_hopeless(looking, simulation, judge, tuned.options);
    }
    if (!holds_on_new_samples(tuned, simulation, judge, by_rules, lists, looking.best())) {
      made.warnings.push_back(judge.give_up_held_back());
      if (!looking.is_stopped()) continue;
    }
    made.gains_little = gains_little(looking.best(), by_rules);
    if (looking.is_stopped()) {
      made.warnings.push_back(stopped_early());
    } else if (made.gains_little) {
      made.warnings.push_back(little_gain(looking, simulation, judge, tuned.options));
    }
    return made;
  }
}

/// Converts, and then puts in the reasons that only the search knows.
inline model convert_as(const choice& picked, const model& source, const subject& tuned,
                        tune_report& report) {
  model result = convert_with(options_for(picked, tuned), source, report);
  std::map<std::string, reason> reasons;
  for (const auto& [id, kept] : picked.kept) reasons.emplace(label_of(*kept.node), kept.why);
  for (node_report& node : report.conversion.nodes) {
    const auto found = reasons.find(node.name);
    if (node.left && found != reasons.end()) node.left = found->second;
  }
  const glob_set named_by_user(tuned.options.convert.keep);
  for (weight_report& next : report.conversion.weights) {
    if (next.left && next.left->code == kept_by_user().code && !named_by_user.matches(next.name)) {
      next.left->text = "a node that is kept reads it";
    }
  }
  return result;
}

/// How many of the first `count` groups are left once the latest `steps` are taken back. One that
/// changes no rounding does not count as a step.
inline std::size_t step_back(const subject& tuned, const search_result& found, std::size_t count,
                             std::size_t steps) {
  std::vector<bool> rounds = pattern_of(found.with_first(count), tuned).rounds;
  while (count != 0 && steps != 0) {
    std::vector<bool> fewer = pattern_of(found.with_first(--count), tuned).rounds;
    steps -= fewer != rounds;
    rounds = std::move(fewer);
  }
  return count;
}

/// Converts the model as the search says. While that fails, it takes back ever more groups. The
/// heavy nodes gain the most, so the steps start small again when they get to those.
inline model convert_and_verify(const model& source, const subject& tuned, simulated made,
                                const sample_judge& judge, tune_report& report) {
  const search_result& found = made.found;
  std::size_t count = found.accepted.size();
  const std::size_t heavy = found.heavy_count();
  for (std::size_t steps = 1;;) {
    const choice picked = found.with_first(count);
    model result = convert_as(picked, source, tuned, report);
    try {
      made.gain =
          text(gain_of(pattern_of(picked, tuned)), " work in ", name_of(tuned.options.convert.to));
      report_verdict(source, verify(result, judge, tuned.options), made, judge, tuned.options,
                     report);
      return result;
    } catch (const error& failure) {
      if (count == 0 || !is_listed(failure.findings().front().code, "runtime tolerance")) throw;
      const std::size_t fewer = step_back(tuned, found, count, steps);
      const bool gets_to_heavy = count > heavy && fewer <= heavy;
      count = gets_to_heavy ? heavy : fewer;
      steps = gets_to_heavy ? 1 : 2 * steps;
      if (!report.stopped_early && pattern_of(found.with_first(count), tuned).narrow_nodes == 0) {
        throw;
      }
    }
  }
}

inline tune_report tune_16_bits(model& source, const std::vector<tensor_list>& samples,
                                const tune_options& options) {
  stopwatch watch(options);
  // 1. Study a copy of the graph, as `convert` does, and refuse what that would after the search.
  model copy = source;
  graph_index index(copy);
  require_valid(index);
  if (options.convert.freeze_inputs) freeze_defaults(index);
  throw_errors(unmatched_ports(index, options.convert.convert_io));
  keep_rules keep(index, options.convert);
  const compute::planner studied(index, options.convert,
                                 compute::study(index, options.convert, keep));
  keep.note_matches(index);
  keep.require_matches();
  const subject tuned(index, studied, keep, options);
  compute::require_narrow_matches(options.convert, studied.outcomes(tuned.plan_for({}, keep)));

  // 2. Run the samples in float32, for the outputs to expect and the size of every value.
  sample_judge judge(source, samples, options);
  auto simulation = std::make_unique<simulator>(index, studied.wires(), options.convert.to.element,
                                                options.runtime, options.noise_seed);
  judge.measure_enough(source, measuring(*simulation));

  // 3. Order the nodes by the error that each should add, and simulate more and more in 16 bits.
  tune_report report;
  const simulated made = search_groups(tuned, *simulation, judge, watch, report);
  const bool has_noise = simulation->repeats_noise();
  simulation.reset(); // its memory is needed for the next session

  // 4. Convert in earnest, and run the result.
  source = convert_and_verify(source, tuned, made, judge, report);
  if (has_noise) report.judged.notes.emplace_back(same_noise_note);
  return report;
}

} // namespace fewbits::rewriter::detail::tuning
