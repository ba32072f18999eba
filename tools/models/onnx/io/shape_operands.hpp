// The operands that shape inference reads. Neither onnx nor ONNX Runtime will look for one of
// those in a data file.
#pragma once

#include "../base/limits.hpp"
#include "../base/protos.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

namespace fewbits::rewriter::detail {

/// Whether the shape of a node's result follows from the values at one of its inputs.
inline bool gives_shape(const onnx::NodeProto& node, std::size_t slot) {
  // Pad's pads and axes, STFT's frame_step and frame_length, and OneHot's depth.
  if (is_op(node, op::Pad) || is_op(node, op::STFT)) return slot == 1 || slot == 3;
  if (is_op(node, op::OneHot)) return slot == 1;
  return has_trait(node, trait::sized_by_inputs) ||
         (slot >= 1 && has_trait(node, trait::sized_by_settings));
}

/// The tensors of a model that give a shape, directly or by being passed to a function.
class shape_operands {
public:
  explicit shape_operands(onnx::ModelProto& model) {
    for (const auto& function : model.functions()) {
      functions_[{function.domain(), function.name()}] = &function;
    }
    const auto visit = [this](const onnx::NodeProto& node) { add_inputs_of(node); };
    // A function's parameter gives a shape if it is passed on to one that does. Each round follows
    // that through one more level of calls.
    for (std::uint64_t depth = 0; depth < limits::call_depth; ++depth) {
      const std::size_t known = names_.size();
      for (auto& function : *model.mutable_functions()) for_each_node(function, visit);
      if (names_.size() == known) break;
    }
    if (model.has_graph()) for_each_node(*model.mutable_graph(), visit);
  }

  [[nodiscard]] bool has(const onnx::TensorProto& tensor, tensor_site site) const {
    return tensor.dims_size() <= 1 && names_.count(name_at(tensor, site)) != 0;
  }

private:
  void add_inputs_of(const onnx::NodeProto& node) {
    const auto callee = functions_.find({node.domain(), node.op_type()});
    for (int slot = 0; slot < node.input_size(); ++slot) {
      const bool is_read = callee == functions_.end()
                               ? gives_shape(node, static_cast<std::size_t>(slot))
                               : slot < callee->second->input_size() &&
                                     names_.count(callee->second->input(slot)) != 0;
      if (is_read && !node.input(slot).empty()) names_.insert(node.input(slot));
    }
  }

  std::map<std::pair<std::string_view, std::string_view>, const onnx::FunctionProto*> functions_;
  std::unordered_set<std::string> names_;
};

} // namespace fewbits::rewriter::detail
