// Pairs the values inside two models, and finds where their differences come from.
#pragma once

#include "../graph/infer.hpp"
#include "difference.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// The values that both models compute. A value's counterpart has its name or, since converters
/// rename values, comes from a node of the same name and type.
class inside_values {
public:
  /// Makes them outputs of both models.
  inside_values(model& first, model& second) : left_(first) {
    graph_index right(second);
    for (graph_index* index : {&left_, &right}) {
      inline_and_infer(*index);
      index->commit();
    }
    std::unordered_map<std::string_view, const graph_node*> named;
    for (const graph_node* node : right.main().nodes) named.emplace(node->proto->name(), node);
    named.erase("");

    std::unordered_set<const graph_value*> exposed;
    const auto expose = [&exposed](const graph_value& value) {
      if (value.is_output() || !exposed.insert(&value).second) return;
      value.scope->graph->add_output()->set_name(value.name);
    };
    entry_of_.resize(left_.value_count(), none);
    for (const graph_node* node : left_.main().nodes) {
      const onnx::NodeProto& proto = *node->proto;
      const auto twin = named.find(proto.name());
      for (const graph_value* value : node->outputs) {
        if (value == nullptr || node->is(op::Constant)) continue;
        const graph_value* other = right.main().find(value->name);
        if (other == nullptr && twin != named.end() &&
            twin->second->proto->op_type() == proto.op_type()) {
          other = twin->second->output(value->producer_slot);
        }
        if (other == nullptr || other->producer == nullptr) continue;
        expose(*value);
        expose(*other);
        entry_of_[value->id] = entries_.size();
        entries_.push_back({proto.name(), proto.op_type(), {value->name}});
        counterparts_.push_back(other->name);
      }
    }
  }

  void add(const tensor_list& expected, const tensor_list& outputs, tolerance allowed) {
    const tensors_by_name references(expected), values(outputs);
    for (std::size_t at = 0; at < entries_.size(); ++at) {
      difference& value = entries_[at].value;
      add_value(value, references[value.name], values[counterparts_[at]], allowed,
                measuring::elements);
    }
  }

  /// Follows the errors from node to node, for each entry's `growth` and `begins_not_finite`.
  std::vector<node_difference> traced() && {
    std::vector<history> known(left_.value_count());
    std::size_t first = none;
    for (const graph_node* node : left_.main().nodes) {
      history before;
      for_each_operand(*node, [&](const graph_value& operand) {
        before.error = std::max(before.error, known[operand.id].error);
        before.origin = std::min(before.origin, known[operand.id].origin);
      });
      for (const graph_value* value : node->outputs) {
        if (value == nullptr) continue;
        known[value->id] = step(before, entry_of_[value->id]);
        first = std::min(first, known[value->id].origin);
      }
    }
    std::size_t reaching = none;
    for (const graph_value* output : left_.main().outputs) {
      reaching = std::min(reaching, known[output->id].origin);
    }
    if (first != none) entries_[reaching != none ? reaching : first].begins_not_finite = true;
    return std::move(entries_);
  }

private:
  static constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

  struct history {
    double error = 0;          // relative
    std::size_t origin = none; // the entry where its infinities or NaNs begin
  };

  /// A value with no counterpart passes on what its operands had.
  history step(const history& before, std::size_t at) {
    if (at == none) return before;
    node_difference& entry = entries_[at];
    const double error = entry.value.relative_error();
    if (entry.value.not_finite != 0) return {error, std::min(before.origin, at)};
    if (entry.value.is_label) return {};
    if (std::isfinite(error) && error > before.error) entry.growth = error - before.error;
    return {error, none};
  }

  graph_index left_;
  std::vector<node_difference> entries_;
  std::vector<std::string> counterparts_; // by entry
  std::vector<std::size_t> entry_of_;     // by value of the first model
};

} // namespace detail

inside_pointers pointers_into(const std::vector<node_difference>& inside) {
  inside_pointers found;
  for (const node_difference& entry : inside) {
    if (entry.begins_not_finite) found.not_finite = &entry;
    if (found.mismatch == nullptr && !entry.value.mismatch.empty()) found.mismatch = &entry;
    if (entry.growth > (found.growth != nullptr ? found.growth->growth : 0)) found.growth = &entry;
  }
  return found;
}

std::vector<std::string> describe_inside(const std::vector<node_difference>& inside) {
  using namespace wording;
  const auto place_of = [](const node_difference* entry) {
    return text("the ", entry->op_type, " node ",
                entry->node.empty() ? "that makes " + quote(entry->value.name)
                                    : quote(entry->node));
  };
  const auto [not_finite, mismatch, growth] = pointers_into(inside);
  std::vector<std::string> sentences;
  if (not_finite != nullptr) {
    const difference& value = not_finite->value;
    sentences.push_back(text("Infinity or NaN begins at ", place_of(not_finite), ", in ",
                             value.not_finite, " of ", value.count, " values."));
  }
  if (mismatch != nullptr) {
    sentences.push_back(text("The shapes first differ at ", place_of(mismatch), ": ",
                             mismatch->value.mismatch, "."));
  }
  if (growth != nullptr) {
    const double error = growth->value.relative_error();
    sentences.push_back(text("The error grows most at ", place_of(growth),
                             formatted(", from %.3g%%", 100 * (error - growth->growth)),
                             formatted(" to %.3g%% relative RMS.", 100 * error)));
  }
  if (sentences.empty()) {
    sentences.push_back(text("Compared ", counted(inside.size(), "value"),
                             " inside, and no node adds to the error of its floats."));
  }
  return sentences;
}

} // namespace fewbits::rewriter
