// Which of a node's float32 operands can become 16 bits, by its schema at the model's opset and
// by the kernels that there are for it.
#pragma once

#include "../../weights/schemes.hpp"
#include "../graph/exactness.hpp"
#include "../graph/kernels.hpp"
#include "types.hpp"

#include <fewbits/models/reports.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail::compute {

/// What becomes of a float32 input or output when its node works in 16 bits.
enum class role {
  fixed,   // it stays float32
  follows, // it becomes 16 bits
  either,  // the node takes both types alike, whatever it makes
};

/// Operators whose result has the type that an attribute gives. EyeLike is left out, since ONNX
/// Runtime cannot make it give 16 bits.
inline bool has_type_attribute(const graph_node& node) {
  return node.has(trait::typed_by_attribute) || (node.is(op::Optional) && node.input(0) == nullptr);
}

/// Whether this input is a setting with a type of its own, such as the scales of a Resize.
inline bool is_setting(const use& reader) {
  constexpr std::size_t first_cache_scale = 12; // k_scale, and then v_scale
  return (reader.node->has(trait::typed_settings) && steers(reader)) ||
         (reader.node->is(op::ms_GroupQueryAttention) && reader.slot >= first_cache_scale);
}

inline bool allows_narrowed(const formal_parameter* formal, const graph_value& value, int target) {
  onnx::TypeProto type = without_shape(value.type);
  set_element_in(type, target);
  return formal != nullptr && allows(*formal, type_name(type));
}

/// The role of each slot. One that does not hold float32 is `fixed`.
struct operand_roles {
  std::vector<role> inputs, outputs;

  explicit operand_roles(const graph_node& node)
      : inputs(node.inputs.size(), role::fixed), outputs(node.outputs.size(), role::fixed) {}

  [[nodiscard]] bool can_narrow() const {
    return std::count(inputs.begin(), inputs.end(), role::follows) != 0 ||
           std::count(outputs.begin(), outputs.end(), role::follows) != 0;
  }
};

inline operand_roles roles_by_schema(graph_node& node, const onnx::OpSchema& schema, int target) {
  operand_roles roles(node);
  std::vector<std::string> following; // type parameters
  for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (!holds_float32(node.inputs[slot]) || is_setting({&node, slot})) continue;
    const formal_parameter* formal = parameter_at(schema.inputs(), slot);
    // The type of what these make does not depend on that of their input.
    const bool is_apart = node.is(op::Cast) || node.has(trait::ignores_values);
    if (!allows_narrowed(formal, *node.inputs[slot], target)) {
      if (is_apart) continue;
      return operand_roles(node);
    }
    roles.inputs[slot] = is_apart ? role::either : role::follows;
    if (!is_apart) following.push_back(formal->GetTypeStr());
  }
  for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
    if (!holds_float32(node.outputs[slot])) continue;
    const formal_parameter* formal = parameter_at(schema.outputs(), slot);
    if (formal == nullptr) continue;
    const bool is_bound = node.has(trait::packs) ||
                          std::count(following.begin(), following.end(), formal->GetTypeStr()) != 0;
    if (!is_bound && !has_type_attribute(node)) continue;
    if (allows_narrowed(formal, *node.outputs[slot], target)) {
      roles.outputs[slot] = role::follows;
    } else if (is_bound) {
      return operand_roles(node);
    }
  }
  return roles;
}

inline operand_roles roles_in_runtime_op(graph_node& node) {
  operand_roles roles(node);
  for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (holds_float32(node.inputs[slot]) && !is_setting({&node, slot})) {
      roles.inputs[slot] = role::follows;
    }
  }
  for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
    if (holds_float32(node.outputs[slot]) && fixed_output_type(node, slot) == 0) {
      roles.outputs[slot] = role::follows;
    }
  }
  return roles;
}

/// Whether the operator and the type of every operand are known.
inline bool is_understood(const graph_node& node) {
  const auto is_typed = [](const graph_value* value) {
    return value == nullptr || is_known(value->type);
  };
  return (schema_of(node) != nullptr || node.has(trait::uniform)) &&
         std::all_of(node.inputs.begin(), node.inputs.end(), is_typed) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), is_typed);
}

inline reason not_understood() {
  return {"unknown", "its operator, or an operand's type, is unknown"};
}

/// Whether a node takes or gives quantised data, and not just quantised weights.
inline bool has_quantized_data(const graph_node& node) {
  return is_quantized_op(node) && !has_quantized_weights_only(node);
}

/// Whether a node needs float32 though its schema may allow more: its attributes or its definition
/// have float32 tensors, it looks at bits, or ONNX Runtime takes the type and then fails.
inline bool needs_float32(const graph_node& node) {
  constexpr std::size_t scores_slot = 3; // Attention's qk_matmul_output
  return node.has(trait::float32_only) || node.proto->domain() == "ai.onnx.ml" ||
         has_quantized_data(node) ||
         (node.is(op::Attention) && node.output(scores_slot) != nullptr) ||
         (node.is(op::ScatterElements, op::ScatterND) &&
          string_attribute(*node.proto, "reduction", "none") != "none");
}

/// For a node that has no subgraph.
inline operand_roles roles_of(graph_node& node, int target) {
  if (!is_understood(node) || needs_float32(node) ||
      !has_kernel_in(node, node.scope->opset(), target)) {
    return operand_roles(node);
  }
  const onnx::OpSchema* schema = schema_of(node);
  return schema != nullptr ? roles_by_schema(node, *schema, target) : roles_in_runtime_op(node);
}

/// The first opset, from the model's on, at which a node's first input may be `target`; or 0.
inline int opset_that_narrows(const graph_node& node, int target) {
  if (!plain_domain(node.proto->domain()).empty() || !holds_float32(node.input(0))) return 0;
  for (int opset = node.scope->opset(); opset <= newest_opset(); ++opset) {
    const onnx::OpSchema* schema = schema_at(*node.proto, opset);
    if (schema != nullptr && has_kernel_in(node, opset, target) &&
        allows_narrowed(parameter_at(schema->inputs(), 0), *node.input(0), target)) {
      return opset;
    }
  }
  return 0;
}

} // namespace fewbits::rewriter::detail::compute
