// What can be told about a value without running the model, and how one operator changes that.
//
//     x -> Pow(2) -> ReduceMean -> Add(1e-6) -> Sqrt -> Div(x, .)
//          squared   statistic     statistic  statistic   none
//
//     scores -> Where(mask, ., -1e9) -> Softmax
//               filled                  none
#pragma once

#include "idioms.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <tuple>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// What a value is worked out from. A mixture counts as the later one.
enum class origin {
  constants,
  counts, // shapes, indices and positions
  data,
};

/// Why a value may not survive 16 bits, from the mildest to the worst.
enum class hazard {
  none,
  unbounded, // it has no known limit, as a position has none
  statistic, // a sum of squares or a guarded divisor, whose range is far wider than the data's
  squared,   // a square or an exponential that is about to be summed
  filled,    // some elements are out of range, as masked scores are
  scaled,    // all of it is out of range
};

struct estimate {
  origin from = origin::constants;
  hazard risk = hazard::none;
  /// The magnitudes that are not zero. Data counts as 1 unless a constant has put it out of range.
  double least = 1, most = 1;
  bool is_matrix = false;             // a constant with the size of a layer's weights
  std::optional<bool> is_negative{};  // for a single constant
  const graph_value* cause = nullptr; // the constant that is out of range

  [[nodiscard]] bool is_out_of_range() const { return risk >= hazard::filled; }

  friend bool operator==(const estimate& a, const estimate& b) {
    return std::tie(a.from, a.risk, a.least, a.most) == std::tie(b.from, b.risk, b.least, b.most);
  }
};

constexpr estimate ordinary_data{origin::data};

/// float32 itself counts no further than 2^24.
constexpr estimate any_count{origin::counts, hazard::unbounded, 1, 0x1p24};

/// The magnitudes that a type holds at full precision, with room for one addition.
struct safe_range {
  double least, most;

  explicit safe_range(dtype type)
      : least(type == dtype::float16 ? float{std::numeric_limits<float16>::min()}
                                     : float{std::numeric_limits<bfloat16>::min()}),
        most(max_of(type) / 2) {}

  [[nodiscard]] bool holds(double magnitude) const {
    return magnitude >= least && magnitude <= most;
  }
};

/// An estimate that covers both.
inline estimate either_of(estimate a, const estimate& b) {
  if (b.risk > a.risk) a.cause = b.cause;
  a.from = std::max(a.from, b.from);
  a.risk = std::max(a.risk, b.risk);
  a.least = std::min(a.least, b.least);
  a.most = std::max(a.most, b.most);
  a.is_matrix = a.is_matrix || b.is_matrix;
  if (a.is_negative != b.is_negative) a.is_negative.reset();
  return a;
}

/// Works out the estimate of one node's result from those of its operands, of which there is one
/// at least.
class derivation {
public:
  derivation(const graph_node& node, std::vector<estimate> operands, safe_range range,
             const chain_starts& chains)
      : node_(node), chains_(chains), operands_(std::move(operands)), range_(range),
        result_(operands_.front()) {
    for (const estimate& operand : operands_) result_ = either_of(result_, operand);
    // MatMul(positions, weights) is a layer, whose result is data like any other. But
    // MatMul(positions, frequencies) gives the angles of a rotary embedding, which are as unbounded
    // as the positions. Only the weights are a matrix.
    if (node.has(trait::heavy) && result_.is_matrix && result_.from == origin::counts) {
      result_.from = origin::data;
    }
  }

  /// `will_be_reduced` says whether the result reaches a sum, a root or a logarithm.
  estimate run(bool will_be_reduced) && {
    if (node_.has(trait::bounded)) return {result_.from};
    if (result_.from != origin::data) return result_without_data();
    for (estimate& operand : operands_) {
      if (operand.risk == hazard::unbounded) operand.least = operand.most = 1;
    }
    if (node_.is(op::Exp, op::ReduceL2, op::ReduceSumSquare)) {
      const bool is_term = node_.is(op::Exp) && will_be_reduced;
      return {origin::data, is_term ? hazard::squared : hazard::statistic};
    }
    const bool is_guarded = adds_epsilon();
    const bool is_square = squares();
    const bool is_sum_of_squares = sums_squares(will_be_reduced);
    ignore_harmless_operands();
    find_magnitudes();
    if (!range_.holds(result_.most)) return result_out_of_range();
    if (is_guarded) return data_with_cause(hazard::statistic, 1);
    if (is_sum_of_squares) return {origin::data, hazard::statistic};
    return {origin::data, risk_in_range(is_square, will_be_reduced)};
  }

private:
  [[nodiscard]] bool has(hazard risk) const {
    return std::any_of(operands_.begin(), operands_.end(),
                       [risk](const estimate& operand) { return operand.risk == risk; });
  }

  [[nodiscard]] bool is_binary(op which) const { return node_.is(which) && operands_.size() == 2; }

  [[nodiscard]] bool squares() const {
    return multiplies_by_itself(node_, chains_) ||
           (is_binary(op::Pow) && operands_[1].from == origin::constants &&
            operands_[1].least >= 2);
  }

  /// Whether this sums squares with no ReduceSum: as an Add of two, or as a MatMul or a Conv.
  [[nodiscard]] bool sums_squares(bool will_be_reduced) const {
    const auto terms =
        std::count_if(operands_.begin(), operands_.end(),
                      [](const estimate& operand) { return operand.risk == hazard::squared; });
    if (!node_.has(trait::heavy)) return node_.has(trait::adds) && terms >= 2;
    return terms != 0 ||
           (will_be_reduced && (has(hazard::statistic) || sums_own_squares(node_, chains_)));
  }

  [[nodiscard]] bool adds_epsilon() const {
    return node_.has(trait::guards) &&
           std::any_of(operands_.begin(), operands_.end(), [this](const estimate& operand) {
             return operand.from == origin::constants && operand.least == operand.most &&
                    operand.most < range_.least;
           });
  }

  /// Whether this is the step that divides data by a statistic, and so brings it back to size.
  [[nodiscard]] bool normalises() const {
    if (is_binary(op::Div)) {
      return operands_[0].from == origin::data && operands_[1].risk == hazard::statistic;
    }
    return is_binary(op::Mul) && has(hazard::statistic) &&
           std::any_of(operands_.begin(), operands_.end(), [](const estimate& operand) {
             return operand.from == origin::data && operand.risk == hazard::none;
           });
  }

  /// Treats as ordinary data the operands that say nothing of the size of the result. One is the
  /// bound in Max(x, -1e30), which x never reaches. Another is the weights of a MatMul or a Conv,
  /// which training has scaled to keep the data's size.
  void ignore_harmless_operands() {
    if (node_.has(trait::heavy)) {
      for (std::size_t at = 0; at < std::min<std::size_t>(operands_.size(), 2); ++at) {
        if (!operands_[at].is_out_of_range()) operands_[at] = ordinary_data;
      }
    }
    if (!node_.has(trait::clamps)) return;
    for (std::size_t at = 0; at < operands_.size(); ++at) {
      const bool is_floor = node_.is(op::Max) || (node_.is(op::Clip) && at == 1);
      const bool is_bound = operands_[at].from == origin::constants;
      if (is_bound && operands_[at].is_negative.value_or(is_floor) == is_floor) {
        operands_[at] = ordinary_data;
      }
    }
    // Between two ordinary bounds, anything is ordinary.
    if (node_.is(op::Clip) && operands_.size() == 3 && result_.cause == operands_[0].cause &&
        node_.input(1) != nullptr && node_.input(2) != nullptr) {
      operands_[0].least = operands_[0].most = 1;
    }
  }

  void find_magnitudes() {
    const estimate& a = operands_.front();
    const estimate& b = operands_.back();
    const auto set = [this](double least, double most) {
      // Bounded, so that no later step can make a NaN of them.
      constexpr double limit = 1e100;
      result_.least = std::clamp(least, 1 / limit, limit);
      result_.most = std::clamp(most, 1 / limit, limit);
    };
    if (is_binary(op::Mul)) return set(a.least * b.least, a.most * b.most);
    if (is_binary(op::Div)) return set(a.least / b.most, a.most / b.least);
    if (node_.is(op::Reciprocal)) return set(1 / a.most, 1 / a.least);
    if (node_.is(op::Sqrt)) return set(std::sqrt(a.least), std::sqrt(a.most));
    estimate hull = a;
    std::size_t next = 1;
    if (node_.has(trait::heavy) && operands_.size() >= 2) hull.most *= operands_[next++].most;
    for (; next < operands_.size(); ++next) hull = either_of(hull, operands_[next]);
    set(hull.least, hull.most);
  }

  /// For a value that is worked out from constants, shapes and positions alone.
  estimate result_without_data() {
    if (node_.has(trait::moves_data) || node_.is(op::Cast)) return result_;
    result_.is_negative.reset();
    find_magnitudes();
    if (node_.has(trait::grows) || node_.has(trait::heavy)) {
      result_.most = std::max(result_.most, any_count.most);
    }
    const bool has_extreme = result_.is_out_of_range() && !range_.holds(result_.most);
    // bfloat16 has the range for a count, but not the digits.
    const safe_range modest(dtype::float16);
    const bool is_modest = modest.holds(result_.most) &&
                           (result_.from == origin::constants || modest.holds(result_.least));
    if (!has_extreme) result_.risk = is_modest ? hazard::none : hazard::unbounded;
    return result_;
  }

  [[nodiscard]] estimate result_out_of_range() const {
    if (!has(hazard::filled) && !has(hazard::scaled)) return {origin::data, hazard::unbounded};
    const auto is_ordinary = [](const estimate& operand) { return !operand.is_out_of_range(); };
    const bool is_partial =
        !has(hazard::scaled) ||
        (combines(node_) && std::any_of(operands_.begin(), operands_.end(), is_ordinary));
    // In Pad(x, -1e30) -> MaxPool, the padding is never picked, so the result is ordinary.
    if (is_partial && node_.has(trait::picks_extreme)) return ordinary_data;
    return data_with_cause(is_partial ? hazard::filled : hazard::scaled, result_.most);
  }

  /// Data of one magnitude, which still names the constant that is out of range.
  [[nodiscard]] estimate data_with_cause(hazard risk, double magnitude) const {
    estimate found{origin::data, risk, magnitude, magnitude};
    found.cause = result_.cause;
    return found;
  }

  [[nodiscard]] hazard risk_in_range(bool is_square, bool will_be_reduced) const {
    if (normalises()) return hazard::none;
    const bool reduces = node_.has(trait::sums) || node_.is(op::Sqrt);
    if (!reduces && !is_arithmetic(node_)) return hazard::none;
    if (has(hazard::statistic) || (reduces && has(hazard::squared))) return hazard::statistic;
    if (will_be_reduced && (is_square || has(hazard::squared))) return hazard::squared;
    return has(hazard::unbounded) && combines(node_) ? hazard::unbounded : hazard::none;
  }

  const graph_node& node_;
  const chain_starts& chains_;
  std::vector<estimate> operands_;
  safe_range range_;
  estimate result_;
};

} // namespace fewbits::rewriter::detail::compute
