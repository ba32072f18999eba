// Whether a layer may meet a NaN among numbers. Quantising activations would round that one away,
// and give a plausible row where the model gives NaN. A row that is all NaN stays so, and that is
// what a layer or a normalisation makes of any.
#pragma once

#include "../graph/constants.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace fewbits::rewriter::detail {

class stray_nan_search {
public:
  explicit stray_nan_search(const graph_index& index) : index_(index) {}

  [[nodiscard]] bool reaches(const graph_value* value) {
    const graph_node* const node = value != nullptr ? value->producer : nullptr;
    if (node == nullptr || !is_wide_float(value->element_type()) || !take_step()) return false;
    if (node->has(trait::heavy) || node->has(trait::gives_statistics) || node->is(op::Softmax))
      return false;
    if (node->is(op::Div) && !is_known(node->input(1))) {
      return !is_statistic(node->input(1)); // 0 / 0, unless this is a normalisation
    }
    if (has_limited_domain(*node)) return !is_statistic(node->input(0));
    return std::any_of(node->inputs.begin(), node->inputs.end(),
                       [this](const graph_value* input) { return reaches(input); });
  }

private:
  /// Activation functions are a few nodes long, and a residual stream has no end.
  bool take_step() { return steps_left_-- > 0; }

  [[nodiscard]] bool is_known(const graph_value* value) const {
    return value == nullptr || value->is_stored() || constant_scalar(index_, value).has_value();
  }

  [[nodiscard]] bool has_limited_domain(const graph_node& node) const {
    if (!node.is(op::Pow))
      return node.is(op::Sqrt, op::Log, op::Acos, op::Asin, op::Acosh, op::Atanh);
    const std::optional<float> power = constant_scalar(index_, node.input(1));
    return !power || *power != std::round(*power);
  }

  /// Whether it follows from constants, shapes and reductions alone.
  [[nodiscard]] bool is_statistic(const graph_value* value) {
    if (is_known(value) || !take_step()) return true;
    const graph_node* const node = value->producer;
    if (node == nullptr || node->has(trait::heavy)) return false;
    return node->has(trait::sums) || node->has(trait::reads_shape) ||
           node->is(op::ReduceL2, op::ReduceSumSquare, op::ReduceMax) ||
           std::all_of(node->inputs.begin(), node->inputs.end(),
                       [this](const graph_value* input) { return is_statistic(input); });
  }

  const graph_index& index_;
  int steps_left_ = 64;
};

} // namespace fewbits::rewriter::detail
