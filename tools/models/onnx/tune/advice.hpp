// What tuning says about its result, and about criteria that leave little or nothing in 16 bits.
#pragma once

#include "search.hpp"

#include <cstddef>
#include <initializer_list>
#include <string>

namespace fewbits::rewriter::detail::tuning {

/// As in "56 of 72 matrix multiplications and 300 of 500 nodes".
inline std::string gain_of(const rounding_pattern& pattern) {
  std::string nodes = text(pattern.narrow_nodes, " of ", counted(pattern.nodes, "node"));
  if (pattern.heavy == 0) return nodes;
  return text(pattern.narrow_heavy, " of ", counted(pattern.heavy, "matrix multiplication"),
              " and ", nodes);
}

/// Whether under half of what the rules would narrow is narrow. Nearly all of a model's time goes
/// to its matrix multiplications, so only they count if there are any.
inline bool gains_little(const rounding_pattern& result, const rounding_pattern& by_rules) {
  return by_rules.narrow_heavy != 0 ? 2 * result.narrow_heavy < by_rules.narrow_heavy
                                    : 2 * result.narrow_nodes < by_rules.narrow_nodes;
}

/// The options under which the model of the rules would pass at the first attempt, or nothing.
inline std::string offer_for_rules(const search& done, simulator& simulation,
                                   const sample_judge& judge, const tune_options& options) {
  const auto& first = done.first();
  if (options.validate || !first || first->result.passed || first->pattern.narrow_nodes == 0) {
    return "";
  }
  concessions needed = first->result.needed;
  for (int perturbation = 0; perturbation < search::passes_for_the_rest; ++perturbation) {
    const auto run = [&](const tensor_list& sample) {
      return simulation.run(sample, first->pattern.rounds, perturbation);
    };
    needed.widen_to(judge.verdict_on(run, judge.measured(), usable_share).needed);
  }
  const std::string looser = needed.looser(), by_cosine = needed.by_cosine();
  if (looser.empty()) return "";
  return text(looser, " would allow ", counted(first->pattern.narrow_nodes, "node"),
              by_cosine.empty() ? "" : text(", and so would ", by_cosine, " with no tolerance"));
}

/// The options under which the choice that came nearest would pass, unless that is the rules' own.
inline std::string offer_for_fewest(const search& done) {
  const auto &nearest = done.nearest_miss(), &first = done.first();
  if (!nearest || (first && nearest->pattern.rounds == first->pattern.rounds)) return "";
  const std::string looser = nearest->result.needed.looser();
  if (looser.empty()) return "";
  return text(looser, " would allow ", counted(nearest->pattern.narrow_nodes, "node"));
}

inline std::string advice_from(std::initializer_list<std::string> offers,
                               const tune_options& options) {
  std::string joined;
  for (const std::string& offer : offers) {
    if (!offer.empty()) joined += (joined.empty() ? "" : "; ") + offer;
  }
  if (!joined.empty() && !options.validate) return text("With the rest as it is, ", joined, ".");
  return options.convert.to == dtype::float16
             ? "Allow more error or, if values overflow, try bfloat16."
             : "Allow more error, or try float16, which has more digits.";
}

[[noreturn]] inline void fail_hopeless(const search& done, simulator& simulation,
                                       const sample_judge& judge, const tune_options& options) {
  std::string goal = options.validate ? "pass the validation" : "";
  if (judge.has_criteria()) {
    goal += text(goal.empty() ? "" : " and ", "meet ",
                 standard(options.required, options.allowed).describe());
  }
  fail("tolerance", text("no node can work in ", name_of(options.convert.to), " and ", goal),
       advice_from({offer_for_fewest(done), offer_for_rules(done, simulation, judge, options)},
                   options));
}

inline finding little_gain(const search& done, simulator& simulation, const sample_judge& judge,
                           const tune_options& options) {
  return {severity::warning, "little-gain",
          text("only ", gain_of(done.best()), " work in ", name_of(options.convert.to),
               ", so the model will hardly be faster"),
          advice_from({offer_for_rules(done, simulation, judge, options)}, options)};
}

/// How far the verdict can be trusted on other inputs.
inline std::string note_on_samples(const sample_judge& judge) {
  const std::size_t held = judge.held_back().size(), all = judge.all().size();
  if (held != 0) {
    return text("The search never saw ", held, " of the samples, which ",
                held == 1 ? "was" : "were", " held back and passed too.");
  }
  if (all >= fewest_to_hold_back) {
    return "The search saw every sample, so none was held back to test it.";
  }
  return text("With so few samples, none was held back to test the result. That takes ",
              fewest_to_hold_back, " or more.");
}

} // namespace fewbits::rewriter::detail::tuning
