// Gives every floating-point value its estimate, working forward from the constants and inputs.
#pragma once

#include "../storage/weights.hpp"
#include "estimate.hpp"
#include "operands.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace fewbits::rewriter::detail::compute {

class value_estimates {
public:
  /// The weights must have been measured.
  value_estimates(graph_index& index, const std::vector<weight>& weights,
                  const convert_options& options)
      : options_(options), range_(options.to.element), borders_(index),
        reduced_(values_to_be_reduced(index, borders_)),
        estimates_(index.value_count(), ordinary_data), has_extreme_attribute_(index.node_count()) {
    for (const graph_value* value : index.values()) {
      if (const auto tensor = stored_tensor(*value)) estimates_[value->id] = of_tensor(*tensor);
    }
    for (const weight& next : weights) add_measured(next);
    // Each round carries what a loop's body returns back to its start.
    constexpr int most_rounds = 8;
    for (int round = 0; round < most_rounds && !is_settled_; ++round) {
      is_settled_ = true;
      walk(index.main());
    }
  }

  [[nodiscard]] const estimate& operator[](const graph_value& value) const {
    return estimates_[value.id];
  }

  [[nodiscard]] const border_crossings& borders() const { return borders_; }

  /// Whether one of a node's attributes is a number that is out of range.
  [[nodiscard]] bool has_extreme_attribute(const graph_node& node) const {
    return has_extreme_attribute_[node.id];
  }

private:
  [[nodiscard]] estimate of_numbers(const std::vector<double>& numbers) const {
    estimate found{origin::constants, hazard::none, std::numeric_limits<double>::infinity(), 0};
    for (const double number : numbers) {
      if (number == 0 || !std::isfinite(number)) continue;
      found.least = std::min(found.least, std::abs(number));
      found.most = std::max(found.most, std::abs(number));
    }
    if (found.most == 0) return {};
    if (numbers.size() == 1) found.is_negative = numbers.front() < 0;
    if (!range_.holds(found.most)) found.risk = hazard::scaled;
    return found;
  }

  /// Reads a small tensor. A large one is taken to be ordinary.
  [[nodiscard]] estimate of_tensor(const onnx::TensorProto& tensor) const {
    const element_type& type = element(tensor.data_type());
    estimate found;
    if (!is_external(tensor) && type.number) {
      const std::string bytes = resident_bytes(tensor);
      std::vector<double> numbers(bytes.size() / size_of(*type.number));
      fewbits::convert(bytes.data(), *type.number, numbers.data(), dtype::float64, numbers.size());
      found = of_numbers(numbers);
    } else if (!is_external(tensor) && tensor.data_type() == onnx::TensorProto::INT64) {
      const integers whole = values_from<std::int64_t>(resident_bytes(tensor));
      found = of_numbers({whole.begin(), whole.end()});
    } else if (!type.number && type.bits > 8) {
      found = any_count;
    }
    found.is_matrix = is_matrix(tensor.dims()) || is_external(tensor);
    return found;
  }

  void add_measured(const weight& next) {
    estimate& found = estimates_[next.value->id];
    found = of_tensor(next.tensor);
    const conversion_loss loss = next.report.loss.value_or(conversion_loss{});
    if (is_external(next.tensor) && loss.max_magnitude != 0) {
      found.least = found.most = loss.max_magnitude;
      if (!range_.holds(found.most)) found.risk = hazard::scaled;
    }
    if (damage_in(loss, options_.to.element)) found.risk = hazard::scaled;
    // With a saturation policy, the user has accepted whatever happens to a weight out of range.
    if (options_.saturation) found = {origin::constants, hazard::none, 1, 1, found.is_matrix};
    if (found.is_out_of_range()) found.cause = next.value;
  }

  void walk(const graph_scope& scope) {
    for (graph_node* node : sorted_nodes(scope).nodes) {
      for (const graph_scope* body : node->bodies) {
        for (const graph_value* input : body->inputs) cross(*input);
        walk(*body);
        for (const graph_value* input : body->inputs) {
          const estimate before = estimates_[input->id];
          cross(*input);
          is_settled_ = is_settled_ && estimates_[input->id] == before;
        }
      }
      const bool makes_floats =
          std::any_of(node->outputs.begin(), node->outputs.end(), holds_floats);
      if (!makes_floats || node->is(op::Constant)) continue;
      const estimate result = node->bodies.empty() ? derive(*node) : ordinary_data;
      for (const graph_value* output : node->outputs) {
        if (output == nullptr) continue;
        // The mean and the inverse deviation that a normalisation can also return.
        const bool is_statistic = fixed_output_type(*node, output->producer_slot) != 0;
        estimates_[output->id] = is_statistic ? estimate{origin::data, hazard::statistic} : result;
        if (!node->bodies.empty()) cross(*output);
      }
    }
  }

  /// Gives a value at the border of a subgraph what is known of its counterparts.
  void cross(const graph_value& value) {
    std::optional<estimate> found;
    borders_.backward(value, [&](const graph_value* other) {
      found = either_of(found.value_or(estimates_[other->id]), estimates_[other->id]);
    });
    if (found) estimates_[value.id] = *found;
  }

  [[nodiscard]] estimate of_attribute(const graph_node& node, const char* name) {
    const onnx::AttributeProto* given = find_attribute(*node.proto, name);
    if (given == nullptr) return {};
    const estimate found = given->has_t() ? of_tensor(given->t()) : of_numbers({given->f()});
    if (found.is_out_of_range()) has_extreme_attribute_[node.id] = true;
    return found;
  }

  /// Whole numbers of 8 bits are exact in 16, and are flags or pixels rather than counts.
  [[nodiscard]] estimate of_whole_numbers(const graph_value& source) const {
    if (const graph_value* original = chains_.original_of(&source); stored_tensor(*original)) {
      return estimates_[original->id];
    }
    const unsigned bits = element(source.element_type()).bits;
    return bits <= 8 ? ordinary_data : any_count;
  }

  /// Whether a node is the second step of (x - mean) / spread, for a mean that is out of range. A
  /// mask would stay far out of range.
  [[nodiscard]] bool standardises(const graph_node& node) const {
    const graph_node* const centring =
        node.is(op::Div, op::Mul) ? chains_.maker_of(node.input(0), op::Sub) : nullptr;
    if (centring == nullptr) return false;
    const estimate& mean = estimates_[centring->input(1)->id];
    const estimate& spread = estimates_[node.input(1)->id];
    return estimates_[centring->input(0)->id] == ordinary_data && mean.from == origin::constants &&
           mean.is_out_of_range() && spread.from == origin::constants &&
           mean.most * (node.is(op::Div) ? 1 / spread.most : spread.least) <= range_.most;
  }

  estimate derive(graph_node& node) {
    if (node.is(op::ConstantOfShape)) return of_attribute(node, "value");
    if (node.is(op::Range)) return any_count;
    if (node.is(op::EyeLike, op::SequenceEmpty)) return {};
    if (node.is(op::Cast) && !holds_floats(node.input(0))) return of_whole_numbers(*node.input(0));

    std::vector<estimate> operands;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const graph_value* const input = node.inputs[slot];
      if (holds_floats(input) && !is_setting({&node, slot}) && !node.has(trait::ignores_values)) {
        operands.push_back(estimates_[input->id]);
      } else if (node.is(op::Pow) && input != nullptr) {
        operands.push_back(of_whole_numbers(*input));
      } else if (node.is(op::Clip)) {
        operands.emplace_back();
      }
    }
    if (operands.empty() || is_quantized_op(node) || !is_understood(node)) return ordinary_data;
    // Early opsets have attributes where later ones have inputs.
    if (node.is(op::Pad) && node.inputs.size() == 1) {
      operands.push_back(of_attribute(node, "value"));
    }
    if (node.is(op::Clip) && node.inputs.size() == 1) {
      operands.insert(operands.end(), {of_attribute(node, "min"), of_attribute(node, "max")});
    }
    if (node.has(trait::heavy) && operands.size() >= 2) {
      const estimate factor = of_attribute(node, "alpha");
      if (factor.is_out_of_range()) operands[1] = factor;
    }
    if (standardises(node)) return ordinary_data;
    // An embedding is data though its table is constant, and so is a one-hot vector.
    if (node.is(op::OneHot) || (node.is(op::Gather, op::GatherND) && operands.front().is_matrix)) {
      operands.front().from = origin::data;
    }
    return derivation(node, std::move(operands), range_, chains_).run(reduced_.has(node.output(0)));
  }

  const convert_options& options_;
  safe_range range_;
  border_crossings borders_;
  chain_starts chains_;
  value_set reduced_;
  std::vector<estimate> estimates_;         // by value
  std::vector<bool> has_extreme_attribute_; // by node
  bool is_settled_ = false;
};

} // namespace fewbits::rewriter::detail::compute
