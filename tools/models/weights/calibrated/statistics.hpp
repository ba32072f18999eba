// What is known of the inputs that a matrix meets, and what follows for the cost of its errors.
//
// If a row is off by e, its outputs are off by e H e', where H is the sum of x' x over the inputs.
#pragma once

#include "../../support/crew.hpp"
#include "../schemes.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// With the columns in `order`, e H e' is in proportion to the sum over j of
///
///     weights[j] * (e[j] + the sum over i < j of feedback[j][i] * e[i])^2
///
/// So each column can make up for the errors of those before it.
struct input_metric {
  std::vector<std::uint32_t> order; ///< The costliest first, with each group's columns together.
  std::vector<float> weights;
  std::vector<float> feedback{}; ///< A square. Empty if only H's diagonal is known.
};

using shared_metric = std::shared_ptr<const input_metric>;

/// How many neighbours in a row share a scale.
constexpr std::size_t group_size(const scheme& held) {
  return held.has_blocks() ? fewbits::detail::layout_of(held.blocks).group : held.block;
}

class input_statistics {
public:
  /// For longer rows, H would take more than 4 GiB, and only its diagonal is kept.
  static constexpr std::size_t widest_square = 1U << 15;

  explicit input_statistics(std::size_t columns);

  /// From each column's mean square, or any multiple of those.
  explicit input_statistics(std::vector<float> diagonal);

  [[nodiscard]] std::size_t columns() const { return diagonal_.size(); }

  /// Returns false if an input or its square is not finite.
  [[nodiscard]] bool add(const float* inputs, std::size_t count, crew& workers);

  /// For a matrix whose columns have been multiplied by `factors`, if there are any, and whose
  /// inputs will be divided by them. Null if all the inputs were zeros.
  [[nodiscard]] shared_metric metric(std::size_t group, crew& workers,
                                     const std::vector<float>& factors = {});

private:
  void add_waiting(crew& workers);
  [[nodiscard]] double damping() const;

  bool is_full_;
  std::vector<float> diagonal_;
  std::vector<float> square_;   // H on and below its diagonal
  std::vector<float> waiting_;  // inputs that are too few to be worth a product yet
  std::vector<float> energies_; // of each input that is not zero
};

/// The metrics of some inputs. Each takes a factorisation, so schemes with like groups share one.
class metric_cache {
public:
  metric_cache(input_statistics inputs, crew& workers, std::vector<float> factors = {})
      : inputs_(std::move(inputs)), workers_(workers), factors_(std::move(factors)) {}

  [[nodiscard]] shared_metric of(const scheme& held) {
    shared_metric& metric = by_group_[group_size(held)];
    if (!metric) metric = inputs_.metric(group_size(held), workers_, factors_);
    return metric;
  }

private:
  input_statistics inputs_;
  crew& workers_;
  std::vector<float> factors_;
  std::map<std::size_t, shared_metric> by_group_;
};

} // namespace fewbits::rewriter::detail
