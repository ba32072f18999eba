// Stores a model's initializers narrow, and widens them again in the graph.
//
// The widened value keeps the initializer's name, so readers, outputs and value_info need no
// change.
#pragma once

#include "../bulk/counting.hpp"
#include "../scaled/loss.hpp"
#include "../scaled/magnitudes.hpp"
#include "needs.hpp"
#include "tensors.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

struct initializer_options {
  std::uint64_t min_elements = 1024; ///< Smaller initializers are not worth a Cast.
  std::set<std::string> keep{};      ///< The names of initializers to leave.
};

/// What became of an initializer that was wider than the type asked for.
struct initializer_report {
  std::string name;
  std::string
      left; ///< Empty if it was converted. Otherwise why not: "small", "overflow" and so on.
};

namespace detail::thin {

/// A tensor's values in the narrow type, unless they are `left`.
struct narrowed {
  const char* left = nullptr;
  std::string bytes{};
  float scale = 1;
};

/// The harm, beyond rounding, that a loss amounts to, or null.
inline const char* harm_in(const conversion_loss& loss, dtype to) {
  const fewbits::detail::layout& format = fewbits::detail::layout_of(to);
  if (loss.overflow != 0) return "overflow";
  if (loss.infinite != 0 && !format.has_infinity) return "infinity";
  // Only subnormals are off by more than the type's epsilon. They may be as coarse as bfloat16.
  const double allowed = std::ldexp(1.0, -std::min(format.mantissa_bits, 7));
  const bool vanishes = 2 * loss.underflow > loss.count - loss.zero - loss.nan - loss.infinite;
  return vanishes || loss.squared_error > allowed * allowed * loss.squared_magnitude ? "underflow"
                                                                                     : nullptr;
}

template <class Float>
narrowed narrow(const onnx::TensorProto& tensor, dtype from, dtype to) {
  std::vector<Float> before = to_vector<Float>(tensor);
  const std::size_t count = before.size();
  std::vector<Float> after(count);
  if (from == dtype::float64) {
    const auto lost = convert_and_count(to_vector<std::common_type_t<Float, double>>(tensor).data(),
                                        after.data(), count);
    if (lost.overflow != 0) return {"overflow"};
    const auto zeros = static_cast<std::size_t>(std::count(after.begin(), after.end(), Float(0)));
    if (lost.underflow > count - zeros) return {"underflow"};
  }

  narrowed result{nullptr, std::string(count * size_of(to), '\0')};
  double limit = max_of(to);
  if (size_of(to) == 1) {
    // A power of two rounds nothing. The largest value may round up, and must still fit `from`.
    int exponent = 0;
    std::frexp(max_magnitude(before.data(), count) / limit, &exponent);
    result.scale = std::max(std::ldexp(1.0F, exponent), std::numeric_limits<float>::min());
    limit = std::min(max_of(from), max_of(dtype::float32)) / 2;
  }
  for (std::size_t at = 0; at < count; ++at) after[at] = before[at] / result.scale;
  fewbits::convert(after.data(), dtype::float32, result.bytes.data(), to, count,
                   saturation::keep_inf);
  fewbits::convert(result.bytes.data(), to, after.data(), dtype::float32, count);
  for (Float& value : after) value *= result.scale;

  const conversion_loss loss =
      measure_loss(before.data(), after.data(), count, static_cast<float>(limit));
  if (const char* harm = harm_in(loss, to)) return {harm};
  const auto is_whole = [](Float value) { return !(std::floor(value) < value); };
  if (loss.max_error != 0 && std::all_of(before.begin(), before.end(), is_whole)) {
    return {"whole-numbers"};
  }
  return result;
}

/// Every graph of a model, and the names in them.
class graph_list {
public:
  std::vector<onnx::GraphProto*> graphs;
  /// Defined twice: in one graph, or in one and in another within it.
  std::unordered_set<std::string> shadowed;

  explicit graph_list(onnx::GraphProto& main) { add(main); }

  std::string fresh_name(const std::string& stem) {
    std::string name = stem;
    for (int number = 2; !taken_.insert(name).second; ++number) {
      name = stem + "_" + std::to_string(number);
    }
    return name;
  }

private:
  void add(onnx::GraphProto& graph) {
    graphs.push_back(&graph);
    std::unordered_set<std::string> own;
    const auto define = [&](const std::string& name) {
      if (!own.insert(name).second) shadowed.insert(name);
    };
    for (const auto& tensor : graph.initializer()) define(tensor.name());
    for (const auto& sparse : graph.sparse_initializer()) define(sparse.values().name());
    for (const auto& node : graph.node()) {
      std::for_each(node.output().begin(), node.output().end(), define);
    }
    for (const auto& input : graph.input()) own.insert(input.name());
    for (const auto& info : graph.value_info()) taken_.insert(info.name());
    taken_.insert(own.begin(), own.end());
    for (const std::string& name : own) {
      if (++in_scope_[name] > 1) shadowed.insert(name);
    }
    for (auto& node : *graph.mutable_node()) {
      for_each_body(node, [this](onnx::GraphProto& body) { add(body); });
    }
    for (const std::string& name : own) --in_scope_[name];
  }

  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> in_scope_;
};

/// Decides about every initializer first, which may throw, and only then changes the model.
template <class Float>
class initializer_pass {
public:
  initializer_pass(onnx::ModelProto& model, dtype to, const initializer_options& options)
      : model_(model), to_(to), options_(options), needs_(model), all_(*model.mutable_graph()) {}

  std::vector<initializer_report> run() && {
    std::vector<std::vector<change>> changes;
    changes.reserve(all_.graphs.size());
    for (onnx::GraphProto* graph : all_.graphs) changes.push_back(plan(*graph));
    if (std::all_of(changes.begin(), changes.end(), [](auto& some) { return some.empty(); })) {
      return std::move(report_);
    }
    for (std::size_t at = 0; at < changes.size(); ++at) apply(*all_.graphs[at], changes[at]);
    model_.set_ir_version(std::max<std::int64_t>(
        {model_.ir_version(), first_ir_with_defaults, element(onnx_type(to_)).ir_version}));
    return std::move(report_);
  }

private:
  using change = std::pair<onnx::TensorProto*, narrowed>;

  // Before it, every initializer is listed as an input, and yet is a constant.
  static constexpr int first_ir_with_defaults = 4;

  [[nodiscard]] std::optional<dtype> type_if_wider(const onnx::TensorProto& tensor) const {
    const std::optional<dtype> from = element(tensor.data_type()).number;
    return from && size_of(*from) > size_of(to_) ? from : std::nullopt;
  }

  std::vector<change> plan(onnx::GraphProto& graph) {
    std::unordered_set<std::string> inputs;
    for (const auto& input : graph.input()) inputs.insert(input.name());
    std::vector<change> changes;
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      const std::optional<dtype> from = type_if_wider(tensor);
      if (!from) continue;
      narrowed values{obstacle(tensor, inputs.count(tensor.name()) != 0)};
      if (values.left == nullptr) values = narrow<Float>(tensor, *from, to_);
      report_.push_back({tensor.name(), values.left != nullptr ? values.left : ""});
      if (values.left == nullptr) changes.emplace_back(&tensor, std::move(values));
    }
    for (const auto& sparse : graph.sparse_initializer()) {
      if (type_if_wider(sparse.values())) report_.push_back({sparse.values().name(), "sparse"});
    }
    return changes;
  }

  /// Why an initializer must stay as it is whatever its values, or null.
  [[nodiscard]] const char* obstacle(const onnx::TensorProto& tensor, bool is_input) const {
    const std::string& name = tensor.name();
    require_sane_shape(tensor, name);
    if (options_.keep.count(name) != 0) return "kept";
    if (element_count(tensor) < std::max<std::uint64_t>(options_.min_elements, 1)) return "small";
    if (is_external(tensor)) return "not-loaded";
    if (!model_.training_info().empty()) return "trained";
    if (is_input && model_.ir_version() >= first_ir_with_defaults) return "input";
    if (all_.shadowed.count(name) != 0) return "shadowed";
    if (needs_.of(name) >= need::exact) return "exact";
    const auto long_axes =
        std::count_if(tensor.dims().begin(), tensor.dims().end(), [](auto dim) { return dim > 1; });
    const bool is_layer = long_axes >= 2 && needs_.of(name) == need::eight_bits;
    return size_of(to_) == 1 && !is_layer ? "sensitive" : nullptr;
  }

  void apply(onnx::GraphProto& graph, std::vector<change>& changes) {
    if (model_.ir_version() < first_ir_with_defaults) {
      std::unordered_set<std::string> constants;
      for (const auto& tensor : graph.initializer()) constants.insert(tensor.name());
      erase_where(*graph.mutable_input(),
                  [&](const auto& input) { return constants.count(input.name()) != 0; });
    }
    auto& nodes = *graph.mutable_node();
    const int old_nodes = nodes.size();
    for (auto& [tensor, values] : changes) store(graph, *tensor, std::move(values));
    std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + old_nodes, nodes.pointer_end());
  }

  /// Scaling is in float32: a scale may be too small for float16, and few runtimes multiply
  /// bfloat16.
  void store(onnx::GraphProto& graph, onnx::TensorProto& tensor, narrowed values) {
    const std::string name = tensor.name();
    const int type = tensor.data_type();
    std::string last = all_.fresh_name(name + "_" + name_of(to_));
    tensor.set_name(last);
    replace_values(tensor, to_, std::move(values.bytes));

    const auto add_node = [&](const char* op_type, const std::string& output) -> onnx::NodeProto& {
      onnx::NodeProto& node = *graph.add_node();
      node.set_op_type(op_type);
      node.add_input(std::exchange(last, output));
      node.add_output(output);
      return node;
    };
    const auto add_cast = [&](int code, const std::string& output) {
      onnx::AttributeProto& attribute = *add_node("Cast", output).add_attribute();
      attribute.set_name("to");
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(code);
    };
    constexpr int float32 = onnx::TensorProto::FLOAT;
    if (size_of(to_) == 1) {
      onnx::TensorProto& scale = *graph.add_initializer() = make_tensor<float>({}, {values.scale});
      scale.set_name(all_.fresh_name(name + "_scale"));
      add_cast(float32, all_.fresh_name(name + "_unscaled"));
      add_node("Mul", type == float32 ? name : all_.fresh_name(name + "_float32"))
          .add_input(scale.name());
    }
    if (last != name) add_cast(type, name);
  }

  onnx::ModelProto& model_;
  dtype to_;
  const initializer_options& options_;
  value_needs needs_;
  graph_list all_;
  std::vector<initializer_report> report_;
};

} // namespace detail::thin

/// Stores the float initializers of a model and its subgraphs as float16, bfloat16 or a float8
/// type, with a Cast after each, so that it computes in the types that it did. Float8 also gets a
/// scale and a Mul. What rounding would harm is left, and the report says why. The IR version is
/// raised if need be. Throws `error`, changing nothing, for another type, too low an opset or a
/// damaged tensor.
///
/// Leave Float as it is: this is a template so that only a caller compiles the kernels.
template <class Float = float>
std::vector<initializer_report> convert_initializers(onnx::ModelProto& model, dtype to,
                                                     const initializer_options& options = {}) {
  using namespace detail;
  const element_type& facts = element(onnx_type(to));
  if (!facts.number || facts.bits > 16) {
    fail("tensor-type", std::string("cannot store initializers as ") + name_of(to),
         "Choose float16, bfloat16, float8_e4m3fn, float8_e5m2 or one of their fnuz forms.");
  }
  if (const int opset = opset_of(model); opset < facts.cast_opset) {
    fail("opset",
         std::string("a Cast from ") + name_of(to) + " needs opset " +
             std::to_string(facts.cast_opset) + ", but the model has " +
             (opset == 0 ? "none" : std::to_string(opset)),
         "Export it with that opset, or use `convert` of <fewbits/onnx.hpp>, which raises it.");
  }
  return thin::initializer_pass<Float>(model, to, options).run();
}

} // namespace fewbits::rewriter
