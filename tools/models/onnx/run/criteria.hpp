// Holds an output to the criteria, and says which criteria it would meet.
//
// Each criterion is read as a budget for an error that is 0 at best. So a cosine of at least 0.999
// is a budget of 0.001 for 1 - cosine, and one rule serves them all for margins and for advice.
#pragma once

#include "../../support/error.hpp"

#include <fewbits/onnx/compare.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// Each is named by the option that sets its budget.
using measure = control;

/// Whether the option gives a least agreement, which is 1 less the error.
constexpr bool is_agreement(measure which) {
  return which == control::min_cosine || which == control::min_top1;
}

inline std::map<measure, double> options_in(const criteria& required) {
  std::map<measure, double> given;
  for (const auto& [which, value] : {std::pair(control::min_cosine, required.min_cosine),
                                     {control::max_rms, required.max_rms},
                                     {control::min_top1, required.min_top1},
                                     {control::max_kl, required.max_kl},
                                     {control::max_outside, required.max_outside}}) {
    if (value) given[which] = *value;
  }
  return given;
}

inline void require_sensible(const criteria& required) {
  for (const auto& [which, value] : options_in(required)) {
    const bool is_share = is_agreement(which) || which == control::max_outside;
    if (value >= 0 && std::isfinite(value) && (!is_share || value <= 1)) continue;
    fail("usage", text(which, formatted(" cannot be %g", value)),
         is_share ? "Give a number from 0 to 1, such as 0.99 for 99%."
                  : "Give a finite number from 0 up.");
  }
}

/// The error of an output by one measure, if that fits it.
inline std::optional<double> error_by(measure which, const difference& output) {
  if (which == control::max_outside) return output.share_outside();
  if (which == control::min_top1) {
    const std::optional<double> share = output.top1();
    return share ? std::optional(1 - *share) : std::nullopt;
  }
  if (output.is_label) return std::nullopt;
  if (which == control::max_rms) return output.relative_error();
  if (which == control::max_kl) return output.kl();
  return output.rows != 0 ? std::optional(1 - output.lowest_cosine) : std::nullopt;
}

/// One criterion, as one output fares under it.
struct trial {
  measure which;
  double error, budget;
  bool holds;

  [[nodiscard]] double share_used() const {
    constexpr double next_to_nothing = 1e-30; // keeps errors in order where there is no budget
    return error / std::max(budget, next_to_nothing);
  }
};

/// Whether an output fails whatever the criteria are.
inline bool is_broken(const difference& output) {
  return output.not_finite != 0 || !output.mismatch.empty();
}

/// The criteria and the tolerance, of which only a share may be used.
class standard {
public:
  standard(const criteria& required, tolerance allowed, double usable_share = 1)
      : options_(options_in(required)), allowed_(allowed), share_(usable_share) {}

  [[nodiscard]] double usable_share() const { return share_; }

  /// What the differences must be measured at.
  [[nodiscard]] tolerance usable() const {
    return {share_ * allowed_.rtol, share_ * allowed_.atol};
  }

  /// Errors are divided by the usable share, so that they compare with the options as given.
  [[nodiscard]] std::vector<trial> trials_of(const difference& output) const {
    std::vector<trial> trials;
    const auto add_elementwise = [&] {
      trials.push_back(output.is_label ? trial{control::max_outside, output.share_outside(), 0,
                                               output.outside == 0}
                                       : trial{control::atol, output.atol_needed / share_,
                                               allowed_.atol, output.outside == 0});
    };
    for (const auto& [which, value] : options_) {
      const double budget = is_agreement(which) ? 1 - value : value;
      if (which == control::max_outside && value == 0) {
        add_elementwise();
      } else if (const std::optional<double> error = error_by(which, output)) {
        trials.push_back({which, *error / share_, budget, *error / share_ <= budget});
      }
    }
    if (!trials.empty()) return trials;
    add_elementwise();
    if (is_lost_in_default_atol(output)) {
      const double error = output.relative_error() / share_;
      trials.push_back({control::max_rms, error, allowed_.rtol, error <= allowed_.rtol});
    }
    return trials;
  }

  /// The criteria that were asked for and do not fit an output. None is stricter than the equality
  /// that labels are held to.
  [[nodiscard]] std::vector<measure> unfit_for(const difference& output) const {
    std::vector<measure> unfit;
    for (const auto& [which, value] : options_) {
      if (!output.is_label && !error_by(which, output)) unfit.push_back(which);
    }
    return unfit;
  }

  /// Takes away a criterion.
  void drop(measure which) { options_.erase(which); }

  /// Sets an output's `fault` and `share_used`.
  void judge(difference& output) const {
    output.is_judged = true;
    for (const trial& next : trials_of(output)) {
      output.share_used = std::max(output.share_used, next.share_used());
      if (next.holds) continue;
      output.fault += text(output.fault.empty() ? "" : ", and ", fault_in(next, output));
    }
    if (!is_broken(output)) return;
    output.share_used = std::numeric_limits<double>::infinity();
    output.fault = !output.mismatch.empty() ? "differs: " + output.mismatch
                                            : text("has ", output.not_finite, " of ", output.count,
                                                   " values infinite or NaN in one model only");
  }

  /// The options, for "meets ..." and "does not meet ...".
  [[nodiscard]] std::string describe() const {
    std::string elementwise =
        formatted("rtol %g", allowed_.rtol) + formatted(" and atol %g", allowed_.atol);
    if (options_.empty()) return elementwise;
    return with_commas(options_, [&elementwise](const auto& given) {
      const auto [which, value] = given;
      std::string option = text(which, formatted(" %.9g", value));
      if (which != control::max_outside) return option;
      return value == 0 ? elementwise : text(option, " at ", elementwise);
    });
  }

  /// Whether the tolerance is all that is asked, as it is when no criterion is set.
  [[nodiscard]] bool is_elementwise() const {
    return options_.size() == options_.count(control::max_outside);
  }

private:
  /// Whether zeros would pass for an output, under an atol that nobody chose for it.
  [[nodiscard]] bool is_lost_in_default_atol(const difference& output) const {
    return !output.is_label && allowed_.atol == tolerance().atol && output.max_magnitude != 0 &&
           output.max_magnitude <= allowed_.atol;
  }

  [[nodiscard]] std::string fault_in(const trial& failed, const difference& output) const {
    if (output.is_label) {
      return text("has ", output.outside, " of ", output.count, " labels that differ");
    }
    switch (failed.which) {
    case control::min_cosine: return formatted("has a row with cosine %.7f", output.lowest_cosine);
    case control::max_rms:
      return formatted("has a relative RMS error of %.3g", output.relative_error()) +
             (options_.count(control::max_rms) == 0
                  ? ", which is held to rtol since every value is below the default atol"
                  : "");
    case control::min_top1:
      return text("has the same top element in ", output.agreeing_rows, " of ", output.rows,
                  " rows");
    case control::max_kl: return formatted("has a mean KL of %.3g", output.kl().value_or(0));
    default: break;
    }
    const bool is_fallback = !options_.empty() && options_.count(control::max_outside) == 0;
    return text("has ", output.outside, " of ", output.count, " values outside the tolerance",
                is_fallback ? ", which applies since no criterion fits it" : "");
  }

  std::map<measure, double> options_;
  tolerance allowed_;
  double share_;
};

/// The options that would let some outputs pass.
class concessions {
public:
  concessions() = default;

  /// For outputs that `rules` has judged.
  concessions(const std::vector<difference>& outputs, const standard& rules) {
    for (const difference& output : outputs) {
      if (!output.is_judged) continue;
      const bool fails = !output.fault.empty();
      is_hopeless_ = is_hopeless_ || is_broken(output) || (output.is_label && fails);
      for (const trial& next : rules.trials_of(output)) {
        if (!next.holds) errors_[next.which] = std::max(errors_[next.which], next.error);
      }
      const std::optional<double> angle = error_by(control::min_cosine, output);
      angle_error_ = std::max(angle_error_, angle.value_or(0) / rules.usable_share());
      offers_cosine_ = offers_cosine_ && rules.is_elementwise() && (angle || !fails);
    }
  }

  /// Covers another run too.
  void widen_to(const concessions& other) {
    for (const auto& [which, error] : other.errors_) {
      errors_[which] = std::max(errors_[which], error);
    }
    angle_error_ = std::max(angle_error_, other.angle_error_);
    offers_cosine_ = offers_cosine_ && other.offers_cosine_;
    is_hopeless_ = is_hopeless_ || other.is_hopeless_;
  }

  /// New values for the options that were not met, or nothing if no values would do.
  [[nodiscard]] std::string looser() const {
    std::string words;
    for (const auto& [which, error] : errors_) {
      const std::string option = option_allowing(which, error);
      if (is_hopeless_ || option.empty()) return "";
      words += (words.empty() ? "" : " ") + option;
    }
    return words;
  }

  /// The cosine that would do in place of an elementwise test, or nothing.
  [[nodiscard]] std::string by_cosine() const {
    return offers_cosine_ && !is_hopeless_ ? option_allowing(control::min_cosine, angle_error_)
                                           : "";
  }

private:
  /// The option whose budget is the error, rounded up to two digits, or nothing if there is none.
  /// A cosine that is off by 0.00123 gives 0.9987.
  static std::string option_allowing(measure which, double error) {
    if (!std::isfinite(error)) return "";
    constexpr double least_disagreement = 1e-9; // any less would be described as 1
    constexpr double headroom = 1 + 1e-6;       // for an error that has just two digits already
    if (is_agreement(which)) error = std::max(error, least_disagreement);
    if (error <= 0) return "";
    const double power = std::floor(std::log10(error)) - 1;
    const double step = std::pow(10, power);
    const double budget = std::ceil(error * headroom / step) * step;
    if (which == control::max_outside) {
      return text(which, formatted(" %.2g", std::min(budget, 1.0)));
    }
    if (!is_agreement(which)) return text(which, formatted(" %.2g", budget));
    return budget <= 1 ? text(which, formatted(" %.12g", 1 - budget)) : "";
  }

  std::map<measure, double> errors_;
  double angle_error_ = 0;
  bool offers_cosine_ = true, is_hopeless_ = false;
};

} // namespace fewbits::rewriter::detail
