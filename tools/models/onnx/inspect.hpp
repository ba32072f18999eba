// Describes a model, and what each type would do to its weights.
#pragma once

#include "../report/html.hpp"
#include "../weights/range.hpp"
#include "../weights/trials.hpp"
#include "check/graph_rules.hpp"
#include "graph/ports.hpp"
#include "storage/matrix_readers.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

inline void count_contents(graph_index& index, model_summary& summary) {
  const auto count = [&summary](const onnx::TensorProto& tensor, tensor_site) {
    type_summary& total = summary.types[element(tensor.data_type()).name];
    ++total.tensors;
    total.elements += element_count(tensor);
    total.bytes += byte_count(tensor);
    for (const std::string& entry : tensor.string_data()) total.bytes += entry.size();
  };
  for_each_tensor(index.skeleton(), count);
  for (const graph_node* node : index.nodes()) {
    const std::string domain(plain_domain(node->proto->domain()));
    ++summary.operators[(domain.empty() ? "" : domain + ".") + node->proto->op_type()];
    // A Constant may spell its tensor as a number or a list.
    if (!is_constant_node(node) || node->proto->attribute(0).has_t()) continue;
    if (const auto tensor = tensor_from(node->proto->attribute(0))) count(*tensor, {});
  }
}

/// A weight with a row for each output or, if no operator says what those are, for each index along
/// its first axis.
inline matrix_values as_matrix(const graph_index& index, const weight& found) {
  if (const auto readers = find_matrix_readers(index, found)) return readers->values;
  const integers& dims = found.report.shape;
  const typed_payload values{index.source().payloads->values_of(found.tensor), found.report.from};
  const std::size_t count = element_count(dims);
  const std::optional<weight_axes> axes = axes_of(*found.value, dims);
  const bool is_by_column = axes && axes->channel + 1 == static_cast<int>(dims.size());
  const auto rows = static_cast<std::size_t>(is_by_column ? dims.back() : dims.front());
  return {values, rows, count / rows, is_by_column};
}

/// Tries a type on some weights that the graph would widen again, just as `convert` would.
inline void try_widened(graph_index& index, const scheme& type, const scan_options& options,
                        const std::unordered_map<const graph_value*, weight_summary*>& summaries) {
  convert_options trial;
  trial.to = type;
  if (type.block == 0 && !type.is_integer) trial.scale = options.scale;
  trial.block_size = options.block_size;
  trial.work = options.work;
  if (!type.is_integer) validate(trial);
  if (type == dtype::float32)
    fail("usage", "float32 shrinks nothing", "Try a type with fewer bits.");
  std::vector<weight> weights = find_weights(index, target_of(trial));
  weight_judge(index, trial).measure(weights, [&summaries](const weight& next) {
    return summaries.count(next.value) != 0;
  });
  for (const weight& next : weights) {
    if (!next.narrow) continue;
    const conversion_loss& loss = next.narrow->loss;
    summaries.at(next.value)
        ->effects.push_back(
            {type, next.narrow->format.scheme.has_scales(), loss, damage_in(loss, type)});
  }
}

} // namespace detail

model_summary inspect(model subject) {
  const onnx::ModelProto& proto = subject.skeleton;
  detail::graph_index index(subject);
  model_summary summary;
  summary.ir_version = proto.ir_version();
  for (const auto& [domain, version] : index.main().opsets) {
    summary.opsets[domain.empty() ? "ai.onnx" : domain] = version;
  }
  summary.producer = proto.producer_name();
  if (!proto.producer_version().empty()) summary.producer += " " + proto.producer_version();
  summary.file_bytes = subject.file_bytes();
  summary.data_files = subject.origin->files.empty() ? 0 : subject.origin->files.size() - 1;
  summary.functions = static_cast<std::size_t>(proto.functions_size());
  for (const auto& [info, has_default] : detail::inputs_of(proto)) {
    summary.inputs.emplace_back(detail::summarize(info)).has_default = has_default;
  }
  for (const auto& output : proto.graph().output()) {
    summary.outputs.push_back(detail::summarize(output));
  }
  detail::count_contents(index, summary);
  summary.findings = detail::findings_for_rewriting(index);
  return summary;
}

std::vector<weight_summary> scan_weights(model subject, const scan_options& options) {
  using namespace detail;
  graph_index index(subject);
  infer_types(index);
  std::vector<weight_summary> summaries;
  std::vector<typed_payload> payloads;
  // Every float that is wider than float8 could be narrowed.
  std::vector<weight> weights = find_weights(index, dtype::float8_e4m3fn);
  const auto is_passed_over = [&options](const weight& found) {
    const auto count = element_count(found.tensor);
    return found.report.left || count == 0 || count < options.min_elements;
  };
  weights.erase(std::remove_if(weights.begin(), weights.end(), is_passed_over), weights.end());
  summaries.reserve(weights.size());
  std::unordered_map<const graph_value*, weight_summary*> by_value;
  std::uint64_t total = 0;
  for (const weight& found : weights) {
    const weight_report& facts = found.report;
    summaries.push_back({facts.name, facts.from, facts.shape, {}, {}, facts.layer});
    by_value[found.value] = &summaries.back();
    payloads.push_back({subject.payloads->values_of(found.tensor), facts.from});
    total += facts.bytes_before;
  }
  const std::vector<value_range> ranges = find_ranges(payloads, options.work);
  for (std::size_t at = 0; at < ranges.size(); ++at) summaries[at].range = ranges[at];

  for (const scheme& type : options.types) {
    if (!is_for_matrices(type)) {
      try_widened(index, type, options, by_value);
      continue;
    }
    const scheme held = scheme_to_try(type, options);
    driver trials("measuring", total, options.work);
    std::unordered_map<const graph_value*, weight_summary*> widened;
    for (const weight& found : weights) {
      if (!is_matrix(found.report.shape)) continue;
      if (type.is_integer && type.bits == 8 && !find_matrix_readers(index, found)) {
        widened.insert(*by_value.find(found.value));
        continue;
      }
      trials.add({trial_of(type, held, as_matrix(index, found), *by_value[found.value])},
                 found.report.bytes_before);
    }
    trials.finish();
    if (!widened.empty()) try_widened(index, type, options, widened);
  }
  return summaries;
}

std::string describe_shape(const port_summary& port) {
  using namespace wording;
  if (!port.shape) return {};
  std::vector<std::string> dims;
  for (const dimension& dim : *port.shape) {
    const std::string size = std::visit([](const auto& known) { return text(known); }, dim);
    dims.push_back(size.empty() ? "?" : size);
  }
  return list_text(dims);
}

void add_summary(report_page& page, const model_summary& summary) {
  using namespace detail::html;
  add_verdict(page, describe(summary.types, summary.findings), !has_errors(summary.findings));
  page.figures += figure("Size", detail::size_text(summary.file_bytes)) +
                  figure("IR version", std::to_string(summary.ir_version));
  for (const auto& [domain, version] : summary.opsets) {
    page.figures += figure("Opset of " + domain, std::to_string(version));
  }
  table ports({"Role", "Name", "Type", "Shape"});
  for (const auto& [role, list] :
       {std::pair("input", &summary.inputs), {"output", &summary.outputs}}) {
    for (const port_summary& port : *list) {
      ports.add({word(role), prose(port.name), word(port.type), word(describe_shape(port))});
    }
  }
  table operators({"Operator", "Nodes"});
  for (const auto& [name, nodes] : summary.operators) operators.add({word(name), count(nodes)});
  page.sections += types_section(summary.types) + folded("Inputs and outputs", ports.markup()) +
                   folded("Operators", operators.markup());
}

} // namespace fewbits::rewriter
