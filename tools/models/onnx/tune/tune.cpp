// Converts as much of a model to 16 bits as its samples allow. `tune`, at the end, has the steps.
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

namespace fewbits::rewriter {

namespace detail::tuning {

/// What the simulation has found.
struct proposal {
  search_result found;
  bool gains_little = false;
  std::vector<finding> warnings{};
};

/// Runs the samples that the search is to have, which are all of them if fewer test too little.
/// Throws if all of them do.
inline void measure_samples(const model& source, simulator& simulation, sample_judge& judge) {
  judge.measure(simulation, judge.searched());
  if (!has_errors(judge.gaps_in(source))) return;
  judge.measure(simulation, judge.held_back());
  judge.hold_none_back();
  throw_errors(judge.gaps_in(source));
}

/// Whether the samples that were held back pass, and show no danger of overflow that is new.
inline bool holds_on_new_samples(const subject& tuned, simulator& simulation, sample_judge& judge,
                                 const rounding_pattern& by_rules, const candidates& before,
                                 const rounding_pattern& best) {
  if (judge.held_back().empty()) return true;
  judge.measure(simulation, judge.held_back());
  const candidates after(tuned, simulation, by_rules);
  const auto run = [&](const tensor_list& sample) { return simulation.run(sample, best.rounds); };
  return after.out_of_range == before.out_of_range &&
         after.regions.size() == before.regions.size() &&
         judge.verdict_on(run, judge.held_back(), whole_share).passed;
}

/// Searches, and searches again with every sample if those that were held back fail. Throws if
/// nothing in 16 bits passes.
inline proposal search_groups(const subject& tuned, simulator& simulation, sample_judge& judge,
                              search::clock::time_point start, tune_report& report) {
  const rounding_pattern by_rules = pattern_of({}, tuned);
  proposal made;
  for (;;) {
    const candidates lists(tuned, simulation, by_rules);
    search looking(tuned, simulation, judge, start);
    made.found = looking.run(lists);
    report.attempts += looking.attempts();
    report.stopped_early = looking.is_stopped();
    if (by_rules.narrow_nodes != 0 && looking.narrow_nodes() == 0 && !looking.is_stopped()) {
      fail_hopeless(looking, simulation, judge, tuned.options);
    }
    if (!holds_on_new_samples(tuned, simulation, judge, by_rules, lists, looking.best())) {
      made.warnings.push_back(
          {severity::warning, "held-back",
           text("the first choice did not hold on the ",
                counted(judge.held_back().size(), "sample"),
                " held back, so the model was fitted to every sample"),
           "Other inputs may fail too. Give more samples, or compare the result on new ones."});
      judge.hold_none_back();
      if (!looking.is_stopped()) continue;
    }
    made.gains_little = gains_little(looking.best(), by_rules);
    if (looking.is_stopped()) {
      made.warnings.push_back({severity::warning, "stopped",
                               "the search was stopped before its end",
                               "The model passes, but more time may put more of it in 16 bits."});
    } else if (made.gains_little) {
      made.warnings.push_back(little_gain(looking, simulation, judge, tuned.options));
    }
    return made;
  }
}

/// Converts just as a replay would, and then puts in the reasons that only the search knows.
inline model convert_as(const choice& picked, model source, const subject& tuned,
                        tune_report& report) {
  report.replay = options_for(picked, tuned);
  report.conversion = convert(source, report.replay);
  report.replay.work = {};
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
  return source;
}

/// Runs the converted model itself, whose sums may come out a little differently. Returns how far
/// its outputs are off, and throws if that is too far.
inline tally verify(const model& result, const sample_judge& judge, const tune_options& options) {
  session_options how{options.runtime};
  how.noise_seed = options.noise_seed;
  tally outputs = judge.new_tally();
  bool rounds_truly = false;
  {
    const session loaded(result, how);
    rounds_truly = loaded.rounds_truly();
    const auto run = [&loaded](const tensor_list& sample) { return loaded.run(sample); };
    if (!judge.verdict_on(run, judge.searched(), usable_share, &outputs).passed ||
        !judge.verdict_on(run, judge.held_back(), whole_share, &outputs).passed) {
      fail("tolerance", "the converted model fails on provider " + quote(how.runtime.provider),
           "Allow more error.");
    }
  }
  // True rounding turns the optimiser off, and users will load the model with it on and with the
  // runtime's own random operators.
  if (rounds_truly && options.convert.to == dtype::float16) {
    session_options as_users_will{options.runtime};
    as_users_will.true_rounding = false;
    static_cast<void>(session(result, as_users_will));
  }
  return outputs;
}

inline void report_verdict(const model& source, const tally& outputs,
                           const rounding_pattern& pattern, const proposal& made,
                           const sample_judge& judge, const tune_options& options,
                           tune_report& report) {
  const char* const passed = made.gains_little ? "Passed, with little gained" : "Passed";
  report.outputs = outputs.outputs();
  const std::vector<finding> gaps = judge.has_criteria()
                                        ? weigh_evidence(source, report.outputs, outputs.rules())
                                        : judge.gaps_in(source);
  throw_errors(gaps);
  report.judged = outputs.in_words(report.outputs, passed);
  if (options.validate && judge.has_criteria()) {
    report.judged.notes.emplace_back("The validation holds too.");
  } else if (options.validate) {
    report.judged.verdict =
        text(passed, ": the validation holds on ", counted(judge.all().size(), "sample"), ".");
  }
  std::vector<std::string>& notes = report.judged.notes;
  notes.insert(notes.begin(), {text(gain_of(pattern), " work in ", name_of(options.convert.to),
                                    ", after ", counted(report.attempts, "attempt"), "."),
                               note_on_samples(judge)});
  note_branches(source, notes);
  report.held_back = judge.held_back();
  append(report.conversion.warnings, gaps);
  append(report.conversion.warnings, made.warnings);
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
inline model convert_and_verify(const model& source, const subject& tuned, const proposal& made,
                                const sample_judge& judge, tune_report& report) {
  const search_result& found = made.found;
  std::size_t count = found.accepted.size();
  const std::size_t heavy = found.heavy_count();
  for (std::size_t steps = 1;;) {
    const choice picked = found.with_first(count);
    model result = convert_as(picked, source, tuned, report);
    try {
      report_verdict(source, verify(result, judge, tuned.options), pattern_of(picked, tuned), made,
                     judge, tuned.options, report);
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

} // namespace detail::tuning

tune_report tune(model& source, const std::vector<tensor_list>& samples, tune_options options) {
  using namespace detail;
  using namespace detail::tuning;
  options.convert.compute = true;
  validate(options.convert);
  require_sensible(options.required);
  if (!can_compute_in(options.convert.to)) {
    fail("usage", "there is nothing to tune in float32", "Choose float16 or bfloat16.");
  }
  if (samples.empty()) fail("usage", "there is no sample to tune on", "Give at least one.");
  const auto start = search::clock::now();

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
  const model_interface expected(copy.skeleton);
  std::vector<tensor_list> fitted = samples;
  for (tensor_list& sample : fitted) sample = expected.fit(std::move(sample));
  sample_judge judge(std::move(fitted), choose_outputs(source, options.required.outputs), options);
  auto simulation = std::make_unique<simulator>(index, studied.wires(), options.convert.to.element,
                                                options.runtime, options.noise_seed);
  measure_samples(source, *simulation, judge);

  // 3. Order the nodes by the error that each should add, and simulate more and more in 16 bits.
  tune_report report;
  const proposal made = search_groups(tuned, *simulation, judge, start, report);
  const bool has_noise = simulation->repeats_noise();
  simulation.reset(); // its memory is needed for the next session

  // 4. Convert in earnest, and run the result.
  source = convert_and_verify(source, tuned, made, judge, report);
  if (has_noise) report.judged.notes.emplace_back(same_noise_note);
  return report;
}

} // namespace fewbits::rewriter
