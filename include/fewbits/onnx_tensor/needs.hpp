// How exact each value of a model must stay. An error in a weight only blurs a result, but one in a
// Resize's scales changes a shape. So an operand may be rounded only if its operator is known to
// bear that, and what an operand needs is asked in turn of the values that it is worked out from.
//
// Values are told apart by name alone. Two of one name, in two branches, get the greater need.
#pragma once

#include "elements.hpp"
#include "protos.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::thin {

/// From the least to the greatest. An angle also needs the frequencies that it is a product of.
enum class need { eight_bits, sixteen_bits, exact, angle };

enum class role {
  product,    // averages the errors of its operands, and may apply frequencies
  layer,      // averages them
  blurs,      // has an approximate result
  arithmetic, // passes on the error of each element
  moves,      // gives elements of its operands
  looks_up,   // does so from a table, such as an embedding
};

struct known_operators {
  role does;
  int operands; // How many of the first inputs that holds for. The rest are biases or settings.
  std::string_view names; // Each is between spaces, and "ms." stands for com.microsoft.
};

inline constexpr int all = 1 << 30;
inline constexpr known_operators known[] = {
    {role::product, 2, " Gemm MatMul ms.FusedGemm ms.FusedMatMul "},
    {role::product, all, " Einsum "},
    {role::layer, 2, " Conv ConvTranspose DeformConv ms.Attention ms.FusedConv ms.NhwcConv "},
    {role::layer, 3, " GRU LSTM RNN "},
    {role::layer, 5, " ms.EmbedLayerNormalization "},
    {role::blurs, all,
     " Attention GroupNormalization InstanceNormalization LayerNormalization PRelu RMSNormalization"
     " RotaryEmbedding SimplifiedLayerNormalization ms.BiasGelu ms.FastGelu ms.GroupQueryAttention"
     " ms.MultiHeadAttention ms.RotaryEmbedding ms.SkipLayerNormalization"
     " ms.SkipSimplifiedLayerNormalization "},
    {role::blurs, 3, " BatchNormalization "},
    {role::blurs, 1,
     " AveragePool DynamicQuantizeLinear Elu Erf Gelu GlobalAveragePool HardSigmoid HardSwish"
     " LogSoftmax LpNormalization Mish Pow QuantizeLinear ReduceL2 ReduceMean ReduceSum Selu"
     " Sigmoid Softmax Softplus Tanh ms.Gelu ms.MatMulNBits ms.QuickGelu "},
    {role::layer, 1, " Shape Size "},
    {role::arithmetic, all, " Abs Add LeakyRelu Max Mean Min Mul Neg Relu Sqrt Sub Sum Where "},
    {role::arithmetic, 1, " Clip Div MaxPool ReduceMax ReduceMin Resize "},
    {role::moves, all, " Concat "},
    {role::moves, 1,
     " Cast Dropout Expand Flatten GatherElements GatherND Identity Pad Reshape Slice Split Squeeze"
     " Tile Transpose Trilu Unsqueeze "},
    {role::looks_up, 1, " Gather "},
};

/// An operator that is not known has no operand that may be rounded.
inline known_operators facts_of(const onnx::NodeProto& node) {
  const std::string_view domain = plain_domain(node.domain());
  const std::string word = (domain.empty() ? " " : " ms.") + node.op_type() + " ";
  const bool casts_to_other =
      word == " Cast " &&
      std::none_of(node.attribute().begin(), node.attribute().end(), [](const auto& attribute) {
        return attribute.name() == "to" && element(attribute.i()).number;
      });
  if ((domain.empty() || domain == "com.microsoft") && !casts_to_other) {
    for (const known_operators& row : known) {
      if (row.names.find(word) != std::string_view::npos) return row;
    }
  }
  return {role::blurs, 0, {}};
}

class value_needs {
public:
  explicit value_needs(onnx::ModelProto& model) {
    for (auto& function : *model.mutable_functions()) {
      functions_.emplace(scope_of(function.domain(), function.name()), &function);
    }
    for (const auto& [scope, function] : functions_) add_nodes(*function, scope);
    add_nodes(*model.mutable_graph(), "");
    for (const auto& annotation : model.graph().quantization_annotation()) {
      for (const auto& entry : annotation.quant_parameter_tensor_names()) {
        asked_.emplace_back(entry.value(), need::exact);
      }
    }
    while (!asked_.empty()) {
      const auto [name, wanted] = std::move(asked_.back());
      asked_.pop_back();
      if (wanted <= of(name)) continue;
      needs_[name] = wanted;
      for (const auto& [source, by] : sources_[name]) {
        asked_.emplace_back(source, behind(by, wanted));
      }
    }
  }

  [[nodiscard]] need of(const std::string& name) const {
    const auto found = needs_.find(name);
    return found == needs_.end() ? need::eight_bits : found->second;
  }

private:
  /// What goes before the names in a function, to set them apart.
  static std::string scope_of(const std::string& domain, const std::string& name) {
    return domain + '\0' + name + '\0';
  }

  /// What an operator asks of an operand for the sake of its result.
  static need behind(role does, need result) {
    if (does == role::product) return result == need::angle ? need::exact : need::eight_bits;
    if (does == role::layer || does == role::blurs) return need::eight_bits;
    return does == role::looks_up && result == need::sixteen_bits ? need::eight_bits : result;
  }

  template <class Owner>
  void add_nodes(Owner& owner, const std::string& scope) {
    for (onnx::NodeProto& node : *owner.mutable_node()) {
      for_each_body(node, [&](onnx::GraphProto& body) { add_nodes(body, scope); });
      const std::string& type = node.op_type();
      const std::string callee = scope_of(node.domain(), type);
      if (functions_.count(callee) != 0) {
        add_call(node, scope, callee);
      } else if (plain_domain(node.domain()).empty() &&
                 (type == "If" || type == "Loop" || type == "Scan")) {
        for_each_body(node, [&](onnx::GraphProto& body) { add_body(node, scope, body); });
      } else {
        add_operator(node, scope);
      }
    }
  }

  void add_operator(onnx::NodeProto& node, const std::string& scope) {
    const auto [does, operands, names] = facts_of(node);
    const std::string& type = node.op_type();
    need of_rest = type == "Sin" || type == "Cos" || type == "Tan" ? need::angle : need::exact;
    if (does == role::product || does == role::layer) of_rest = need::sixteen_bits;
    for (int at = 0; at < node.input_size(); ++at) {
      const std::string input = scope + node.input(at);
      if (at >= operands) {
        asked_.emplace_back(input, of_rest);
        continue;
      }
      if (does == role::blurs || does == role::arithmetic) {
        asked_.emplace_back(input, need::sixteen_bits);
      }
      for (const std::string& output : node.output()) flows(input, scope + output, does);
    }
    for_each_body(node, [&](onnx::GraphProto& body) {
      for (const auto& output : body.output()) {
        asked_.emplace_back(scope + output.name(), need::exact);
      }
    });
  }

  void add_call(const onnx::NodeProto& node, const std::string& scope, const std::string& callee) {
    for (auto [next, end] = functions_.equal_range(callee); next != end; ++next) {
      const onnx::FunctionProto& function = *next->second;
      for (int at = 0; at < std::min(node.input_size(), function.input_size()); ++at) {
        flows(scope + node.input(at), callee + function.input(at));
      }
      for (int at = 0; at < std::min(node.output_size(), function.output_size()); ++at) {
        flows(callee + function.output(at), scope + node.output(at));
      }
    }
  }

  void add_body(const onnx::NodeProto& node, const std::string& scope,
                const onnx::GraphProto& body) {
    // A Scan of opset 8 has a first input, and a Loop's body a first output, that the other lacks.
    const int lengths = std::max(node.input_size() - body.input_size(), 0);
    const int condition = node.op_type() == "Loop" ? 1 : 0;
    for (int at = lengths; at < node.input_size(); ++at) {
      flows(scope + node.input(at), scope + body.input(at - lengths).name());
    }
    for (int at = condition; at < body.output_size(); ++at) {
      const std::string result = scope + body.output(at).name();
      if (at - condition < node.output_size()) flows(result, scope + node.output(at - condition));
      if (at + condition < body.input_size()) {
        flows(result, scope + body.input(at + condition).name());
      }
    }
  }

  void flows(const std::string& from, const std::string& to, role by = role::moves) {
    if (!to.empty()) sources_[to].emplace_back(from, by);
  }

  std::multimap<std::string, onnx::FunctionProto*> functions_; // with their overloads
  std::unordered_map<std::string, std::vector<std::pair<std::string, role>>> sources_;
  std::vector<std::pair<std::string, need>> asked_;
  std::unordered_map<std::string, need> needs_;
};

} // namespace fewbits::rewriter::detail::thin
