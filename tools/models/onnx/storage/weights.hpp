// Finds a model's weights, and decides which of them are narrowed and how.
#pragma once

#include "../../weights/judge.hpp"
#include "../../weights/options.hpp"
#include "../../weights/range.hpp"
#include "../../weights/scan.hpp"
#include "../graph/channels.hpp"
#include "../graph/constants.hpp"
#include "../graph/exactness.hpp"
#include "../graph/keep.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// A floating-point constant that is wider than the target.
struct weight {
  graph_value* value = nullptr;
  onnx::TensorProto tensor;
  std::shared_ptr<narrowing> recipe{}; // its narrow values; null unless `weight_judge` measured it
  weight_report report{};
  bool is_only_small = false;    // left for no other reason
  bool is_frail_divisor = false; // it is divided by, and some values would vanish or nearly so

  [[nodiscard]] bool is_narrowed() const { return !report.left; }
};

inline weight_report report_on(const std::string& name, const onnx::TensorProto& tensor) {
  weight_report report;
  report.name = name;
  report.from = element(tensor.data_type()).number.value_or(dtype::float32);
  report.shape.assign(tensor.dims().begin(), tensor.dims().end());
  report.bytes_before = report.bytes_after = byte_count(tensor);
  return report;
}

inline reason not_loaded() { return {"not-loaded", "its external data is not loaded"}; }

inline reason also_an_input() {
  return {"input",
          text("it is also an input; ", control::freeze_inputs, " would make it a constant")};
}

/// Every stored float wider than `to`, by first use. Sparse ones come with the reason that they are
/// left.
inline std::vector<weight> find_weights(graph_index& index, dtype to) {
  std::vector<weight> weights;
  for (graph_value* value : index.values()) {
    const onnx::SparseTensorProto* sparse = stored_sparse_tensor(*value);
    auto tensor = sparse != nullptr ? std::optional(sparse->values()) : stored_tensor(*value);
    const std::optional<dtype> from = tensor ? element(tensor->data_type()).number : std::nullopt;
    if (!tensor || !from || size_of(*from) <= size_of(to)) continue;
    weight_report report = report_on(value->name, *tensor);
    report.layer = layer_reading(*value);
    if (sparse != nullptr) report.left = {"sparse", "it is sparse"};
    weights.push_back({value, std::move(*tensor), nullptr, std::move(report)});
  }
  std::vector<std::size_t> first_use(index.value_count(), index.node_count());
  for (const weight& next : weights) {
    std::size_t& first = first_use[next.value->id];
    for (const use& reader : next.value->uses) first = std::min(first, reader.node->id);
  }
  std::stable_sort(weights.begin(), weights.end(), [&first_use](const weight& a, const weight& b) {
    return first_use[a.value->id] < first_use[b.value->id];
  });
  return weights;
}

/// Reads the weights, as they were before any narrowing, for the ranges in their reports.
inline void report_ranges(const model& source, std::vector<weight>& weights,
                          const work_options& work) {
  std::vector<typed_payload> payloads;
  for (const weight& next : weights) {
    const bool is_loaded = source.payloads->has_values(next.tensor);
    payloads.push_back({is_loaded ? source.payloads->values_of(next.tensor) : payload(),
                        element(next.tensor.data_type()).number.value_or(next.report.from)});
  }
  std::vector<value_range> ranges = find_ranges(payloads, work);
  for (std::size_t at = 0; at < weights.size(); ++at) {
    weights[at].report.range = std::move(ranges[at]);
  }
}

/// Decides about weights in two rounds: on what the graph says, and then on what their values say.
class weight_judge {
public:
  weight_judge(graph_index& index, const convert_options& options)
      : index_(index), options_(options), needs_(index) {
    for (const auto& training : index.skeleton().training_info()) {
      for (const auto& binding : training.initialization_binding()) trained_.insert(binding.key());
      for (const auto& binding : training.update_binding()) trained_.insert(binding.key());
    }
  }

  [[nodiscard]] const exactness& needs() const { return needs_; }

  /// Why a weight must stay as it is, whatever its size and its values.
  [[nodiscard]] std::optional<reason> obstacle(const weight& candidate,
                                               const keep_rules& keep) const {
    const graph_value& value = *candidate.value;
    if (candidate.report.left) return candidate.report.left;
    if (keep.keeps_weight(value)) return kept_by_user();
    if (is_overridable(index_, value)) return also_an_input();
    if (trained_.count(value.name) != 0) return reason{"trained", "a training graph updates it"};
    if (!index_.source().payloads->has_values(candidate.tensor)) return not_loaded();
    return std::nullopt;
  }

  /// Why a weight is not worth the nodes that would widen it again.
  [[nodiscard]] std::optional<reason> not_worthwhile(const weight& candidate) const {
    if (auto why = detail::not_worthwhile(candidate.report.shape, options_)) return why;
    if (options_.form == weight_form::dequantize && !is_matrix(candidate.report.shape)) {
      return reason{"one-dimensional",
                    "it is a vector, which DequantizeLinear cannot shrink safely"};
    }
    return std::nullopt;
  }

  /// Gives a recipe to each weight that `is_wanted`, and reads those to see what they would lose.
  template <class IsWanted>
  void measure(std::vector<weight>& weights, const IsWanted& is_wanted) const {
    narrowing_list recipes;
    for (weight& next : weights) {
      if (is_wanted(next)) recipes.push_back(next.recipe = recipe_for(next));
    }
    const std::vector<conversion_loss> losses = scan(recipes, options_.work);
    auto loss = losses.begin();
    for (weight& next : weights) {
      if (next.recipe) next.report.loss = *loss++;
      next.is_frail_divisor = next.report.loss && needs_.is_divisor(next.value) &&
                              has_vanishing_values(next, *next.report.loss);
    }
  }

  /// Why a weight that was measured must stay as it is.
  [[nodiscard]] std::optional<reason> harm(const weight& measured) const {
    const conversion_loss loss = measured.report.loss.value_or(conversion_loss{});
    auto damage = damage_in(loss, target_of(options_));
    if (needs_.must_stay_exact(measured.value) &&
        (damage || clamps_infinity(loss, options_) || loss.max_error != 0)) {
      return reason{"steering", "it gives scales, angles or coordinates, and would not stay exact"};
    }
    if (!damage && measured.is_frail_divisor) {
      return reason{"divisor", "it is divided by, and its least values would vanish"};
    }
    return options_.saturation ? std::nullopt : damage;
  }

private:
  /// Whether some values become zero or, without scales, subnormal.
  [[nodiscard]] bool has_vanishing_values(const weight& measured,
                                          const conversion_loss& loss) const {
    if (loss.underflow != 0) return true;
    if (loss.max_error == 0 || !measured.recipe || measured.recipe->is_scaled()) return false;
    const typed_payload values{index_.source().payloads->values_of(measured.tensor),
                               measured.report.from};
    const std::map<int, std::uint64_t> found =
        find_ranges({values}, options_.work).front().by_exponent;
    return !found.empty() &&
           found.begin()->first < fewbits::detail::layout_of(options_.to).min_exponent;
  }

  [[nodiscard]] std::shared_ptr<narrowing> recipe_for(const weight& next) const {
    const integers& dims = next.report.shape;
    const auto axes = gets_scales(dims, options_) ? axes_of(*next.value, dims) : std::nullopt;
    return std::make_shared<narrowing>(
        typed_payload{index_.source().payloads->values_of(next.tensor), next.report.from}, dims,
        choose_format(dims, axes, options_), options_.saturation.value_or(saturation::keep_inf));
  }

  graph_index& index_;
  const convert_options& options_;
  exactness needs_;
  std::set<std::string> trained_;
};

} // namespace fewbits::rewriter::detail
