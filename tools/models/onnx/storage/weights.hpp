// Finds a model's weights, and decides which of them are narrowed and how.
#pragma once

#include "../../weights/judge.hpp"
#include "../../weights/range.hpp"
#include "../../weights/staging.hpp"
#include "../graph/channels.hpp"
#include "../graph/constants.hpp"
#include "../graph/exactness.hpp"
#include "../graph/keep.hpp"
#include "format.hpp"
#include "targets.hpp"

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

/// A weight in the format that the graph would widen again.
struct narrow_weight : chosen_format, staged_matrix {};

/// A floating-point constant that is wider than the target.
struct weight {
  graph_value* value = nullptr;
  onnx::TensorProto tensor;
  scheme to;                               // what was asked for; its groups may be open
  std::shared_ptr<narrow_weight> narrow{}; // null unless `weight_judge` measured it
  weight_report report{};
  std::optional<reason> frail{}; // for `compute`: why it and its readers had better stay wide
  bool has_rule = false;         // one of the options' rules gave it `to`
  bool is_named_narrow = false;  // the options' `narrow` names it, or a node that reads it
  bool is_equalised = false;     // its inputs' weights were brought to one size
  bool is_only_small = false;    // left for no other reason
  bool is_frail_divisor = false; // it is divided by, and some values would vanish or nearly so

  [[nodiscard]] bool is_narrowed() const { return !report.left; }
  /// Whether the user has said what it is to be, which counts for more than the rules.
  [[nodiscard]] bool is_chosen() const { return has_rule || is_named_narrow; }
};

inline weight_form form_for(const weight& next, const convert_options& options) {
  return next.to.bits <= 8 ? options.form : weight_form::cast;
}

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

/// Integers, like float8, are made of floats of 16 bits or more.
constexpr bool is_narrower(const scheme& to, dtype from) {
  return to.element_bytes(1) < size_of(from);
}

/// Every stored float wider than `to`, by first use. Sparse ones come with the reason that they are
/// left.
inline std::vector<weight> find_weights(graph_index& index, const scheme& to) {
  std::vector<weight> weights;
  for (graph_value* value : index.values()) {
    const onnx::SparseTensorProto* sparse = stored_sparse_tensor(*value);
    auto tensor = sparse != nullptr ? std::optional(sparse->values()) : stored_tensor(*value);
    const std::optional<dtype> from = tensor ? element(tensor->data_type()).number : std::nullopt;
    if (!tensor || !from || !is_narrower(to, *from)) continue;
    weight_report report = report_on(value->name, *tensor);
    report.layer = layer_reading(*value);
    if (sparse != nullptr) report.left = {"sparse", "it is sparse"};
    weights.push_back({value, std::move(*tensor), to, nullptr, std::move(report)});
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
    if (auto why = detail::not_worthwhile(candidate.report.shape, candidate.to, options_))
      return why;
    if (form_for(candidate, options_) == weight_form::dequantize &&
        !is_matrix(candidate.report.shape)) {
      return reason{"one-dimensional",
                    "it is a vector, which DequantizeLinear cannot shrink safely"};
    }
    return std::nullopt;
  }

  /// Chooses a format for each weight that `is_wanted`, and reads those to see what they would
  /// lose.
  template <class IsWanted>
  void measure(std::vector<weight>& weights, const IsWanted& is_wanted) const {
    std::vector<std::pair<weight*, chosen_format>> wanted;
    std::vector<staging_job> jobs;
    for (weight& next : weights) {
      if (!is_wanted(next)) continue;
      const integers& dims = next.report.shape;
      const auto axes = gets_scales(dims, next.to) ? axes_of(*next.value, dims) : std::nullopt;
      const chosen_format& chosen =
          wanted.emplace_back(&next, choose_format(dims, axes, next.to, form_for(next, options_)))
              .second;
      const integers& stored = chosen.dims.empty() ? dims : chosen.dims;
      staging_job& job =
          jobs.emplace_back(staging_job{job_for(values_of(next), stored, chosen.format)});
      if (next.to.is_integer) job.search = search_for(values_of(next), stored, chosen.format);
      job.how = {options_.rule, options_.saturation.value_or(saturation::keep_inf)};
      job.restored_as = next.report.from;
    }
    std::vector<staged_matrix> staged = stage(std::move(jobs), options_.work);
    for (std::size_t at = 0; at < staged.size(); ++at) {
      auto& [next, chosen] = wanted[at];
      next->report.loss = staged[at].loss;
      next->narrow =
          std::make_shared<narrow_weight>(narrow_weight{std::move(chosen), std::move(staged[at])});
    }
    for (weight& next : weights) {
      next.is_frail_divisor = next.report.loss && needs_.is_divisor(next.value) &&
                              has_vanishing_values(next, *next.report.loss);
    }
  }

  /// Why a weight that was measured must stay as it is.
  [[nodiscard]] std::optional<reason> harm(const weight& measured) const {
    const conversion_loss loss = measured.report.loss.value_or(conversion_loss{});
    auto damage = damage_in(loss, measured.to);
    if (needs_.must_stay_exact(measured.value) &&
        (damage || clamps_infinity(loss, options_) || loss.max_error != 0)) {
      return reason{"steering", "it gives scales, angles or coordinates, and would not stay exact"};
    }
    if (!damage && measured.is_frail_divisor) {
      return reason{"divisor", "it is divided by, and its least values would vanish"};
    }
    return options_.saturation && !measured.to.is_integer ? std::nullopt : damage;
  }

private:
  /// Whether some values become zero or, without scales, subnormal.
  [[nodiscard]] bool has_vanishing_values(const weight& measured,
                                          const conversion_loss& loss) const {
    if (loss.underflow != 0) return true;
    if (loss.max_error == 0 || !measured.narrow || measured.narrow->scales.size != 0) return false;
    const std::map<int, std::uint64_t> found =
        find_ranges({values_of(measured)}, options_.work).front().by_exponent;
    return !found.empty() &&
           found.begin()->first < fewbits::detail::layout_of(measured.to.element).min_exponent;
  }

  [[nodiscard]] typed_payload values_of(const weight& next) const {
    return {index_.source().payloads->values_of(next.tensor), next.report.from};
  }

  graph_index& index_;
  const convert_options& options_;
  exactness needs_;
  std::set<std::string> trained_;
};

} // namespace fewbits::rewriter::detail
