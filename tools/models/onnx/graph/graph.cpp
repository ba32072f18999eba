// Inference, which every pass runs, and which is therefore compiled just here.
#include "infer.hpp"

#include <vector>

namespace fewbits::rewriter::detail {

std::vector<finding> infer_types(graph_index& index) {
  return type_inference(index, computed_shapes::ignore).run();
}

void infer_shapes(graph_index& index) { type_inference(index, computed_shapes::follow).run(); }

void inline_and_infer(graph_index& index) {
  inline_functions(index, [](const graph_node&, std::size_t) {});
  infer_types(index);
}

} // namespace fewbits::rewriter::detail
