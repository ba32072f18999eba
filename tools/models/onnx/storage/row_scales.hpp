// Gives each row of a dynamic product's operand a scale of its own.
//
// DynamicQuantizeMatMul has one scale for all of its operand, so a single loud token would leave
// the others a few steps. Dividing each row by its largest magnitude first, and multiplying the
// result by that, takes a tenth more time and a half to two thirds off the squared error.
#pragma once

#include "../graph/builder.hpp"

#include <map>
#include <utility>

namespace fewbits::rewriter::detail {

class row_scales {
public:
  static constexpr int first_opset = 11; // with axes that count from the end

  struct scaled_rows {
    graph_value *rows, *largest;
  };

  /// Products that have one operand share the nodes.
  scaled_rows of(graph_index& index, graph_scope& scope, graph_value& operand) {
    const auto [entry, is_new] = made_.try_emplace({&scope, &operand});
    if (!is_new) return entry->second;
    constexpr int first_with_axes_as_input = 18;
    constexpr float least = 1e-30F; // for a row of zeros
    builder build(index, scope, operand.name);
    graph_value* const sizes = build.emit("Abs", {&operand});
    graph_value* const most =
        scope.opset() >= first_with_axes_as_input
            ? build.emit("ReduceMax", {sizes, build.ints("axes", {-1})})
            : build.emit("ReduceMax", {sizes}, {attribute("axes", integers{-1})});
    graph_value* const largest = build.emit("Add", {most, build.scalar("least", least)});
    return entry->second = {build.emit("Div", {&operand, largest}), largest};
  }

private:
  std::map<std::pair<const graph_scope*, const graph_value*>, scaled_rows> made_;
};

} // namespace fewbits::rewriter::detail
