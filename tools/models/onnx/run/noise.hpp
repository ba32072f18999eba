// Gives a model's random operators the same numbers in every run, and in every converted copy.
//
// The runtime's own generators go on from run to run, and depend on the type. So each random
// operator is rebuilt around Noise, an operator of our own that takes a shape and gives float32:
//
//     y = RandomNormalLike(x)    becomes    y = Cast(Noise(Shape(x)))
//
// A node has a stream of its own, which goes on within a loop and starts again with each run.
#pragma once

#include "../graph/keep.hpp"
#include "own_operator.hpp"

#include <fewbits/onnx/session.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

constexpr const char* same_noise_note =
    "The model draws random numbers, and every run got the same.";

/// A Dropout draws noise unless its `training_mode` is left out, or is a constant false.
inline bool draws_noise(const graph_node& node) {
  if (!node.is(op::Dropout)) {
    return node.has(trait::random) || node.is(op::Bernoulli, op::Multinomial);
  }
  const graph_value* const training = node.input(2);
  if (training == nullptr) return false;
  const auto mode = small_constant(*node.scope->index, training);
  return !mode || resident_bytes(*mode) != std::string(1, '\0');
}

/// In the order of their labels, which a conversion keeps though it may move the nodes.
inline std::vector<graph_node*> random_nodes(graph_index& index) {
  std::vector<graph_node*> nodes = index.nodes();
  nodes.erase(
      std::remove_if(nodes.begin(), nodes.end(),
                     [](auto* node) { return node->output(0) == nullptr || !draws_noise(*node); }),
      nodes.end());
  std::stable_sort(nodes.begin(), nodes.end(),
                   [](auto* a, auto* b) { return label_of(*a) < label_of(*b); });
  return nodes;
}

class noise_operator final : public own_operator {
public:
  /// Null if the model draws no noise. Needs the types, and the functions inlined.
  static std::unique_ptr<noise_operator>
  for_model(graph_index& index, const runtime_options& runtime, std::uint64_t seed) {
    const std::vector<graph_node*> nodes = random_nodes(index);
    if (nodes.empty()) return nullptr;
    return std::make_unique<noise_operator>(ort_library::at(runtime.library), nodes, seed);
  }

  noise_operator(const ort_library& ort, const std::vector<graph_node*>& nodes, std::uint64_t seed)
      : own_operator(ort, "Noise", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) {
    for (const graph_node* node : nodes) streams_.push_back(stream_for(*node, seed));
  }

  /// Rewrites the model that this was made for, or a copy of it, whose types need not be known.
  void install(graph_index& index) const {
    const std::vector<graph_node*> nodes = random_nodes(index);
    for (std::size_t number = 0; number < nodes.size(); ++number) {
      replace(index, *nodes[number], number);
    }
    import_domain(index.skeleton());
  }

  /// Comes before each run.
  void restart() {
    for (stream& next : streams_) next.engine = next.start;
  }

private:
  static constexpr int float32 = onnx::TensorProto::FLOAT;

  enum class law { uniform, normal, gumbel };

  struct stream {
    law drawn_from = law::uniform;
    double offset = 0, scale = 1;
    int result_type = float32;
    std::mt19937_64 start, engine;
  };

  [[nodiscard]] stream stream_for(const graph_node& node, std::uint64_t seed) const {
    const onnx::NodeProto& proto = *node.proto;
    stream made;
    if (node.is(op::RandomNormal, op::RandomNormalLike)) {
      made.drawn_from = law::normal;
      made.offset = float_attribute(proto, "mean", 0);
      made.scale = float_attribute(proto, "scale", 1);
    } else if (node.is(op::RandomUniform, op::RandomUniformLike)) {
      made.offset = float_attribute(proto, "low", 0);
      made.scale = double{float_attribute(proto, "high", 1)} - made.offset;
    } else if (node.is(op::Multinomial)) {
      made.drawn_from = law::gumbel;
    }
    const int inferred = node.output(0)->element_type();
    made.result_type =
        static_cast<int>(int_attribute(proto, "dtype", inferred != 0 ? inferred : float32));
    std::seed_seq seeds{seed & 0xffffffffU, seed >> 32U, std::uint64_t{streams_.size()}};
    made.start.seed(seeds);
    return made;
  }

  void replace(graph_index& index, graph_node& node, std::size_t number) const {
    builder build(index, *node.scope, node.output(0)->name);
    graph_value *const result = node.output(0), *const mask = node.output(1);
    graph_value* const data = node.input(0);
    graph_value* shape = data != nullptr
                             ? build.emit("Shape", {data})
                             : build.ints("shape", ints_attribute(*node.proto, "shape"));
    if (node.is(op::Multinomial)) {
      graph_value* const draws =
          build.ints("draws", {int_attribute(*node.proto, "sample_size", 1)});
      shape = build.emit("Concat", {draws, shape}, {attribute("axis", 0)});
    }
    graph_value* drawn = emit(build, shape, number);
    graph_value* is_kept = nullptr;
    if (node.is(op::Bernoulli)) {
      drawn = build.emit("Less", {drawn, as_float(build, data)});
    } else if (node.is(op::Multinomial)) {
      // The largest of the logits plus Gumbel noise is a draw from their softmax.
      drawn = build.emit("ArgMax", {build.emit("Add", {drawn, as_float(build, data)})},
                         {attribute("axis", 2), attribute("keepdims", 0)});
      drawn = build.emit("Transpose", {drawn}, {attribute("perm", integers{1, 0})});
    } else if (node.is(op::Dropout)) {
      graph_value* const ratio =
          build.emit("Mul", {node.input(1) != nullptr ? as_float(build, node.input(1))
                                                      : build.scalar("ratio", 0.5F),
                             as_float(build, node.input(2))});
      is_kept = build.emit("Not", {build.emit("Less", {drawn, ratio})});
      drawn =
          build.emit("Div", {build.emit("Mul", {as_float(build, data), as_float(build, is_kept)}),
                             build.emit("Sub", {build.scalar("one", 1.0F), ratio})});
    }
    index.remove(node);
    build.emit_as(result, "Cast", {drawn}, {attribute("to", streams_[number].result_type)});
    if (mask != nullptr) build.emit_as(mask, "Identity", {is_kept});
  }

  static graph_value* as_float(builder& build, graph_value* value) {
    return build.emit("Cast", {value}, {attribute("to", float32)});
  }

  /// The standard library's distributions differ from one implementation to the next.
  static double draw(stream& source) {
    // 23 bits and a half, so that even as a float it is neither 0 nor 1.
    const auto uniform = [&source] {
      return (static_cast<double>(source.engine() >> 41U) + 0.5) * 0x1p-23;
    };
    const double first = uniform();
    if (source.drawn_from == law::uniform) return first;
    if (source.drawn_from == law::gumbel) return -std::log(-std::log(first));
    constexpr double turn = 6.283185307179586;
    return std::sqrt(-2 * std::log(first)) * std::cos(turn * uniform()); // Box and Muller's method
  }

  void compute(std::size_t number, const call& now) override {
    const auto* const sizes = now.input<std::int64_t>();
    const integers dims(sizes, sizes + element_count(now.input_shape()));
    stream& source = streams_[number];
    std::generate_n(now.output(dims), element_count(dims), [&source] {
      return static_cast<float>(source.offset + source.scale * draw(source));
    });
  }

  std::vector<stream> streams_;
};

} // namespace fewbits::rewriter::detail
