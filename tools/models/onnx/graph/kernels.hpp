// Which types ONNX Runtime can run an operator in. A schema allows many that have no kernel.
#pragma once

#include "../base/kernel_table.hpp"
#include "schemas.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

constexpr std::size_t kernel_releases = kernel_table::releases.size();

/// The kernels that one provider has for one version of an operator.
struct kernel_set {
  std::string_view letters; // as in base/kernel_table.hpp

  [[nodiscard]] bool is_empty() const { return letters.empty(); }

  /// The table tells only the wide floats apart. Any other type counts if there is a kernel at all.
  [[nodiscard]] bool has(int type) const {
    using proto = onnx::TensorProto;
    if (!is_wide_float(type)) return !is_empty();
    const char letter = type == proto::DOUBLE    ? 'd'
                        : type == proto::FLOAT   ? 'f'
                        : type == proto::FLOAT16 ? 'h'
                                                 : 'b';
    return letters == "*" || letters.find(letter) != std::string_view::npos;
  }
};

/// What one release has for one version of an operator.
struct kernels {
  kernel_set cpu{}, cuda{};
  bool is_function = false; // the runtime can spell it out in other operators

  /// Where a CPU lacks float16, the runtime works in float32 between Casts of its own. What a
  /// function is spelt out in has no bfloat16 arithmetic either.
  [[nodiscard]] bool run_on_cpu(int type) const {
    return cpu.has(type) ||
           (type == onnx::TensorProto::FLOAT16 && cpu.has(onnx::TensorProto::FLOAT)) ||
           (is_function && type != onnx::TensorProto::BFLOAT16);
  }
};

/// Nothing for an operator that the table does not cover, nor for Constant and CastLike, which the
/// runtime replaces as it loads.
inline std::optional<kernels> kernels_for(const graph_node& node, int opset, std::size_t release) {
  const std::optional<op> which = node.callee == nullptr ? find_op(*node.proto) : std::nullopt;
  if (!which || node.is(op::Constant, op::CastLike) || node.proto->domain() == "ai.onnx.ml") {
    return std::nullopt;
  }
  kernels found;
  if (const onnx::OpSchema* schema = schema_at(*node.proto, opset)) {
    found.is_function = schema->HasFunction() || schema->HasContextDependentFunction();
  }
  // The row that counts is the operator's last that is not for a later opset.
  const auto* const first = std::begin(kernel_table::rows);
  const auto* const after =
      std::partition_point(first, std::end(kernel_table::rows), [&](const kernel_table::row& row) {
        return std::tie(row.which, row.opset) <= std::tie(*which, opset);
      });
  if (after != first && after[-1].which == *which) {
    found.cpu = {after[-1].cpu[release]};
    found.cuda = {after[-1].cuda[release]};
  }
  return found;
}

/// Whether a node that moves from float32 to a 16-bit type still loads in every release, and stays
/// on a GPU where it was on one.
inline bool has_kernel_in(const graph_node& node, int opset, int type) {
  for (std::size_t release = 0; release < kernel_releases; ++release) {
    const std::optional<kernels> found = kernels_for(node, opset, release);
    if (!found || found->cuda.has(type)) continue;
    if (found->cuda.has(onnx::TensorProto::FLOAT)) return false;
    // A release that cannot run it in float32 either is held only against bfloat16.
    const bool ran_before = found->run_on_cpu(onnx::TensorProto::FLOAT);
    if (ran_before ? !found->run_on_cpu(type) : type == onnx::TensorProto::BFLOAT16) return false;
  }
  return true;
}

/// The type that picks a node's kernel: that of its first float, or else UNDEFINED. Settings with a
/// type of their own, such as a Resize's scales, do not count.
inline int working_type(const graph_node& node) {
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const graph_value* value : *values) {
      if (value != nullptr && is_wide_float(element_in(value->type))) {
        return element_in(value->type);
      }
      if (node.has(trait::typed_settings)) break;
    }
  }
  return onnx::TensorProto::UNDEFINED;
}

/// The releases for which `holds(release)`, as "1.24, 1.26". Empty if there is none.
template <class Test>
std::string releases_where(const Test& holds) {
  std::vector<std::pair<int, int>> found;
  for (std::size_t release = 0; release < kernel_releases; ++release) {
    if (holds(release)) found.push_back(kernel_table::releases[release]);
  }
  return with_commas(found,
                     [](const auto& version) { return text(version.first, ".", version.second); });
}

} // namespace fewbits::rewriter::detail
