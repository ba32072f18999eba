// The samples, what the float32 model makes of them, and whether other outputs pass.
#pragma once

#include "../run/evidence.hpp"
#include "../run/tally.hpp"
#include "../run/tensor_list.hpp"

#include <fewbits/onnx/tune.hpp>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// The share of the allowed error that a search may use. Another runtime sums in another order, so
/// some values round the other way, and the largest error moves a little.
constexpr double usable_share = 0.9;
/// The samples that were held back need no such margin, since nothing was fitted to them.
constexpr double whole_share = 1;

/// With fewer samples, the search needs them all.
constexpr std::size_t fewest_to_hold_back = 5;
constexpr std::size_t one_held_back_in = 4;

/// How a model did on some samples.
struct verdict {
  bool passed = true;
  double rms_error = 0;  // the largest relative error of an output, by root mean square
  double share_used = 0; // the most that an output uses of what a criterion allows
  concessions needed{};  // to pass, margin included
};

using sample_numbers = std::vector<std::size_t>;

class sample_judge {
public:
  sample_judge(const model& original, std::vector<tensor_list> samples, tune_options options)
      : samples_(std::move(samples)), expected_(samples_.size()),
        outputs_(choose_outputs(original, options.required.outputs)), options_(std::move(options)) {
    const model_interface takes(original.skeleton);
    for (tensor_list& sample : samples_) sample = takes.fit(std::move(sample));
    std::copy_if(outputs_.begin(), outputs_.end(), std::back_inserter(judged_),
                 [](const difference& output) { return output.is_judged; });
    for (std::size_t at = 0; at < samples_.size(); ++at) {
      const bool is_held =
          samples_.size() >= fewest_to_hold_back && (at + 1) % one_held_back_in == 0;
      (is_held ? held_back_ : searched_).push_back(at);
      all_.push_back(at);
    }
  }

  [[nodiscard]] const sample_numbers& all() const { return all_; }
  [[nodiscard]] const sample_numbers& searched() const { return searched_; }
  [[nodiscard]] const sample_numbers& held_back() const { return held_back_; }
  [[nodiscard]] const sample_numbers& measured() const { return measured_; }

  /// A judge of the same samples that never asks the user's validation.
  [[nodiscard]] sample_judge by_figures_alone() const {
    sample_judge copy = *this;
    copy.options_.validate = nullptr;
    return copy;
  }

  /// Lets the search have the samples that were held back, and returns the warning about that.
  finding give_up_held_back() {
    finding warning{
        severity::warning, "held-back",
        text("the first choice did not hold on the ", counted(held_back_.size(), "sample"),
             " held out, so the model was fitted to every sample"),
        "Other inputs may fail too. Give more samples, or compare the result on new ones."};
    searched_ = all_;
    held_back_.clear();
    return warning;
  }

  /// `run(sample)` gives the outputs to expect. This must come before any verdict on the samples.
  template <class Run>
  void measure(const Run& run, const sample_numbers& which) {
    for (const std::size_t at : which) expected_[at] = run(samples_[at]);
    measured_.insert(measured_.end(), which.begin(), which.end());
  }

  /// Measures the samples that the search is to have, which are all of them if fewer test too
  /// little. Throws if all of them do.
  template <class Run>
  void measure_enough(const model& original, const Run& run) {
    measure(run, searched_);
    if (!has_errors(gaps_in(original))) return;
    measure(run, held_back_);
    give_up_held_back();
    throw_errors(gaps_in(original));
  }

  /// Whether the criteria apply: those that are set always do, but the tolerance alone gives way to
  /// a validation.
  [[nodiscard]] bool has_criteria() const {
    return !options_.validate || !options_in(options_.required).empty();
  }

  /// What the samples that were measured leave untested of the float32 model's outputs.
  [[nodiscard]] std::vector<finding> gaps_in(const model& original) const {
    tally totals(outputs_, standard(options_.required, options_.allowed), options_.sample_names);
    for (const std::size_t at : measured_) totals.add(at, expected_[at], expected_[at]);
    std::vector<difference> outputs = totals.outputs();
    return weigh_evidence(original, outputs, totals.rules());
  }

  /// For the figures of every output, at the criteria as they were given.
  [[nodiscard]] tally new_tally() const {
    std::vector<difference> outputs = outputs_;
    for (difference& output : outputs) output.is_judged = output.is_judged && has_criteria();
    return {std::move(outputs), standard(options_.required, options_.allowed),
            options_.sample_names};
  }

  /// `run(sample)` gives the outputs, which may use this `share` of the allowed error. They are
  /// also added to `figures`.
  template <class Run>
  verdict verdict_on(const Run& run, const sample_numbers& which, double share,
                     tally* figures = nullptr) const {
    tally totals(judged_, standard(options_.required, options_.allowed, share),
                 options_.sample_names);
    verdict found;
    for (const std::size_t at : which) {
      const tensor_list outputs = run(samples_[at]);
      totals.add(at, expected_[at], outputs);
      if (figures != nullptr) figures->add(at, expected_[at], outputs);
      if (options_.validate) {
        found.passed = found.passed && options_.validate(expected_[at], outputs);
      }
    }
    const std::vector<difference> outputs = totals.outputs();
    for (const difference& output : outputs) {
      if (has_criteria()) found.passed = found.passed && output.fault.empty();
      found.rms_error = std::max(found.rms_error, output.relative_error());
      found.share_used = std::max(found.share_used, output.share_used);
    }
    found.needed = concessions(outputs, totals.rules());
    return found;
  }

private:
  std::vector<tensor_list> samples_, expected_;
  std::vector<difference> outputs_, judged_;
  sample_numbers all_, searched_, held_back_, measured_;
  tune_options options_;
};

} // namespace fewbits::rewriter::detail::tuning
