// Moves what a model has in 16 bits to float32. That is the whole of a conversion to float32, and
// the first step of one to the other 16-bit type.
#pragma once

#include "../../weights/judge.hpp"
#include "../graph/keep.hpp"
#include "../graph/retyping.hpp"
#include "../opset/raise.hpp"
#include "../storage/weights.hpp"
#include "operands.hpp"
#include "twins.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

struct widening_result {
  convert_report report{}; // its weights, nodes, inputs, outputs and warnings
  /// By `id`, the Casts that give float32 now, though the model's author did not ask for that.
  std::set<std::size_t> casts{};
  std::optional<std::size_t> first_new_node{}; // unset if there was nothing to widen
};

class widening {
public:
  widening(graph_index& index, const convert_options& options, keep_rules& keep)
      : index_(index), options_(options), keep_(keep), ports_(options.convert_io) {}

  /// Needs the types, and keeps them up to date.
  widening_result run() && {
    const value_list before = index_.values();
    if (std::none_of(before.begin(), before.end(), [this](auto* v) { return is_narrow(v); })) {
      return {};
    }
    if (!index_.skeleton().functions().empty()) keep_.inline_calls(index_);
    raise_opset(index_, element(float32).cast_opset);
    infer_types(index_);
    const std::vector<graph_node*> nodes = index_.nodes();
    const std::size_t first_new_node = index_.node_count();
    result_.first_new_node = first_new_node;
    is_fixed_.resize(first_new_node);
    for (const graph_node* node : nodes) judge(*node);

    old_types_.resize(index_.value_count());
    for (graph_value* value : index_.values()) {
      if (!is_narrow(value)) continue;
      old_types_[value->id] = element_in(value->type);
      if (value->is_stored() ? widen_weight(*value) : may_widen(*value)) {
        set_element_in(value->type, float32);
      }
    }
    twins others(index_);
    for (graph_node* node : nodes) rewire(*node, others);
    for (graph_scope* scope : index_.scopes()) rewire_outputs(*scope, others);
    others.finish();
    update_declarations(index_);
    for (std::size_t id = first_new_node; id < index_.node_count(); ++id) result_.casts.insert(id);
    return std::move(result_);
  }

private:
  [[nodiscard]] bool is_narrow_type(std::int64_t code) const {
    return is_16_bit_float(code) && code != onnx_type(options_.to.element);
  }
  [[nodiscard]] bool is_narrow(const graph_value* value) const {
    return value != nullptr && is_narrow_type(element_in(value->type));
  }

  /// Why a node's operands keep their types.
  [[nodiscard]] std::optional<reason> why_fixed(const graph_node& node) const {
    if (keep_.keeps_work_of(node)) return kept_by_user();
    if (!is_understood(node)) return not_understood();
    if (node.is(op::BitCast)) return reason{"unsupported", "it looks at the bits"};
    const bool widens_weight = node.is(op::Cast) && node.input(0)->is_stored() &&
                               !is_16_bit_float(node.output(0)->element_type());
    if (options_.compute || widens_weight) return std::nullopt;
    return reason{"storage", text("only ", control::compute, " changes the operators")};
  }

  void judge(const graph_node& node) {
    if (node.is(op::Constant)) return;
    const std::optional<reason> why = why_fixed(node);
    is_fixed_[node.id] = why.has_value();
    const auto narrow = [this](const graph_value* value) { return is_narrow(value); };
    if (std::none_of(node.inputs.begin(), node.inputs.end(), narrow) &&
        std::none_of(node.outputs.begin(), node.outputs.end(), narrow)) {
      return;
    }
    if (options_.compute) {
      result_.report.nodes.push_back({label_of(node), node.proto->op_type(), why});
    }
    if (!why || why->code == kept_by_user().code || !result_.report.warnings.empty()) return;
    result_.report.warnings.push_back({severity::warning, "not-retyped",
                                       text(describe(node), " keeps its type: ", why->text),
                                       "The model still needs a runtime that has that type."});
  }

  /// Whether an input or an output of a graph becomes float32.
  bool may_widen_port(const graph_scope& scope, const graph_value& value) {
    if (!scope.is_main()) return !is_fixed_[scope.owner->id];
    if (!ports_.matches(value.name)) return false;
    if (listed_ports_.insert(&value).second) result_.report.converted_io.push_back(value.name);
    return true;
  }

  bool may_widen(const graph_value& value) {
    return value.producer != nullptr ? !is_fixed_[value.producer->id]
                                     : may_widen_port(*value.scope, value);
  }

  /// Returns whether it did.
  bool widen_weight(graph_value& value) {
    const onnx::SparseTensorProto* sparse = stored_sparse_tensor(value);
    const onnx::TensorProto old =
        sparse != nullptr ? sparse->values() : stored_tensor(value).value_or(onnx::TensorProto());
    weight_report& report = result_.report.weights.emplace_back(report_on(value.name, old));
    const auto is_fixed = [this](const use& reader) { return is_fixed_[reader.node->id]; };
    if (keep_.keeps_weight(value)) {
      report.left = kept_by_user();
    } else if (std::any_of(value.uses.begin(), value.uses.end(), is_fixed)) {
      report.left = {"kept", "a node that keeps its type reads it"};
    } else if (!index_.source().payloads->has_values(old)) {
      report.left = not_loaded();
    } else if (is_overridable(index_, value) && !may_widen_port(*value.scope, value)) {
      report.left = also_an_input();
    }
    if (report.left) return false;
    if (value.producer != nullptr) {
      widen_tensors_of(*value.producer);
    } else {
      widen_tensor(*index_.source().payloads, value.initializer != nullptr
                                                  ? *value.initializer
                                                  : *value.sparse_initializer->mutable_values());
    }
    report.bytes_after = 2 * report.bytes_before;
    report.format = weight_format{scheme::plain(dtype::float32)};
    return true;
  }

  void widen_tensors_of(const graph_node& node) const {
    for_each_tensor(*node.proto, [this](onnx::TensorProto& tensor, tensor_site) {
      if (is_narrow_type(tensor.data_type())) widen_tensor(*index_.source().payloads, tensor);
    });
  }

  /// The type that a reader needs, if that is not the one that the value now has.
  [[nodiscard]] std::optional<int> other_type(const graph_value& value, bool is_widened) const {
    const int type = is_widened ? float32 : old_types_[value.id];
    if (type == element_in(value.type)) return std::nullopt;
    if (value.type.has_tensor_type()) return type;
    fail("container",
         text(quote(value.name), " cannot be cast, and only some of its users can take float32"),
         text("Add ", control::convert_io, " if it is an input or an output, or else ",
              control::keep, " all its users."));
  }

  [[nodiscard]] bool was_narrow(const graph_value* value) const {
    return value != nullptr && old_types_[value->id] != 0;
  }

  void rewire(graph_node& node, twins& others) {
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (!was_narrow(node.inputs[slot])) continue;
      if (const auto type = other_type(*node.inputs[slot], !is_fixed_[node.id])) {
        others.read_as(node, slot, *type);
      }
    }
    if (is_fixed_[node.id] || !node.bodies.empty() || node.is(op::Constant)) return;
    widen_tensors_of(node);
    widen_attributes(*node.proto, [this](std::int64_t code) { return is_narrow_type(code); });
    if (!node.is(op::Cast) || !was_narrow(node.output(0))) return;
    set_attribute(*node.proto, attribute("to", float32));
    result_.casts.insert(node.id);
  }

  void rewire_outputs(graph_scope& scope, twins& others) {
    for (std::size_t slot = 0; slot < scope.outputs.size(); ++slot) {
      const graph_value& value = *scope.outputs[slot];
      if (!was_narrow(&value)) continue;
      if (const auto type = other_type(value, may_widen_port(scope, value))) {
        others.return_as(scope, slot, *type);
      }
    }
  }

  graph_index& index_;
  const convert_options& options_;
  keep_rules& keep_;
  glob_set ports_;
  std::set<const graph_value*> listed_ports_;
  std::vector<bool> is_fixed_; // by node
  std::vector<int> old_types_; // by value; UNDEFINED unless it was narrow
  widening_result result_;
};

} // namespace fewbits::rewriter::detail::compute
