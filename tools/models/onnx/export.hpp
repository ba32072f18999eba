// Lists a model's weights, and which way round its operators read them.
#pragma once

#include "../weights/named_weight.hpp"
#include "check/graph_rules.hpp"
#include "graph/channels.hpp"
#include "graph/constants.hpp"

#include <fewbits/export.hpp>

#include <optional>
#include <utility>

namespace fewbits::rewriter {
namespace detail {

/// The constants of every graph. Integers are named only if they have two axes or more: the rest
/// are shapes and indices.
inline named_weights weights_of(model subject) {
  graph_index index(subject);
  require_valid(index);
  named_weights found;
  for (const graph_value* value : index.values()) {
    if (stored_sparse_tensor(*value) != nullptr) found.others.push_back(value->name);
    const std::optional<onnx::TensorProto> tensor = stored_tensor(*value);
    if (!tensor) continue;
    integers shape(tensor->dims().begin(), tensor->dims().end());
    const std::optional<dtype> type = element(tensor->data_type()).number;
    if (!type) {
      if (is_matrix(shape)) found.others.push_back(value->name);
      continue;
    }
    const bool has_axes = shape.size() == 2 && element_count(shape) != 0;
    const auto axes = has_axes ? axes_of(*value, shape) : std::nullopt;
    const bool has_row_per_input = axes && (axes->channel == 1 || axes->summed == 0);
    const typed_payload values{subject.payloads->values_of(*tensor), *type};
    found.floats.push_back({value->name, std::move(shape), values, has_row_per_input});
  }
  return found;
}

} // namespace detail

export_report export_header(model subject, const std::filesystem::path& path,
                            const export_options& options) {
  const detail::model_origin origin = *subject.origin;
  return detail::write_header(detail::weights_of(std::move(subject)), origin, path, options);
}

} // namespace fewbits::rewriter
