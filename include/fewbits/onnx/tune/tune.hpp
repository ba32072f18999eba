// Converts as much of a model to 16 bits as its samples allow. `tune`, at the end, has the steps.
#pragma once

#include <fewbits/onnx/interface/convert.hpp>
#include <fewbits/onnx/run/session.hpp>
#include <fewbits/onnx/tune/search.hpp>
#include <fewbits/support/linkage.hpp>

#include <cmath>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail::tuning {

/// A tolerance in two digits, rounded up.
inline std::string rounded_up(double number) {
  const double step = std::pow(10, std::floor(std::log10(number)) - 1);
  return formatted("%.2g", std::ceil(number / step) * step);
}

[[noreturn]] inline void fail_hopeless(const search& done, const tune_options& options) {
  std::string advice;
  for (const auto* tried : {&done.nearest_miss(), &done.first()}) {
    if (!*tried || options.validate) continue;
    const auto& [pattern, result] = **tried;
    const std::size_t count = pattern.narrow_nodes;
    if (!std::isfinite(result.atol_needed) || result.atol_needed <= 0 || count == 0) continue;
    const std::string offer = text(control::atol, " ", rounded_up(result.atol_needed),
                                   " would allow ", counted(count, "node"));
    if (advice != offer) advice += (advice.empty() ? "" : ", and ") + offer;
  }
  fail("tolerance",
       text("no node can work in ", name_of(options.convert.to),
            options.validate ? " and pass the validation" : " within the tolerance"),
       advice.empty() ? "Allow more error or, if values overflow, try bfloat16."
                      : text("At this rtol, ", advice, "."));
}

/// Throws if nothing in 16 bits passes.
inline search_result search_groups(const subject& tuned, simulator& simulation,
                                   const sample_judge& judge, search::clock::time_point start,
                                   tune_report& report) {
  const rounding_pattern by_rules = pattern_of({}, tuned);
  search looking(tuned, simulation, judge, start);
  search_result found = looking.run(candidates(tuned, simulation, by_rules));
  if (by_rules.narrow_nodes != 0 && looking.narrow_nodes() == 0 && !looking.is_stopped()) {
    fail_hopeless(looking, tuned.options);
  }
  report.attempts = looking.attempts();
  report.stopped_early = looking.is_stopped();
  return found;
}

/// Converts just as a replay would, and then puts in the reasons that only the search knows.
inline model convert_as(const choice& picked, model source, const tune_options& options,
                        tune_report& report) {
  convert_options& replay = report.replay = options.convert;
  std::map<std::string, reason> reasons;
  for (const auto& entry : picked.kept) {
    const auto& [node, why] = entry.second;
    replay.keep.push_back(glob_for(label_of(*node)));
    reasons.emplace(label_of(*node), why);
  }
  for (const auto& entry : picked.narrowed) {
    replay.narrow.push_back(glob_for(label_of(*entry.second)));
  }
  report.conversion = convert(source, replay);
  replay.work = {};
  if (report.stopped_early) {
    report.conversion.warnings.push_back(
        {severity::warning, "stopped", "the search was stopped before its end",
         "The model passes, but more time may put more of it in 16 bits."});
  }
  for (node_report& node : report.conversion.nodes) {
    const auto found = reasons.find(node.name);
    if (node.left && found != reasons.end()) node.left = found->second;
  }
  for (weight_report& next : report.conversion.weights) {
    if (next.left && next.left->code == kept_by_user().code) {
      next.left->text = "a node that is kept reads it";
    }
  }
  return source;
}

/// Runs the converted model itself, whose sums may come out a little differently. Returns how far
/// its outputs are off, and throws if that is too far.
inline std::vector<difference> verify(const model& result, const sample_judge& judge,
                                      const tune_options& options) {
  session_options how{options.runtime};
  std::vector<difference> outputs;
  bool rounds_truly = false;
  {
    const session loaded(result, how);
    rounds_truly = loaded.rounds_truly();
    const auto run = [&loaded](const tensor_list& sample) { return loaded.run(sample); };
    if (!judge.verdict_on(run, &outputs).passed) {
      fail("tolerance", "the converted model fails on provider " + quote(how.runtime.provider),
           "Allow more error, and make sure that the model draws no random numbers.");
    }
  }
  // True rounding turns the optimiser off, and users will load the model with it on.
  how.true_rounding = false;
  if (rounds_truly && options.convert.to == dtype::float16) {
    static_cast<void>(session(result, how));
  }
  return outputs;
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

/// Converts the model as the search says. While that fails, it takes back ever more groups.
inline model convert_and_verify(const model& source, const subject& tuned,
                                const search_result& found, const sample_judge& judge,
                                tune_report& report) {
  std::size_t count = found.accepted.size();
  for (std::size_t steps = 1;; steps *= 2) {
    model result = convert_as(found.with_first(count), source, tuned.options, report);
    try {
      report.outputs = verify(result, judge, tuned.options);
      return result;
    } catch (const error& failure) {
      if (!is_listed(failure.findings().front().code, "runtime tolerance")) throw;
      count = step_back(tuned, found, count, steps);
      if (pattern_of(found.with_first(count), tuned).narrow_nodes == 0) throw;
    }
  }
}

} // namespace detail::tuning

FEWBITS_API tune_report tune(model& source, const std::vector<tensor_list>& samples,
                             tune_options options) {
  using namespace detail;
  using namespace detail::tuning;
  options.convert.compute = true;
  validate(options.convert);
  if (!can_compute_in(options.convert.to)) {
    fail("usage", "there is nothing to tune in float32", "Choose float16 or bfloat16.");
  }
  if (samples.empty()) fail("usage", "there is no sample to tune on", "Give at least one.");
  const auto start = search::clock::now();

  // 1. Study a copy of the graph, as `convert` does.
  model copy = source;
  graph_index index(copy);
  require_valid(index);
  if (options.convert.freeze_inputs) freeze_defaults(index);
  keep_rules keep(index, options.convert);
  const compute::planner studied(index, options.convert,
                                 compute::study(index, options.convert, keep));
  const subject tuned{index, studied, keep, options};

  // 2. Run the samples in float32, for the outputs to expect and the size of every value.
  auto simulation =
      std::make_unique<simulator>(index, studied.wires(), options.convert.to, options.runtime);
  const model_interface expected(copy.skeleton);
  std::vector<tensor_list> fitted = samples;
  for (tensor_list& sample : fitted) sample = expected.fit(std::move(sample));
  const sample_judge judge(std::move(fitted), *simulation, options);

  // 3. Order the nodes by the error that each should add, and simulate more and more in 16 bits.
  tune_report report;
  const search_result found = search_groups(tuned, *simulation, judge, start, report);
  simulation.reset(); // its memory is needed for the next session

  // 4. Convert in earnest, and run the result.
  source = convert_and_verify(source, tuned, found, judge, report);
  return report;
}

} // namespace fewbits::rewriter
