// The rules that keep a site in float32, none of which needs sample data.
#pragma once

#include "../storage/frailty.hpp"
#include "casts.hpp"
#include "estimates.hpp"
#include "wiring.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Why a site stays in float32.
struct precaution {
  reason why;
  bool is_firm = false;          // 16 bits would destroy a constant, so the user cannot overrule it
  bool samples_can_tell = false; // it is only about range, which running the model shows
};

inline reason on_quantized_values() {
  return {"quantized", "it works on quantised values, whose scales must stay exact"};
}

/// The nodes that the model's author put in float32 on purpose, by `id`. A Cast of data to float32
/// opens such a region. It takes in each node whose data all comes from it, and ends at the next
/// Cast, or at a layer with weights.
class authored_regions {
public:
  /// The Casts that are `ours`, by `id`, open none.
  authored_regions(graph_index& index, const value_estimates& estimates,
                   const std::set<std::size_t>& ours)
      : estimates_(estimates), nodes_(index.node_count()) {
    for (const graph_scope* scope : index.scopes()) {
      for (graph_node* node : sorted_nodes(*scope).nodes) {
        const bool belongs =
            node->is(op::Cast) ? ours.count(node->id) == 0 && opens(*node) : continues(*node);
        if (!belongs) continue;
        nodes_[node->id] = true;
        values_.add(node->outputs);
      }
    }
  }

  [[nodiscard]] bool has(const graph_node& node) const { return nodes_[node.id]; }

private:
  [[nodiscard]] bool opens(const graph_node& cast) const {
    const graph_value* const source = cast.input(0);
    const bool is_widening = is_wide_float(source->element_type()) &&
                             source->element_type() != onnx::TensorProto::DOUBLE;
    return is_widening && holds_float32(cast.output(0)) &&
           estimates_[*source].from == origin::data && !values_.has(source);
  }

  [[nodiscard]] bool continues(const graph_node& node) const {
    int inside = 0;
    for (const graph_value* input : node.inputs) {
      if (!holds_float32(input)) continue;
      if (values_.has(input)) {
        ++inside;
      } else if (estimates_[*input] == ordinary_data) {
        return false;
      }
    }
    return node.bodies.empty() && inside >= (node.has(trait::heavy) ? 2 : 1);
  }

  const value_estimates& estimates_;
  std::vector<bool> nodes_;
  value_set values_;
};

class precaution_rules {
public:
  precaution_rules(graph_index& index, const wiring& wires, const value_estimates& estimates,
                   const authored_regions& authored, const exactness& needs, const frailty& frail,
                   const std::vector<weight>& weights, dtype to)
      : wires_(wires), estimates_(estimates), authored_(authored), needs_(needs), frail_(frail),
        to_(to), accumulates_(accumulators(index, chains_)), in_normalisation_(index.node_count()) {
    for (const weight& next : weights) {
      note_if_frail(next);
      if (!next.report.loss) continue;
      const conversion_loss& loss = *next.report.loss;
      if (loss.max_error == 0 && loss.overflow == 0) exact_.add(next.value);
      if (damage_in(loss, to)) {
        damaged_.add(next.value);
      } else if (next.is_frail_divisor && !estimates[*next.value].is_out_of_range()) {
        frail_divisors_.add(next.value);
      }
    }
    frail_divisors_.spread_forward(estimates.borders(), [&needs](const use& reader) {
      return !reads_divisor(reader) && needs.is_divisor(reader.node->output(0));
    });
    for (const graph_node* node : index.nodes()) extend_normalisation(*node);
    for (const graph_node* node : index.nodes()) extend_to_centring(*node);
  }

  [[nodiscard]] std::optional<precaution> for_site(const site& place) const {
    const graph_node& node = *place.node;
    const graph_value* worst = nullptr;
    bool is_firm = estimates_.has_extreme_attribute(node);
    const auto meet = [&](const graph_value* value) {
      const hazard risk = estimates_[*value].risk;
      // A layer is trained for whatever counts it is given, as for any other input.
      if (risk == hazard::none || (risk == hazard::unbounded && is_layer(node))) return;
      if (worst == nullptr || risk > estimates_[*worst].risk) worst = value;
      is_firm = is_firm || damaged_.has(value);
    };
    for (const std::size_t at : place.readings) {
      const graph_value* const value = wires_.readings()[at].value;
      if (frail_divisors_.has(value)) return for_divisor(*value);
      meet(value);
    }
    for (const graph_value* result : place.results) meet(result);
    if (worst == nullptr && !is_firm) {
      const std::optional<precaution> found = for_operator(place);
      return found ? found : for_place(place);
    }
    precaution found =
        worst != nullptr ? for_hazard(estimates_[*worst]) : out_of_range("one of its attributes");
    found.is_firm = is_firm;
    return found;
  }

private:
  void note_if_frail(const weight& constant) {
    if (!constant.frail) return;
    const std::string code = constant.frail->code;
    for (const layout_use& reader : uses_through_layout(*constant.value)) {
      frail_readers_.emplace(reader.at.node,
                             reason{code, "it reads a constant that must keep its digits"});
    }
  }

  /// Whether a node applies a matrix to data. A product with a constant vector only scales it.
  [[nodiscard]] bool is_layer(const graph_node& node) const {
    const auto is_vector = [this](const graph_value* input) {
      return input != nullptr && estimates_[*input].from == origin::constants &&
             !estimates_[*input].is_matrix;
    };
    return node.has(trait::heavy) && node.output(0) != nullptr &&
           estimates_[*node.output(0)].from == origin::data &&
           !(node.is(op::Einsum, op::MatMul) &&
             (is_vector(node.input(0)) || is_vector(node.input(1))));
  }

  /// Where a variance is mean(x * x) - mean(x)^2, the Sub that centres x stands apart from it.
  void extend_to_centring(const graph_node& node) {
    if (!node.is(op::Sub)) return;
    const std::vector<const graph_node*> mean = averaging_of(node.input(1), chains_);
    if (mean.empty() || !in_normalisation_[mean.back()->id]) return;
    in_normalisation_[node.id] = true;
    for (const graph_node* step : mean) in_normalisation_[step->id] = true;
  }

  /// Keeps a whole normalisation in float32, not only its statistic in the middle:
  ///
  ///     ReduceMean -> Sub -> [ Pow -> ReduceMean -> Add -> Sqrt -> Div ] -> Mul -> Add
  ///
  /// That costs no further Cast, and leaves the whole pattern for a runtime to fuse.
  void extend_normalisation(const graph_node& node) {
    if (!holds_float32(node.output(0))) return;
    const auto is = [this](const graph_value* value, hazard risk) {
      return value != nullptr && estimates_[*value].risk == risk;
    };
    if (is(node.output(0), hazard::squared)) {
      for (const graph_node* step : centring_before(node, chains_))
        in_normalisation_[step->id] = true;
    }
    if (!node.is(op::Div, op::Mul) || !is(node.output(0), hazard::none) ||
        !(is(node.input(0), hazard::statistic) || is(node.input(1), hazard::statistic))) {
      return;
    }
    const auto is_constant = [this](const graph_value* value) {
      return holds_floats(value) && estimates_[*value].from == origin::constants;
    };
    // Each of these may follow: up to two idle Casts, a constant gain and a constant bias.
    const graph_node* last = &node;
    for (const op which : {op::Cast, op::Cast, op::Mul, op::Add}) {
      const graph_node* next = sole_reader(*last);
      if (next == nullptr || !next->is(which)) continue;
      if (!is_idle_cast(*next) && !is_constant(next->input(0)) && !is_constant(next->input(1))) {
        return;
      }
      in_normalisation_[next->id] = true;
      last = next;
    }
  }

  static precaution for_range(reason why) {
    precaution found{std::move(why)};
    found.samples_can_tell = true;
    return found;
  }

  [[nodiscard]] precaution out_of_range(const std::string& what) const {
    return for_range(
        {"range", text("it meets ", what, ", too large or too small for ", name_of(to_))});
  }

  [[nodiscard]] precaution for_divisor(const graph_value& divisor) const {
    precaution found{{"range", text("the least values of the divisor ", quote(divisor.name),
                                    " would vanish in ", name_of(to_))}};
    found.is_firm = true;
    return found;
  }

  [[nodiscard]] precaution for_hazard(const estimate& met) const {
    if (met.is_out_of_range()) {
      return out_of_range(met.cause != nullptr ? quote(met.cause->name) : "a constant");
    }
    if (met.risk != hazard::unbounded) return statistic();
    return met.from == origin::constants ? on_constants() : on_positions();
  }

  static precaution statistic() {
    return for_range(
        {"statistic", "it belongs to a normalisation, or to a sum of squares or exponentials"});
  }
  static precaution on_positions() {
    return {{"position", "it works on shapes, indices or positions, which have no known limit"}};
  }
  static precaution on_constants() {
    return {
        {"constant", "it works on constants alone, which a runtime folds and then rounds once"}};
  }

  /// Whether a site reads or makes values that must stay exact, such as the scales of a Resize.
  [[nodiscard]] bool touches_exact_values(const site& place) const {
    const auto needs_exactly = [this](std::size_t at) {
      const reading& read = wires_.readings()[at];
      if (read.node == nullptr || exact_.has(read.value)) return false;
      const use reader{read.node, read.slot};
      if (reads_angle(reader) || reads_coordinates(reader)) {
        return needs_.must_stay_exact(read.value);
      }
      // The scales of a MatMulNBits or the like may be rounded: its weights are far coarser.
      return steers(reader) && !has_quantized_weights_only(*read.node);
    };
    return std::any_of(place.readings.begin(), place.readings.end(), needs_exactly) ||
           std::any_of(
               place.results.begin(), place.results.end(),
               [this](const graph_value* result) { return needs_.must_stay_exact(result); });
  }

  /// A runtime replaces such a node, and the DequantizeLinears before it, with an integer kernel.
  static bool is_quantized_layer(const graph_node& node) {
    const auto is_dequantized = [](const graph_value* value) {
      return value != nullptr && value->producer != nullptr && has_quantized_data(*value->producer);
    };
    return node.has(trait::heavy) && is_dequantized(node.input(0)) && is_dequantized(node.input(1));
  }

  /// A sum that is divided at once, as in a mean that is spelt out, may be far larger than its
  /// mean.
  static bool is_spelt_out_mean(const graph_node& node) {
    const auto is_sum = [](const graph_node* sum) {
      return sum != nullptr && sum->is(op::ReduceSum);
    };
    if (node.is(op::Div)) return is_sum(node.input(0)->producer);
    return is_sum(&node) && node.output(0) != nullptr &&
           std::any_of(
               node.output(0)->uses.begin(), node.output(0)->uses.end(),
               [](const use& reader) { return reader.node->is(op::Div) && reader.slot == 0; });
  }

  /// Whether a site is the state of a Loop or a Scan, and each round adds to it.
  [[nodiscard]] bool carries_sum(const site& place) const {
    return std::any_of(place.readings.begin(), place.readings.end(), [this](std::size_t at) {
      const reading& read = wires_.readings()[at];
      const graph_node* const maker =
          read.node == nullptr ? chains_.original_of(read.value)->producer : nullptr;
      return maker != nullptr && accumulates_[maker->id];
    });
  }

  [[nodiscard]] std::optional<precaution> for_operator(const site& place) const {
    const graph_node& node = *place.node;
    if (is_quantized_layer(node)) return precaution{on_quantized_values()};
    if (touches_exact_values(place)) {
      return precaution{
          {"steering", "it works on scales, angles or coordinates that must stay exact"}};
    }
    if (in_normalisation_[node.id]) return statistic();
    if (authored_.has(node)) {
      return for_range({"author", "the model casts it to float32 on purpose"});
    }
    constexpr int first_with_stash_type = 21; // which has the statistics worked out in float32
    const bool lacks_stash_type =
        node.is(op::GroupNormalization) && node.scope->opset() < first_with_stash_type;
    if (node.has(trait::sensitive) || lacks_stash_type || is_spelt_out_mean(node) ||
        accumulates_[node.id] || carries_sum(place)) {
      return precaution{{"sensitive", "it needs more range or more digits than 16 bits have"}};
    }
    if (place.results.empty() || !node.bodies.empty() || node.has(trait::moves_data) ||
        has_type_attribute(node)) {
      return std::nullopt;
    }
    const origin from = estimates_[*place.results.front()].from;
    if (from == origin::data) return std::nullopt;
    return from == origin::counts ? on_positions() : on_constants();
  }

  /// The rules that go by where a site lies in the model, and by what the weights show of it.
  [[nodiscard]] std::optional<precaution> for_place(const site& place) const {
    const graph_node& node = *place.node;
    if (const auto found = frail_readers_.find(&node); found != frail_readers_.end()) {
      return precaution{found->second};
    }
    if (node.bodies.empty() && frail_.layers().works_outside(node)) {
      return precaution{{"outside", "it comes before the first layer or after the last"}};
    }
    if (node.bodies.empty() && frail_.sizes().makes_large_logits(node)) {
      return for_range(
          {"logits", "it leads to scores or logits too large to tell apart in 16 bits"});
    }
    const auto may_overflow = [this](const graph_value* value) {
      return frail_.sizes().limit_of(*value) > max_of(to_);
    };
    const auto reads_such = [&](std::size_t at) {
      return may_overflow(wires_.readings()[at].value);
    };
    if (std::none_of(place.results.begin(), place.results.end(), may_overflow) &&
        std::none_of(place.readings.begin(), place.readings.end(), reads_such)) {
      return std::nullopt;
    }
    return for_range({"bound", text("by the weights, its values could overflow ", name_of(to_))});
  }

  chain_starts chains_;
  const wiring& wires_;
  const value_estimates& estimates_;
  const authored_regions& authored_;
  const exactness& needs_;
  const frailty& frail_;
  dtype to_;
  std::map<const graph_node*, reason> frail_readers_;
  value_set exact_, damaged_, frail_divisors_;
  std::vector<bool> accumulates_, in_normalisation_; // by node
};

} // namespace fewbits::rewriter::detail::compute
