// A graph as a set of choices between 16 bits and float32, and the values that join them.
//
// A site is one such choice. Most nodes are one site. An If, a Loop or a Scan has a site for each
// value that crosses its border, since that has one type on both sides. A value is made at one
// site and read at others, and needs a Cast wherever the two differ.
#pragma once

#include "../graph/keep.hpp"
#include "operands.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// The site of all that has no choice, and is float32.
constexpr std::size_t wide_site = 0;
/// In place of a site: a reader that takes either type, or a constant that can be stored in either.
constexpr std::size_t no_site = std::numeric_limits<std::size_t>::max();

/// One use of a float32 value: as the input of a node, or as the output of a graph.
struct reading {
  graph_value* value;
  std::size_t site;
  graph_node* node;   // null for an output
  graph_scope* scope; // where it is read
  std::size_t slot;
};

struct site {
  graph_node* node = nullptr; // null for the model's inputs and outputs
  std::vector<std::size_t> readings{};
  value_list results{};
};

class wiring {
public:
  /// Without `options.compute`, the model's inputs and outputs are the only choices.
  wiring(graph_index& index, const convert_options& options)
      : index_(index), options_(options), target_(onnx_type(options.to.element)), sites_(1),
        sources_(index.value_count(), wide_site), readers_(index.value_count()) {
    for (graph_value* value : index.values()) {
      if (options.compute && stored_tensor(*value) && !is_overridable(index, *value)) {
        sources_[value->id] = no_site;
      }
    }
    for (graph_node* node : index.nodes()) {
      if (!node->scope->root->is_main()) continue;
      if (node->bodies.empty()) {
        wire_operator(*node);
      } else {
        wire_border(*node);
      }
    }
    wire_interface(index.main());
  }

  [[nodiscard]] const std::vector<site>& sites() const { return sites_; }
  [[nodiscard]] const std::vector<reading>& readings() const { return readings_; }
  [[nodiscard]] std::size_t value_count() const { return sources_.size(); }
  [[nodiscard]] std::size_t source_of(const graph_value& value) const { return sources_[value.id]; }

  /// Whether a node takes rows from a stored table, as an embedding does.
  [[nodiscard]] bool is_lookup(const graph_node& node) const {
    return node.is(op::Gather) && node.input(0)->rank() >= 2 &&
           source_of(*node.input(0)) == no_site;
  }

  /// Positions in `readings`.
  [[nodiscard]] const std::vector<std::size_t>& readers_of(const graph_value& value) const {
    return readers_[value.id];
  }

  /// Calls `visit(value, other)` for each value that a site reads or makes, with each site at the
  /// far end of it.
  template <class Visit>
  void for_each_neighbour(std::size_t id, const Visit& visit) const {
    const auto reach = [&](const graph_value& value, std::size_t other) {
      if (other != no_site && other != id) visit(value, other);
    };
    for (const std::size_t at : sites_[id].readings) {
      reach(*readings_[at].value, source_of(*readings_[at].value));
    }
    for (const graph_value* result : sites_[id].results) {
      for (const std::size_t at : readers_of(*result)) reach(*result, readings_[at].site);
    }
  }

  /// The sites that can be reached from one by steps for which `joins(value, other)` holds. They
  /// are marked as `seen`, and those that are marked already are passed over.
  template <class Joins>
  std::vector<std::size_t> group_around(std::size_t first, std::vector<bool>& seen,
                                        const Joins& joins) const {
    std::vector<std::size_t> group{first};
    seen[first] = true;
    for (std::size_t next = 0; next < group.size(); ++next) {
      for_each_neighbour(group[next], [&](const graph_value& value, std::size_t other) {
        if (seen[other] || !joins(value, other)) return;
        seen[other] = true;
        group.push_back(other);
      });
    }
    return group;
  }

private:
  std::size_t add_site(graph_node* node) {
    sites_.push_back({node});
    return sites_.size() - 1;
  }

  void add(const reading& next) {
    if (!holds_float32(next.value)) return;
    readers_[next.value->id].push_back(readings_.size());
    if (next.site != no_site) sites_[next.site].readings.push_back(readings_.size());
    readings_.push_back(next);
  }

  void read(graph_node& node, std::size_t slot, std::size_t id) {
    add({node.input(slot), id, &node, node.scope, slot});
  }

  void give_out(graph_scope& scope, std::size_t slot, std::size_t id) {
    if (slot < scope.outputs.size()) add({scope.outputs[slot], id, nullptr, &scope, slot});
  }

  void make(graph_value* value, std::size_t id) {
    if (!holds_float32(value) || sources_[value->id] == no_site) return;
    sources_[value->id] = id;
    sites_[id].results.push_back(value);
  }

  void wire_operator(graph_node& node) {
    const operand_roles roles = options_.compute ? roles_of(node, target_) : operand_roles(node);
    const std::size_t id = roles.can_narrow() ? add_site(&node) : wide_site;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      std::size_t reader = roles.inputs[slot] == role::follows ? id : wide_site;
      // A Cast of a constant reads it in float32, so that the result is rounded only once.
      if (roles.inputs[slot] == role::either &&
          (node.has(trait::ignores_values) || source_of(*node.inputs[slot]) != no_site)) {
        reader = no_site;
      }
      read(node, slot, reader);
    }
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
      make(node.outputs[slot], roles.outputs[slot] == role::follows ? id : wide_site);
    }
  }

  [[nodiscard]] bool border_allows(const graph_node& node, const graph_value& value) const {
    const onnx::OpSchema* schema = schema_of(node);
    // The Scan of opset 8 has other inputs, and those of an unknown operator could be any.
    const bool is_plain =
        node.is(op::If, op::Loop) || (node.is(op::Scan) && node.scope->opset() > 8);
    return options_.compute && is_plain && schema != nullptr &&
           allows_narrowed(&schema->outputs().front(), value, target_);
  }

  void wire_border(graph_node& node) {
    const auto site_for = [&](const graph_value* value) {
      return holds_float32(value) && border_allows(node, *value) ? add_site(&node) : wide_site;
    };
    std::vector<std::size_t> entries;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      read(node, slot, entries.emplace_back(site_for(node.inputs[slot])));
    }
    const body_slots slots(node);
    std::vector<std::size_t> exits(slots.first_result, wide_site);
    for (std::size_t slot = 0; slot < std::max(node.outputs.size(), slots.states); ++slot) {
      exits.push_back(slot < slots.states ? entries[slots.first_state_input + slot]
                                          : site_for(node.output(slot)));
      make(node.output(slot), exits.back());
    }
    for (graph_scope* body : node.bodies) {
      for (std::size_t slot = 0; slot < body->inputs.size(); ++slot) {
        make(body->inputs[slot], slot < entries.size() ? entries[slot] : wide_site);
      }
      for (std::size_t slot = 0; slot < body->outputs.size(); ++slot) {
        give_out(*body, slot, slot < exits.size() ? exits[slot] : wide_site);
      }
    }
  }

  void wire_interface(graph_scope& main) {
    const glob_set chosen(options_.convert_io);
    const auto site_for = [&](const graph_value& value) {
      const bool is_chosen =
          holds_float32(&value) && !is_overridable(index_, value) && chosen.matches(value.name);
      return is_chosen ? add_site(nullptr) : wide_site;
    };
    for (graph_value* input : main.inputs) {
      if (input->is_input) make(input, input->has_initializer() ? wide_site : site_for(*input));
    }
    for (std::size_t slot = 0; slot < main.outputs.size(); ++slot) {
      give_out(main, slot, site_for(*main.outputs[slot]));
    }
  }

  graph_index& index_;
  const convert_options& options_;
  int target_;
  std::vector<site> sites_;
  std::vector<reading> readings_;
  std::vector<std::size_t> sources_;              // by value
  std::vector<std::vector<std::size_t>> readers_; // by value
};

} // namespace fewbits::rewriter::detail::compute
