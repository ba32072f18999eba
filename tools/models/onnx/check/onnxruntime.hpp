// What stops a valid model in ONNX Runtime, on a CPU or with its CUDA provider.
#pragma once

#include "../graph/kernels.hpp"
#include "../graph/transposed_batches.hpp"
#include "graph_rules.hpp"
#include "runtime_rules.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

class onnxruntime_rules {
public:
  /// The index must have its types.
  onnxruntime_rules(graph_index& index, const check_target& target)
      : index_(index),
        version_(target.version.value_or(onnxruntime_facts::releases.back().version)),
        has_cuda_(target.runtime == runtime::onnxruntime_cuda) {
    for (std::size_t next = 0; next < kernel_releases; ++next) {
      const auto [major_number, minor_number] = kernel_table::releases[next];
      if (!(version_ < runtime_version{major_number, minor_number})) release_ = next;
    }
  }

  std::vector<finding> run() && {
    check_versions();
    for (const graph_scope* scope : index_.scopes()) check_names(*scope);
    for (graph_node* node : index_.nodes()) {
      if (node->callee == nullptr) check_operator(*node);
      if (node->is(op::DequantizeLinear)) check_dequantize(*node);
      check_first_release(*node);
      if (has_cuda_ && node->is(op::ms_GatherBlockQuantized)) check_lookup_on_cuda(*node);
      if (crashes_optimiser({node, 0}) || crashes_optimiser({node, 1})) {
        found_.note(severity::warning, *node, "may-crash",
                    "ONNX Runtime's optimiser may crash on the 16-bit Transpose before it",
                    text("Convert the original with ", control::compute, ", which avoids that."));
      }
    }
    for_each_element_type(index_, [this](int type, const graph_value& value) {
      const auto& lacking = onnxruntime_facts::types_without_kernel;
      if (std::count(lacking.begin(), lacking.end(), type) == 0) return;
      found_.add(severity::error, "unsupported-type",
                 text("value ", quote(value.name), " is ", element(type).name,
                      ", for which ONNX Runtime has no kernel on a CPU"),
                 "Use a float8 or a 16-bit type.");
    });
    return std::move(found_).take();
  }

private:
  void check_versions() {
    const auto& release = release_for(onnxruntime_facts::releases, version_, "ONNX Runtime");
    const bool is_later = onnxruntime_facts::releases.back().version < version_;
    found_.doubt_if_later("ONNX Runtime", version_, onnxruntime_facts::releases.back().version);
    const auto check = [&](const char* what, std::int64_t has, int limit) {
      if (has <= limit) return;
      found_.add(is_later ? severity::warning : severity::error, "runtime-version",
                 text("the model has ", what, " ", has, ", and ONNX Runtime ",
                      describe(is_later ? release.version : version_), " stops at ", limit),
                 "Use a newer runtime, or export the model for an older version.");
    };
    const int opset = index_.main().opset();
    check("IR version", index_.skeleton().ir_version(), release.ir_version);
    check("opset", opset, release.opset);
    check("ai.onnx.ml opset", index_.main().opset("ai.onnx.ml"), release.ml_opset);
    if (opset != 0 && opset < onnxruntime_facts::oldest_opset) {
      found_.add(severity::warning, "runtime-version",
                 text("ONNX Runtime lacks many operators of opset ", opset),
                 text(control::raise_to_opset_13, " upgrades it."));
    }
  }

  void check_names(const graph_scope& scope) {
    std::set<std::string_view> names;
    for (const graph_node* node : scope.nodes) {
      const std::string& name = node->proto->name();
      if (scope.graph == nullptr || name.empty() || names.insert(name).second) continue;
      found_.reject(*node, "duplicate-name", "another node has the same name",
                    "ONNX Runtime needs names to be distinct or empty.");
    }
  }

  void check_operator(const graph_node& node) {
    namespace facts = onnxruntime_facts;
    const std::string_view domain = plain_domain(node.proto->domain());
    const int opset = node.scope->opset();
    if (!domain.empty() && !is_listed(domain, facts::domains)) {
      return found_.reject(node, "unsupported-operator",
                           text("ONNX Runtime has no operators of domain ", quote(domain)),
                           "Register a custom-operator library for it.");
    }
    if (opset >= facts::oldest_opset && opset <= newest_opset()) check_kernel(node, opset);
    if (domain.empty() && touches_type(node, is_float8) && !node.is_among(facts::with_float8)) {
      found_.reject(node, "unsupported-type", "ONNX Runtime has no kernel for it in float8",
                    "Cast the tensor to float32 first.");
    }
  }

  void check_kernel(const graph_node& node, int opset) {
    const std::optional<kernels> found = kernels_for(node, opset, release_);
    const int type = working_type(node);
    if (!found || (has_cuda_ && found->cuda.has(type))) return;
    const bool is_bfloat16 = type == onnx::TensorProto::BFLOAT16;
    if (found->run_on_cpu(type)) {
      if (!has_cuda_ || (found->is_function && !found->cpu.has(type))) return;
      return found_.note(severity::warning, node, "cpu-fallback",
                         text("the CUDA provider leaves it to the CPU at opset ", opset),
                         "Unless it works on shapes or constants, each run copies it to and fro.");
    }
    const std::string lack = text("ONNX Runtime has no ", has_cuda_ ? "" : "CPU ", "kernel for it");
    if (found->cpu.is_empty() && !found->is_function && (!has_cuda_ || found->cuda.is_empty())) {
      return found_.reject(node, "unsupported-operator", text(lack, " at opset ", opset),
                           "Export the model at another opset, or without this operator.");
    }
    found_.reject(node, "unsupported-type", text(lack, " in ", element(type).name),
                  is_bfloat16 ? text("Convert the model to float16 or float32 with ",
                                     control::compute, has_cuda_ ? "." : ", or run it on a GPU.")
                              : "Export the model in float32.");
  }

  void check_first_release(const graph_node& node) {
    namespace first_with = onnxruntime_facts::first_with;
    const auto need = [&](runtime_version first, const char* form) {
      if (!(version_ < first)) return;
      found_.reject(node, "runtime-version",
                    text("ONNX Runtime has ", form, " only from ", describe(first)),
                    "Use a newer runtime, or convert the original to another type or form.");
    };
    const auto type_at = [&node](std::size_t slot) {
      return node.input(slot) != nullptr ? node.input(slot)->element_type() : 0;
    };
    using proto = onnx::TensorProto;
    if (node.is(op::ms_MatMulNBits)) {
      if (int_attribute(*node.proto, "bits", 4) != 8) {
        return need(first_with::products_of_4_bits, "this operator");
      }
      const bool rounds =
          int_attribute(*node.proto, "accuracy_level", 0) == 4 && type_at(0) == proto::FLOAT;
      return rounds || has_cuda_ ? need(first_with::products_of_8_bits, "8-bit products")
                                 : need(first_with::unrounded_products_of_8_bits,
                                        "8-bit products that leave their operand unrounded");
    }
    if (node.is(op::ms_GatherBlockQuantized)) {
      return type_at(0) == proto::UINT8 ? need(first_with::lookups_in_bytes, "lookups in uint8")
                                        : need(first_with::lookups_in_int4, "this operator");
    }
    if (!has_cuda_ && type_at(0) == proto::FLOAT16) {
      const int opset = node.scope->opset();
      const std::optional<kernels> found = kernels_for(node, opset, release_);
      if (opset >= 18 && node.is(op::LayerNormalization, op::LogSoftmax, op::Softmax)) {
        need(first_with::float16_norms_at_opset_18, "it in float16 at this opset");
      } else if (opset < 17 && starts_layer_normalization(node)) {
        need(first_with::float16_norms_spelt_out, "a decomposed normalisation of float16");
      } else if (opset >= 19 && found && found->is_function) {
        need(first_with::float16_functions_at_opset_19, "it in float16 at this opset");
      }
    }
    if (touches_type(node, is_float8)) need(first_with::float8, "float8");
    if (touches_type(node, [](int type) { return type == proto::INT4 || type == proto::UINT4; })) {
      need(first_with::int4, "the int4 types");
    }
    if (node.is(op::DequantizeLinear) && type_at(1) == proto::FLOAT16) {
      need(first_with::dequantize_to_float16, "it in float16");
    }
  }

  /// Whether it is a Cast that the optimiser fuses with the ReduceMean and the Sub after it.
  static bool starts_layer_normalization(const graph_node& node) {
    if (!node.is(op::Cast) || node.output(0) == nullptr) return false;
    const std::vector<use>& readers = node.output(0)->uses;
    return std::any_of(readers.begin(), readers.end(), [&](const use& reader) {
      const graph_value* const mean = reader.node->is(op::Sub) ? reader.node->input(1) : nullptr;
      return mean != nullptr && mean->producer != nullptr && mean->producer->is(op::ReduceMean) &&
             mean->producer->input(0) == node.output(0);
    });
  }

  void check_lookup_on_cuda(const graph_node& node) {
    if (node.input(0) == nullptr || node.input(0)->element_type() != onnx::TensorProto::UINT8 ||
        node.input(3) != nullptr) {
      return;
    }
    found_.reject(
        node, "quantization-rule",
        "with no zero points, the CUDA provider takes 0 where a CPU takes the middle code",
        "Convert the original again, which writes them out.");
  }

  void check_dequantize(const graph_node& node) {
    const graph_value* const scale = node.input(1);
    if (node.input(0) == nullptr || scale == nullptr || node.output(0) == nullptr ||
        !is_float8(node.input(0)->element_type())) {
      return;
    }
    if (is_stored_nonzero(index_, node.input(2))) {
      found_.reject(node, "float8-rule", "a float8 zero point must be zero", "Set it to zero.");
    }
    const std::int64_t wanted = int_attribute(*node.proto, "output_dtype", 0);
    if (wanted != 0 && wanted != scale->element_type()) {
      found_.reject(node, "float8-rule",
                    "ONNX Runtime fails when output_dtype is not the scale's type",
                    "Leave output_dtype out, and Cast the result.");
    }
    if (int_attribute(*node.proto, "block_size", 0) != 0) return;
    for (const use& reader : node.output(0)->uses) {
      if (is_spoilt_by(node, *reader.node)) {
        found_.reject(node, "float8-rule",
                      text("ONNX Runtime's optimiser corrupts or refuses this float8 form when a ",
                           reader.node->proto->op_type(), " follows"),
                      "Use a scale per axis, a zero point and an explicit perm, or set "
                      "session.disable_quant_qdq=1.");
      }
    }
  }

  /// Whether the optimiser breaks a float8 DequantizeLinear by moving it past the `next` node.
  static bool is_spoilt_by(const graph_node& dequantize, const graph_node& next) {
    if (!next.is_among(onnxruntime_facts::moved_past)) return false;
    const graph_value& scale = *dequantize.input(1);
    const auto stored = stored_tensor(scale);
    const bool has_one_scale = stored ? element_count(*stored) == 1 : scale.rank() == 0;
    const bool has_zero_point = dequantize.input(2) != nullptr;
    if (next.is(op::Transpose)) {
      return !has_zero_point || (!has_one_scale && find_attribute(*next.proto, "perm") == nullptr);
    }
    if (next.is(op::Reshape) && has_zero_point && next.scope->opset() >= 21) return false;
    return has_one_scale;
  }

  graph_index& index_;
  runtime_version version_;
  bool has_cuda_;
  std::size_t release_ = 0; // of the kernel table: the last that is not after the version
  runtime_findings found_;
};

} // namespace fewbits::rewriter::detail
