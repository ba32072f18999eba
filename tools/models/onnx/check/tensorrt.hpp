// What stops a valid model in TensorRT's ONNX parser, going by its documentation.
#pragma once

#include "../../weights/range.hpp"
#include "../graph/channels.hpp"
#include "graph_rules.hpp"
#include "runtime_rules.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

class tensorrt_rules {
public:
  /// The index must have its types.
  tensorrt_rules(graph_index& index, std::optional<runtime_version> version)
      : index_(index), version_(version.value_or(tensorrt_facts::newest)),
        name_("TensorRT " + describe(version_)) {}

  std::vector<finding> run() && {
    check_opset();
    found_.doubt_if_later("TensorRT", version_, tensorrt_facts::newest);
    for_each_element_type(index_, [this](int type, const auto& value) { check_type(type, value); });
    for (const graph_value* input : index_.main().inputs) check_dimensions(*input);
    for (const graph_node* node : index_.nodes()) {
      if (node->callee == nullptr) check_operator(*node);
      if (node->is(op::DequantizeLinear, op::QuantizeLinear)) check_quantization(*node);
    }
    return std::move(found_).take();
  }

private:
  void check_opset() {
    const auto& release = release_for(tensorrt_facts::releases, version_, "TensorRT");
    const int opset = index_.main().opset();
    if (opset > release.opset) {
      found_.add(opset > release.possible_opset ? severity::error : severity::warning,
                 "runtime-version",
                 text("the model has opset ", opset, ", and ", name_, " is known to take up to ",
                      release.opset),
                 "Use a newer TensorRT, or export the model at an older opset.");
    } else if (opset != 0 && opset < release.oldest_opset) {
      found_.add(
          severity::error, "runtime-version",
          text("the model has opset ", opset, ", and ", name_, " starts at ", release.oldest_opset),
          text(control::raise_to_opset_13, " upgrades it."));
    }
  }

  void check_type(int type, const graph_value& value) {
    const auto& types = tensorrt_facts::types;
    const std::string subject = text("value ", quote(value.name), " is ", element(type).name);
    const auto known = std::find_if(types.begin(), types.end(),
                                    [type](auto& entry) { return entry.code == type; });
    if (known == types.end()) {
      found_.add(severity::error, "unsupported-type", subject + ", which TensorRT does not support",
                 is_float8(type) ? "Its only float8 type is float8_e4m3fn." : "Use another type.");
    } else if (version_ < known->since) {
      found_.add(severity::error, "unsupported-type",
                 text(subject, ", which ", name_, " does not support"),
                 text("It needs TensorRT ", describe(known->since), "."));
    } else if (type == onnx::TensorProto::DOUBLE ||
               (type == onnx::TensorProto::INT64 && version_ < runtime_version{9, 0})) {
      found_.add(severity::warning, "clamped-type",
                 text(subject, ", which ", name_, " clamps to 32 bits"),
                 "That is harmless unless the values need more.");
    }
  }

  void check_dimensions(const graph_value& input) {
    if (input.has_initializer()) return;
    const auto& dims = input.type.tensor_type().shape().dim();
    std::vector<int> free_axes;
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].has_dim_value()) free_axes.push_back(axis);
    }
    if (free_axes.empty()) return;
    const std::string names = with_commas(free_axes, [&dims](int axis) {
      return dims[axis].dim_param().empty() ? text("axis ", axis) : quote(dims[axis].dim_param());
    });
    found_.add(severity::warning, "dynamic-dimension",
               text("input ", quote(input.name), " has dynamic dimensions (", names,
                    "), so building needs an optimisation profile"),
               text("Give trtexec --minShapes, --optShapes and --maxShapes, or fix them with ",
                    control::set_dimension, "."));
  }

  void check_operator(const graph_node& node) {
    const auto unsupported = [&](const std::string& problem, const std::string& advice) {
      found_.reject(node, "unsupported-operator", problem, advice);
    };
    const std::string_view domain = plain_domain(node.proto->domain());
    if (!domain.empty() && domain != "trt") {
      unsupported(text("TensorRT has no operators of domain ", quote(domain)),
                  "Provide a plugin, or export the model with standard operators.");
    } else if (node.is_among(tensorrt_facts::unsupported)) {
      unsupported(name_ + " does not support this operator", "Provide a plugin, or replace it.");
    } else if (const runtime_version since = first_version_with(node); version_ < since) {
      unsupported(name_ + " does not support this operator",
                  text("It needs TensorRT ", describe(since), "."));
    } else if (node.is(op::AveragePool, op::LpPool, op::MaxPool) && is_dilated(node)) {
      unsupported("TensorRT has no dilated pooling", "Provide a plugin, or replace it.");
    } else if (touches_type(node, is_uint8) && !node.is_among(tensorrt_facts::with_uint8)) {
      const bool quantizes = node.is(op::DequantizeLinear, op::QuantizeLinear);
      found_.reject(node, quantizes ? "quantization-rule" : "unsupported-type",
                    "TensorRT takes uint8 only as an input or an output of the model",
                    quantizes ? "Quantise symmetrically, to int8." : "Cast it to a float first.");
    } else if (node.proto->op_type().rfind("Reduce", 0) == 0 && node.input(1) != nullptr &&
               !stored_tensor(*node.input(1))) {
      unsupported("TensorRT needs its axes to be constant", "Fold the constants first.");
    } else if (node.is(op::TopK) && k_of(node) >= tensorrt_facts::top_k_limit) {
      unsupported(text("TensorRT needs K below ", tensorrt_facts::top_k_limit), "Ask for fewer.");
    } else if (node.is(op::Cast, op::CastLike) && touches_type(node, is_float8)) {
      found_.reject(node, "float8-rule", "TensorRT takes float8 only through DequantizeLinear",
                    text("Convert the original model with ", control::dequantize_form, "."));
    }
  }

  static bool is_uint8(int type) { return type == onnx::TensorProto::UINT8; }

  static runtime_version first_version_with(const graph_node& node) {
    runtime_version first;
    for (const auto& entry : tensorrt_facts::gained) {
      if (node.is(entry.which) && node.scope->opset() >= entry.opset) first = entry.since;
    }
    return first;
  }

  static bool is_dilated(const graph_node& pool) {
    const integers steps = ints_attribute(*pool.proto, "dilations");
    return std::any_of(steps.begin(), steps.end(), [](std::int64_t step) { return step != 1; });
  }

  static std::int64_t k_of(const graph_node& node) {
    const auto k = node.input(1) != nullptr ? stored_tensor(*node.input(1)) : std::nullopt;
    const integers values = k ? values_from<std::int64_t>(resident_bytes(*k)) : integers();
    return values.empty() ? int_attribute(*node.proto, "k", 0) : values.front();
  }

  void reject_quantization(const graph_node& node, const char* problem, const char* advice) {
    const char* code = touches_type(node, is_float8) ? "float8-rule" : "quantization-rule";
    found_.reject(node, code, problem, advice);
  }

  void check_quantization(const graph_node& node) {
    if (node.input(0) == nullptr || node.input(1) == nullptr) return;
    if (is_stored_nonzero(index_, node.input(2))) {
      reject_quantization(node, "TensorRT needs zero points of zero", "Quantise symmetrically.");
    }
    if (!is_positive(*node.input(1))) {
      reject_quantization(node, "TensorRT needs scales above zero",
                          "Give a channel of zeros any positive scale.");
    }
    const auto scales = stored_tensor(*node.input(1));
    const bool has_many_scales = scales && element_count(*scales) > 1;
    if (has_many_scales && find_attribute(*node.proto, "axis") == nullptr) {
      reject_quantization(node, "TensorRT reads a missing axis as 0, where ONNX says 1",
                          "Set the axis attribute.");
    }
    const auto weights = stored_tensor(*node.input(0));
    if (const std::int64_t block = int_attribute(*node.proto, "block_size", 0); block != 0) {
      check_blocks(node, block);
    } else if (weights && has_many_scales) {
      check_channels(node, *weights);
    }
    if (weights && is_float8(weights->data_type()) &&
        index_.source().payloads->is_in_int32_data(*weights)) {
      reject_quantization(node, "TensorRT misreads float8 that is stored in int32_data",
                          "Store it in raw_data.");
    }
  }

  /// The axis that the scales run along. Negative if it counts from the end of an unknown rank.
  static std::int64_t scaled_axis(const graph_node& node) {
    const std::int64_t axis = int_attribute(*node.proto, "axis", 1);
    return axis < 0 ? axis + node.input(0)->rank() : axis;
  }

  void check_blocks(const graph_node& node, std::int64_t block) {
    const graph_value& data = *node.input(0);
    const std::int64_t axis = scaled_axis(node);
    if (block > 0 && axis >= 0 && axis < data.rank() &&
        data.type.tensor_type().shape().dim(static_cast<int>(axis)).dim_value() % block != 0) {
      reject_quantization(node, "TensorRT needs the block size to divide the axis",
                          "Choose another block size.");
    }
    const bool is_mx =
        block == 32 && node.input(1)->element_type() == onnx::TensorProto::FLOAT8E8M0;
    if (block > 0 && touches_type(node, is_float8) && !is_mx) {
      reject_quantization(node, "TensorRT documents float8 in blocks only as MXFP8",
                          "Use a scale per channel.");
    }
    if (data.element_type() == onnx::TensorProto::INT4 && block != 64 && block != 128) {
      reject_quantization(node, "TensorRT documents int4 only in blocks of 64 or 128",
                          "Choose one of those.");
    }
    if (data.element_type() == onnx::TensorProto::INT8) {
      reject_quantization(node, "TensorRT documents no int8 in blocks", "Use a scale per channel.");
    }
  }

  void check_channels(const graph_node& node, const onnx::TensorProto& weights) {
    if (element_count(weights) == 0 || node.output(0) == nullptr) return;
    const auto axes = axes_of(*node.output(0), {weights.dims().begin(), weights.dims().end()});
    if (axes && axes->channel != no_axis && axes->channel != scaled_axis(node)) {
      reject_quantization(node, "TensorRT needs the scales to run along the output channels",
                          "Quantise along that axis.");
    }
  }

  /// False only if a stored scale has a value that is not above zero.
  [[nodiscard]] bool is_positive(const graph_value& scale) const {
    const auto tensor = stored_tensor(scale);
    const payload_store& payloads = *index_.source().payloads;
    const std::optional<dtype> type = tensor ? element(tensor->data_type()).number : std::nullopt;
    if (!tensor || !type || !payloads.has_values(*tensor)) return true;
    const value_range range = find_ranges({{payloads.values_of(*tensor), *type}}, {}).front();
    return !(range.lowest <= 0);
  }

  graph_index& index_;
  runtime_version version_;
  std::string name_;
  runtime_findings found_;
};

} // namespace fewbits::rewriter::detail
