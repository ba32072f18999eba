// How tuning ends, whatever the type: it converts, runs the result, and says what it found.
#pragma once

#include "judge.hpp"

#include <fewbits/onnx/convert.hpp>
#include <fewbits/onnx/session.hpp>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// What a search has to say of its choice.
struct proposal {
  std::string gain; // as a sentence with no stop
  bool gains_little = false;
  std::vector<finding> warnings{};
};

inline reason out_of_room() { return {"tolerance", "the criteria leave no room for its rounding"}; }

inline finding stopped_early() {
  return {severity::warning, "stopped", "the search was stopped before its end",
          "The model passes, but more time may convert more of it."};
}

inline session_options session_for(const tune_options& options) {
  session_options how{options.runtime};
  how.noise_seed = options.noise_seed;
  return how;
}

/// As in "pass the validation and meet a cosine of 0.99".
inline std::string goal_of(const sample_judge& judge, const tune_options& options) {
  std::string goal = options.validate ? "pass the validation" : "";
  if (!judge.has_criteria()) return goal;
  return text(goal, goal.empty() ? "" : " and ", "meet ",
              standard(options.required, options.allowed).describe());
}

inline std::string advice_from(std::initializer_list<std::string> offers,
                               const tune_options& options) {
  std::string joined;
  for (const std::string& offer : offers) {
    if (!offer.empty()) joined += (joined.empty() ? "" : "; ") + offer;
  }
  if (!joined.empty() && !options.validate) return text("With the rest as it is, ", joined, ".");
  if (options.convert.to.is_integer) {
    return text("Allow more error, or judge by ", control::min_cosine, " or ", control::max_kl,
                ".");
  }
  return options.convert.to == dtype::float16
             ? "Allow more error or, if values overflow, try bfloat16."
             : "Allow more error, or try float16, which has more digits.";
}

/// How far the verdict can be trusted on other inputs.
inline std::string note_on_samples(const sample_judge& judge) {
  const std::size_t held = judge.held_back().size(), all = judge.all().size();
  if (held != 0) {
    return text("The search never saw ", held, " of the samples, which ",
                held == 1 ? "was" : "were", " held out and passed too.");
  }
  if (all >= fewest_to_hold_back) {
    return "The search saw every sample, so none was held out to test it.";
  }
  return text("With so few samples, none was held out to test the result. That takes ",
              fewest_to_hold_back, " or more.");
}

/// Converts just as a replay would.
inline model convert_with(const convert_options& replay, model source, tune_report& report) {
  report.conversion = convert(source, replay);
  report.replay = replay;
  report.replay.work = {};
  return source;
}

/// Runs the converted model itself, whose sums may come out a little differently. Returns how far
/// its outputs are off, and throws if that is too far.
inline tally verify(const model& result, const sample_judge& judge, const tune_options& options) {
  const session_options how = session_for(options);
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

inline void report_verdict(const model& source, const tally& outputs, const proposal& made,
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
  notes.insert(notes.begin(),
               {text(made.gain, ", after ", counted(report.attempts, "attempt"), "."),
                note_on_samples(judge)});
  note_branches(source, notes);
  report.held_back = judge.held_back();
  append(report.conversion.warnings, gaps);
  append(report.conversion.warnings, made.warnings);
}

} // namespace fewbits::rewriter::detail::tuning
