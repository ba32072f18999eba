// The editor: initializers, inputs, outputs and their dimensions.
#pragma once

#include "../graph/builder.hpp"
#include "../graph/ports.hpp"
#include "annotations.hpp"
#include "guards.hpp"

#include <fewbits/onnx/editor.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

inline void require_valid_size(const dimension& size) {
  const auto* fixed = std::get_if<std::int64_t>(&size);
  if (fixed == nullptr || *fixed >= 0) return;
  refuse_edit(text("a dimension cannot be ", *fixed), "Give a free one a name.");
}

inline void set_size(onnx::TensorShapeProto::Dimension& dim, const dimension& size) {
  require_valid_size(size);
  if (const auto* fixed = std::get_if<std::int64_t>(&size)) {
    dim.set_dim_value(*fixed);
  } else if (std::get<std::string>(size).empty()) {
    dim.clear_value();
  } else {
    dim.set_dim_param(std::get<std::string>(size));
  }
}

/// Calls `visit` on each dimension that a graph declares for an input or an output.
template <class Visit>
void for_each_declared_dimension(onnx::GraphProto& graph, const Visit& visit) {
  for (auto* ports : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& port : *ports) {
      if (!port.type().tensor_type().has_shape()) continue;
      auto& shape = *port.mutable_type()->mutable_tensor_type()->mutable_shape();
      for (auto& dim : *shape.mutable_dim()) visit(dim);
    }
  }
}

} // namespace detail

value_ref editor::value(const std::string& name) {
  if (const value_ref found = graph().find_value(name)) return found;
  detail::fail("not-found", "the main graph has no value " + detail::quote(name),
               "Give the whole name of an input, an initializer or a node's output.");
}

onnx::TensorProto editor::tensor(value_ref stored) {
  using namespace detail;
  std::optional<onnx::TensorProto> found = stored_tensor(own(stored));
  if (!found) {
    refuse_edit(text("the model stores no dense tensor for ", quote(stored.name())),
                "Ask for an initializer, or the output of a Constant node.");
  }
  if (is_external(*found)) {
    std::string bytes = model_.payloads->values_of(*found).read_all();
    clear_values(*found);
    found->set_raw_data(std::move(bytes));
  }
  found->set_name(stored.name());
  return std::move(*found);
}

/// Checks a tensor from the caller, and moves its values out of the skeleton if they are many.
void editor::take_in(onnx::TensorProto& tensor) {
  if (model_.payloads->find(tensor) != nullptr) return; // copied from this model
  detail::require_whole_tensor(tensor);
  model_.payloads->adopt(tensor);
}

value_ref editor::add_initializer(const std::string& name, onnx::TensorProto tensor,
                                  graph_ref where) {
  using namespace detail;
  graph_scope& scope = own(where);
  const std::string subject = "add the initializer " + quote(name);
  if (scope.graph == nullptr) {
    refuse_edit(text("cannot ", subject, " to a function"), "Add a Constant node.");
  }
  require_free_name(*index_, scope, name, subject);
  tensor.set_name(name);
  take_in(tensor);
  const value_ref added(&index_->add_value(scope, name));
  replace_initializer(added, std::move(tensor));
  return added;
}

void editor::replace_initializer(value_ref value, onnx::TensorProto tensor) {
  using namespace detail;
  graph_value& subject = own(value);
  const bool is_in_node = is_constant_node(subject.producer);
  if (!is_in_node &&
      (subject.producer != nullptr ||
       (subject.is_input && !subject.scope->is_main() && !subject.has_initializer()))) {
    refuse_edit(text("cannot store ", quote(subject.name), ", which is computed"),
                "Add an initializer, and call replace_uses.");
  }
  tensor.set_name(subject.name);
  if (is_true_input(*index_, subject)) {
    const onnx::TypeProto& declared = subject.input_info->type();
    if (types_conflict(declared, type_of(tensor)) || shapes_conflict(declared, type_of(tensor))) {
      refuse_edit(describe(tensor) + " does not fit the input that it would be the default of",
                  "Give it the input's type and shape.");
    }
  }
  take_in(tensor);
  raise_ir_version(*index_,
                   std::max(first_ir_with_defaults, element(tensor.data_type()).ir_version));
  if (!subject.is_input) subject.type = type_of(tensor);
  if (is_in_node) {
    *subject.producer->proto->mutable_attribute(0) = attribute("value", std::move(tensor));
  } else {
    index_->set_initializer(subject, std::move(tensor));
  }
  types_are_stale_ = true;
}

void editor::remove_initializer(value_ref value) {
  using namespace detail;
  graph_value& subject = own(value);
  if (!subject.has_initializer()) {
    refuse_edit(quote(subject.name) + " is not an initializer", "Remove its node or its input.");
  }
  if (is_overridable(*index_, subject)) return index_->remove_initializer(subject);
  require_unused(subject, "remove the initializer");
  index_->remove(subject);
}

value_ref editor::add_input(const std::string& name, int type,
                            const std::vector<dimension>& shape) {
  using namespace detail;
  const std::string subject = "add the input " + quote(name);
  require_free_name(*index_, index_->main(), name, subject);
  if (!is_known_type(type) || shape.size() > limits::rank) {
    refuse_edit(text("cannot ", subject, " of type ", type, " and rank ", shape.size()),
                "Give a type from onnx::TensorProto, and at most 64 dimensions.");
  }
  onnx::TypeProto declared;
  declared.mutable_tensor_type()->set_elem_type(type);
  auto& dims = *declared.mutable_tensor_type()->mutable_shape();
  for (const dimension& size : shape) set_size(*dims.add_dim(), size);
  raise_ir_version(*index_, element(type).ir_version);
  graph_value& input = index_->add_value(index_->main(), name);
  input.type = declared;
  graph_index::add_input(input, declared);
  return value_ref(&input);
}

void editor::add_input(value_ref value) {
  using namespace detail;
  graph_value& subject = own(value);
  require_visible(subject, index_->main(), "the model's input");
  if (subject.is_input) return index_->remove_initializer(subject);
  update_types();
  onnx::TypeProto declared =
      subject.annotation != nullptr ? subject.annotation->type() : subject.type;
  refine(declared, subject);
  if (!is_known(declared)) {
    refuse_edit(text("cannot make an input of ", quote(subject.name), ", whose type is unknown"),
                "Give it a value_info entry.");
  }
  if (graph_node* const maker = subject.producer) {
    builder(*index_, index_->main(), subject.name)
        .detach_output(*maker, subject.producer_slot, "unused");
  }
  index_->remove_initializer(subject);
  index_->remove_annotation(subject);
  graph_index::add_input(subject, declared);
  types_are_stale_ = true;
}

detail::graph_value& editor::own_input(value_ref input) {
  detail::graph_value& subject = own(input);
  if (subject.scope->is_main() && is_true_input(*index_, subject)) return subject;
  detail::refuse_edit(detail::quote(subject.name) + " is not an input of the model",
                      detail::text(control::inspect, " lists the inputs."));
}

void editor::remove_input(value_ref input) {
  detail::graph_value& subject = own_input(input);
  types_are_stale_ = true;
  if (subject.has_initializer()) return index_->remove_input(subject);
  require_unused(subject, "remove the input");
  index_->remove(subject);
}

void editor::add_output(value_ref value) {
  detail::graph_value& subject = own(value);
  detail::graph_scope& main = index_->main();
  require_visible(subject, main, "the model's output");
  if (std::count(subject.output_of.begin(), subject.output_of.end(), &main) != 0) return;
  update_types();
  onnx::ValueInfoProto& output = *main.graph->add_output();
  if (subject.annotation != nullptr) output = *subject.annotation;
  output.set_name(subject.name);
  if (detail::is_known(subject.type)) refine(*output.mutable_type(), subject);
  index_->remove_annotation(subject);
  main.outputs.push_back(&subject);
  subject.output_of.push_back(&main);
}

void editor::remove_output(value_ref output) {
  detail::graph_value& subject = own(output);
  detail::graph_scope& main = index_->main();
  const auto first_gone = std::remove(main.outputs.begin(), main.outputs.end(), &subject);
  if (first_gone == main.outputs.end()) {
    detail::refuse_edit(detail::quote(subject.name) + " is not an output of the model",
                        detail::text(control::inspect, " lists the outputs."));
  }
  for (auto gone = first_gone; gone != main.outputs.end(); ++gone) {
    detail::graph_index::forget_output(main, subject);
  }
  main.outputs.erase(first_gone, main.outputs.end());
  detail::erase_where(*main.graph->mutable_output(),
                      [&subject](const auto& port) { return port.name() == subject.name; });
}

void editor::rename(value_ref value, const std::string& name) {
  detail::graph_value& subject = own(value);
  if (name == subject.name) return;
  require_free_name(*index_, *subject.scope, name, "rename " + detail::quote(subject.name));
  index_->rename(subject, name);
}

void editor::note_reshapes() {
  if (reshapes_) return;
  update_types();
  auto& noted = reshapes_.emplace();
  for (const detail::graph_node* node : index_->nodes()) {
    if (!node->is(detail::op::Reshape) || node->input(0) == nullptr) continue;
    noted.emplace_back(node, node->input(0)->type.tensor_type().shape());
  }
}

void editor::change(onnx::TensorShapeProto::Dimension& dim, const dimension& size) {
  const onnx::TensorShapeProto::Dimension old = dim;
  detail::set_size(dim, size);
  if (old.has_dim_value()) old_sizes_.insert(old.dim_value());
  shapes_were_changed_ = types_are_stale_ = true;
}

void editor::set_dimension(value_ref input, std::size_t axis, const dimension& size) {
  onnx::TypeProto& declared = *own_input(input).input_info->mutable_type();
  if (axis >= static_cast<std::size_t>(declared.tensor_type().shape().dim_size())) {
    detail::refuse_edit(
        detail::text("input ", detail::quote(input.name()), " has no axis ", axis),
        detail::text("Axes are counted from 0; ", control::inspect, " shows the shapes."));
  }
  note_reshapes();
  change(*declared.mutable_tensor_type()->mutable_shape()->mutable_dim(static_cast<int>(axis)),
         size);
}

void editor::set_dimension(const std::string& name, const dimension& size) {
  note_reshapes();
  bool found = false;
  for (const detail::graph_scope* scope : index_->scopes()) {
    if (scope->graph == nullptr) continue;
    detail::for_each_declared_dimension(*scope->graph, [&](auto& dim) {
      if (!dim.has_dim_param() || dim.dim_param() != name) return;
      change(dim, size);
      found = true;
    });
  }
  if (found) return;
  detail::fail("not-found", "the model has no dimension named " + detail::quote(name),
               detail::text(control::inspect,
                            " shows the shapes; a fixed dimension goes by its input and axis."));
}

} // namespace fewbits::rewriter
