// Runs two models on the same inputs, and says how far apart they are.
#pragma once

#include "../../support/error.hpp"
#include "inside.hpp"
#include "session.hpp"
#include "tally.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

/// What to do about outputs that miss the criteria.
inline std::string advice_on(const std::vector<difference>& outputs, const standard& rules,
                             const difference& worst) {
  if (worst.not_finite != 0) return text(control::inside, " names the node where they begin.");
  if (worst.is_label) {
    return text("Labels are compared exactly. ", control::min_top1, " lets a fraction differ, and ",
                control::outputs, " chooses the outputs that are judged.");
  }
  const concessions needed(outputs, rules);
  const std::string looser = needed.looser(), by_cosine = needed.by_cosine();
  if (looser.empty()) return text(control::inside, " names the node where the error grows most.");
  return text("It would pass with ", looser,
              by_cosine.empty() ? "" : ", or with no tolerance and " + by_cosine, ".");
}

inline std::vector<finding> findings_on(const std::vector<difference>& outputs,
                                        const standard& rules) {
  output_list mismatched, too_far, unjudged_not_finite;
  for (const difference* output : worst_outputs_first(outputs)) {
    if (output->is_judged && !output->mismatch.empty()) mismatched.push_back(output);
    if (!output->fault.empty() && output->mismatch.empty() && output->untested.empty())
      too_far.push_back(output);
    if (!output->is_judged && output->not_finite != 0) unjudged_not_finite.push_back(output);
  }

  std::vector<finding> findings;
  const auto add = [&](severity level, const char* code, const output_list& such,
                       const std::string& fault, const std::string& advice) {
    findings.push_back(finding_on(level, code, such, fault, advice));
  };
  if (!mismatched.empty()) {
    add(severity::error, "mismatch", mismatched, mismatched.front()->fault,
        text(
            "If its length depends on the data, rounding has changed a decision, and ",
            control::run,
            " saves it for you to judge. Otherwise check that the two are versions of one model."));
  }
  if (!too_far.empty()) {
    add(severity::error, "tolerance", too_far, too_far.front()->fault,
        advice_on(outputs, rules, *too_far.front()));
  }
  if (!unjudged_not_finite.empty()) {
    add(severity::warning, "not-finite", unjudged_not_finite,
        "is not judged, but is infinite or NaN in one model only",
        text(control::inside, " names the node where that begins."));
  }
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
       "Only its own outputs are compared.", second.origin->path.string()});
}

} // namespace detail

std::vector<const difference*> worst_outputs_first(const std::vector<difference>& outputs) {
  std::vector<const difference*> ordered;
  ordered.reserve(outputs.size());
  for (const difference& output : outputs) ordered.push_back(&output);
  std::stable_sort(ordered.begin(), ordered.end(), [](auto* a, auto* b) {
    return detail::badness_of(*a) > detail::badness_of(*b);
  });
  return ordered;
}

void add_differences(std::vector<difference>& totals, const tensor_list& reference,
                     const tensor_list& outputs, tolerance allowed) {
  const auto in_raw_data = [](tensor_list tensors) {
    for (onnx::TensorProto& tensor : tensors) detail::move_to_raw_data(tensor);
    return tensors;
  };
  const tensor_list expected = in_raw_data(reference), actual = in_raw_data(outputs);
  std::unordered_set<std::string> known;
  for (const difference& total : totals) known.insert(total.name);
  for (const onnx::TensorProto& tensor : reference) {
    if (known.insert(tensor.name()).second) totals.push_back({tensor.name()});
  }
  const detail::tensors_by_name references(expected), values(actual);
  for (difference& total : totals) {
    detail::add_value(total, references[total.name], values[total.name], allowed);
  }
}

compare_report compare(model first, model second, const std::vector<tensor_list>& samples,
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
  const std::vector<finding> gaps = weigh_evidence(first, report.outputs, outputs.rules());
  report.judged = outputs.in_words(report.outputs);
  note_branches(first, report.judged.notes);
  if (has_noise) report.judged.notes.emplace_back(same_noise_note);
  append(report.findings,
         in_file(findings_on(report.outputs, outputs.rules()), second.origin->path));
  append(report.findings, in_file(gaps, first.origin->path));
  return report;
}

} // namespace fewbits::rewriter
