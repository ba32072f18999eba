// Searches for the choice with the most nodes in 16 bits that passes.
//
// The first attempt is what `convert --compute` would make. If that fails, the search starts again
// from float32 and accepts the lists of candidates in turn. In each it finds the longest start
// that passes, by bisection, and may then pass over the next group and go on. The weights of nodes
// that stay in float32 have a list of their own. Heavy nodes that only just failed are tried again.
#pragma once

#include "candidates.hpp"
#include "stretch.hpp"
#include "verdicts.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// What a search found.
struct search_result {
  choice refused;                   // every candidate, with the reason if it was not accepted
  std::vector<node_group> accepted; // in order

  /// The choice that has only the first few of the groups that were accepted.
  [[nodiscard]] choice with_first(std::size_t count) const {
    choice picked = refused;
    for (std::size_t at = accepted.size(); at-- > 0;) {
      if (at < count) {
        accepted[at].accept_in(picked);
      } else {
        accepted[at].refuse_in(picked, out_of_room());
      }
    }
    return picked;
  }

  /// How many groups at the start are matrix multiplications.
  [[nodiscard]] std::size_t heavy_count() const {
    const auto end = std::find_if(accepted.begin(), accepted.end(), [](const node_group& group) {
      return group.asks != node_group::step::narrow || !group.nodes.front()->has(trait::heavy);
    });
    return static_cast<std::size_t>(end - accepted.begin());
  }
};

class search {
public:
  /// The runs that a choice must pass, out of one more, once it goes beyond the heavy nodes.
  static constexpr int passes_for_the_rest = 3;

  /// One choice that was run.
  struct attempt {
    rounding_pattern pattern;
    verdict result;
  };

  search(const subject& tuned, simulator& simulation, const sample_judge& judge, stopwatch& watch)
      : tuned_(tuned), simulation_(simulation), judge_(judge), watch_(watch) {}

  search_result run(const candidates& lists) {
    found_.refused = lists.none;
    best_.pattern = pattern_of(lists.none, tuned_);
    accept_in_turn(lists);
    if (is_stopped()) {
      // One more run may still halve the file.
      const std::vector<node_group> weights = still_wide(lists.weights);
      effort once = for_weights();
      once.runs_when_stopped = true;
      try_with(weights.begin(), weights.end(), once);
    }
    return found_;
  }

  [[nodiscard]] const rounding_pattern& best() const { return best_.pattern; }
  [[nodiscard]] std::size_t narrow_nodes() const { return best_.pattern.narrow_nodes; }
  [[nodiscard]] bool is_stopped() const { return watch_.is_stopped(); }
  [[nodiscard]] std::size_t attempts() const { return attempts_; }
  /// The attempt with everything that the rules allow.
  [[nodiscard]] const std::optional<attempt>& first() const { return first_; }
  /// Among the attempts that failed and have a node in 16 bits, the one that came nearest.
  [[nodiscard]] const std::optional<attempt>& nearest_miss() const { return nearest_; }

private:
  using position = std::vector<node_group>::const_iterator;

  /// How hard a list is worked at.
  struct effort {
    int runs_per_choice = 1;   // each with another perturbation
    int passes_needed = 1;     // of those
    std::size_t run_limit = 0; // counted from the start, which bounds the time whatever the model
    int most_failures_in_a_row = 0;
    bool skips_any_failure = false; // even one that shows only that the tolerance is used up
    bool runs_when_stopped = false; // by the time limit or the caller
  };

  /// How a list ended.
  struct outcome {
    bool has_room = false;               // for another list
    std::vector<node_group> near_misses; // refused, though they add little to the RMS error
  };

  static constexpr effort for_heavy() {
    effort how;
    how.run_limit = 40;
    how.most_failures_in_a_row = 6;
    how.skips_any_failure = true;
    return how;
  }

  /// The largest error is partly luck, so among many choices some pass by chance. These nodes gain
  /// too little to be worth that risk, so a choice must pass several runs.
  static constexpr effort for_the_rest() {
    effort how;
    how.runs_per_choice = passes_for_the_rest + 1;
    how.passes_needed = passes_for_the_rest;
    how.run_limit = 112;
    how.most_failures_in_a_row = 3;
    return how;
  }

  /// Rounded weights are the same on every runtime, so one run is enough.
  [[nodiscard]] effort for_weights() const {
    effort how;
    how.run_limit = runs_spent() + 12;
    how.most_failures_in_a_row = 3;
    how.skips_any_failure = true;
    return how;
  }

  [[nodiscard]] std::size_t runs_spent() const { return verdicts_.size() - runs_on_weights_; }

  /// These runs do not count against the `run_limit` of the other lists.
  void accept_weights(const std::vector<node_group>& weights) {
    const std::size_t before = verdicts_.size();
    accept(still_wide(weights), for_weights());
    runs_on_weights_ += verdicts_.size() - before;
  }

  void accept_in_turn(const candidates& lists) {
    std::vector<node_group> all;
    for (const auto* list : {&lists.heavy, &lists.tables, &lists.light, &lists.weights}) {
      all.insert(all.end(), list->begin(), list->end());
    }
    first_ = try_with(all.begin(), all.end(), for_the_rest());
    if (!first_) return;
    if (!first_->result.passed) {
      const outcome of_heavy = accept(lists.heavy, for_heavy());
      accept_some_of(of_heavy.near_misses, for_heavy());
      accept(lists.tables, for_the_rest());
      // Weights come before the light nodes, unless they could leave no node any room.
      const bool weights_go_first = narrow_nodes() != 0;
      if (weights_go_first) accept_weights(lists.weights);
      const bool has_room = accept(lists.light, for_the_rest()).has_room;
      if (!weights_go_first && narrow_nodes() != 0) accept_weights(lists.weights);
      if (!has_room) return;
    }
    accept(lists.regions, for_the_rest());
  }

  /// The groups of weights that are in float32 so far.
  [[nodiscard]] std::vector<node_group> still_wide(const std::vector<node_group>& weights) const {
    const choice picked = found_.with_first(found_.accepted.size());
    std::vector<node_group> left;
    std::copy_if(weights.begin(), weights.end(), std::back_inserter(left), [&](const auto& group) {
      const std::size_t id = group.nodes.front()->id;
      return picked.kept.count(id) != 0 && picked.storing.count(id) == 0;
    });
    return left;
  }

  [[nodiscard]] bool may_go_on() {
    return watch_.may_go_on({attempts_, narrow_nodes(), best_.pattern.nodes});
  }

  /// Runs a pattern until enough runs have passed or too many have failed, and gives the verdict
  /// on the last. Nothing if the search must end.
  std::optional<verdict> verdict_on(const rounding_pattern& pattern, const effort& how) {
    for (int perturbation = 0, passes = 0;; ++perturbation) {
      auto known = verdicts_.find({pattern.rounds, perturbation});
      if (known == verdicts_.end()) {
        if (runs_spent() >= how.run_limit || !(how.runs_when_stopped || may_go_on())) {
          return std::nullopt;
        }
        attempts_ += perturbation == 0;
        const auto run = [&](const tensor_list& sample) {
          return simulation_.run(sample, pattern.rounds, perturbation);
        };
        known = verdicts_
                    .emplace(std::pair(pattern.rounds, perturbation),
                             judge_.verdict_on(run, judge_.searched(), usable_share))
                    .first;
      }
      passes += known->second.passed;
      const int failures = perturbation + 1 - passes;
      if (passes == how.passes_needed || failures > how.runs_per_choice - how.passes_needed) {
        return known->second;
      }
    }
  }

  /// Tries some more groups, and accepts them if they pass. Nothing if the search must end.
  std::optional<attempt> try_with(position begin, position end, const effort& how) {
    choice picked = found_.with_first(found_.accepted.size());
    for (auto next = begin; next != end; ++next) next->accept_in(picked);
    rounding_pattern pattern = pattern_of(picked, tuned_);
    const auto result =
        pattern.rounds == best_.pattern.rounds ? best_.result : verdict_on(pattern, how);
    if (!result) return std::nullopt;
    attempt tried{std::move(pattern), *result};
    if (result->passed) {
      found_.accepted.insert(found_.accepted.end(), begin, end);
      best_ = tried;
    } else if (tried.pattern.narrow_nodes != 0 &&
               (!nearest_ || result->share_used < nearest_->result.share_used)) {
      nearest_ = tried;
    }
    return tried;
  }

  /// Where a stretch of groups that pass comes to its end.
  struct boundary {
    position next;
    verdict with_next; // counts as passed if no group has failed
  };

  /// Accepts the longest stretch from `next` that passes. Nothing if the search must end.
  std::optional<boundary> accept_from(position next, position last, std::ptrdiff_t step,
                                      const effort& how) {
    verdict failure;
    const auto end = accept_stretch(next, last, step, [&](position first, position after) {
      const std::optional<attempt> tried = try_with(first, after, how);
      if (tried && !tried->result.passed) failure = tried->result;
      return tried ? std::optional(tried->result.passed) : std::nullopt;
    });
    return end ? std::optional(boundary{*end, failure}) : std::nullopt;
  }

  /// Whether a figure shows that a failure is the fault of the group that was added. If it barely
  /// rose, it was at the edge of the tolerance already.
  [[nodiscard]] bool has_leapt(double verdict::* figure, const verdict& failure) const {
    constexpr double telling_rise = 1.5;
    return failure.*figure > telling_rise * best_.result.*figure;
  }

  /// The worst row's error can fall as well as rise with each rounding, so groups that failed one
  /// by one may pass together. Accepts as many as pass, if there are few enough to try them so.
  void accept_some_of(const std::vector<node_group>& groups, const effort& how) {
    constexpr std::size_t most_groups = 5;
    if (groups.size() > most_groups) return;
    for (std::size_t count = groups.size(); count != 0; --count) {
      std::vector<bool> is_in(groups.size());
      std::fill_n(is_in.begin(), count, true);
      do {
        std::vector<node_group> some;
        for (std::size_t at = 0; at < groups.size(); ++at) {
          if (is_in[at]) some.push_back(groups[at]);
        }
        const std::optional<attempt> tried = try_with(some.begin(), some.end(), how);
        if (!tried || tried->result.passed) return;
      } while (std::prev_permutation(is_in.begin(), is_in.end()));
    }
  }

  /// Accepts what it can of a list, in order.
  outcome accept(const std::vector<node_group>& groups, const effort& how) {
    outcome ended;
    auto next = groups.begin();
    for (int misses = 0; next != groups.end() && misses < how.most_failures_in_a_row; ++next) {
      const auto begin = next;
      // While nothing passes, the first group alone shows soonest whether there is any hope.
      auto found = narrow_nodes() == 0 ? accept_from(next, next + 1, 1, how) : boundary{next, {}};
      if (found && found->with_next.passed) {
        found = accept_from(found->next, groups.end(), misses == 0 ? groups.end() - next : 1, how);
      }
      if (!found) return ended;
      next = found->next;
      const bool raises_rms = has_leapt(&verdict::rms_error, found->with_next);
      const bool is_blamed = raises_rms || has_leapt(&verdict::share_used, found->with_next);
      if (next == groups.end() || !(is_blamed || how.skips_any_failure)) break;
      if (!raises_rms) ended.near_misses.push_back(*next);
      next->refuse_in(found_.refused,
                      is_blamed ? reason{"error", "its rounding alone adds too much error"}
                                : out_of_room());
      misses = next == begin ? misses + 1 : 1;
    }
    ended.has_room = next == groups.end();
    for (; next != groups.end(); ++next) next->refuse_in(found_.refused, out_of_room());
    return ended;
  }

  const subject& tuned_;
  simulator& simulation_;
  const sample_judge& judge_;
  stopwatch& watch_;
  std::map<std::pair<std::vector<bool>, int>, verdict> verdicts_; // by roundings and perturbation
  search_result found_;
  attempt best_;
  std::optional<attempt> first_, nearest_;
  std::size_t attempts_ = 0, runs_on_weights_ = 0;
};

} // namespace fewbits::rewriter::detail::tuning
