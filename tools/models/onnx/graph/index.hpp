// The one index of producers and consumers, and the edits that keep it in step with the skeleton.
//
// These edits check nothing, and none walks the whole graph. Removed protos stay in the skeleton,
// and new nodes wait at the end of their graph, until `commit`.
#pragma once

#include "../io/model.hpp"
#include "names.hpp"
#include "order.hpp"
#include "parts.hpp"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

class graph_index {
public:
  /// Indexes any model, however broken. A name that nothing defines gets a value that is not
  /// `is_defined`, and a second definition gets one that is listed in `redefined`. An initializer
  /// that is there twice is listed in `repeated`, and the last counts, as in ONNX Runtime.
  explicit graph_index(model& source) : model_(source) {
    onnx::ModelProto& proto = source.skeleton;
    graph_scope& main = add_root(proto);
    main.graph = proto.mutable_graph();
    if (proto.opset_import().empty()) main.opsets[""] = 1; // before IR 3, there was no other
    for (auto& function : *proto.mutable_functions()) {
      graph_scope& scope = add_root(function);
      scope.function = &function;
      scope.opsets.insert(main.opsets.begin(), main.opsets.end());
      functions_[{function.domain(), function.name(), function.overload()}] = &scope;
    }
    // Building a scope adds its subgraphs to `scopes_`, and builds them too.
    for (std::size_t root = 0, roots = scopes_.size(); root < roots; ++root) build(scopes_[root]);
    for (auto& training : *proto.mutable_training_info()) {
      if (!training.has_algorithm()) continue;
      for_each_node(*training.mutable_algorithm(), [this](const onnx::NodeProto& node) {
        for (const std::string& name : node.output()) names_.add(name);
      });
    }
  }
  graph_index(const graph_index&) = delete;
  graph_index& operator=(const graph_index&) = delete;
  graph_index(graph_index&&) = delete;
  graph_index& operator=(graph_index&&) = delete;
  ~graph_index() = default;

  [[nodiscard]] model& source() const { return model_; }
  [[nodiscard]] onnx::ModelProto& skeleton() const { return model_.skeleton; }
  [[nodiscard]] graph_scope& main() { return scopes_.front(); }
  [[nodiscard]] const std::vector<graph_value*>& redefined() const { return redefined_; }
  [[nodiscard]] const std::vector<graph_value*>& repeated() const { return repeated_; }

  /// Snapshots of what is not removed, which stay good while the index is edited.
  [[nodiscard]] std::vector<graph_scope*> scopes() { return present(scopes_); }
  [[nodiscard]] std::vector<graph_node*> nodes() { return present(nodes_); }
  [[nodiscard]] std::vector<graph_value*> values() { return present(values_); }

  /// One more than the highest `id`.
  [[nodiscard]] std::size_t node_count() const { return nodes_.size(); }
  [[nodiscard]] std::size_t value_count() const { return values_.size(); }
  [[nodiscard]] graph_node& node_at(std::size_t id) { return nodes_[id]; }

  /// The model's own function that a node calls, or null.
  [[nodiscard]] graph_scope* function_for(const onnx::NodeProto& call) const {
    const auto found = functions_.find({call.domain(), call.op_type(), call.overload()});
    return found != functions_.end() ? found->second : nullptr;
  }

  [[nodiscard]] bool is_name_taken(const std::string& name) const { return names_.has(name); }

  /// `stem`, or `stem` with a number, such that no node or value of the model has had the name.
  std::string fresh_name(const std::string& stem) { return names_.fresh(stem); }

  /// A value that nothing defines yet.
  graph_value& add_value(graph_scope& scope, const std::string& name) {
    graph_value& value = values_.emplace_back(graph_value{name, values_.size(), &scope});
    names_.add(name);
    if (!scope.values.emplace(value.name, &value).second) redefined_.push_back(&value);
    return value;
  }

  /// Adds nodes, in any order, that refer to values by name.
  std::vector<graph_node*> add_nodes(graph_scope& scope, std::vector<onnx::NodeProto> protos) {
    std::vector<graph_node*> added;
    added.reserve(protos.size());
    for (onnx::NodeProto& proto : protos) {
      added.push_back(&define(scope, *scope.node_protos().Add() = std::move(proto)));
    }
    for (graph_node* node : added) connect(*node);
    return added;
  }

  /// Makes a node read `value` at a slot, or nothing if it is null.
  static void set_input(graph_node& node, std::size_t slot, graph_value* value) {
    while (node.inputs.size() <= slot) {
      node.inputs.push_back(nullptr);
      node.use_numbers.push_back(0);
      node.proto->add_input();
    }
    unlink(node, slot);
    if (value != nullptr) link(node, slot, *value);
    node.proto->set_input(static_cast<int>(slot), value != nullptr ? value->name : "");
  }

  static void set_inputs(graph_node& node, const std::vector<graph_value*>& values) {
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) unlink(node, slot);
    node.inputs.clear();
    node.use_numbers.clear();
    node.proto->clear_input();
    for (graph_value* value : values) set_input(node, node.inputs.size(), value);
  }

  /// Makes a node produce `value` at a slot. What it produced there is left undefined.
  static void set_output(graph_node& node, std::size_t slot, graph_value* value) {
    while (node.outputs.size() <= slot) {
      node.outputs.push_back(nullptr);
      node.proto->add_output();
    }
    if (node.outputs[slot] != nullptr) node.outputs[slot]->producer = nullptr;
    node.outputs[slot] = value;
    node.proto->set_output(static_cast<int>(slot), value != nullptr ? value->name : "");
    if (value == nullptr) return;
    value->producer = &node;
    value->producer_slot = slot;
  }

  /// Makes every node that reads `from` read `to` instead.
  static void redirect_uses(graph_value& from, graph_value& to) {
    while (&from != &to && !from.uses.empty()) {
      const use last = from.uses.back();
      set_input(*last.node, last.slot, &to);
    }
  }

  /// Removes a node and its subgraphs. Its outputs are left undefined.
  void remove(graph_node& node) {
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) unlink(node, slot);
    for (graph_value* output : node.outputs) {
      if (output != nullptr) output->producer = nullptr;
    }
    std::fill(node.outputs.begin(), node.outputs.end(), nullptr);
    for (graph_scope* body : node.bodies) remove(*body);
    node.removed = true;
    dropped_.insert(node.proto);
  }

  /// Removes a subgraph along with its owner, or a function that nothing calls.
  void remove(graph_scope& scope) {
    for (graph_node* node : scope.nodes) {
      if (!node->removed) remove(*node);
    }
    for (graph_value* output : scope.outputs) forget_output(scope, *output);
    for (const auto& entry : scope.values) entry.second->removed = true;
    scope.removed = true;
    if (scope.function == nullptr) return;
    functions_.erase(
        {scope.function->domain(), scope.function->name(), scope.function->overload()});
    dropped_.insert(scope.function);
  }

  /// Removes a value that nothing produces or uses.
  void remove(graph_value& value) {
    remove_initializer(value);
    remove_input(value);
    remove_annotation(value);
    value.scope->values.erase(value.name);
    value.removed = true;
  }

  void set_initializer(graph_value& value, onnx::TensorProto tensor) {
    if (value.initializer == nullptr) {
      remove_initializer(value);
      value.initializer = value.scope->graph->add_initializer();
    }
    *value.initializer = std::move(tensor);
    value.initializer->set_name(value.name);
  }

  void remove_initializer(graph_value& value) {
    drop(value.initializer);
    drop(value.sparse_initializer);
  }

  /// Adds a value to the inputs of its graph.
  static void add_input(graph_value& value, const onnx::TypeProto& type) {
    value.is_input = true;
    value.input_info = value.scope->graph->add_input();
    value.input_info->set_name(value.name);
    *value.input_info->mutable_type() = type;
    value.scope->inputs.push_back(&value);
  }

  /// Takes a value off the inputs of its graph. `scope.inputs` has it until `commit`.
  void remove_input(graph_value& value) {
    drop(value.input_info);
    value.is_input = false;
  }

  void remove_annotation(graph_value& value) { drop(value.annotation); }

  /// Notes that a scope returns a value once less.
  static void forget_output(graph_scope& scope, graph_value& value) {
    value.output_of.erase(std::find(value.output_of.begin(), value.output_of.end(), &scope));
  }

  /// Renames a value everywhere. The name must mean nothing else where the value is visible.
  void rename(graph_value& value, const std::string& name) {
    const std::string old = value.name;
    value.scope->values.erase(old);
    value.name = name;
    value.scope->values.emplace(value.name, &value);
    names_.add(name);
    write_new_name(value, old);
  }

  /// Brings the skeleton up to date: drops what was removed, and sorts every graph.
  void commit() {
    const auto is_dropped = [this](const auto& proto) { return dropped_.count(&proto) != 0; };
    for (graph_scope* scope : scopes()) {
      erase_where(scope->node_protos(), is_dropped);
      erase_where(scope->annotations(), is_dropped);
      scope->nodes = sorted_nodes(*scope).nodes;
      // The same protos, in the new order.
      std::transform(scope->nodes.begin(), scope->nodes.end(), scope->node_protos().pointer_begin(),
                     [](const graph_node* node) { return node->proto; });
      if (scope->graph == nullptr) continue;
      erase_where(*scope->graph->mutable_initializer(), is_dropped);
      erase_where(*scope->graph->mutable_sparse_initializer(), is_dropped);
      erase_where(*scope->graph->mutable_input(), is_dropped);
      scope->inputs.clear();
      for (const auto& input : scope->graph->input()) {
        scope->inputs.push_back(scope->find(input.name()));
      }
    }
    erase_where(*skeleton().mutable_functions(), is_dropped);
    dropped_.clear();
  }

private:
  template <class Part>
  static std::vector<Part*> present(std::deque<Part>& parts) {
    std::vector<Part*> found;
    for (Part& part : parts) {
      if (!part.removed) found.push_back(&part);
    }
    return found;
  }

  template <class Proto>
  void drop(Proto*& proto) {
    if (proto != nullptr) dropped_.insert(std::exchange(proto, nullptr));
  }

  template <class Owner>
  graph_scope& add_root(const Owner& owner) {
    graph_scope& scope = scopes_.emplace_back();
    scope.root = &scope;
    scope.index = this;
    for (const auto& opset : owner.opset_import()) {
      scope.opsets[std::string(plain_domain(opset.domain()))] = version_in(opset);
    }
    return scope;
  }

  /// Defines all of a scope's values before it connects any node, so nodes may be in any order.
  void build(graph_scope& scope) {
    const auto nodes = static_cast<std::size_t>(scope.node_protos().size());
    scope.values.reserve(nodes + nodes / 2);
    if (scope.is_main()) names_.reserve(3 * nodes);
    if (scope.graph != nullptr) {
      define_inputs_and_initializers(scope);
    } else {
      for (const std::string& name : scope.function->input()) {
        scope.inputs.emplace_back(&add_value(scope, name))->is_input = true;
      }
    }
    for (auto& proto : scope.node_protos()) define(scope, proto);
    for (graph_node* node : scope.nodes) connect(*node);

    const auto add_output = [&](const std::string& name) {
      scope.outputs.emplace_back(&resolve(scope, name))->output_of.push_back(&scope);
    };
    if (scope.graph != nullptr) {
      for (const auto& output : scope.graph->output()) add_output(output.name());
    } else {
      for (const std::string& name : scope.function->output()) add_output(name);
    }
    for (auto& annotation : scope.annotations()) {
      names_.add(annotation.name());
      const auto found = scope.values.find(annotation.name());
      if (found == scope.values.end()) continue;
      drop(found->second->annotation); // a repeated entry would not follow the value's edits
      found->second->annotation = &annotation;
    }
  }

  void define_inputs_and_initializers(graph_scope& scope) {
    for (auto& info : *scope.graph->mutable_input()) {
      graph_value& value = *scope.inputs.emplace_back(&add_value(scope, info.name()));
      value.is_input = true;
      value.input_info = &info;
    }
    const auto value_for = [&](const std::string& name) -> graph_value& {
      const auto found = scope.values.find(name);
      const bool is_default = found != scope.values.end() && !found->second->has_initializer();
      return is_default ? *found->second : add_value(scope, name);
    };
    for (auto& tensor : *scope.graph->mutable_initializer()) {
      const auto found = scope.values.find(tensor.name());
      if (found != scope.values.end() && found->second->initializer != nullptr) {
        drop(repeated_.emplace_back(found->second)->initializer);
      }
      value_for(tensor.name()).initializer = &tensor;
    }
    for (auto& sparse : *scope.graph->mutable_sparse_initializer()) {
      value_for(sparse.values().name()).sparse_initializer = &sparse;
    }
  }

  graph_node& define(graph_scope& scope, onnx::NodeProto& proto) {
    graph_node& node = nodes_.emplace_back(graph_node{&proto, nodes_.size(), &scope});
    scope.nodes.push_back(&node);
    names_.add(proto.name());
    for (const std::string& name : proto.output()) {
      graph_value* value = nullptr;
      if (!name.empty()) {
        const auto found = scope.values.find(name);
        const bool is_waiting = found != scope.values.end() && !found->second->is_defined();
        value = is_waiting ? found->second : &add_value(scope, name);
        value->producer = &node;
        value->producer_slot = node.outputs.size();
      }
      node.outputs.push_back(value);
    }
    node.callee = function_for(proto);
    return node;
  }

  void connect(graph_node& node) {
    node.inputs.resize(static_cast<std::size_t>(node.proto->input_size()));
    node.use_numbers.resize(node.inputs.size());
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const std::string& name = node.proto->input(static_cast<int>(slot));
      if (!name.empty()) link(node, slot, resolve(*node.scope, name));
    }
    for_each_body(*node.proto, [&](onnx::GraphProto& graph) {
      node.bodies.push_back(
          &scopes_.emplace_back(graph_scope{&graph, nullptr, &node, node.scope->root, this}));
      build(*node.bodies.back());
    });
  }

  graph_value& resolve(graph_scope& scope, const std::string& name) {
    graph_value* found = scope.find(name);
    return found != nullptr ? *found : add_value(scope, name);
  }

  static void link(graph_node& node, std::size_t slot, graph_value& value) {
    node.inputs[slot] = &value;
    node.use_numbers[slot] = value.uses.size();
    value.uses.push_back({&node, slot});
  }

  /// Takes constant time: the value's last use moves into the place of this one.
  static void unlink(graph_node& node, std::size_t slot) {
    graph_value* value = std::exchange(node.inputs[slot], nullptr);
    if (value == nullptr) return;
    const std::size_t hole = node.use_numbers[slot];
    const use moved = value->uses.back();
    value->uses[hole] = moved;
    moved.node->use_numbers[moved.slot] = hole;
    value->uses.pop_back();
  }

  model& model_;
  std::deque<graph_scope> scopes_;
  std::deque<graph_node> nodes_;
  std::deque<graph_value> values_;
  std::map<std::tuple<std::string, std::string, std::string>, graph_scope*> functions_;
  std::vector<graph_value*> redefined_, repeated_;
  name_pool names_;
  std::unordered_set<const void*> dropped_; // the protos that `commit` will erase
};

} // namespace fewbits::rewriter::detail
