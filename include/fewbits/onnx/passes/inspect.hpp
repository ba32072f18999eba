// Describes a model, and what each type would do to its weights.
#pragma once

#include <fewbits/onnx/check/graph_rules.hpp>
#include <fewbits/onnx/graph/ports.hpp>
#include <fewbits/onnx/passes/weights.hpp>
#include <fewbits/onnx/weights/range.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// How much of a model has one element type.
struct type_summary {
  std::uint64_t tensors = 0;
  std::uint64_t elements = 0;
  std::uint64_t bytes = 0;
};

/// What can be said of a model without reading its weights.
struct model_summary {
  std::int64_t ir_version = 0;
  std::map<std::string, int> opsets; ///< By domain; the default one is "ai.onnx".
  std::string producer;
  std::uint64_t file_bytes = 0;
  std::size_t data_files = 0;
  std::size_t functions = 0;
  std::vector<port_summary> inputs, outputs;
  std::map<std::string, std::size_t> operators; ///< Subgraphs and functions included.
  std::map<std::string, type_summary> types;
  std::vector<finding> findings; ///< As `convert` would give them.
};

/// What one type would do to one weight.
struct type_effect {
  dtype type = dtype::float16;
  bool scaled = false;
  conversion_loss loss{};
  std::optional<reason> damage; ///< Set if it would overflow, lose an infinity or mostly underflow.
};

/// One floating-point weight.
struct weight_summary {
  std::string name;
  dtype type = dtype::float32;
  std::vector<std::int64_t> shape;
  value_range range;
  std::vector<type_effect> effects; ///< For each type asked about that is narrower than its own.
};

/// What `scan_weights` is to try.
struct scan_options {
  std::vector<dtype> types{target_types.begin(), target_types.end()};
  scaling scale = scaling::automatic; ///< As in `convert_options`.
  std::uint64_t block_size = 32;
  std::uint64_t min_elements = 1; ///< Smaller weights are passed over.
  work_options work{};
};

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

} // namespace detail

/// Describes a model, however broken its graph is, without reading its weights.
inline model_summary inspect(model subject) {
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
  summary.data_files = subject.origin.files.empty() ? 0 : subject.origin.files.size() - 1;
  summary.functions = static_cast<std::size_t>(proto.functions_size());
  for (const auto& [info, has_default] : detail::inputs_of(proto)) {
    summary.inputs.emplace_back(detail::summarize(info)).has_default = has_default;
  }
  for (const auto& output : proto.graph().output())
    summary.outputs.push_back(detail::summarize(output));
  detail::count_contents(index, summary);
  summary.findings = detail::findings_for_rewriting(index);
  return summary;
}

/// Reads every dense weight of 16 bits or more, and tries each type on it as `convert` would.
inline std::vector<weight_summary> scan_weights(model subject, const scan_options& options = {}) {
  using namespace detail;
  graph_index index(subject);
  std::vector<weight_summary> summaries;
  std::vector<typed_payload> payloads;
  std::unordered_map<const graph_value*, std::size_t> positions;
  for (const weight& found : find_weights(index, dtype::float8_e4m3fn)) {
    const auto count = element_count(found.tensor);
    if (found.report.left || count == 0 || count < options.min_elements) continue;
    positions[found.value] = summaries.size();
    summaries.push_back({found.report.name, found.report.from, found.report.shape, {}, {}});
    payloads.push_back({subject.payloads.values_of(found.tensor), found.report.from});
  }
  const std::vector<value_range> ranges = find_ranges(payloads, options.work);
  for (std::size_t at = 0; at < ranges.size(); ++at) summaries[at].range = ranges[at];

  for (const dtype type : options.types) {
    convert_options trial;
    trial.to = type;
    trial.scale = options.scale;
    trial.block_size = options.block_size;
    trial.work = options.work;
    validate(trial);
    std::vector<weight> weights = find_weights(index, type);
    weight_judge(index, trial).measure(weights, [&positions](const weight& next) {
      return positions.count(next.value) != 0;
    });
    for (const weight& next : weights) {
      if (!next.report.loss) continue;
      summaries[positions[next.value]].effects.push_back({type, next.recipe->layout() != nullptr,
                                                          *next.report.loss,
                                                          damage_in(*next.report.loss, type)});
    }
  }
  return summaries;
}

} // namespace fewbits::rewriter
