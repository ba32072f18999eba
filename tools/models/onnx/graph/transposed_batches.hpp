// A pattern that crashes ONNX Runtime, from 1.26 to 1.32 at least, as it loads a model:
//
//     Transpose(that moves the first axis behind the other batch axes) -> Cast -> MatMul
//
// To fuse the first node with the last, it swaps the first two. It then gives up unless it knows
// the operands to have one rank, and leaves the graph half done. On a CPU the Cast may be its own.
#pragma once

#include "channels.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace fewbits::rewriter::detail {

/// Whether the axes go as [1, 2, ..., 0, last] or [1, 2, ..., last, 0].
inline bool transposes_batches(const integers& order) {
  const auto rank = static_cast<std::int64_t>(order.size());
  for (std::int64_t at = 0; at < rank - 2; ++at) {
    if (order[static_cast<std::size_t>(at)] != at + 1) return false;
  }
  return rank >= 3;
}

/// Whether this operand of a node ends the pattern, once the runtime has merged the Transposes and
/// taken in the scalar factors on the way. Needs the types.
inline bool crashes_optimiser(const use& at) {
  const graph_node& product = *at.node;
  if (!product.is(op::MatMul, op::ms_FusedMatMul) || product.input(0) == nullptr ||
      product.input(1) == nullptr)
    return false;
  const int rank = product.input(0)->rank();
  if (rank >= 0 && rank == product.input(1)->rank()) return false;
  constexpr int most_steps = 8;
  const graph_value* value = product.input(at.slot);
  bool has_16_bits = false, has_pattern = false;
  integers order;
  for (int step = 0; step < most_steps && value != nullptr && value->producer != nullptr; ++step) {
    const graph_node& node = *value->producer;
    has_16_bits = has_16_bits || is_16_bit_float(value->element_type());
    if (node.is(op::Transpose)) {
      const std::size_t given = ints_attribute(*node.proto, "perm").size();
      const integers own = permutation_of(node, std::max(given, order.size()));
      if (order.size() != own.size()) {
        order = own;
      } else {
        for (std::int64_t& axis : order) axis = own[static_cast<std::size_t>(axis)];
      }
      has_pattern = has_pattern || transposes_batches(order);
    } else if (!node.is(op::Cast, op::Div, op::Dropout, op::Identity, op::Mul)) {
      break;
    }
    const bool is_scaled_first = node.is(op::Mul) && is_restored_constant(node.input(0));
    if (has_pattern && has_16_bits) return true;
    value = node.input(is_scaled_first ? 1 : 0);
  }
  return false;
}

} // namespace fewbits::rewriter::detail
