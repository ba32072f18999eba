// Follows a stored tensor to all the operators that read it.
#pragma once

#include "../graph/keep.hpp"
#include "../graph/order.hpp"
#include "readers.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

/// For each value, whether it follows from stored tensors alone, though an input may give its
/// shape.
inline std::vector<bool> constant_values(graph_index& index) {
  std::vector<bool> found(index.value_count());
  const layer_map layers(index);
  for (const graph_value* value : index.values()) found[value->id] = layers.is_constant(value);
  const auto is_constant = [&found](const graph_value* value) {
    return value == nullptr || found[value->id];
  };
  for (graph_scope* scope : index.scopes()) {
    for (const graph_node* node : sorted_nodes(*scope).nodes) {
      if (!node->bodies.empty() ||
          !std::all_of(node->inputs.begin(), node->inputs.end(), is_constant)) {
        continue;
      }
      for (const graph_value* output : node->outputs) {
        if (output != nullptr) found[output->id] = true;
      }
    }
  }
  return found;
}

/// What becomes of one stored tensor.
struct fate {
  std::vector<reading> readings{};  ///< All different, in the order of their nodes.
  std::vector<use> ends{};          ///< Where it is used for more than to be passed on.
  std::vector<std::string> names{}; ///< Of the nodes and the values on its way.
  bool is_cast = false;
  bool is_output = false;
  /// An operator restores it, or multiplies by what is made of it, in a way that is not understood.
  bool is_obscure = false;
};

class follower {
public:
  /// The tensor is not empty.
  follower(const std::vector<bool>& constants, const graph_value& stored,
           const onnx::TensorProto& tensor)
      : constants_(constants), dims_(tensor.dims().begin(), tensor.dims().end()),
        own_{tensor.data_type(), stored.scope->index->source().payloads->values_of(tensor)} {
    enter({&stored, own_, row_major_axes(dims_)}, &stored);
  }

  fate run() && {
    while (!pending_.empty()) {
      const trail next = std::move(pending_.back());
      pending_.pop_back();
      if (!next.is_lost) note(next);
      for (const use& at : next.value->uses) next.is_lost ? follow_lost(at) : follow(next, at);
    }
    std::stable_sort(found_.readings.begin(), found_.readings.end(),
                     [](const reading& a, const reading& b) { return a.node->id < b.node->id; });
    // What no operator reads as a matrix keeps its shape.
    const bool has_values = restored_ || element(own_.type).number;
    if (found_.readings.empty() && has_values && !(found_.is_obscure && may_be_weight())) {
      add({arrangement::as_stored(dims_), restored_.value_or(own_)});
    }
    return std::move(found_);
  }

private:
  /// The vectors that a weight is computed with can be written as they are.
  [[nodiscard]] bool may_be_weight() const { return is_matrix(dims_) || !is_wide_float(own_.type); }

  [[nodiscard]] bool is_constant(const graph_value* value) const {
    return value != nullptr && constants_[value->id];
  }

  void enter(trail next, const graph_value* value) {
    if (value == nullptr || !seen_.insert(value).second) return;
    next.value = value;
    pending_.push_back(std::move(next));
  }

  void note(const trail& now) {
    found_.names.push_back(now.value->name);
    found_.is_cast = found_.is_cast || now.is_cast;
    if (!restored_ && now.is_restored()) restored_ = now.parts;
    for (const graph_scope* scope : now.value->output_of) {
      found_.is_output = true;
      if (scope->owner == nullptr || !scope->owner->is(op::If)) continue;
      const auto place = std::find(scope->outputs.begin(), scope->outputs.end(), now.value);
      enter(now, scope->owner->output(std::size_t(place - scope->outputs.begin())));
    }
  }

  void follow(const trail& now, const use& at) {
    const graph_node& node = *at.node;
    found_.names.push_back(label_of(node));
    if (node.has(trait::ignores_values) || (node.is(op::CastLike) && at.slot == 1)) return;
    if (reads_as_matrix(at, now.axes.size())) {
      found_.ends.push_back(at);
      std::optional<reading> read = reading_at(now, at);
      if (read) read->node = &node;
      if (read && now.is_whole) read->uses = {at};
      const bool is_product = !node.is(op::Einsum) || is_product_in_einsum(at);
      if (!(read && add(std::move(*read))) && is_product) found_.is_obscure = true;
      return;
    }
    bool is_passed = false;
    for (const graph_value* result : node.outputs) {
      if (result == nullptr || !(is_constant(result) || moves_first_input(at))) continue;
      trail next = now;
      is_passed = next.pass(at, *result);
      next.is_lost = !is_passed;
      enter(std::move(next), result);
    }
    if (is_passed && !node.is(op::Mul)) return;
    found_.ends.push_back(at);
    if (!node.bodies.empty()) follow_into_body(now, at);
    if (trail bias = now; take_bias_scales(bias, at)) {
      restored_ = bias.parts;
    } else if (node.has(trait::quantized) && !is_wide_float(now.parts.type) && !is_scale_slot(at)) {
      found_.is_obscure = true;
    }
  }

  static bool moves_first_input(const use& at) {
    return at.slot == 0 &&
           (at.node->has(trait::rearranges) || at.node->is(op::Gather, op::Expand, op::Tile));
  }

  /// One that sums over nothing only scales or spreads its operands.
  static bool is_product_in_einsum(const use& at) {
    const int rank = at.node->inputs[at.slot]->rank();
    return rank < 0 || einsum_axes_at(at, rank).has_value();
  }

  void follow_into_body(trail now, const use& at) {
    const graph_node& node = *at.node;
    const std::vector<graph_value*>& inputs = node.bodies.front()->inputs;
    if (!node.is(op::Loop, op::Scan) || inputs.size() != node.inputs.size()) return;
    const std::int64_t scanned =
        std::int64_t(at.slot) - std::int64_t(inputs.size()) +
        std::max<std::int64_t>(int_attribute(*node.proto, "num_scan_inputs", 0), 0);
    if (scanned >= 0) {
      const integers axes = ints_attribute(*node.proto, "scan_input_axes");
      const std::int64_t axis = std::size_t(scanned) < axes.size() ? axes[std::size_t(scanned)] : 0;
      now.is_lost = !now.pick(std::size_t(axis) + (axis < 0 ? now.axes.size() : 0), 0);
    }
    enter(now, inputs[at.slot]);
  }

  /// Only looks for a product that takes the value as its weight.
  void follow_lost(const use& at) {
    const graph_node& node = *at.node;
    if (node.has(trait::ignores_values)) return;
    if (is_factor_slot(at)) {
      found_.is_obscure = found_.is_obscure || at.slot != 0 || !is_constant(node.input(1));
      return;
    }
    for (const graph_value* result : node.outputs) {
      trail next{result, {}, {}};
      next.is_lost = true;
      if (is_constant(result) || moves_first_input(at)) enter(std::move(next), result);
    }
  }

  /// False if no scheme describes it.
  bool add(reading read) {
    const weight_parts& parts = read.parts;
    if (!read.matrices && (parts.scales || !element(parts.type).number)) {
      read.matrices = matrices_of(parts, element_count(dims_));
      if (!read.matrices) return false;
    }
    const auto scales_of = [](const reading& of) {
      const auto stored = [](const std::optional<spread>& part) {
        return part ? part->source.stored : nullptr;
      };
      return std::tuple(stored(of.parts.scales), stored(of.parts.zero_points),
                        of.parts.tensor_scale);
    };
    const auto add_path = [](std::optional<spread>& to, const std::optional<spread>& more) {
      if (!to || !more) return;
      to->source.path.insert(to->source.path.end(), more->source.path.begin(),
                             more->source.path.end());
    };
    for (reading& known : found_.readings) {
      if (!known.order.is_like(read.order) || scales_of(known) != scales_of(read)) continue;
      if (read.node->id < known.node->id) known.node = read.node;
      known.uses.insert(known.uses.end(), read.uses.begin(), read.uses.end());
      add_path(known.parts.scales, parts.scales);
      add_path(known.parts.zero_points, parts.zero_points);
      return true;
    }
    found_.readings.push_back(std::move(read));
    return true;
  }

  const std::vector<bool>& constants_;
  integers dims_;
  weight_parts own_;
  std::optional<weight_parts> restored_; // with the first scales that it gets
  std::vector<trail> pending_;
  std::unordered_set<const graph_value*> seen_;
  fate found_;
};

} // namespace fewbits::rewriter::detail::exporting
