// The editor: opening a model, tidying it, and giving it back.
#include "../graph/channels.hpp"
#include "../opset/raise.hpp"
#include "../opset/side_effects.hpp"
#include "batch.hpp"
#include "handles.hpp"
#include "nodes.hpp"
#include "values.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// Whether a Reshape's input has changed from `old_shape`, and its result has not changed to match.
static bool keeps_old_size(const graph_node& reshape, const onnx::TensorShapeProto& old_shape) {
  const auto& old = old_shape.dim();
  const auto& now = reshape.input(0)->type.tensor_type().shape().dim();
  const auto& result = reshape.output(0)->type.tensor_type().shape().dim();
  const auto stays = [](const auto& before, const auto& after) {
    return !is_fixed(before) || (is_fixed(after) && before.dim_value() == after.dim_value());
  };
  if (result.empty() || old.size() != now.size() ||
      std::equal(old.begin(), old.end(), now.begin(), stays)) {
    return false;
  }
  if (!stays(old[0], now[0]) && stays(old[0], result[0])) return true;
  const std::optional<integers> given = known_dims(*reshape.input(0));
  const std::optional<integers> made = known_dims(*reshape.output(0));
  return made && (!given || element_count(*given) != element_count(*made));
}

} // namespace detail

editor::editor(model source)
    : model_(std::move(source)), index_(std::make_unique<detail::graph_index>(model_)),
      levels_(std::make_unique<detail::node_levels>()) {
  using namespace detail;
  if (!model_.skeleton.training_info().empty()) {
    refuse_edit("cannot edit a model with training graphs", "Export the model for inference.");
  }
  const std::vector<finding> findings = graph_rules(*index_).structure();
  throw_errors(findings);
  std::copy_if(findings.begin(), findings.end(), std::back_inserter(lasting_warnings_),
               [](const finding& found) { return found.code == "repeated-initializer"; });
  // An annotation of nothing would come to describe a new value that is given its name.
  orphans_dropped_ = drop_orphaned_annotations(*index_);
  levels_->reset(*index_);
  update_types();
}

editor::~editor() = default;

graph_ref editor::graph() { return graph_ref(&index_->main()); }

void editor::sort() { index_->commit(); }

void editor::update_types() {
  if (types_are_stale_) detail::infer_shapes(*index_);
  types_are_stale_ = false;
}

void editor::infer_shapes() {
  update_types();
  renew_annotations(*index_, old_sizes_);
  shapes_were_changed_ = false;
}

prune_report editor::prune(bool unused_inputs) {
  prune_report report = detail::pruner(*index_, unused_inputs).run();
  update_types();
  report.annotations = std::exchange(orphans_dropped_, 0) + drop_contradictions(*index_);
  return report;
}

void editor::import_opset(const std::string& domain, int version) {
  using namespace detail;
  const int old = index_->main().opset(domain);
  if (version == old && version > 0) return;
  if (version < 1) refuse_edit(text("there is no opset ", version), "Versions start at 1.");
  for (const graph_node* node : index_->nodes()) {
    if (plain_domain(node->proto->domain()) != plain_domain(domain)) continue;
    if (schema_of(*node) == nullptr) continue;
    refuse_edit(text("opset ", version, " could change the meaning of ", describe(*node)),
                "raise_opset upgrades the default domain safely.");
  }
  set_opset(model_.skeleton, domain, version);
  for (graph_scope* scope : index_->scopes()) {
    if (scope->root == scope) scope->opsets[std::string(plain_domain(domain))] = version;
    if (scope->function != nullptr && opset_of(*scope->function, domain) != 0) {
      set_opset(*scope->function, domain, version);
    }
  }
}

void editor::raise_opset(int version) {
  using namespace detail;
  const int old = index_->main().opset();
  if (version < old || (version > old && version > newest_reviewed_opset)) {
    fail("opset", text("cannot go from opset ", old, " to ", version),
         text("An opset can only be upgraded, and the newest is ", newest_reviewed_opset, "."));
  }
  const auto raise = [version](graph_index& index) {
    infer_types(index);
    if (must_inline_to_raise(index, version)) inline_and_infer(index);
    detail::raise_opset(index, version);
  };
  // A rewrite may refuse half way, so a copy goes first.
  model trial = result();
  graph_index trial_index(trial);
  raise(trial_index);
  raise(*index_);
  append(lasting_warnings_, side_effects_of_raising(*index_, old));
  levels_->reset(*index_);
  types_are_stale_ = true;
}

void editor::warn_of_limits() {
  using namespace detail;
  for (const auto& output : model_.skeleton.graph().output()) {
    if (is_known(output.type()) &&
        (!output.type().has_tensor_type() || output.type().tensor_type().has_shape())) {
      continue;
    }
    warnings_.push_back(
        {severity::warning, "unknown-shape",
         text("the type or the rank of output ", quote(output.name()), " is unknown"),
         "ONNX Runtime does not mind, but onnx's checker does."});
  }
  if (!reshapes_) return;
  for (const auto& [node, old_shape] : *reshapes_) {
    if (node->removed || node->output(0) == nullptr || !keeps_old_size(*node, old_shape)) continue;
    warnings_.push_back({severity::warning, "fixed-reshape",
                         describe(*node) + " has the old size of a dimension built in",
                         "Other sizes will fail or go wrong there; export with dynamic axes."});
    return;
  }
}

model editor::result() {
  update_types();
  if (shapes_were_changed_) infer_shapes();
  drop_contradictions(*index_);
  index_->commit();
  if (index_->main().outputs.empty()) {
    detail::refuse_edit("the model would have no output", "Add one, or leave one.");
  }
  model copy = model_;
  warnings_ = detail::require_valid_result(copy);
  append(warnings_, lasting_warnings_);
  warn_of_limits();
  return copy;
}

} // namespace fewbits::rewriter
