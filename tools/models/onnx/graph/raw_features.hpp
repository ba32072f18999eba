// Finds a network that was trained on a table's columns as they are, in whatever units.
//
// Its results can be small differences of sums in the thousands, and its weights look like any
// others. But scikit-learn's converter writes the whole pipeline, so there a missing scaler shows.
#pragma once

#include "layers.hpp"

#include <algorithm>
#include <cstdint>

namespace fewbits::rewriter::detail {

inline bool keeps_units(const graph_node& node) {
  if (node.is(op::ml_Scaler)) {
    const onnx::AttributeProto* const scale = find_attribute(*node.proto, "scale");
    return scale == nullptr || std::all_of(scale->floats().begin(), scale->floats().end(),
                                           [](float factor) { return factor == 1; });
  }
  return node.has(trait::rearranges) || node.has(trait::moves_data) || node.has(trait::adds) ||
         node.is(op::ml_ArrayFeatureExtractor, op::ml_FeatureVectorizer, op::ml_Imputer);
}

/// Needs the types.
inline bool reads_raw_features(graph_index& index, const layer_map& layers) {
  if (index.skeleton().producer_name() != "skl2onnx") return false;
  value_set raw;
  for (graph_value* input : index.main().inputs) {
    if (!input->is_stored()) raw.add(input);
  }
  raw.spread_forward(layers.borders(), [](const use& reader) { return keeps_units(*reader.node); });
  constexpr std::int64_t most_columns = 128; // More are pixels, or counts of words, in one unit.
  const auto& nodes = index.main().nodes;
  return std::any_of(nodes.begin(), nodes.end(), [&](const graph_node* node) {
    if (!node->is(op::MatMul) || !raw.has(node->input(0)) || !layers.is_constant(node->input(1))) {
      return false;
    }
    const integers dims = known_dims(*node->input(1)).value_or(integers{});
    return dims.size() == 2 && dims[0] <= most_columns;
  });
}

} // namespace fewbits::rewriter::detail
