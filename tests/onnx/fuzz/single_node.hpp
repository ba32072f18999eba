// Models of one node, which has the form that its schema asks for and senseless contents. They
// reach the onnx library's inference rules, whose code gives the fuzzer no coverage to follow.
#pragma once

#include "../../../tools/models/onnx/graph/schemas.hpp"

#include <fewbits/onnx.hpp>

#include <onnx/defs/schema.h>

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace fewbits::test {

class chooser {
protected:
  explicit chooser(unsigned seed) : random_(seed) {}

  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  template <class List>
  const typename List::value_type& pick(const List& list) {
    return *std::next(list.begin(), below(static_cast<int>(list.size())));
  }

  /// Mostly small, and sometimes at the edge of a type.
  std::int64_t number() {
    using limits = std::numeric_limits<std::int64_t>;
    static constexpr std::array<std::int64_t, 9> edges{-100,         1 << 20,       1LL << 31,
                                                       1LL << 32,    1LL << 62,     -(1LL << 31),
                                                       -(1LL << 32), limits::min(), limits::max()};
    if (below(8) == 0) return pick(edges);
    return below(6) == 0 ? below(30) - 4 : below(6) - 1;
  }

private:
  std::mt19937 random_;
};

class single_node : chooser {
public:
  explicit single_node(unsigned seed) : chooser(seed), rank_(below(6)) {}

  onnx::ModelProto make() && {
    static const auto schemas = onnx::OpSchemaRegistry::get_all_schemas_with_history();
    const onnx::OpSchema& schema = pick(schemas);
    model_.set_ir_version(onnx::IR_VERSION);
    model_.set_model_version(below(1'200'000));
    rewriter::detail::set_opset(model_, "", 17);
    rewriter::detail::set_opset(model_, schema.domain(), schema.SinceVersion());
    onnx::GraphProto& graph = *model_.mutable_graph();
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(schema.Name());
    node.set_domain(schema.domain());
    for (const auto& formal : schema.inputs()) {
      if (formal.GetOption() == onnx::OpSchema::Optional && below(2) == 0) {
        if (below(2) == 0) node.add_input();
        continue;
      }
      for (int count = repeats(formal); count != 0; --count) node.add_input(operand(formal));
    }
    for (const auto& formal : schema.outputs()) {
      if (formal.GetOption() == onnx::OpSchema::Optional && below(3) == 0) break;
      for (int count = repeats(formal); count != 0; --count) {
        graph.add_output()->set_name("y" + std::to_string(node.output_size()));
        node.add_output(graph.output().rbegin()->name());
      }
    }
    for (const auto& [name, formal] : schema.attributes()) {
      if (formal.required || below(2) == 0) fill(*node.add_attribute(), formal);
    }
    return std::move(model_);
  }

private:
  int repeats(const onnx::OpSchema::FormalParameter& formal) {
    return formal.GetOption() == onnx::OpSchema::Variadic ? 1 + below(3) : 1;
  }

  onnx::TensorProto constant(int type) {
    const int rank = below(4) == 0 ? 0 : 1;
    std::vector<std::int64_t> numbers(static_cast<std::size_t>(rank == 0 ? 1 : length()));
    for (std::int64_t& entry : numbers) entry = number();
    const std::vector<std::int64_t> shape(static_cast<std::size_t>(rank),
                                          static_cast<std::int64_t>(numbers.size()));
    if (type == onnx::TensorProto::INT64) return rewriter::make_tensor(shape, numbers);
    if (type == onnx::TensorProto::INT32) {
      return rewriter::make_tensor(shape,
                                   std::vector<std::int32_t>(numbers.begin(), numbers.end()));
    }
    return rewriter::make_tensor(shape, std::vector<float>(numbers.begin(), numbers.end()));
  }

  /// Lists usually have an entry for each axis, for each spatial one, or two for each.
  int length() {
    const int spatial = std::max(rank_ - 2, 0);
    return pick(std::array{rank_, spatial, 2 * spatial, 2 * rank_, 1, below(4)});
  }

  std::string operand(const onnx::OpSchema::FormalParameter& formal) {
    onnx::GraphProto& graph = *model_.mutable_graph();
    const std::string name = "x" + std::to_string(graph.input_size() + graph.initializer_size());
    const std::string* chosen = pick(formal.GetTypes());
    for (const std::string* type : formal.GetTypes()) {
      if (*type == "tensor(float)" || (*type == "tensor(int64)" && *chosen != "tensor(float)")) {
        chosen = below(4) == 0 ? chosen : type;
      }
    }
    chosen = types_.emplace(formal.GetTypeStr(), chosen).first->second;
    int code = onnx::TensorProto::FLOAT;
    for (int other = 1; rewriter::detail::is_known_type(other); ++other) {
      if (chosen->find(rewriter::detail::tensor_type_name(other)) != std::string::npos) {
        code = other;
      }
    }
    if (constant(code).data_type() == code &&
        below(code == onnx::TensorProto::FLOAT ? 4 : 2) == 0) {
      (*graph.add_initializer() = constant(code)).set_name(name);
      return name;
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(name);
    onnx::TypeProto* type = input.mutable_type();
    if (chosen->find("optional(") == 0) type = type->mutable_optional_type()->mutable_elem_type();
    if (chosen->find("seq(") != std::string::npos)
      type = type->mutable_sequence_type()->mutable_elem_type();
    type->mutable_tensor_type()->set_elem_type(code);
    if (below(10) != 0) {
      auto& shape = *type->mutable_tensor_type()->mutable_shape();
      for (int rank = below(3) == 0 ? below(6) : rank_; rank != 0; --rank) {
        auto& dim = *shape.add_dim();
        if (below(8) != 0) dim.set_dim_value(number());
      }
    }
    return name;
  }

  void fill(onnx::AttributeProto& attribute, const onnx::OpSchema::Attribute& formal) {
    using kind = onnx::AttributeProto;
    static const std::vector<std::string> words{
        "",         "SAME_UPPER",    "SAME_LOWER", "VALID", "ij,jk->ik",
        "...i,j->", "bidirectional", "not_larger", "ii"};
    attribute.set_name(formal.name);
    attribute.set_type(formal.type);
    if (formal.type == kind::INT) attribute.set_i(number());
    if (formal.type == kind::FLOAT) attribute.set_f(static_cast<float>(number()));
    if (formal.type == kind::STRING) {
      attribute.set_s(below(2) == 0 ? formal.default_value.s() : pick(words));
    }
    if (formal.type == kind::TENSOR) *attribute.mutable_t() = constant(onnx::TensorProto::FLOAT);
    for (int count = length(); count != 0; --count) {
      if (formal.type == kind::INTS) attribute.add_ints(below(2) == 0 ? 1 : number());
      if (formal.type == kind::FLOATS) attribute.add_floats(static_cast<float>(number()));
      if (formal.type == kind::STRINGS) attribute.add_strings(pick(words));
    }
    if (formal.type != kind::GRAPH) return;
    onnx::GraphProto& body = *attribute.mutable_g();
    for (int count = below(5); count != 0; --count) {
      body.add_input()->set_name("state" + std::to_string(count));
      if (below(4) != 0) *body.add_output() = *body.input().rbegin();
    }
  }

  int rank_;
  onnx::ModelProto model_;
  std::map<std::string, const std::string*> types_; // by type parameter
};

} // namespace fewbits::test
