// Searches for the choice with the most nodes in 16 bits that passes.
//
// The first attempt is what `convert --compute` would make. If that fails, the search starts again
// from float32 and admits the lists of candidates in turn. In each it finds the longest start
// that passes, by bisection, and may then pass over the next unit and go on.
#pragma once

#include <fewbits/onnx/tune/candidates.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

inline reason out_of_room() {
  return {"tolerance", "the tolerance has no room left for its rounding"};
}

/// What a search found.
struct admission {
  choice refused;             // every candidate, with the reason if it was not admitted
  std::vector<unit> admitted; // in order

  /// The choice that has only the first few of the units that were admitted.
  [[nodiscard]] choice with_first(std::size_t count) const {
    choice picked = refused;
    for (std::size_t at = admitted.size(); at-- > 0;) {
      at < count ? admitted[at].admit_to(picked) : admitted[at].refuse_in(picked, out_of_room());
    }
    return picked;
  }
};

class search {
public:
  using clock = std::chrono::steady_clock;

  /// One choice that was run.
  struct attempt {
    outline shape;
    verdict result;
  };

  search(const compute::planner& studied, const keep_rules& keep, switchboard& board,
         const examiner& exam, const tune_options& options, clock::time_point start)
      : studied_(studied), keep_(keep), board_(board), exam_(exam), options_(options),
        start_(start) {}

  admission run(const candidates& lists) {
    found_.refused = lists.none;
    best_.shape = outline_of(lists.none, studied_, keep_, options_.convert);
    std::vector<unit> all;
    for (const auto* list : {&lists.heavy, &lists.tables, &lists.light}) {
      all.insert(all.end(), list->begin(), list->end());
    }
    first_ = try_with(all.begin(), all.end(), for_the_rest);
    if (!first_) return found_;
    if (!first_->result.passed) {
      admit(lists.heavy, for_heavy);
      admit(lists.tables, for_the_rest);
      if (!admit(lists.light, for_the_rest)) return found_;
    }
    admit(lists.regions, for_the_rest);
    return found_;
  }

  [[nodiscard]] std::size_t narrow_nodes() const { return best_.shape.narrow_nodes; }
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }
  [[nodiscard]] std::size_t attempts() const { return attempts_; }
  /// The attempt with everything that the rules allow.
  [[nodiscard]] const std::optional<attempt>& first() const { return first_; }
  /// Among the attempts that failed and have a node in 16 bits, the one that came nearest.
  [[nodiscard]] const std::optional<attempt>& nearest_miss() const { return nearest_; }

private:
  using position = std::vector<unit>::const_iterator;

  /// How hard a list is worked at.
  struct effort {
    int passes, draws;      // a choice must pass so many draws out of so many
    std::size_t last_run;   // counted from the start, which bounds the time whatever the model
    int most_misses;        // in a row
    bool passes_last_straw; // whether to go on once the tolerance seems to be used up
  };

  static constexpr effort for_heavy{1, 1, 40, 6, true};
  /// The largest error is partly luck, and a search will find luck if it may. These nodes gain too
  /// little for that.
  static constexpr effort for_the_rest{3, 4, 64, 3, false};

  [[nodiscard]] bool may_go_on() {
    const bool is_late = options_.time_limit && clock::now() - start_ >= *options_.time_limit;
    is_stopped_ = is_stopped_ || is_late ||
                  (options_.keep_searching &&
                   !options_.keep_searching({attempts_, narrow_nodes(), best_.shape.nodes}));
    return !is_stopped_;
  }

  /// Runs an outline until enough draws have passed or too many have failed, and gives the verdict
  /// on the last. Nothing if the search must end.
  std::optional<verdict> judge(const outline& shape, const effort& how) {
    for (int draw = 0, passes = 0;; ++draw) {
      auto known = verdicts_.find({shape.rounds, draw});
      if (known == verdicts_.end()) {
        if (verdicts_.size() >= how.last_run || !may_go_on()) return std::nullopt;
        attempts_ += draw == 0;
        const auto run = [&](const tensor_list& sample) {
          return board_.run(sample, shape.rounds, draw);
        };
        known = verdicts_.emplace(std::pair(shape.rounds, draw), exam_.judge(run)).first;
      }
      passes += known->second.passed;
      const int failures = draw + 1 - passes;
      if (passes == how.passes || failures > how.draws - how.passes) return known->second;
    }
  }

  /// Tries some more units, and admits them if they pass. Nothing if the search must end.
  std::optional<attempt> try_with(position begin, position end, const effort& how) {
    choice picked = found_.with_first(found_.admitted.size());
    for (auto next = begin; next != end; ++next) next->admit_to(picked);
    outline shape = outline_of(picked, studied_, keep_, options_.convert);
    const auto result = shape.rounds == best_.shape.rounds ? best_.result : judge(shape, how);
    if (!result) return std::nullopt;
    attempt tried{std::move(shape), *result};
    if (result->passed) {
      found_.admitted.insert(found_.admitted.end(), begin, end);
      best_ = tried;
    } else if (tried.shape.narrow_nodes != 0 &&
               (!nearest_ || result->atol_needed < nearest_->result.atol_needed)) {
      nearest_ = tried;
    }
    return tried;
  }

  /// Where a run of units that pass comes to its end.
  struct boundary {
    position next;
    verdict with_next;
  };

  /// Admits the longest run from `next` that passes, in steps that start at `step` units and
  /// double until one fails. Nothing if the search must end.
  std::optional<boundary> admit_run(position next, position last, std::ptrdiff_t step,
                                    const effort& how) {
    std::optional<position> bad; // the end of the shortest run that has failed
    verdict failure;
    while ((step = bad ? (*bad - next) / 2 : std::min(step, last - next)) != 0) {
      const std::optional<attempt> tried = try_with(next, next + step, how);
      if (!tried) return std::nullopt;
      if (tried->result.passed) {
        next += step;
        step *= 2;
      } else {
        bad = next + step;
        failure = tried->result;
      }
    }
    return boundary{next, failure};
  }

  /// Whether a failure is the fault of the unit that was added, and not only the last straw.
  [[nodiscard]] bool is_to_blame(const verdict& failure) const {
    constexpr double telling_rise = 1.5;
    return failure.noise > telling_rise * best_.result.noise ||
           failure.atol_needed > telling_rise * best_.result.atol_needed;
  }

  /// Admits what it can of a list, in order. Returns whether there is room for more.
  bool admit(const std::vector<unit>& units, const effort& how) {
    auto next = units.begin();
    for (int misses = 0; next != units.end() && misses < how.most_misses; ++next) {
      const auto begin = next;
      // While nothing passes, the first unit alone shows soonest whether there is any hope.
      auto found = narrow_nodes() == 0 ? admit_run(next, next + 1, 1, how) : boundary{next, {}};
      if (found && found->with_next.passed) {
        found = admit_run(found->next, units.end(), misses == 0 ? units.end() - next : 1, how);
      }
      if (!found) return false;
      next = found->next;
      const bool is_blamed = is_to_blame(found->with_next);
      if (next == units.end() || !(is_blamed || how.passes_last_straw)) break;
      next->refuse_in(found_.refused,
                      is_blamed ? reason{"error", "its rounding alone adds too much error"}
                                : out_of_room());
      misses = next == begin ? misses + 1 : 1;
    }
    const bool has_room = next == units.end();
    for (; next != units.end(); ++next) next->refuse_in(found_.refused, out_of_room());
    return has_room;
  }

  const compute::planner& studied_;
  const keep_rules& keep_;
  switchboard& board_;
  const examiner& exam_;
  const tune_options& options_;
  clock::time_point start_;
  std::map<std::pair<std::vector<bool>, int>, verdict> verdicts_; // by roundings and draw
  admission found_;
  attempt best_;
  std::optional<attempt> first_, nearest_;
  std::size_t attempts_ = 0;
  bool is_stopped_ = false;
};

} // namespace fewbits::rewriter::detail::tuning
