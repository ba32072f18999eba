// Converts as much of a model to 16 bits as its samples allow.
#pragma once

#include <fewbits/onnx/base/linkage.hpp>
#include <fewbits/onnx/interface/convert.hpp>
#include <fewbits/onnx/run/session.hpp>
#include <fewbits/onnx/tune/search.hpp>
#include <fewbits/support/wording.hpp>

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
    const auto& [shape, result] = **tried;
    const std::size_t count = shape.narrow_nodes;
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

/// One run of `tune`.
class tuner {
public:
  tuner(const model& source, const std::vector<tensor_list>& samples, const tune_options& options)
      : source_(source), options_(options), start_(search::clock::now()), working_(source),
        index_(working_), keep_(checked(index_, options.convert), options.convert),
        studied_(index_, options.convert, keep_),
        board_(std::make_unique<switchboard>(index_, studied_.wires(), options.convert.to,
                                             options.runtime)),
        exam_(fitted(samples), *board_, options) {}

  std::pair<model, tune_report> run() && {
    const admission found = search_for_units();
    std::size_t count = found.admitted.size();
    for (std::size_t steps = 1;; steps *= 2) {
      model result = source_;
      convert_as(found.with_first(count), result);
      try {
        verify(result);
        return {std::move(result), std::move(report_)};
      } catch (const error& failure) {
        if (!is_listed(failure.findings().front().code, "runtime tolerance")) throw;
        count = stepped_back(found, count, steps);
        if (outline_for(found.with_first(count)).narrow_nodes == 0) throw;
      }
    }
  }

private:
  static graph_index& checked(graph_index& index, const convert_options& options) {
    require_valid(index);
    if (options.freeze_inputs && index.skeleton().ir_version() >= first_ir_with_defaults) {
      freeze_inputs(index, index.main());
    }
    return index;
  }

  [[nodiscard]] std::vector<tensor_list> fitted(std::vector<tensor_list> samples) const {
    const model_interface expected(working_.skeleton);
    for (tensor_list& sample : samples) sample = expected.fit(std::move(sample));
    return samples;
  }

  [[nodiscard]] outline outline_for(const choice& picked) const {
    return outline_of(picked, studied_, keep_, options_.convert);
  }

  admission search_for_units() {
    const outline by_rules = outline_for({});
    search looking(studied_, keep_, *board_, exam_, options_, start_);
    admission found =
        looking.run(candidates(index_, studied_, keep_, *board_, by_rules, options_.convert.to));
    if (by_rules.narrow_nodes != 0 && looking.narrow_nodes() == 0 && !looking.is_stopped()) {
      fail_hopeless(looking, options_);
    }
    report_.attempts = looking.attempts();
    report_.stopped_early = looking.is_stopped();
    board_.reset(); // its memory is needed for the next session
    return found;
  }

  /// Takes back the latest units. One that changes no rounding does not count as a step.
  [[nodiscard]] std::size_t stepped_back(const admission& found, std::size_t count,
                                         std::size_t steps) const {
    std::vector<bool> rounds = outline_for(found.with_first(count)).rounds;
    while (count != 0 && steps != 0) {
      std::vector<bool> fewer = outline_for(found.with_first(--count)).rounds;
      steps -= fewer != rounds;
      rounds = std::move(fewer);
    }
    return count;
  }

  /// Converts just as a replay would, and then puts in the reasons that only the search knows.
  void convert_as(const choice& picked, model& result) {
    convert_options& replay = report_.replay = options_.convert;
    std::map<std::string, reason> reasons;
    for (const auto& entry : picked.kept) {
      const auto& [node, why] = entry.second;
      replay.keep.push_back(glob_for(label_of(*node)));
      reasons.emplace(label_of(*node), why);
    }
    for (const auto& entry : picked.narrowed) {
      replay.narrow.push_back(glob_for(label_of(*entry.second)));
    }
    report_.conversion = convert(result, replay);
    replay.work = {};
    if (report_.stopped_early) {
      report_.conversion.warnings.push_back(
          {severity::warning, "stopped", "the search was stopped before its end",
           "The model passes, but more time may put more of it in 16 bits."});
    }
    for (node_report& node : report_.conversion.nodes) {
      const auto found = reasons.find(node.name);
      if (node.left && found != reasons.end()) node.left = found->second;
    }
    for (weight_report& next : report_.conversion.weights) {
      if (next.left && next.left->code == "kept") next.left->text = "a node that is kept reads it";
    }
  }

  /// Runs the converted model itself, whose sums may come out a little differently.
  void verify(const model& result) {
    session_options how{options_.runtime};
    bool rounds_truly = false;
    {
      const session loaded(result, how);
      rounds_truly = loaded.rounds_truly();
      report_.outputs.clear();
      const auto run = [&loaded](const tensor_list& sample) { return loaded.run(sample); };
      if (!exam_.judge(run, &report_.outputs).passed) {
        fail("tolerance", "the converted model fails on provider " + quote(how.runtime.provider),
             "Allow more error, and make sure that the model draws no random numbers.");
      }
    }
    // True rounding turns the optimiser off, and users will load the model with it on.
    how.true_rounding = false;
    if (rounds_truly && options_.convert.to == dtype::float16)
      static_cast<void>(session(result, how));
  }

  const model& source_;
  const tune_options& options_;
  search::clock::time_point start_;
  model working_;
  graph_index index_;
  keep_rules keep_;
  compute::planner studied_;
  std::unique_ptr<switchboard> board_;
  examiner exam_;
  tune_report report_;
};

} // namespace detail::tuning

FEWBITS_API tune_report tune(model& source, const std::vector<tensor_list>& samples,
                             tune_options options) {
  options.convert.compute = true;
  validate(options.convert);
  if (samples.empty()) detail::fail("usage", "there is no sample to tune on", "Give at least one.");
  auto [result, report] = detail::tuning::tuner(source, samples, options).run();
  source = std::move(result);
  return std::move(report);
}

} // namespace fewbits::rewriter
