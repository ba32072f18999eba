// The planned weights that a product reads as a matrix, which are those that can be calibrated.
#pragma once

#include "integer_plan.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

namespace fewbits::rewriter::detail {

struct product_weight {
  std::vector<graph_node*> products;
  staged_matrix* staged;
  bool is_turned; ///< Its job has a column for each output.
  std::vector<weight_report*> reports;

  [[nodiscard]] scheme held() const {
    return is_turned ? staged->layout.held().transposed() : staged->layout.held();
  }
  [[nodiscard]] std::size_t inputs() const {
    return is_turned ? staged->layout.view.rows() : staged->layout.view.columns();
  }
};

/// May stage the weights again, with other values. Nothing has been stored yet.
using storage_reviser = std::function<void(graph_index&, const std::vector<product_weight>&)>;

inline std::vector<product_weight> product_weights(const graph_index& index,
                                                   std::vector<weight>& weights,
                                                   std::vector<planned_matrix>& matrices) {
  std::vector<product_weight> all;
  for (planned_matrix& matrix : matrices) {
    product_weight& made =
        all.emplace_back(product_weight{{}, &matrix.bytes, matrix.lies_in_columns(), {}});
    for (const auto& [stored, readers] : matrix.members) {
      made.products.insert(made.products.end(), readers.products.begin(), readers.products.end());
      made.reports.push_back(&stored->report);
    }
  }
  for (weight& next : weights) {
    const auto readers =
        next.is_narrowed() && next.narrow ? find_matrix_readers(index, next) : std::nullopt;
    if (!readers || !next.narrow->layout.held().has_scales()) continue;
    const product_weight made{
        readers->products, next.narrow.get(), readers->values.is_transposed, {&next.report}};
    if (made.inputs() == readers->values.columns && made.staged->layout.count == 1 &&
        made.held().block_rows == 1) {
      all.push_back(made);
    }
  }
  const auto is_out_of_reach = [](const product_weight& next) {
    const auto is_in_function = [](const graph_node* node) {
      return !node->scope->root->is_main();
    };
    return next.products.empty() ||
           std::any_of(next.products.begin(), next.products.end(), is_in_function);
  };
  all.erase(std::remove_if(all.begin(), all.end(), is_out_of_reach), all.end());
  return all;
}

/// `convert`, with a say in the weights' values.
convert_report convert_with(model& source, const convert_options& options,
                            const storage_reviser& revise);

} // namespace fewbits::rewriter::detail
