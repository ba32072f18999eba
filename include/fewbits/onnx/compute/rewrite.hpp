// Carries out a plan: changes the types, and puts a Cast wherever 16 bits meet float32.
//
// A value keeps its name when its type changes, so that it can still be found. Only the model's
// outputs differ: there the name goes to whichever version the caller is to get.
#pragma once

#include <fewbits/onnx/compute/plan.hpp>
#include <fewbits/onnx/storage/store.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Makes a graph return another value at a slot.
inline void set_graph_output(graph_scope& scope, std::size_t slot, graph_value& value) {
  graph_index::forget_output(scope, *std::exchange(scope.outputs[slot], &value));
  value.output_of.push_back(&scope);
  scope.graph->mutable_output(static_cast<int>(slot))->set_name(value.name);
}

class rewrite {
public:
  rewrite(graph_index& index, const wiring& wires, const plan& chosen, dtype to)
      : index_(index), wires_(wires), plan_(chosen), to_(to), target_(onnx_type(to)),
        twins_(wires.value_count()) {}

  /// Gives a constant the versions that its readers need. `next.report.left` must be settled.
  void place(weight& next) {
    graph_value& value = *next.value;
    const bool is_read_narrow = wires_.source_of(value) == no_site && plan_.is_read_narrow(value);
    if (next.is_narrowed() && is_read_narrow && !plan_.is_read_wide(value)) {
      narrow_in_place(next);
    } else if (next.is_narrowed()) {
      twins_[value.id] = weight_storer(index_, next).store(weight_form::cast);
    } else if (is_read_narrow && next.is_only_small) {
      twins_[value.id] = builder(index_, *value.scope, value.name)
                             .constant(name_of(to_), narrow_tensor(index_, next));
    }
  }

  /// Does the rest, once the constants are placed.
  void run() && {
    for (std::size_t id = 0; id < wires_.sites().size(); ++id) {
      if (plan_.is_narrow(id)) narrow(wires_.sites()[id]);
    }
    std::vector<std::pair<graph_value*, graph_value*>> renamed;
    for (const reading& read : wires_.readings()) {
      if (read.site == no_site) {
        pin_type(*read.node);
      } else if (plan_.is_narrow(read.site) == holds_float32(read.value)) {
        if (read.node != nullptr) {
          graph_index::set_input(*read.node, read.slot, &twin_of(*read.value));
        } else {
          give_twin(read);
          if (read.scope->is_main()) renamed.emplace_back(read.value, &twin_of(*read.value));
        }
      }
    }
    for (const auto& [value, twin] : renamed) {
      if (std::exchange(twins_[value->id], nullptr) != nullptr) hand_over_name(*value, *twin);
    }
    update_declarations(index_);
  }

private:
  void narrow_in_place(weight& next) {
    graph_value& value = *next.value;
    onnx::TensorProto tensor = narrow_tensor(index_, next);
    next.report.bytes_after = byte_count(tensor);
    set_element_in(value.type, target_);
    if (value.producer != nullptr) {
      set_constant(*value.producer, std::move(tensor));
    } else {
      index_.set_initializer(value, std::move(tensor));
    }
  }

  void narrow(const site& place) const {
    for (graph_value* result : place.results) set_element_in(result->type, target_);
    if (place.node == nullptr || !has_type_attribute(*place.node)) return;
    const graph_node& node = *place.node;
    onnx::NodeProto& proto = *node.proto;
    if (node.is(op::ConstantOfShape)) {
      const onnx::AttributeProto* given = find_attribute(proto, "value");
      const std::string wide = given != nullptr ? resident_bytes(given->t()) : std::string(4, '\0');
      onnx::TensorProto fill = empty_tensor(target_, {1});
      fill.mutable_raw_data()->resize(size_of(to_));
      fewbits::convert(wide.data(), dtype::float32, fill.mutable_raw_data()->data(), to_,
                       std::min<std::size_t>(wide.size() / sizeof(float), 1));
      set_attribute(proto, attribute("value", std::move(fill)));
    } else if (node.is(op::Optional)) {
      for (auto& given : *proto.mutable_attribute()) set_element_in(*given.mutable_tp(), target_);
    } else {
      set_attribute(proto, attribute(node.is(op::Cast) ? "to" : "dtype", target_));
    }
  }

  /// Without a `dtype`, these would take on the new type of the input whose shape they copy.
  static void pin_type(const graph_node& node) {
    if (node.has(trait::typed_like_input) && !holds_float32(node.input(0)) &&
        holds_float32(node.output(0))) {
      set_attribute(*node.proto, attribute("dtype", float32));
    }
  }

  [[nodiscard]] graph_value& cast_in(graph_scope& scope, graph_value& value) const {
    return *builder(index_, scope, value.name)
                .cast(&value, holds_float32(&value) ? target_ : float32);
  }

  /// The value in its other type. The Cast sits beside the value, for every subgraph to share.
  graph_value& twin_of(graph_value& value) {
    graph_value*& twin = twins_[value.id];
    if (twin == nullptr) twin = &cast_in(*value.scope, value);
    return *twin;
  }

  /// A subgraph must make what it returns.
  void give_twin(const reading& output) {
    graph_value& value = *output.value;
    set_graph_output(*output.scope, output.slot,
                     value.scope == output.scope ? twin_of(value) : cast_in(*output.scope, value));
  }

  void hand_over_name(graph_value& value, graph_value& twin) {
    const std::string name = value.name;
    index_.rename(value, index_.fresh_name(text(name, "_", element(value.element_type()).name)));
    index_.rename(twin, name);
  }

  graph_index& index_;
  const wiring& wires_;
  const plan& plan_;
  dtype to_;
  int target_;
  value_list twins_; // by value
};

} // namespace fewbits::rewriter::detail::compute
