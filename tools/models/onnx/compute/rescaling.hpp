// Lets a product work in float16 though its operand or its result could overflow. A power of two
// changes no digit:
//
//     Mul(x, 2^-k) -> Cast -> MatMul -> Cast -> Mul(., 2^k)
#pragma once

#include "../edit/prune.hpp"
#include "../graph/keep.hpp"
#include "../sizes/sizes.hpp"
#include "types.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

class rescaling {
public:
  /// Puts the two Muls around each product that needs them, and adds their results to the sizes.
  rescaling(graph_index& index, value_sizes& sizes, dtype to) : first_node_(index.node_count()) {
    std::set<std::string> names;
    const std::vector<graph_node*> nodes = index.nodes();
    for (const graph_node* node : nodes) names.insert(node->proto->name());
    for (graph_node* node : nodes) {
      if (!node->is(op::Gemm, op::MatMul, op::ms_FusedMatMul, op::ms_MatMulNBits) ||
          !holds_float32(node->input(0)) || !holds_float32(node->output(0)) ||
          (node->is(op::ms_MatMulNBits) && node->input(5) != nullptr)) {
        continue;
      }
      const float factor = factor_for(*node, sizes, static_cast<float>(max_of(to)));
      // A node with no name goes by its output's, which is about to be the second Mul's.
      if (factor == 1 || (node->proto->name().empty() && !names.insert(label_of(*node)).second)) {
        continue;
      }
      node->proto->set_name(std::string(label_of(*node)));
      rescale(index, *node, factor, sizes);
    }
    end_node_ = index.node_count();
  }

  /// Whether a node is one of the Muls, or a constant of theirs.
  [[nodiscard]] bool added(const graph_node& node) const {
    return node.id >= first_node_ && node.id < end_node_;
  }

  /// Takes the Muls away from each product that has stayed in float32 after all.
  void undo_needless(graph_index& index) const {
    for (const auto& [before, product, after, factor] : products_) {
      if (!holds_float32(product->output(0))) continue;
      graph_value* const result = after->output(0);
      graph_value* const scaled = product->output(0);
      graph_index::set_input(*product, 0, before->input(0));
      scale_bias(*product, factor);
      const value_list constants{before->input(1), after->input(1)};
      remove_with_outputs(index, *before);
      index.remove(*after);
      graph_index::set_output(*product, 0, result);
      index.remove(*scaled);
      for (graph_value* constant : constants) remove_constant(index, *constant);
    }
  }

private:
  struct rescaled {
    graph_node *before, *product, *after;
    float factor;
  };

  /// 1 if the product needs none, or if its operand would then be too small to keep its digits.
  static float factor_for(const graph_node& node, const value_sizes& sizes, float largest) {
    constexpr float most = 0x1p14F, least_usual = 0x1p-9F;
    const float limit = std::max(sizes.limit_of(*node.input(0)), sizes.limit_of(*node.output(0)));
    if (limit <= largest || node.input(0)->is_stored()) return 1;
    // A limit may be only an estimate, so any room that the operand has to spare is used.
    constexpr float spare = 16;
    const float needed = std::exp2(std::ceil(std::log2(limit / largest)));
    const float room =
        std::exp2(std::floor(std::log2(sizes.usual_size_of(*node.input(0)) / least_usual)));
    const float factor = std::min({needed * spare, room, most});
    return factor >= needed ? factor : 1;
  }

  static void scale_bias(const graph_node& node, float factor) {
    if (!node.is(op::Gemm) || node.input(2) == nullptr) return;
    set_attribute(*node.proto, attribute("beta", float_attribute(*node.proto, "beta", 1) * factor));
  }

  void rescale(graph_index& index, graph_node& node, float factor, value_sizes& sizes) {
    graph_value* const operand = node.input(0);
    graph_value* const result = node.output(0);
    builder build(index, *node.scope, result->name);
    graph_value* const reduced = build.emit("Mul", {operand, build.scalar("down", 1 / factor)});
    reduced->type = operand->type;
    graph_index::set_input(node, 0, reduced);
    scale_bias(node, 1 / factor);
    graph_value* const product = build.detach_output(node, 0, "scaled");
    product->type = result->type;
    build.emit_as(result, "Mul", {product, build.scalar("up", factor)});
    sizes.add_multiple(*reduced, *operand, 1 / factor);
    sizes.add_multiple(*product, *result, 1 / factor);
    products_.push_back({reduced->producer, &node, result->producer, factor});
  }

  std::size_t first_node_, end_node_ = 0;
  std::vector<rescaled> products_;
};

} // namespace fewbits::rewriter::detail::compute
