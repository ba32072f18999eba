// Removes the Casts that do nothing, undo another or repeat another.
#pragma once

#include "../edit/prune.hpp"
#include "../graph/keep.hpp"
#include "types.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <tuple>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Whether a node casts float32 to float32, which is how `x.float()` looks in an export.
inline bool is_idle_cast(const graph_node& node) {
  return node.is(op::Cast) && holds_float32(node.input(0)) && holds_float32(node.output(0));
}

/// Removes a Cast whose result is the same as `same`. It becomes an Identity where its name is
/// needed, or where a subgraph means something else by the name of `same`.
inline void bypass(graph_index& index, graph_node& cast, graph_value& same) {
  graph_value& result = *cast.output(0);
  const auto sees_it = [&same](const use& reader) {
    return reader.node->scope->find(same.name) == &same;
  };
  if (!result.is_output() && std::all_of(result.uses.begin(), result.uses.end(), sees_it)) {
    graph_index::redirect_uses(result, same);
    remove_with_outputs(index, cast);
  } else if (sees_it({&cast, 0})) {
    cast.proto->set_op_type("Identity");
    cast.proto->clear_attribute();
    graph_index::set_inputs(cast, {&same});
  }
}

/// The Casts that may be touched, each after those that it reads from. The user's wish to keep a
/// node is not about those from `first_new_node` on.
inline std::vector<graph_node*> free_casts(graph_index& index, const keep_rules& keep,
                                           std::size_t first_new_node) {
  std::vector<graph_node*> casts;
  for (const graph_scope* scope : index.scopes()) {
    for (graph_node* node : sorted_nodes(*scope).nodes) {
      if (node->is(op::Cast) && node->output(0) != nullptr &&
          (node->id >= first_new_node || !keep.keeps_work_of(*node))) {
        casts.push_back(node);
      }
    }
  }
  return casts;
}

/// Turns each CastLike from or to float32 into a Cast, so that its type no longer depends on that
/// of another value.
inline void spell_out_casts(graph_index& index, const keep_rules& keep) {
  for (graph_node* node : index.nodes()) {
    if (!node->is(op::CastLike) || node->output(0) == nullptr || keep.keeps_work_of(*node)) {
      continue;
    }
    const int type = node->output(0)->element_type();
    if (!is_known_type(type) || (type != float32 && !holds_float32(node->input(0)))) continue;
    node->proto->set_op_type("Cast");
    set_attribute(*node->proto, attribute("to", type));
    graph_index::set_inputs(*node, {node->input(0)});
    if (is_idle_cast(*node)) bypass(index, *node, *node->input(0));
  }
}

inline void remove_idle_casts(graph_index& index, const keep_rules& keep) {
  for (graph_node* cast : free_casts(index, keep, index.node_count())) {
    if (is_idle_cast(*cast)) bypass(index, *cast, *cast->input(0));
  }
}

/// Leaves one Cast for each value and type, among those between floats.
inline void tidy_casts(graph_index& index, const keep_rules& keep, std::size_t first_new_node) {
  std::map<std::tuple<const graph_scope*, const graph_value*, int>, graph_value*> made;
  const std::vector<graph_node*> casts = free_casts(index, keep, first_new_node);
  for (graph_node* cast : casts) {
    graph_value* source = cast->input(0);
    const int type = cast->output(0)->element_type();
    if (!is_wide_float(type) || !is_wide_float(source->element_type())) continue;
    // Widening to float32 is exact, so narrowing again can start from what there was before.
    const graph_node* const before = source->producer;
    if (before != nullptr && before->is(op::Cast) && holds_float32(source) &&
        is_16_bit_float(type) && is_16_bit_float(before->input(0)->element_type()) &&
        cast->scope->find(before->input(0)->name) == before->input(0)) {
      source = before->input(0);
      graph_index::set_input(*cast, 0, source);
    }
    graph_value* same = source->element_type() == type ? source : nullptr;
    if (same == nullptr) {
      same = made.try_emplace({cast->scope, source, type}, cast->output(0)).first->second;
    }
    if (same != cast->output(0)) bypass(index, *cast, *same);
  }
  for (auto cast = casts.rbegin(); cast != casts.rend(); ++cast) {
    if (!(*cast)->removed && !(*cast)->output(0)->is_used()) remove_with_outputs(index, **cast);
  }
}

} // namespace fewbits::rewriter::detail::compute
