// Chooses a form for each weight of an integer model: the narrowest, 8 bits or none.
//
// Errors of different weights are nearly independent, so each is measured alone, and the weights
// are put in order of their error for what they gain. Bisection then finds how many of them pass.
// Each of its attempts is a real conversion, run by the runtime's own kernels.
#pragma once

#include "ladder.hpp"
#include "probe.hpp"
#include "stretch.hpp"
#include "verdicts.hpp"

#include <fewbits/onnx/convert.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

class integer_search {
public:
  integer_search(const model& source, sample_judge& judge, const tune_options& options,
                 stopwatch& watch)
      : source_(source), judge_(judge), options_(options), watch_(watch),
        steps_(options.convert, report_under(options.convert)), best_(steps_.up_to(rung::wide)) {
    steps_.limit_to(report_under(steps_.options_for(steps_.up_to(rung::narrowest))));
  }

  [[nodiscard]] const ladder& steps() const { return steps_; }
  [[nodiscard]] const rungs& best() const { return best_; }
  [[nodiscard]] std::size_t attempts() const { return attempts_; }
  [[nodiscard]] bool has_any() const { return best_ != steps_.up_to(rung::wide); }

  /// Searches on the samples that the judge lets it have.
  void run() {
    best_ = steps_.up_to(rung::wide);
    verdicts_.clear();
    if (steps_.weights.empty() || passes(steps_.up_to(rung::narrowest)) != false) return;
    if (costs_.empty() && !measure_costs()) return;
    const std::optional<bool> in_8_bits = passes(steps_.up_to(rung::eight_bits));
    if (in_8_bits == false) raise_to(rung::eight_bits);
    if (in_8_bits) raise_to(rung::narrowest);
  }

  [[nodiscard]] bool holds_on_new_samples() const {
    return judge_.held_back().empty() || try_on(best_, judge_.held_back(), whole_share).passed;
  }

  /// The options under which every weight could have at least this form, or nothing.
  [[nodiscard]] std::string offer_for(rung form) const {
    const auto found = verdicts_.find(steps_.up_to(form));
    const std::string looser = found != verdicts_.end() ? found->second.needed.looser() : "";
    if (looser.empty()) return "";
    return text(looser, " would allow ",
                form == rung::narrowest ? steps_.narrowest_form() : "8 bits", " throughout");
  }

private:
  [[nodiscard]] convert_report report_under(const convert_options& options) const {
    model copy = source_;
    return convert(copy, options);
  }

  [[nodiscard]] verdict try_on(const rungs& chosen, const sample_numbers& which,
                               double share) const {
    model copy = source_;
    convert(copy, steps_.options_for(chosen));
    const session loaded(std::move(copy), session_for(options_));
    return judge_.verdict_on([&](const tensor_list& sample) { return loaded.run(sample); }, which,
                             share);
  }

  [[nodiscard]] bool may_go_on() const {
    const auto count = std::count(best_.begin(), best_.end(), rung::narrowest);
    return watch_.may_go_on({attempts_, static_cast<std::size_t>(count), best_.size()});
  }

  /// Tries a choice, which becomes the best if it passes. Nothing if the search must end.
  std::optional<bool> passes(const rungs& chosen) {
    auto known = verdicts_.find(chosen);
    if (known == verdicts_.end()) {
      if (!may_go_on()) return std::nullopt;
      ++attempts_;
      known = verdicts_.emplace(chosen, try_on(chosen, judge_.searched(), usable_share)).first;
    }
    if (known->second.passed) best_ = chosen;
    return known->second.passed;
  }

  /// Finds each weight's squared error at the outputs, for each byte or multiplication that it
  /// stands for. Returns false if the search must end.
  bool measure_costs() {
    constexpr std::size_t most_samples = 3;
    constexpr double largest_small_batch = 12;
    probe trials(source_, steps_.options_for(steps_.up_to(rung::narrowest)), session_for(options_));
    const sample_numbers& searched = judge_.searched();
    sample_numbers some;
    for (std::size_t at = 0; at < std::min(searched.size(), most_samples); ++at) {
      some.push_back(searched[at * searched.size() / std::min(searched.size(), most_samples)]);
    }
    sample_judge exact = judge_.by_figures_alone();
    exact.measure([&](const tensor_list& sample) { return trials.run(sample, {}); }, some);
    std::vector<double> costs;
    for (tuned_weight& next : steps_.weights) {
      if (!may_go_on()) return false;
      const probe::rounded_weights rounded = trials.round(next.names);
      const auto run = [&](const tensor_list& sample) { return trials.run(sample, rounded); };
      const double error = exact.verdict_on(run, some, whole_share).rms_error;
      const double batch = trials.batch_of(next.names.front());
      costs.push_back(error * error / static_cast<double>(next.elements) / std::max(batch, 1.0));
      next.is_widened_in_8_bits = batch > largest_small_batch;
    }
    costs_ = std::move(costs);
    return true;
  }

  /// Moves as many weights as pass to this form, from the one below it.
  void raise_to(rung form) {
    // One that fails may be large enough to hide several that would pass.
    constexpr int most_passed_over = 3;
    std::vector<std::size_t> order;
    for (std::size_t at = 0; at < best_.size(); ++at) {
      if (int(best_[at]) + 1 == int(form) && steps_.weights[at].top >= form) order.push_back(at);
    }
    // A weight that was measured in 4 bits has far less error in 8.
    const auto cost = [&](std::size_t at) {
      const double share = options_.convert.dynamic_activations ? 1.0 / 16 : 1.0 / 256;
      return costs_[at] * (steps_.weights[at].top > form ? share : 1);
    };
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return cost(a) < cost(b); });
    const auto try_more = [&](auto first, auto last) {
      rungs chosen = best_;
      std::for_each(first, last, [&](std::size_t at) { chosen[at] = form; });
      return passes(chosen);
    };
    auto next = order.begin();
    for (int misses = 0; misses <= most_passed_over && next != order.end(); ++misses, ++next) {
      const auto end =
          accept_stretch(next, order.end(), misses == 0 ? order.end() - next : 1, try_more);
      if (!end || *end == order.end()) return;
      next = *end;
    }
  }

  const model& source_;
  sample_judge& judge_;
  const tune_options& options_;
  stopwatch& watch_;
  ladder steps_;
  rungs best_;
  std::vector<double> costs_; // by weight
  std::map<rungs, verdict> verdicts_;
  std::size_t attempts_ = 0;
};

/// As in "Of 37 weights, 20 have 4 bits, 15 have 8 bits and 2 stayed in full precision".
inline std::string gain_of(const integer_search& done) {
  const auto count = [&done](rung form) {
    return std::count(done.best().begin(), done.best().end(), form);
  };
  return text("Of ", counted(done.best().size(), "weight"), ", ", count(rung::narrowest), " got ",
              done.steps().narrowest_form(), ", ", count(rung::eight_bits), " got 8 bits and ",
              count(rung::wide), " stayed in full precision");
}

inline tune_report tune_integers(model& source, const std::vector<tensor_list>& samples,
                                 const tune_options& options) {
  stopwatch watch(options);
  sample_judge judge(source, samples, options);
  integer_search search(source, judge, options, watch);
  bool has_noise = false;
  {
    const session original(source, session_for(options));
    const auto run = [&original](const tensor_list& sample) { return original.run(sample); };
    judge.measure_enough(source, run);
    judge.measure(run, judge.held_back());
    has_noise = original.repeats_noise();
  }

  proposal made;
  search.run();
  if (!search.holds_on_new_samples()) {
    made.warnings.push_back(judge.give_up_held_back());
    search.run();
  }
  if (!search.has_any() && !search.steps().weights.empty() && !watch.is_stopped()) {
    fail("tolerance", text("no weight can be stored in 8 bits and ", goal_of(judge, options)),
         advice_from({search.offer_for(rung::eight_bits)}, options));
  }
  constexpr double least_gain = 0.1;
  made.gain = gain_of(search);
  made.gains_little = search.steps().narrowest_share(search.best()) < least_gain;
  if (watch.is_stopped()) {
    made.warnings.push_back(stopped_early());
  } else if (made.gains_little) {
    made.warnings.push_back(
        {severity::warning, "little-gain",
         text("under a tenth of the matrices' weights got ", search.steps().narrowest_form()),
         search.steps().up_to(rung::narrowest) == search.best()
             ? "Only MatMul and Gemm can have that form, and for dynamic int8 only in float32."
             : advice_from({search.offer_for(rung::narrowest)}, options)});
  }

  tune_report report;
  report.attempts = search.attempts();
  report.stopped_early = watch.is_stopped();
  model result = convert_with(search.steps().options_for(search.best()), source, report);
  std::map<std::string, rung> forms;
  for (std::size_t at = 0; at < search.best().size(); ++at) {
    for (const std::string& name : search.steps().weights[at].names)
      forms[name] = search.best()[at];
  }
  for (weight_report& next : report.conversion.weights) {
    const auto form = forms.find(next.name);
    if (form != forms.end() && form->second == rung::wide) next.left = out_of_room();
  }
  report_verdict(source, verify(result, judge, options), made, judge, options, report);
  if (has_noise) report.judged.notes.emplace_back(same_noise_note);
  source = std::move(result);
  return report;
}

} // namespace fewbits::rewriter::detail::tuning
