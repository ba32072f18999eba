// Finds the nodes that read a weight as a matrix, in a way that has a kernel for integers.
#pragma once

#include "../../weights/matrix_values.hpp"
#include "../graph/channels.hpp"
#include "weights.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// All the uses of one weight.
struct matrix_readers {
  matrix_values values;                   // with a row for each output, or each entry of a table
  int type;                               // in which they read it
  std::vector<graph_node*> products{};    // MatMul and Gemm
  std::vector<graph_node*> lookups{};     // Gather
  std::vector<graph_node*> rearrangers{}; // on the way to those, each after the one that it reads
};

inline bool is_product_with_weight(const use& reader) {
  return reader.slot == 1 && reader.node->is(op::MatMul, op::Gemm);
}

inline bool is_lookup_in_weight(const use& reader) {
  const std::int64_t axis = int_attribute(*reader.node->proto, "axis", 0);
  return reader.slot == 0 && reader.node->is(op::Gather) && (axis == 0 || axis == -2);
}

/// Whether a function would have to be inlined for a weight's matrix readers to be found.
inline bool is_read_in_function(const graph_value& weight) {
  const std::vector<layout_use> readers = uses_through_layout(weight);
  return std::any_of(readers.begin(), readers.end(), [](const layout_use& reader) {
    return reader.at.node->scope->root->function != nullptr &&
           (is_product_with_weight(reader.at) || is_lookup_in_weight(reader.at));
  });
}

/// A weight's elements in some shape, or a matrix of them with its axes swapped.
struct swapped_view {
  integers dims;
  bool is_swapped = false;

  /// The view that a rearranging node gives, if it is still such a one.
  [[nodiscard]] std::optional<swapped_view> after(const graph_node& node) const {
    const graph_value* const result = node.output(0);
    if (result == nullptr || result->is_output() || !is_wide_float(result->element_type())) {
      return std::nullopt;
    }
    if (node.is(op::Cast, op::CastLike, op::Identity)) return *this;
    if (node.is(op::Transpose)) {
      if (dims.size() != 2) return std::nullopt;
      if (permutation_of(node, 2).front() == 0) return *this;
      return swapped_view{{dims[1], dims[0]}, !is_swapped};
    }
    std::optional<integers> reshaped = known_dims(*result);
    if (is_swapped || node.is(op::Slice, op::Split) || !reshaped ||
        element_count(*reshaped) != element_count(dims)) {
      return std::nullopt;
    }
    return swapped_view{std::move(*reshaped)};
  }
};

/// Nothing unless every use of the weight is a product or a lookup in float32 or float16, and all
/// of them see the same rows. Needs the types.
inline std::optional<matrix_readers> find_matrix_readers(const graph_index& index,
                                                         const weight& stored) {
  // A training graph may read a weight too, and the index does not see that.
  if (stored.value->is_output() || !index.skeleton().training_info().empty()) return std::nullopt;
  std::optional<matrix_readers> found;
  std::vector<graph_node*> rearrangers;
  std::vector<swapped_view> results; // by use
  for (const layout_use& reader : uses_through_layout(*stored.value)) {
    graph_node& node = *reader.at.node;
    const swapped_view view =
        reader.through ? results[*reader.through] : swapped_view{stored.report.shape};
    if (reader.at.slot == 0 && node.has(trait::rearranges)) {
      const std::optional<swapped_view> result = view.after(node);
      if (!result) return std::nullopt;
      results.push_back(*result);
      rearrangers.push_back(&node);
      continue;
    }
    results.emplace_back();

    const bool is_product = is_product_with_weight(reader.at);
    const int type = reader.value().element_type();
    if (!(is_product || is_lookup_in_weight(reader.at)) || view.dims.size() != 2 ||
        node.output(0) == nullptr ||
        (type != onnx::TensorProto::FLOAT && type != onnx::TensorProto::FLOAT16)) {
      return std::nullopt;
    }
    matrix_values values{{index.source().payloads->values_of(stored.tensor), stored.report.from},
                         static_cast<std::size_t>(view.dims[0]),
                         static_cast<std::size_t>(view.dims[1]),
                         view.is_swapped};
    if (is_product && int_attribute(*node.proto, "transB", 0) == 0) values = values.transposed();
    if (!found) found = {values, type};
    if (type != found->type || values.rows != found->values.rows ||
        values.is_transposed != found->values.is_transposed) {
      return std::nullopt;
    }
    (is_product ? found->products : found->lookups).push_back(&node);
  }
  if (found) found->rearrangers = std::move(rearrangers);
  return found;
}

/// Whether a node's results leave the model after a few light steps, such as a bias and a Softmax,
/// without meeting another activation.
inline bool ends_model(const graph_node& node, int steps_left = 8) {
  const auto leads_out = [steps_left](const use& reader) {
    const graph_node& next = *reader.node;
    if (next.has(trait::reads_shape)) return true;
    const auto is_activation = [](const graph_value* input) {
      return input != nullptr && is_wide_float(input->element_type()) && !input->is_stored();
    };
    return steps_left > 0 && !next.has(trait::heavy) && next.bodies.empty() &&
           std::count_if(next.inputs.begin(), next.inputs.end(), is_activation) <= 1 &&
           ends_model(next, steps_left - 1);
  };
  return std::all_of(node.outputs.begin(), node.outputs.end(), [&](const graph_value* result) {
    return result == nullptr || !is_wide_float(result->element_type()) ||
           std::all_of(result->uses.begin(), result->uses.end(), leads_out);
  });
}

} // namespace fewbits::rewriter::detail
