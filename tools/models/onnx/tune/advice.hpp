// What tuning says about its result, and about criteria that leave little or nothing in 16 bits.
#pragma once

#include "search.hpp"

#include <cstddef>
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

[[noreturn]] inline void fail_hopeless(const search& done, simulator& simulation,
                                       const sample_judge& judge, const tune_options& options) {
  fail("tolerance",
       text("no node can work in ", name_of(options.convert.to), " and ", goal_of(judge, options)),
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

} // namespace fewbits::rewriter::detail::tuning
