// The compute pass: moves a model's operators, or only its inputs and outputs, to 16 bits, or
// back to float32.
//
// Start at `convert_operators`, and then read `study`.
#pragma once

#include "fusion.hpp"
#include "planner.hpp"
#include "rewrite.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// Reports the inputs and outputs that a plan converts. Warns of those that it cannot convert, and
/// of those for which `doubt_about(value)` gives a reason against 16 bits.
template <class Doubt>
void report_interface(const wiring& wires, const plan& chosen, const convert_options& options,
                      const Doubt& doubt_about, convert_report& report) {
  std::unordered_set<const graph_value*> seen;
  for (std::size_t id = wide_site + 1; id < wires.sites().size(); ++id) {
    const site& place = wires.sites()[id];
    if (place.node != nullptr) continue;
    const graph_value& value = place.results.empty()
                                   ? *wires.readings()[place.readings.front()].value
                                   : *place.results.front();
    if (!seen.insert(&value).second) continue;
    if (!chosen.is_narrow(id)) {
      report.warnings.push_back(
          {severity::warning, "interface",
           text(quote(value.name), " stays float32: it cannot be cast, and a node needs float32"),
           text("With ", control::compute, ", the report gives that node's reason.")});
      continue;
    }
    report.converted_io.push_back(value.name);
    if (const std::optional<std::string> doubt = doubt_about(value)) {
      report.warnings.push_back(
          {severity::warning, "interface",
           text(quote(value.name), " is now ", name_of(options.to), ", though ", *doubt),
           text("Give ", control::convert_io, " a glob that leaves it out.")});
    }
  }
}

/// The number of Casts between float32 and `to` among the nodes from `first` on.
inline std::uint64_t count_casts(graph_index& index, std::size_t first, dtype to) {
  const auto nodes = index.nodes();
  return static_cast<std::uint64_t>(std::count_if(nodes.begin(), nodes.end(), [&](auto* node) {
    return node->id >= first && node->is(op::Cast) &&
           (node->input(0)->element_type() == onnx_type(to) ||
            node->output(0)->element_type() == onnx_type(to));
  }));
}

/// Converts the inputs and outputs that the options name, with a Cast for each. Needs the types.
inline void convert_interface(graph_index& index, const convert_options& options,
                              convert_report& report) {
  const wiring wires(index, options);
  const std::size_t sites = wires.sites().size();
  const plan chosen(wires, std::vector<std::optional<reason>>(sites), std::vector<bool>(sites));
  const exactness needs(index);
  report_interface(
      wires, chosen, options,
      [&](const graph_value& value) { return doubt_for_exactness(needs, value); }, report);
  const std::size_t first_new_node = index.node_count();
  rewrite(index, wires, chosen, options.to.element).run();
  prevent_invalid_fusion(index, first_new_node);
  report.casts = count_casts(index, first_new_node, options.to.element);
}

/// Reports the first type and size of each weight that was widened from the other 16-bit type.
inline void report_origins(const convert_report& widened, std::vector<weight>& weights) {
  std::unordered_map<std::string_view, const weight_report*> originals;
  for (const weight_report& original : widened.weights) originals[original.name] = &original;
  for (weight& next : weights) {
    const auto found = originals.find(next.report.name);
    if (found == originals.end()) continue;
    next.report.from = found->second->from;
    next.report.bytes_before = found->second->bytes_before;
  }
}

/// Needs the types.
inline void convert_to_float32(graph_index& index, const convert_options& options, keep_rules& keep,
                               convert_report& report) {
  require_known_types(index);
  require_narrow_matches(options, {});
  const widening_result widened = widening(index, options, keep).run();
  keep.note_matches(index);
  report.weights = widened.report.weights;
  report.nodes = widened.report.nodes;
  report.converted_io = widened.report.converted_io;
  append(report.warnings, widened.report.warnings);

  // A weight that was stored narrow gets its own name back, once its Cast has gone.
  std::vector<std::pair<graph_value*, std::string>> names;
  for (const graph_node* node : index.nodes()) {
    graph_value* const source = node->input(0);
    if (is_idle_cast(*node) && source->is_stored() && !source->is_input && !source->is_output() &&
        source->uses.size() == 1 && source->scope == node->scope) {
      names.emplace_back(source, node->output(0)->name);
    }
  }
  const std::size_t first_new_node = widened.first_new_node.value_or(index.node_count());
  tidy_casts(index, keep, first_new_node);
  for (const auto& [value, name] : names) {
    if (value->scope->find(name) == nullptr) index.rename(*value, name);
  }
  prevent_invalid_fusion(index, first_new_node);
  report.casts = count_casts(index, first_new_node, options.to.element);
}

/// Needs the types. Returns every weight, with the reason if it was left.
inline std::vector<weight> convert_operators(graph_index& index, const convert_options& options,
                                             keep_rules& keep, convert_report& report) {
  // 1. Study the graph. A report names a new node as it is named now, so the options may too.
  const std::vector<std::string> possible_labels =
      options.keep.empty() ? std::vector<std::string>()
                           : labels_without_keep(index.source(), options);
  const planner studied(index, options, study(index, options, keep));
  keep.note_matches(index);
  for (const std::string& label : possible_labels) keep.note_node(label);

  // 2. Decide which nodes work in 16 bits, and so which weights are stored in them.
  const glob_set wanted(options.narrow);
  const glob_set held(options.keep_compute);
  const plan chosen = studied.make_plan(
      keep, [&wanted](const graph_node& node) { return wanted.matches(label_of(node)); },
      [&held](const graph_node& node) { return held.matches(label_of(node)); });
  std::vector<weight> weights = studied.weights_under(chosen, keep);
  const auto is_factor_of_ours = [&studied](const weight& next) {
    return !next.value->uses.empty() && studied.rescaled().added(*next.value->uses.front().node) &&
           next.value->uses.front().slot == 1;
  };
  weights.erase(std::remove_if(weights.begin(), weights.end(), is_factor_of_ours), weights.end());
  const std::vector<node_outcome> outcomes = studied.outcomes(chosen);
  require_narrow_matches(options, outcomes, possible_labels);
  for (const auto& [node, left] : outcomes) {
    report.nodes.push_back({label_of(*node), node->proto->op_type(), left});
  }
  report_interface(
      studied.wires(), chosen, options,
      [&](const graph_value& value) { return studied.doubt_about(value); }, report);

  // 3. Change the types, with a Cast wherever 16 bits meet float32.
  const std::size_t first_new_node = studied.widened().first_new_node.value_or(index.node_count());
  rewrite change(index, studied.wires(), chosen, options.to.element);
  for (weight& next : weights) change.place(next);
  std::move(change).run();

  // 4. Remove the Casts that undo or repeat another, hide what ONNX Runtime would fuse wrongly, and
  //    bring the declarations up to date.
  studied.rescaled().undo_needless(index);
  tidy_casts(index, keep, first_new_node);
  prevent_invalid_fusion(index, first_new_node);
  const chain_starts chains;
  for (std::size_t id = 0; id < studied.wires().sites().size(); ++id) {
    graph_node* const node = studied.wires().sites()[id].node;
    if (node != nullptr && chosen.is_narrow(id)) prevent_fusion_in_16_bits(index, *node, chains);
  }
  report.casts = count_casts(index, first_new_node, options.to.element);
  for_each_element_type(index, [&](int code, const graph_value&) {
    if (code == onnx_type(options.to.element)) raise_ir_version(index, element(code).ir_version);
  });
  index.commit();
  annotate_types(index);
  report_origins(studied.widened().report, weights);
  append(report.warnings, studied.widened().report.warnings);
  return weights;
}

} // namespace fewbits::rewriter::detail::compute
