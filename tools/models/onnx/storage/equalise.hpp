// Evens out a layer whose inputs differ widely in size. Small weights that meet large inputs would
// be lost beside their neighbours, so they are made larger and the inputs smaller:
//
//     MatMul(x, w)  =  MatMul(x * s, w / s)
//
// Each factor is a power of two, so no digit changes. Inputs that training has switched off look
// just the same, and are no worse for it.
#pragma once

#include "../sizes/sizes.hpp"
#include "store.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The one layer that reads a weight, if nothing else does, and each axis reaches it whole.
inline graph_node* sole_layer_of(const graph_value& weight) {
  graph_node* found = nullptr;
  for (const layout_use& reader : uses_through_layout(weight)) {
    graph_node& node = *reader.at.node;
    if (reader.value().is_output()) return nullptr;
    if (node.is(op::Identity, op::Transpose) && node.output(0) != nullptr &&
        !node.output(0)->is_output())
      continue;
    if (found != nullptr || reader.at.slot != 1) return nullptr;
    found = &node;
  }
  return found;
}

inline payload divided_by_input(const uneven_layer& layer) {
  const auto shared = std::make_shared<const uneven_layer>(layer);
  const auto read = [shared](std::uint64_t offset, std::size_t size, char* target) {
    const matrix_values& values = shared->weights.values;
    values.stored.bytes.read(offset, size, target);
    for (std::size_t at = 0; at < size / sizeof(float); ++at) {
      const std::uint64_t place = offset / sizeof(float) + at;
      const std::uint64_t column =
          values.is_transposed ? place / values.rows : place % values.columns;
      const float factor = shared->factors[column / shared->weights.taps];
      fewbits::detail::store(target, at, fewbits::detail::load<float>(target, at) / factor);
    }
  };
  return {layer.weights.values.stored.bytes.size, read};
}

/// Evens out a weight's layer if that has need of it, and returns whether it did. The sizes are
/// then out of date.
template <class HasNeed>
bool equalise(graph_index& index, weight& stored, const value_sizes& sizes,
              const HasNeed& has_need) {
  constexpr int first_with_broadcasting = 7;
  graph_node* const node = sizes.has_uneven_layers() ? sole_layer_of(*stored.value) : nullptr;
  const uneven_layer* const layer = node != nullptr ? sizes.unevenness_of(*node) : nullptr;
  if (layer == nullptr || !has_need(sizes.facts_of(*node)) ||
      stored.report.from != dtype::float32 || !node->is(op::Conv, op::Gemm, op::MatMul) ||
      int_attribute(*node->proto, "transA", 0) != 0 ||
      node->input(0)->element_type() != onnx::TensorProto::FLOAT || !node->scope->root->is_main() ||
      node->scope->opset() < first_with_broadcasting) {
    return false;
  }
  index.source().payloads->assign(stored.tensor, divided_by_input(*layer));
  if (stored.value->producer != nullptr) {
    set_constant(*stored.value->producer, stored.tensor);
  } else {
    index.set_initializer(*stored.value, stored.tensor);
  }
  integers dims(static_cast<std::size_t>(-layer->weights.axis), 1);
  dims.front() = static_cast<std::int64_t>(layer->factors.size());
  builder build(index, *node->scope, stored.report.name);
  graph_value* const factors =
      build.constant("input_factor", tensor_of(onnx::TensorProto::FLOAT, dims, layer->factors));
  graph_value* const evened = build.emit("Mul", {node->input(0), factors});
  evened->type = node->input(0)->type;
  graph_index::set_input(*node, 0, evened);
  return stored.is_equalised = true;
}

} // namespace fewbits::rewriter::detail
