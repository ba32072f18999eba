// What a higher opset changes in ONNX Runtime, though it changes nothing by the standard.
#pragma once

#include "../graph/flow.hpp"
#include "../graph/kernels.hpp"

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The releases in which a node `runs(kernels, type)` at one opset, and not at a later one.
template <class Runs>
std::string releases_that_lose(const graph_node& node, int from, int to, const Runs& runs) {
  const int type = working_type(node);
  return releases_where([&](std::size_t release) {
    const std::optional<kernels> before = kernels_for(node, from, release);
    const std::optional<kernels> after = kernels_for(node, to, release);
    return before && after && runs(*before, type) && !runs(*after, type);
  });
}

/// The releases that would no longer load a node on a CPU.
inline std::string releases_that_lose_cpu(const graph_node& node, int from, int to) {
  return releases_that_lose(node, from, to,
                            [](const kernels& found, int type) { return found.run_on_cpu(type); });
}

/// Whether a window of an AveragePool may hang over the padding, and padding counts.
inline bool may_count_overhang(const graph_node& node) {
  return node.is(op::AveragePool) && int_attribute(*node.proto, "ceil_mode", 0) != 0 &&
         int_attribute(*node.proto, "count_include_pad", 0) != 0;
}

/// A warning for each operator that has lost a kernel, or gives other values, now that the model
/// has been raised `from` an opset. Needs the types.
inline std::vector<finding> side_effects_of_raising(graph_index& index, int from) {
  const int to = index.main().opset();
  if (from == to) return {};
  // What is worked out from shapes and constants alone is on the CPU in any case.
  value_set data;
  for (graph_value* input : index.main().inputs) {
    if (!input->has_initializer()) data.add(input);
  }
  data.spread_as_data(border_crossings(index));

  std::vector<finding> warnings;
  std::set<std::pair<std::string, std::string>> named;
  for (const graph_node* node : index.nodes()) {
    if (!plain_domain(node->proto->domain()).empty()) continue;
    const std::string& name = node->proto->op_type();
    const auto warn = [&](const char* code, const std::string& effect, const char* advice) {
      if (!named.emplace(code, name).second) return;
      warnings.push_back({severity::warning, code, text("at opset ", to, ", ", effect), advice});
    };
    constexpr const char* stay = "float16 needs no newer opset.";
    const auto on_cuda = [](const kernels& found, int type) { return found.cuda.has(type); };
    if (const std::string cpu = releases_that_lose_cpu(*node, from, to); !cpu.empty()) {
      warn("lost-kernel", text("ONNX Runtime (", cpu, ") cannot load ", name, " on a CPU"), stay);
    } else if (const std::string cuda = releases_that_lose(*node, from, to, on_cuda);
               !cuda.empty() && data.has(node->output(0))) {
      warn("lost-kernel",
           text("ONNX Runtime's CUDA provider (", cuda, ") leaves ", name, " to the CPU"),
           "The model still loads, but is slower on a GPU; float16 needs no newer opset.");
    }
    if (from < 19 && to >= 19 && may_count_overhang(*node)) {
      warn("runtime-result", "ONNX Runtime may give other values at the edge of an AveragePool",
           "The new ones are the standard's: below opset 19, some releases count a window's "
           "overhang as padding.");
    }
  }
  return warnings;
}

} // namespace fewbits::rewriter::detail
