// Lists a model's weights for a header, as its operators see them.
#include "check/graph_rules.hpp"
#include "export/activations.hpp"
#include "export/follow.hpp"

#include <fewbits/export.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail::exporting {
namespace {

/// Takes "_" and a word of a list off the end of a name, with any number that made it unique.
bool strip_ending(std::string& name, std::string_view words) {
  const std::size_t number = name.find_last_not_of("0123456789");
  const bool is_numbered = number != name.npos && name[number] == '_';
  const std::string_view stem = std::string_view(name).substr(0, is_numbered ? number : name.npos);
  for (std::size_t at = stem.find('_', 1); at != stem.npos; at = stem.find('_', at + 1)) {
    if (!is_listed(stem.substr(at + 1), words)) continue;
    name.resize(at);
    return true;
  }
  return false;
}

/// What a weight was called before fewbits or ONNX Runtime made it narrow.
std::string original_name(std::string name, int type, const fate& found) {
  const bool is_restored = found.is_cast || found.readings.front().matrices;
  if (!is_restored || type == data_type::FLOAT || type == data_type::DOUBLE) return name;
  const char* const endings = " int4 int8 quantized Q4 Q8 DQ_Q4 DQ_Q8 Bnb4";
  if (strip_ending(name, text(element(type).name, is_wide_float(type) ? "" : endings)) &&
      !is_wide_float(type)) {
    strip_ending(name, "float16 bfloat16"); // It was converted twice.
  }
  return name;
}

struct followed_tensor {
  const graph_value* value;
  int type;
  integers dims;
  fate found;

  /// The other integers are shapes and indices.
  [[nodiscard]] bool may_be_weight() const {
    const auto is_in_quantized = [](const use& at) {
      const graph_value* const sum = at.node->is(op::Add) ? at.node->input(1 - at.slot) : nullptr;
      const graph_node* const node = sum != nullptr ? sum->producer : at.node;
      return node != nullptr && node->has(trait::quantized);
    };
    constexpr std::uint64_t longest_setting = 16; // the pads of 8 axes
    return is_matrix(dims) || element_count(dims) > longest_setting ||
           (element_count(dims) > 1 &&
            (element(type).bits <= 8 ||
             std::any_of(found.ends.begin(), found.ends.end(), is_in_quantized)) &&
            type != data_type::BOOL && type != data_type::STRING);
  }
};

void add_weights(const followed_tensor& tensor, named_weights& weights) {
  const std::vector<reading>& readings = tensor.found.readings;
  const std::string name = original_name(tensor.value->name, tensor.type, tensor.found);
  for (const reading& read : readings) {
    const dtype type = element(tensor.type).number.value_or(dtype::float32);
    named_weight next{name, read.order, {read.parts.elements, type}};
    next.bytes = read.parts.elements.size;
    if (read.matrices) {
      next.scaled = std::make_shared<const stored_matrices>(*read.matrices);
      next.values = {decoded_payload(next.scaled, dtype::float32), dtype::float32};
      next.bytes += read.matrices->scales.size + read.matrices->zero_points.size;
    }
    next.aliases = tensor.found.names;
    if (read.node != nullptr) next.layer = label_of(*read.node);
    next.is_vector = read.node == nullptr && !is_matrix(tensor.dims);
    next.is_factor = read.node != nullptr;
    next.is_repeat = &read != &readings.front();
    for (const use& at : read.uses) {
      if (!meets_quantized_activations(at)) continue;
      std::optional<quantized_layer> layer = layer_finder(*at.node, read.order).run();
      layer ? next.quantized_layers.push_back(std::move(*layer))
            : weights.obscure_layers.push_back(name);
    }
    weights.floats.push_back(std::move(next));
  }
}

named_weights weights_of(model& subject) {
  graph_index index(subject);
  require_valid(index);
  named_weights weights;
  for (const graph_node* node : index.nodes()) weights.other_names.push_back(label_of(*node));
  // Inlining takes away the calls, and the names that nodes have in their functions.
  std::map<const graph_value*, std::vector<std::string>> readers;
  for (const graph_value* value : index.values()) {
    weights.other_names.push_back(value->name);
    if (!value->is_stored() || subject.skeleton.functions().empty()) continue;
    for (const layout_use& reader : uses_through_layout(*value)) {
      readers[value].push_back(label_of(*reader.at.node));
    }
  }
  inline_functions(index, [](const graph_node&, std::size_t) {});
  infer_shapes(index);

  const std::vector<bool> constants = constant_values(index);
  std::vector<followed_tensor> tensors;
  std::set<std::pair<const graph_node*, std::size_t>> scale_inputs;
  for (const graph_value* value : index.values()) {
    if (stored_sparse_tensor(*value) != nullptr) weights.others.push_back(value->name);
    const std::optional<onnx::TensorProto> tensor = stored_tensor(*value);
    if (!tensor || element_count(*tensor) == 0) continue;
    const int type = tensor->data_type();
    fate found = scheme_for(type) ? follower(constants, *value, *tensor).run() : fate();
    found.names.insert(found.names.end(), readers[value].begin(), readers[value].end());
    for (const reading& read : found.readings) {
      for (const std::optional<spread>& part : {read.parts.scales, read.parts.zero_points}) {
        if (!part) continue;
        for (const use& at : part->source.path) scale_inputs.emplace(at.node, at.slot);
      }
    }
    tensors.push_back(
        {value, type, {tensor->dims().begin(), tensor->dims().end()}, std::move(found)});
  }

  for (const followed_tensor& tensor : tensors) {
    const std::vector<use>& ends = tensor.found.ends;
    const auto is_for_scaling = [&](const use& at) {
      const bool is_data = is_qlinear(*at.node) && !is_wide_float(tensor.type);
      return scale_inputs.count({at.node, at.slot}) != 0 || (is_scale_slot(at) && !is_data);
    };
    if (!ends.empty() && !tensor.found.is_output &&
        std::all_of(ends.begin(), ends.end(), is_for_scaling)) {
      continue;
    }
    if (!tensor.found.readings.empty()) {
      add_weights(tensor, weights);
    } else if (tensor.may_be_weight()) {
      weights.others.push_back(tensor.value->name);
    }
  }
  return weights;
}

} // namespace
} // namespace detail::exporting

export_report export_header(model subject, const std::filesystem::path& path,
                            const export_options& options) {
  const detail::model_origin origin = *subject.origin;
  return detail::write_header(detail::exporting::weights_of(subject), origin, path, options);
}

} // namespace fewbits::rewriter
