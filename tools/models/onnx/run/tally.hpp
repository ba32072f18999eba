// Adds up the differences of a model's outputs, sample by sample, and judges them.
#pragma once

#include "../../support/globs.hpp"
#include "criteria.hpp"
#include "difference.hpp"
#include "evidence.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

inline std::vector<std::string> output_names(const model& subject) {
  std::vector<std::string> names;
  for (const auto& output : subject.skeleton.graph().output()) names.push_back(output.name());
  return names;
}

/// An empty difference for each output, which `is_judged` if a glob matches it or there are none.
/// A glob that matches nothing is refused, since it would make a test that cannot fail.
inline std::vector<difference> choose_outputs(const model& subject,
                                              const std::vector<std::string>& globs) {
  glob_set chosen(globs);
  std::vector<difference> outputs;
  for (const std::string& name : output_names(subject)) {
    chosen.note(name);
    outputs.emplace_back(difference{name}).is_judged = chosen.empty() || chosen.matches(name);
  }
  for (const std::string& glob : chosen.unmatched()) {
    fail("usage", text(control::outputs, " ", quote(glob), " matches no output"),
         outputs.empty() ? "The model has none."
                         : text("The model has ", first_and_more(outputs[0].name, outputs.size()),
                                ". A glob must match a whole name."));
  }
  return outputs;
}

inline std::string sample_called(const std::vector<std::string>& names, std::size_t at) {
  return text("sample ", at < names.size() ? quote(names[at]) : text(at));
}

/// Orders outputs, or one output on several samples, from the best to the worst.
inline auto badness_of(const difference& output) {
  return std::tuple(output.is_judged, !output.fault.empty(), output.share_used,
                    output.relative_error());
}

class tally {
public:
  /// The `outputs` come from `choose_outputs`.
  tally(std::vector<difference> outputs, standard rules, const std::vector<std::string>& names)
      : totals_(std::move(outputs)), worst_(totals_.size()), rules_(std::move(rules)),
        names_(names) {}

  void add(std::size_t sample, const tensor_list& expected, const tensor_list& outputs) {
    const tensors_by_name references(expected), values(outputs);
    bool fails = false, is_judged = false, shows_numbers = false;
    for (std::size_t at = 0; at < totals_.size(); ++at) {
      difference& total = totals_[at];
      difference own{total.name};
      add_value(own, references[own.name], values[own.name], rules_.usable());
      if (!own.mismatch.empty() && (!names_.empty() || sample != 0)) {
        own.mismatch = text("on ", sample_called(names_, sample), ", ", own.mismatch);
      }
      merge(total, own);
      if (total.is_judged) rules_.judge(own);
      fails = fails || !own.fault.empty();
      is_judged = is_judged || total.is_judged;
      shows_numbers = shows_numbers || (total.is_judged && own.count != 0 && !lacks_numbers(own));
      if (samples_ != 0 && badness_of(own) <= badness_of(worst_[at])) continue;
      total.worst_sample = sample;
      worst_[at] = std::move(own);
    }
    ++samples_;
    failed_samples_ += fails;
    if (is_judged && !fails && !shows_numbers) idle_samples_.push_back(sample);
  }

  [[nodiscard]] std::vector<difference> outputs() const {
    std::vector<difference> judged = totals_;
    for (difference& output : judged) {
      if (output.is_judged) rules_.judge(output);
    }
    return judged;
  }

  [[nodiscard]] const standard& rules() const { return rules_; }

  /// Takes the `outputs()` once `weigh_evidence` has marked them.
  [[nodiscard]] judgement in_words(const std::vector<difference>& outputs,
                                   const char* passed = "Passed") const {
    judgement said;
    said.verdict = verdict_on(outputs, passed);
    const auto worst = std::max_element(worst_.begin(), worst_.end(), [](auto& a, auto& b) {
      return badness_of(a) < badness_of(b);
    });
    if (worst == worst_.end()) return said;
    said.worst_sample = totals_[static_cast<std::size_t>(worst - worst_.begin())].worst_sample;
    if (samples_ > 1 && (worst->max_error != 0 || worst->outside != 0)) {
      said.notes.push_back(describe_worst(*worst, said.worst_sample));
    }
    if (!idle_samples_.empty() && idle_samples_.size() != samples_) {
      said.notes.push_back(text("Nothing was tested by ", idle_samples_.size(), " of the ",
                                samples_,
                                " samples, whose outputs are empty, NaN or infinite. The first is ",
                                sample_called(names_, idle_samples_.front()), "."));
    }
    return said;
  }

private:
  [[nodiscard]] std::string verdict_on(const std::vector<difference>& outputs,
                                       const char* passed) const {
    std::size_t tested = 0, failed = 0;
    std::vector<const difference*> untested;
    bool lacks_evidence = outputs.empty();
    for (const difference& output : outputs) {
      if (!output.untested.empty()) {
        untested.push_back(&output);
        lacks_evidence = lacks_evidence || !output.fault.empty();
      } else if (output.is_judged) {
        ++tested;
        failed += !output.fault.empty();
      }
    }
    const std::string names =
        untested.empty() ? "any output" : first_and_more(untested.front()->name, untested.size());
    if (lacks_evidence && failed == 0) {
      return text("Failed: ", counted(samples_, "sample"), " did not test ", names, ".");
    }
    standard applied = rules_;
    for (const measure which : criteria_that_fit_nothing(outputs, rules_)) applied.drop(which);
    const char* const kind = tested == outputs.size() ? "output"
                             : untested.empty()       ? "chosen output"
                                                      : "tested output";
    const std::string subject = tested == 1   ? text("the ", kind)
                                : failed == 0 ? text("every ", kind)
                                              : text(failed, " of ", counted(tested, kind));
    return text(failed == 0 ? passed : "Failed", ": ", subject,
                failed == 0   ? " meets "
                : failed == 1 ? " misses "
                              : " miss ",
                applied.describe(), " on ", counted(samples_ - idle_samples_.size(), "sample"),
                untested.empty() ? "" : text(", which did not test ", names), ".");
  }

  [[nodiscard]] std::string describe_worst(const difference& own, std::size_t sample) const {
    const std::string start = text("The worst is ", sample_called(names_, sample));
    std::string how = own.mismatch.empty() ? own.fault : "has another shape";
    if (how.empty()) {
      how = own.share_used != 0
                ? formatted("uses %.3g%% of the error that is allowed", 100 * own.share_used)
                : formatted("has a relative RMS error of %.3g", own.relative_error());
    }
    return text(start, ", where ", quote(own.name), " ", how, ".",
                failed_samples_ != 0
                    ? text(" Taken alone, ", failed_samples_, " of the ", samples_, " would fail.")
                    : "");
  }

  std::vector<difference> totals_;
  std::vector<difference> worst_; // by output: on its worst sample alone
  standard rules_;
  const std::vector<std::string>& names_;
  std::size_t samples_ = 0, failed_samples_ = 0;
  std::vector<std::size_t> idle_samples_; // whose judged outputs are all empty or lack numbers
};

} // namespace fewbits::rewriter::detail
