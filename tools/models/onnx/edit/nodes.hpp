// The editor: finding, adding, removing and rewiring nodes.
#pragma once

#include "../graph/builder.hpp"
#include "../graph/schemas.hpp"
#include "guards.hpp"
#include "prune.hpp"

#include <fewbits/onnx/editor.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

detail::graph_scope& editor::own(graph_ref graph) {
  if (graph == graph_ref()) return index_->main();
  if (graph.part().index == index_.get()) return graph.part();
  detail::refuse_edit("a handle belongs to another editor", "Find the part in this one by name.");
}

detail::graph_node& editor::own(node_ref node) {
  own(node.graph());
  return node.part();
}

detail::graph_value& editor::own(value_ref value) {
  own(value.graph());
  return value.part();
}

std::vector<node_ref> editor::nodes(std::string_view op_type) {
  std::vector<node_ref> found;
  for (detail::graph_node* node : index_->nodes()) {
    if (op_type.empty() || node->proto->op_type() == op_type) found.emplace_back(node);
  }
  return found;
}

void editor::note_new_nodes() {
  for (; nodes_noted_ < index_->node_count(); ++nodes_noted_) {
    detail::graph_node& node = index_->node_at(nodes_noted_);
    if (node.removed || node.proto->name().empty()) continue;
    nodes_by_name_[node.proto->name()].push_back(&node);
  }
}

node_ref editor::find_node(const std::string& name) {
  note_new_nodes();
  const auto found = nodes_by_name_.find(name);
  if (found == nodes_by_name_.end()) return {};
  for (detail::graph_node* node : found->second) {
    if (!node->removed && node->proto->name() == name) return node_ref(node);
  }
  return {};
}

node_ref editor::node(const std::string& name) {
  if (const node_ref named = find_node(name)) return named;
  const value_ref made = graph().find_value(name);
  if (made && made.producer()) return made.producer();
  detail::fail("not-found", "the model has no node " + detail::quote(name),
               "Give a node's whole name, or the name of its output.");
}

void editor::rename(node_ref node, const std::string& name) {
  detail::graph_node& subject = own(node);
  const node_ref holder = find_node(name);
  if (holder && holder != node) {
    detail::refuse_edit(
        detail::text("cannot rename ", describe(subject), ": there is a ", describe(own(holder))),
        "Choose another name.");
  }
  subject.proto->set_name(name);
  if (name.empty()) return;
  index_->fresh_name(name); // which keeps it from being handed out
  nodes_by_name_[name].push_back(&subject);
}

void editor::require_known_operator(const onnx::NodeProto& proto,
                                    const detail::graph_scope& scope) {
  using namespace detail;
  const int opset = scope.opset(proto.domain());
  if (opset == 0) {
    refuse_edit(text("cannot add ", describe(proto), ": the model does not import its domain ",
                     quote(proto.domain())),
                "Call import_opset first.");
  }
  if (opset <= newest_opset(proto.domain()) && schema_at(proto, opset) == nullptr &&
      !has_trait(proto, trait::nonstandard) && index_->function_for(proto) == nullptr) {
    refuse_edit(text("cannot add ", describe(proto), ": opset ", opset, " has no such operator"),
                "Check its spelling, or call raise_opset first.");
  }
}

node_ref editor::add_node(const node_spec& spec, graph_ref where) {
  using namespace detail;
  graph_scope& scope = own(where);
  std::vector<onnx::NodeProto> protos(1);
  onnx::NodeProto& proto = protos.front();
  proto.set_op_type(spec.op_type);
  proto.set_name(spec.name.empty() ? index_->fresh_name(spec.op_type) : spec.name);
  if (!spec.domain.empty()) proto.set_domain(spec.domain);
  proto.mutable_attribute()->Add(spec.attributes.begin(), spec.attributes.end());
  const std::string described = describe(proto);
  const std::string subject = "add " + described;
  require_known_operator(proto, scope);
  if (find_node(proto.name())) {
    refuse_edit(text("cannot ", subject, ": a node has that name"), "Choose another, or none.");
  }
  for (const value_ref input : spec.inputs) {
    if (input != value_ref()) require_visible(own(input), scope, described);
    proto.add_input(input ? input.name() : "");
  }
  if (spec.outputs.empty()) proto.add_output(index_->fresh_name(proto.name() + "_output"));
  for (const std::string& name : spec.outputs) {
    if (!name.empty()) require_free_name(*index_, scope, name, subject);
    if (!name.empty() && std::count(spec.outputs.begin(), spec.outputs.end(), name) > 1) {
      refuse_edit(text("cannot ", subject, ": it makes ", quote(name), " twice"), "Rename one.");
    }
    proto.add_output(name);
  }
  for_each_tensor(proto, [this](onnx::TensorProto& tensor, tensor_site) { take_in(tensor); });

  // What its subgraphs read is known only once they are indexed.
  const std::size_t redefined = index_->redefined().size();
  graph_node& node = *index_->add_nodes(scope, std::move(protos)).front();
  try {
    if (index_->redefined().size() != redefined) {
      refuse_edit(text("cannot ", subject, ": its subgraph defines ",
                       quote(index_->redefined().back()->name), " twice"),
                  "Mend the subgraph.");
    }
    require_sound_bodies(node, subject);
    levels_->add(node);
    for_each_operand(node, [&](const graph_value& operand) {
      if (!levels_->admit(operand, &node)) refuse_cycle(operand, described);
    });
  } catch (const error&) {
    remove_with_outputs(*index_, node);
    throw;
  }
  if (onnx::FunctionProto* function = scope.root->function) {
    set_opset(*function, spec.domain, scope.opset(spec.domain));
  }
  types_are_stale_ = true;
  return node_ref(&node);
}

void editor::remove_node(node_ref node) {
  detail::graph_node& subject = own(node);
  for (const detail::graph_value* output : subject.outputs) {
    if (output != nullptr) require_unused(*output, "remove " + describe(subject));
  }
  remove_with_outputs(*index_, subject);
}

void editor::bypass_node(node_ref node, std::optional<std::size_t> input_slot) {
  detail::graph_node& subject = own(node);
  for (std::size_t slot = 1; slot < subject.outputs.size(); ++slot) {
    if (node.output(slot)) require_unused(*subject.outputs[slot], "remove " + describe(subject));
  }
  if (node.output() && subject.outputs[0]->is_used()) {
    const std::vector<value_ref> inputs = node.inputs();
    const auto data = std::find_if(inputs.begin(), inputs.end(),
                                   [](value_ref input) { return input && !input.is_stored(); });
    const value_ref source =
        input_slot || data == inputs.end() ? node.input(input_slot.value_or(0)) : *data;
    if (!source) require_unused(*subject.outputs[0], "remove " + describe(subject));
    replace_uses(node.output(), source);
  }
  remove_with_outputs(*index_, subject);
}

void editor::require_readable(const detail::graph_value& value, detail::graph_node& reader) {
  require_visible(value, *reader.scope, describe(reader));
  if (!levels_->admit(value, &reader)) refuse_cycle(value, describe(reader));
}

void editor::set_input(node_ref node, std::size_t slot, value_ref value) {
  detail::graph_node& reader = own(node);
  if (slot > reader.inputs.size() + detail::limits::rank) {
    detail::refuse_edit(detail::text(describe(reader), " has no input ", slot),
                        "Slots are counted from 0.");
  }
  detail::graph_value* const source = value != value_ref() ? &own(value) : nullptr;
  if (source != nullptr) require_readable(*source, reader);
  detail::graph_index::set_input(reader, slot, source);
  types_are_stale_ = true;
}

void editor::replace_uses(value_ref from, value_ref to) {
  using namespace detail;
  graph_value& old = own(from);
  graph_value& next = own(to);
  if (from == to) return;
  std::vector<use> moved;
  for (const use& reader : old.uses) {
    const bool makes_next =
        next.producer != nullptr && ancestor_in(*next.scope, reader.node) == next.producer;
    if (makes_next) continue;
    require_readable(next, *reader.node);
    moved.push_back(reader);
  }
  if (old.is_output()) {
    const std::string output = "output " + quote(old.name);
    const auto is_own = [&old](const graph_scope* scope) { return scope == old.scope; };
    if (old.is_input || !std::all_of(old.output_of.begin(), old.output_of.end(), is_own)) {
      refuse_edit(text("cannot replace ", output, ", which its graph only passes on"),
                  "Use set_input on the nodes that read it.");
    }
    require_visible(next, *old.scope, output);
    if (!levels_->admit(next, old.scope->owner)) refuse_cycle(next, output);
  }
  for (const use& reader : moved) graph_index::set_input(*reader.node, reader.slot, &next);
  if (old.is_output()) pass_output(old, next);
  types_are_stale_ = true;
}

/// Gives `to` the name of an output, and its place.
void editor::pass_output(detail::graph_value& from, detail::graph_value& to) {
  using namespace detail;
  graph_scope& scope = *from.scope;
  const std::string name = from.name;
  graph_value* heir = &to;
  if (to.scope != &scope || to.producer == nullptr || to.is_output() ||
      is_named_below(*index_, scope, name)) {
    heir = builder(*index_, scope, name).emit("Identity", {&to});
    levels_->add(*heir->producer);
  }
  std::replace(scope.outputs.begin(), scope.outputs.end(), &from, heir);
  std::swap(from.output_of, heir->output_of);
  index_->rename(from, index_->fresh_name(name));
  index_->rename(*heir, name);
}

void editor::require_editable_attribute(const detail::graph_node& node, const std::string& name) {
  const onnx::AttributeProto* const old = detail::find_attribute(*node.proto, name);
  if (old != nullptr && detail::holds_graph(*old)) {
    detail::refuse_edit(detail::text("cannot change the subgraphs of ", describe(node)),
                        "Edit them through `subgraphs()`, or add a new node.");
  }
  types_are_stale_ = true;
}

void editor::set_attribute(node_ref node, onnx::AttributeProto attribute) {
  detail::graph_node& subject = own(node);
  if (detail::holds_graph(attribute)) {
    detail::refuse_edit(detail::text("cannot give ", describe(subject), " a subgraph"),
                        "Add a new node that has it.");
  }
  require_editable_attribute(subject, attribute.name());
  onnx::NodeProto holder;
  *holder.add_attribute() = std::move(attribute);
  detail::for_each_tensor(holder, [this](auto& tensor, detail::tensor_site) { take_in(tensor); });
  detail::set_attribute(*subject.proto, std::move(*holder.mutable_attribute(0)));
}

void editor::remove_attribute(node_ref node, const std::string& name) {
  detail::graph_node& subject = own(node);
  require_editable_attribute(subject, name);
  detail::erase_where(*subject.proto->mutable_attribute(),
                      [&name](const auto& attribute) { return attribute.name() == name; });
}

} // namespace fewbits::rewriter
