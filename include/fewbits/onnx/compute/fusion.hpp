// Steers ONNX Runtime's optimiser clear of a rewrite that would make the model invalid.
#pragma once

#include <fewbits/onnx/compute/types.hpp>

#include <algorithm>
#include <cstddef>

namespace fewbits::rewriter::detail::compute {

/// From opset 17, ONNX Runtime fuses a spelt-out layer normalisation together with the Cast before
/// it. That makes a LayerNormalization whose data and gain differ in type, which it then refuses to
/// load. A Sum of one term hides the Cast, where an Identity would be removed first.
inline void prevent_invalid_fusion(graph_index& index, std::size_t first_new_node) {
  constexpr int first_with_the_operator = 17;
  if (index.main().opset() < first_with_the_operator) return;
  for (graph_node* cast : index.nodes()) {
    if (!cast->is(op::Cast) || cast->id < first_new_node) continue;
    graph_value* const data = cast->output(0);
    const auto takes_mean_off = [data](const use& reader) {
      const graph_node* mean = reader.node->is(op::Sub) ? reader.node->input(1)->producer : nullptr;
      return mean != nullptr && mean->is(op::ReduceMean) && mean->input(0) == data;
    };
    const auto centres = [&](const use& reader) {
      return reader.node->is(op::ReduceMean) || takes_mean_off(reader);
    };
    if (std::any_of(data->uses.begin(), data->uses.end(), takes_mean_off) &&
        std::all_of(data->uses.begin(), data->uses.end(), centres)) {
      builder build(index, *cast->scope, data->name);
      graph_value* const hidden = build.detach_output(*cast, 0, "cast");
      hidden->type = data->type;
      build.emit_as(data, "Sum", {hidden});
    }
  }
}

} // namespace fewbits::rewriter::detail::compute
