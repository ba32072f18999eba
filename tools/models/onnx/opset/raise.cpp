// Raises the opset of the default domain without changing any result.
//
// onnx's version converter is not used: it changes the values of some models, drops functions and
// metadata, and takes time quadratic in the graph.
#include "raise.hpp"
#include "../graph/functions.hpp"
#include "changes.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

static bool applies(const operator_change& change, const graph_node& node, int from, int to) {
  return from < change.opset && change.opset <= to && !node.removed &&
         node.is_among(change.operators);
}

bool must_inline_to_raise(graph_index& index, int target) {
  for (const graph_node* node : index.nodes()) {
    if (node->scope->root->function == nullptr) continue;
    const auto& attributes = node->proto->attribute();
    const bool has_reference = std::any_of(attributes.begin(), attributes.end(), [](auto& given) {
      return !given.ref_attr_name().empty();
    });
    for (const operator_change& change : operator_changes()) {
      if (applies(change, *node, node->scope->opset(), target) &&
          (has_reference || change.needs_types)) {
        return true;
      }
    }
  }
  return false;
}

/// Rewrites the nodes whose operators changed, one opset at a time, so that what a rewrite adds
/// is raised in its turn. Needs the types.
static void rewrite_changed_nodes(graph_index& index, int target) {
  const auto& changes = operator_changes();
  for (auto first = changes.begin(), last = first; first != changes.end(); first = last) {
    const int opset = first->opset;
    last = std::find_if(first, changes.end(), [opset](auto& next) { return next.opset != opset; });
    const auto scopes = index.scopes();
    const auto is_older = [opset](const graph_scope* scope) { return scope->opset() < opset; };
    if (opset > target || std::none_of(scopes.begin(), scopes.end(), is_older)) continue;

    // Inner nodes come first, since rewriting a Scan copies its body.
    const std::vector<graph_node*> nodes = index.nodes();
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      for (auto change = first; change != last; ++change) {
        if (!applies(*change, **node, (*node)->scope->opset(), target)) continue;
        opset_step step(index, **node, target);
        change->rewrite(step);
      }
    }
  }
}

void raise_opset(graph_index& index, int target) {
  if (index.main().opset() >= target) return;
  if (!index.skeleton().training_info().empty()) {
    fail("opset", text("cannot upgrade a model with training graphs to opset ", target),
         "Export the model for inference, or choose float16, which needs no newer opset.");
  }
  raise_ir_version(index, ir_version_for(target));
  rewrite_changed_nodes(index, target);
  for (graph_scope* scope : index.scopes()) {
    if (scope->root != scope || scope->opset() >= target) continue;
    scope->opsets[""] = target;
    if (scope->function != nullptr) set_opset(*scope->function, "", target);
  }
  set_opset(index.skeleton(), "", target);
}

} // namespace fewbits::rewriter::detail
