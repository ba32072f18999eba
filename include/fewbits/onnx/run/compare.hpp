// Runs two models on the same inputs, and says how far apart they are.
#pragma once

#include <fewbits/onnx/run/inside.hpp>
#include <fewbits/onnx/run/session.hpp>
#include <fewbits/onnx/run/tally.hpp>
#include <fewbits/support/linkage.hpp>
#include <fewbits/support/wording.hpp>

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

FEWBITS_API std::vector<const difference*>
worst_outputs_first(const std::vector<difference>& outputs) {
  std::vector<const difference*> ordered;
  ordered.reserve(outputs.size());
  for (const difference& output : outputs) ordered.push_back(&output);
  std::stable_sort(ordered.begin(), ordered.end(),
                   [](auto* a, auto* b) { return badness_of(*a) > badness_of(*b); });
  return ordered;
}

/// What to do about outputs that miss the criteria.
inline std::string advice_on(const std::vector<difference>& outputs, const standard& rules,
                             const difference& worst) {
  if (worst.not_finite != 0) return text(control::inside, " names the node where they begin.");
  if (worst.is_label) {
    return text("Labels are compared exactly. ", control::min_top1, " lets a share differ, and ",
                control::outputs, " chooses the outputs that are judged.");
  }
  const concessions needed(outputs, rules);
  const std::string looser = needed.looser(), by_cosine = needed.by_cosine();
  if (looser.empty()) return text(control::inside, " names the node where the error grows most.");
  return text("It would pass with ", looser,
              by_cosine.empty() ? "" : ", or with no tolerance and " + by_cosine, ".");
}

/// A model may have dozens of outputs, so each kind of finding names the worst and counts the rest.
inline std::vector<finding> findings_on(const std::vector<difference>& outputs,
                                        const standard& rules, const std::string& file) {
  const std::vector<const difference*> ordered = worst_outputs_first(outputs);
  std::vector<finding> findings;
  const auto add = [&](severity level, const char* code, auto is_such, auto in_words) {
    const auto worst = std::find_if(ordered.begin(), ordered.end(), is_such);
    if (worst == ordered.end()) return;
    const auto others = static_cast<std::size_t>(std::count_if(worst + 1, ordered.end(), is_such));
    const auto [fault, advice] = in_words(**worst);
    findings.push_back(
        {level, code,
         text("output ", quote((*worst)->name), " ", fault,
              others != 0 ? text("; likewise ", counted(others, "other output")) : ""),
         advice, file});
  };
  add(
      severity::error, "mismatch",
      [](auto* next) { return next->is_judged && !next->mismatch.empty(); },
      [](const difference& worst) {
        return std::pair(worst.fault,
                         text("If its length depends on the data, rounding has changed a decision, "
                              "and ",
                              control::run,
                              " saves it for you to judge. Otherwise check that the two are "
                              "versions of one model."));
      });
  add(
      severity::error, "tolerance",
      [](auto* next) { return !next->fault.empty() && next->mismatch.empty(); },
      [&](const difference& worst) {
        return std::pair(worst.fault, advice_on(outputs, rules, worst));
      });
  add(
      severity::warning, "not-finite",
      [](auto* next) { return !next->is_judged && next->not_finite != 0; },
      [](const difference&) {
        return std::pair("is not judged, but is infinite or NaN in one model only",
                         text(control::inside, " names the node where that begins."));
      });
  add(
      severity::warning, "nan", [](auto* next) { return next->both_nan != 0; },
      [](const difference& worst) {
        return std::pair(text("has ", worst.both_nan, " of ", worst.count,
                              " values that are NaN in both models, and count as equal"),
                         "Give inputs that the model is meant for.");
      });
  return findings;
}

inline void warn_of_other_outputs(const model& first, const model& second,
                                  std::vector<finding>& findings) {
  const std::vector<std::string> listed = output_names(first);
  const std::set<std::string> known(listed.begin(), listed.end());
  std::vector<std::string> others = output_names(second);
  others.erase(std::remove_if(others.begin(), others.end(),
                              [&known](const auto& name) { return known.count(name) != 0; }),
               others.end());
  if (others.empty()) return;
  findings.push_back(
      {severity::warning, "unmatched",
       text("the first model has no output ", first_and_more(others[0], others.size())),
       "Only its own outputs are compared.", second.origin.path.string()});
}

} // namespace detail

FEWBITS_API compare_report compare(model first, model second,
                                   const std::vector<tensor_list>& samples,
                                   const compare_options& options) {
  using namespace detail;
  if (samples.empty()) fail("usage", "there is no sample to compare on", "Give at least one.");
  require_sensible(options.required);
  tally outputs(choose_outputs(first, options.required.outputs),
                standard(options.required, options.allowed), options.sample_names);
  compare_report report;
  warn_of_other_outputs(first, second, report.findings);

  session_options how = options.session;
  how.noise_seed = how.noise_seed.value_or(0);
  bool has_noise = false;
  const auto run_both = [&](const auto& take) {
    const session reference(first, how);
    const session candidate(second, how);
    report.runtime_version = reference.runtime_version();
    report.first_rounds_truly = reference.rounds_truly();
    report.second_rounds_truly = candidate.rounds_truly();
    has_noise = reference.repeats_noise();
    for (std::size_t at = 0; at < samples.size(); ++at) {
      const tensor_list expected = reference.run(samples[at]);
      take(at, expected, candidate.run(samples[at]));
    }
  };
  run_both([&](std::size_t at, const tensor_list& expected, const tensor_list& actual) {
    outputs.add(at, expected, actual);
  });
  // In a run of their own, since exposing values changes what the runtime's optimiser does.
  if (options.inside) {
    inside_values values(first, second);
    how.optimize = false;
    run_both([&](std::size_t, const tensor_list& expected, const tensor_list& actual) {
      values.add(expected, actual, options.allowed);
    });
    report.inside = std::move(values).traced();
  }

  report.outputs = outputs.outputs();
  report.judged = outputs.in_words();
  if (has_noise) report.judged.notes.emplace_back(same_noise_note);
  append(report.findings,
         findings_on(report.outputs, outputs.rules(), second.origin.path.string()));
  return report;
}

} // namespace fewbits::rewriter
