// Carries out a plan: changes the types, and puts a Cast wherever 16 bits meet float32.
#pragma once

#include "../storage/store.hpp"
#include "plan.hpp"
#include "twins.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail::compute {

class rewrite {
public:
  rewrite(graph_index& index, const wiring& wires, const plan& chosen, dtype to)
      : index_(index), wires_(wires), plan_(chosen), to_(to), target_(onnx_type(to)),
        twins_(index) {}

  /// Gives a constant the versions that its readers need. `next.report.left` must be settled.
  void place(weight& next) {
    graph_value& value = *next.value;
    const bool is_read_narrow = wires_.source_of(value) == no_site && plan_.is_read_narrow(value);
    if (next.is_narrowed() && is_read_narrow && !plan_.is_read_wide(value)) {
      narrow_in_place(next);
    } else if (next.is_narrowed()) {
      twins_.set(value, weight_storer(index_, next).store(weight_form::cast));
    } else if (is_read_narrow && next.is_only_small) {
      twins_.set(value, builder(index_, *value.scope, value.name)
                            .constant(name_of(to_), narrow_tensor(index_, next)));
    }
  }

  /// Does the rest, once the constants are placed.
  void run() && {
    for (std::size_t id = 0; id < wires_.sites().size(); ++id) {
      if (plan_.is_narrow(id)) narrow(wires_.sites()[id]);
    }
    for (const reading& read : wires_.readings()) {
      if (read.site == no_site) {
        pin_type(*read.node);
      } else if (plan_.is_narrow(read.site) == holds_float32(read.value)) {
        const int type = plan_.is_narrow(read.site) ? target_ : float32;
        if (read.node != nullptr) {
          twins_.read_as(*read.node, read.slot, type);
        } else {
          twins_.return_as(*read.scope, read.slot, type);
        }
      }
    }
    twins_.finish();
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
      const std::string wide =
          given != nullptr ? resident_bytes(given->t()) : std::string(sizeof(float), '\0');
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

  graph_index& index_;
  const wiring& wires_;
  const plan& plan_;
  dtype to_;
  int target_;
  twins twins_;
};

} // namespace fewbits::rewriter::detail::compute
