// Defines what <fewbits/onnx/handles.hpp> declares.
#pragma once

#include "guards.hpp"

#include <fewbits/onnx/handles.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

template <class Part>
handle<Part>::operator bool() const {
  return part_ != nullptr && !part_->removed;
}

template <class Part>
Part& handle<Part>::part() const {
  if (*this) return *part_;
  fail("edit", part_ == nullptr ? "a handle is empty" : "a handle is to something that was removed",
       "Test the handle before you use it.");
}

template class handle<graph_node>;
template class handle<graph_scope>;
template class handle<graph_value>;

template <class Handle, class Part>
std::vector<Handle> handles_to(const std::vector<Part*>& parts) {
  return std::vector<Handle>(parts.begin(), parts.end());
}

/// Handles to what is still there, each once.
template <class Handle, class Part>
std::vector<Handle> distinct_handles_to(const std::vector<Part*>& parts) {
  std::unordered_set<const Part*> seen;
  std::vector<Handle> handles;
  for (Part* part : parts) {
    if (part != nullptr && !part->removed && seen.insert(part).second) handles.emplace_back(part);
  }
  return handles;
}

} // namespace detail

const std::string& value_ref::name() const { return part().name; }

bool value_ref::is_input() const { return part().is_input; }

bool value_ref::is_output() const { return part().is_output(); }

bool value_ref::is_stored() const { return part().is_stored(); }

const onnx::TypeProto& value_ref::type() const { return part().type; }

const onnx::NodeProto& node_ref::proto() const { return *part().proto; }

const std::string& node_ref::name() const { return proto().name(); }

const std::string& node_ref::op_type() const { return proto().op_type(); }

value_ref node_ref::input(std::size_t slot) const { return value_ref(part().input(slot)); }

value_ref node_ref::output(std::size_t slot) const { return value_ref(part().output(slot)); }

std::vector<value_ref> node_ref::inputs() const {
  return detail::handles_to<value_ref>(part().inputs);
}

std::vector<value_ref> node_ref::outputs() const {
  return detail::handles_to<value_ref>(part().outputs);
}

std::vector<node_ref> node_ref::predecessors() const {
  std::vector<detail::graph_node*> producers;
  detail::for_each_operand(part(), [&](const detail::graph_value& operand) {
    if (operand.scope == part().scope) producers.push_back(operand.producer);
  });
  return detail::distinct_handles_to<node_ref>(producers);
}

std::vector<node_ref> node_ref::successors() const {
  return detail::distinct_handles_to<node_ref>(detail::readers_of(part()));
}

node_ref graph_ref::owner() const { return node_ref(part().owner); }

std::vector<node_ref> graph_ref::nodes() const {
  return detail::distinct_handles_to<node_ref>(part().nodes);
}

std::vector<value_ref> graph_ref::inputs() const {
  std::vector<value_ref> present;
  for (detail::graph_value* input : part().inputs) {
    if (input->is_input) present.emplace_back(input);
  }
  return present;
}

std::vector<value_ref> graph_ref::outputs() const {
  return detail::handles_to<value_ref>(part().outputs);
}

value_ref graph_ref::find_value(std::string_view name) const {
  return value_ref(part().find(name));
}

graph_ref value_ref::graph() const { return graph_ref(part().scope); }
node_ref value_ref::producer() const { return node_ref(part().producer); }

std::vector<node_ref> value_ref::consumers() const {
  std::vector<detail::graph_node*> readers;
  readers.reserve(part().uses.size());
  for (const detail::use& reader : part().uses) readers.push_back(reader.node);
  return detail::distinct_handles_to<node_ref>(readers);
}

graph_ref node_ref::graph() const { return graph_ref(part().scope); }

std::vector<graph_ref> node_ref::subgraphs() const {
  return detail::handles_to<graph_ref>(part().bodies);
}

bool node_ref::has_attribute(std::string_view name) const {
  return detail::find_attribute(proto(), name) != nullptr;
}

const onnx::AttributeProto& node_ref::attribute(std::string_view name,
                                                onnx::AttributeProto::AttributeType type) const {
  using namespace detail;
  const onnx::AttributeProto& found = *find_attribute(proto(), name);
  if (found.type() == type && found.ref_attr_name().empty()) return found;
  fail("edit",
       text("attribute ", quote(name), " of ", describe(part()), " is not a plain ",
            onnx::AttributeProto::AttributeType_Name(type)),
       "Ask for its own type.");
}

} // namespace fewbits::rewriter
