// Works out, from the weights alone, how large each value of a model usually is and can get.
//
// A normalisation or a bounded operator gives a true limit, which holds for the two layers after
// it. From there on, and for the model's inputs, the limit is a multiple of the usual size.
#pragma once

#include "../base/types.hpp"
#include "../graph/layers.hpp"
#include "logits.hpp"
#include "operators.hpp"
#include "stray_nan.hpp"
#include "weighted.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

class size_walk {
public:
  /// Which weights are read. Any other layer is taken to keep the size of its input.
  enum class depth {
    first_layers,
    after_normalisations, // those too, which is enough to find large logits
    all_layers,
    tables_too,
  };

  /// Needs the types.
  size_walk(graph_index& index, const layer_map& layers, depth reads, const work_options& work)
      : index_(index), layers_(layers), reads_(reads), work_(work), uses_met_(index.value_count()) {
  }

  value_sizes run() && {
    found_.known_.resize(index_.value_count());
    walk(index_.main());
    found_.large_logits_ = makers_of_large_logits(index_, layers_, found_);
    return std::move(found_);
  }

private:
  using kind = value_size::kind;

  static bool is_float(const graph_value* value) {
    return value != nullptr && element(element_in(value->type)).number;
  }

  void walk(const graph_scope& scope) {
    const auto cross = [this](const graph_value* value) {
      if (value == nullptr) return;
      std::optional<value_size> found;
      layers_.borders().backward(*value, [&](const graph_value* other) {
        const auto size = live_.find(other);
        if (size != live_.end()) found = found ? either_of(*found, size->second) : size->second;
      });
      if (found) set(*value, *found);
    };
    for (graph_node* node : sorted_nodes(scope).nodes) {
      std::vector<graph_scope*> bodies = node->bodies;
      if (node->callee != nullptr && entered_.emplace(node->callee).second) {
        bodies.push_back(node->callee);
      }
      for (const graph_scope* body : bodies) {
        std::for_each(body->inputs.begin(), body->inputs.end(), cross);
        walk(*body);
      }
      if (!bodies.empty() || node->callee != nullptr) {
        std::for_each(node->outputs.begin(), node->outputs.end(), cross);
      } else if (is_float(node->output(0)) && !chains_.source_of(node->output(0))->is_stored()) {
        derive(*node);
      }
      // The channels of all the values together would take as much memory as a layer's weights.
      for (const graph_value* input : node->inputs) {
        if (input != nullptr && ++uses_met_[input->id] == input->uses.size() &&
            !input->is_output()) {
          live_.erase(input);
        }
      }
    }
  }

  void set(const graph_value& value, value_size size) {
    found_.known_[value.id] = {size.usual(), layers_.is_activation(&value) ? size.limit() : 0};
    live_.insert_or_assign(&value, std::move(size));
  }

  [[nodiscard]] value_size size_of_value(const graph_value* value) const {
    if (const auto found = live_.find(value); found != live_.end()) return found->second;
    if (value == nullptr) return {};
    if (const std::optional<typed_payload> values = stored_floats(*chains_.source_of(value))) {
      // A single token may be far larger than the others.
      const bool reads_all = reads_ == depth::tables_too && layers_.is_table(*value);
      return live_[value] = size_of_constant(*value, *values, reads_all);
    }
    if (is_float(value)) return {};
    // Counts have a rule of their own, and bytes are pixels.
    const bool is_byte = value->element_type() == onnx::TensorProto::UINT8;
    return value_size::within(1).times(is_byte ? 255 : 1);
  }

  [[nodiscard]] std::optional<float> scalar_at(const graph_node& node, std::size_t slot) const {
    return constant_scalar(index_, chains_.source_of(node.input(slot)));
  }

  void derive(graph_node& node) {
    // At an opset that is too new to have schemas, nothing has counted the inputs.
    if (node.input(0) == nullptr || (node.is(op::Div, op::Mul) && node.input(1) == nullptr)) return;
    const value_size result = node.has(trait::heavy) ? of_layer(node) : of_operator(node);
    for (const graph_value* output : node.outputs) {
      if (is_float(output)) set(*output, result);
    }
    // The sum that a fused normalisation hands on to the next.
    if (node.is(op::ms_SkipLayerNormalization, op::ms_SkipSimplifiedLayerNormalization) &&
        node.output(3) != nullptr) {
      set(*node.output(3), sum_of(size_of_value(node.input(0)), size_of_value(node.input(1))));
    }
  }

  /// What a gain at a slot, and any shift after it, make of a value.
  [[nodiscard]] value_size with_gain(const value_size& z, const graph_node& node, std::size_t slot,
                                     bool has_shift = true) const {
    const value_size made = scaled(z, size_of_value(node.input(slot)));
    const graph_value* const shift = has_shift ? node.input(slot + 1) : nullptr;
    return shift != nullptr ? shifted(made, size_of_value(shift)) : made;
  }

  [[nodiscard]] std::optional<value_size> of_normalisation(const graph_node& node) const {
    const auto z = [&] { return normalised(size_of_value(node.input(0))); };
    if (node.is(op::LayerNormalization, op::RMSNormalization, op::SimplifiedLayerNormalization)) {
      return with_gain(z(), node, 1);
    }
    if (node.is(op::ms_SkipLayerNormalization, op::ms_SkipSimplifiedLayerNormalization)) {
      return with_gain(z(), node, 2, node.is(op::ms_SkipLayerNormalization));
    }
    if (node.is(op::ms_EmbedLayerNormalization)) return with_gain(normalised({}), node, 5);
    if (!node.is(op::BatchNormalization, op::GroupNormalization, op::InstanceNormalization)) {
      return std::nullopt;
    }
    value_size made = with_gain({}, node, 1);
    made.axis = 1 - node.output(0)->rank();
    return made.axis < 0 ? made : made.merged();
  }

  value_size of_operator(const graph_node& node) {
    if (const std::optional<value_size> made = of_normalisation(node)) return *made;
    if (node.is(op::Softmax)) return value_size::within(1, kind::shares);
    if (node.is(op::Exp, op::Log, op::MeanVarianceNormalization) || is_quantized_op(node))
      return {};
    if (node.has(trait::bounded)) return value_size::within(1);
    if (node.is(op::Cast, op::CastLike)) return size_of_value(node.input(0));
    value_list data, constants;
    for (graph_value* input : node.inputs) {
      if (is_float(input)) (layers_.is_constant(input) ? constants : data).push_back(input);
    }
    if (node.has(trait::ignores_values) || (data.empty() && constants.empty())) {
      return value_size::within(1);
    }
    const auto kind_of = [this](const graph_value* value) {
      const auto found = live_.find(value);
      return found != live_.end() ? found->second.is : kind::plain;
    };
    if (node.is(op::Div, op::Mul) && data.size() == 2 && kind_of(data[0]) != kind_of(data[1])) {
      if (kind_of(data[1]) == kind::deviation) return normalised(size_of_value(data[0]));
      if (kind_of(data[0]) == kind::deviation) return normalised(size_of_value(data[1]));
    }
    value_size made = by_arithmetic(node, data, constants);
    made.is = data.empty() ? kind::plain : kind_of(data.front());
    if (!is_arithmetic(node) || (!data.empty() && kind_of(data.back()) != made.is)) {
      made.is = kind::plain;
    }
    const bool is_root = node.is(op::Sqrt) || (node.is(op::Pow) && scalar_at(node, 1) < 1.0F);
    if (node.is(op::ReduceL2) || (is_root && made.is == kind::pooled)) {
      made.is = kind::deviation;
    } else if (node.has(trait::sums) || node.is(op::ReduceSumSquare)) {
      made.is = kind::pooled;
    } else if (made.is != kind::pooled && made.is != kind::deviation && multiplies_swings(node)) {
      made.is = kind::spiky;
    }
    return made;
  }

  /// Whether a node multiplies two activations, neither of which is a mere gate between 0 and 2.
  [[nodiscard]] bool multiplies_swings(const graph_node& node) const {
    const auto swings = [&](std::size_t slot) { return found_.limit_of(*node.input(slot)) > 2; };
    if (node.is(op::Mul)) return swings(0) && swings(1);
    return node.is(op::Pow) && swings(0) && scalar_at(node, 1) >= 2.0F;
  }

  value_size by_arithmetic(const graph_node& node, const value_list& data,
                           const value_list& constants) {
    const auto operand = [&](std::size_t slot) { return size_of_value(node.input(slot)); };
    if (node.is(op::Mul)) {
      const std::size_t other = layers_.is_constant(node.input(0)) ? 0 : 1;
      const value_size x = operand(1 - other);
      return scaled(data.size() == 2 ? x.loosened() : x, operand(other));
    }
    if (node.is(op::Div)) {
      // What is worked out from data could be as small as it likes, so nothing follows from it.
      return layers_.is_constant(node.input(1))   ? scaled(operand(0), raised(operand(1), -1))
             : layers_.is_constant(node.input(0)) ? value_size{}
                                                  : operand(0).loosened();
    }
    if (node.is(op::Sqrt)) return raised(operand(0), 0.5F);
    if (node.is(op::Pow, op::Reciprocal)) {
      const float power = scalar_at(node, 1).value_or(-1);
      return power > 0 ? raised(operand(0), power) : value_size{};
    }
    if (node.is(op::Clip)) return clipped(node);
    if (node.has(trait::rearranges)) return size_rearranged(node, operand(0));
    const bool adds = node.has(trait::adds) || node.is(op::ms_BiasAdd, op::ms_BiasGelu);
    std::optional<value_size> made;
    for (const value_list* list : {&data, &constants}) {
      for (const graph_value* input : *list) {
        const value_size next = size_of_value(input);
        if (is_mask(*input, next)) continue;
        const bool is_bias = adds && list == &constants && data.size() == 1 &&
                             !is_matrix(known_dims(*input).value_or(integers{}));
        if (is_bias) note_bias(*data.front(), next);
        made = !made                ? next
               : !adds              ? either_of(*made, next)
               : list == &constants ? shifted(*made, next)
                                    : sum_of(*made, next);
      }
    }
    if (!made) return {};
    return node.is(op::ReduceL1, op::ReduceSum) ? size_summed(node, *made) : *made;
  }

  /// A mask is large by design, and says nothing of the data that it meets.
  [[nodiscard]] bool is_mask(const graph_value& value, const value_size& size) const {
    return !layers_.is_activation(&value) && size.limit() > max_of(dtype::float16);
  }

  [[nodiscard]] value_size clipped(const graph_node& node) const {
    const auto bound = [&](std::size_t slot, const char* name) {
      constexpr float none = std::numeric_limits<float>::infinity();
      return std::abs(scalar_at(node, slot).value_or(float_attribute(*node.proto, name, none)));
    };
    const float most = std::max(bound(1, "min"), bound(2, "max"));
    return size_of_value(node.input(0)).loosened().each([most](channel_size x, std::size_t) {
      return channel_size{std::min(x.usual, most), std::min(x.rest, most)};
    });
  }

  void note_bias(const graph_value& sum, const value_size& bias) {
    const auto found = found_.facts_.find(sum.producer);
    if (found == found_.facts_.end() || !found->second.reads_input) return;
    found->second.by_offset = std::max(bias.usual(), 1.0F);
  }

  value_size of_layer(graph_node& node) {
    if (node.has(trait::recurrent)) return value_size::within(1);
    if (node.is(op::Attention, op::ms_GroupQueryAttention, op::ms_MultiHeadAttention)) {
      return size_of_value(node.input(node.input(2) != nullptr ? 2 : 0)).merged().loosened();
    }
    const bool is_packed = node.is(op::ms_MatMulNBits);
    const std::size_t slot = is_packed ? 2 : layers_.is_constant(node.input(1)) ? 1 : 0;
    const graph_value* const data = node.input(slot == 0 ? 1 : 0);
    value_size made =
        layers_.is_constant(node.input(slot)) && data != nullptr
            ? with_weights({&node, slot}, *data)
            : size_of_product(node, size_of_value(node.input(0)), size_of_value(node.input(1)));
    made = made.times(std::abs(float_attribute(*node.proto, "alpha", 1)));
    if (!node.has(trait::adds_bias) || node.input(2) == nullptr) return made;
    value_size bias =
        size_of_value(node.input(2)).times(std::abs(float_attribute(*node.proto, "beta", 1)));
    if (!node.has(trait::matrix_product)) bias.axis = made.axis;
    if (is_mask(*node.input(2), bias)) return made;
    note_bias(*node.output(0), bias);
    return shifted(made, bias);
  }

  value_size with_weights(const use& at, const graph_value& data) {
    const graph_node& node = *at.node;
    const value_size given = size_of_value(&data);
    layer_facts& facts = found_.facts_[&node];
    facts.reads_input = layers_.holds_input(&data);
    facts.may_meet_stray_nan = stray_nan_search(index_).reaches(&data);
    found_.has_inner_layers_ = found_.has_inner_layers_ || !facts.reads_input;
    facts.has_spiky_input = given.is == kind::spiky;
    // A loop that was unrolled may read one matrix any number of times.
    constexpr int most_reads = 32;
    const graph_value& source = *chains_.source_of(node.input(at.slot));
    const depth needed = facts.reads_input   ? depth::first_layers
                         : given.layers == 0 ? depth::after_normalisations
                                             : depth::all_layers;
    const bool is_wanted = reads_ >= needed && ++scans_[&source] <= most_reads;
    const std::optional<layer_weights> layer = is_wanted ? weights_at(at, source) : std::nullopt;
    if (!layer) return value_size{}.times(std::max(given.usual(), 1.0F));
    const value_size input = as_layer_input(given.along(layer->axis, layer->inputs()));
    constexpr std::size_t smallest_vocabulary = 1024;
    facts.is_head = input.layers == 0 && layer->values.rows >= smallest_vocabulary &&
                    !layers_.leads_to_layer(node.output(0));
    const weight_sums sums(*layer, input, work_);
    if (layer->axis != 0) judge_layer(*layer, input, sums, facts);
    if (layer->groups == 1 && (facts.in_rows > usual_magnification ||
                               facts.most_weights > widest_swing * facts.least_weights)) {
      found_.uneven_.emplace(&node, uneven_layer{*layer, sums.shares_of_largest()});
    }
    return result_of_layer(node, *layer, input, sums);
  }

  graph_index& index_;
  const layer_map& layers_;
  depth reads_;
  const work_options& work_;
  chain_starts chains_;
  value_sizes found_;
  std::vector<std::uint32_t> uses_met_;                             // by value
  mutable std::unordered_map<const graph_value*, value_size> live_; // until their last readers
  std::unordered_map<const graph_value*, int> scans_;
  std::unordered_set<const graph_scope*> entered_; // the functions, which only one call goes into
};

} // namespace fewbits::rewriter::detail
