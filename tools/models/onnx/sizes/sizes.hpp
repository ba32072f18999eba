// What the weights alone show of a model's values and layers. `walk.hpp` works it out.
#pragma once

#include "../graph/parts.hpp"
#include "layer.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter::detail {

/// Trained layers stay below this magnification: the most in a dozen published models is 1.9.
constexpr float usual_magnification = 2;

/// How a layer bears the rounding of its weights and its input.
struct layer_facts {
  bool reads_input = false; // the model's own, whose sizes could be any
  /// How many times the error of a weight or an input shows in the result...
  float in_blocks = 1; // ...if 32 inputs share a scale,
  float in_rows = 1;   // ...if all do,
  float by_offset = 1; // ...and in any type, because the bias takes a large mean off the input.
  /// For a layer that reads the model's input: the least root mean square of one input's weights.
  float least_weights = std::numeric_limits<float>::infinity();
  float most_weights = 0; // and the largest
  bool has_spiky_input = false;
  bool may_meet_stray_nan = false;
  bool is_head = false; // a last layer, from a normalisation to a vocabulary
  /// For a head: how far one input can move a logit, for weights of their usual size.
  float largest_term = 0;

  /// Keeps the worse of each.
  void take_in(const layer_facts& other) {
    reads_input = reads_input || other.reads_input;
    in_blocks = std::max(in_blocks, other.in_blocks);
    in_rows = std::max(in_rows, other.in_rows);
    by_offset = std::max(by_offset, other.by_offset);
    least_weights = std::min(least_weights, other.least_weights);
    most_weights = std::max(most_weights, other.most_weights);
    may_meet_stray_nan = may_meet_stray_nan || other.may_meet_stray_nan;
    is_head = is_head || other.is_head;
    largest_term = std::max(largest_term, other.largest_term);
    has_spiky_input = has_spiky_input || other.has_spiky_input;
  }
};

/// A layer whose inputs have weights of very different sizes.
struct uneven_layer {
  layer_weights weights;
  std::vector<float> factors; // by input: the size of its weights, as a power of two up to 1
};

class value_sizes {
public:
  /// The most that an element of an activation can be, or 0 for any other value.
  [[nodiscard]] float limit_of(const graph_value& value) const { return known_at(value).limit; }
  [[nodiscard]] float usual_size_of(const graph_value& value) const {
    return known_at(value).usual;
  }

  [[nodiscard]] layer_facts facts_of(const graph_node& layer) const {
    const auto found = facts_.find(&layer);
    return found != facts_.end() ? found->second : layer_facts{};
  }

  [[nodiscard]] bool makes_large_logits(const graph_node& node) const {
    return large_logits_.count(&node) != 0;
  }

  /// Whether any layer reads something other than the model's input.
  [[nodiscard]] bool has_inner_layers() const { return has_inner_layers_; }

  [[nodiscard]] bool has_uneven_layers() const { return !uneven_.empty(); }

  [[nodiscard]] const uneven_layer* unevenness_of(const graph_node& layer) const {
    const auto found = uneven_.find(&layer);
    return found != uneven_.end() ? &found->second : nullptr;
  }

  /// Takes note of a new value that is a `factor` times another.
  void add_multiple(const graph_value& value, const graph_value& other, float factor) {
    const known_size size = known_at(other);
    known_.resize(std::max(known_.size(), value.id + 1));
    known_[value.id] = {size.usual * factor, size.limit * factor};
  }

private:
  friend class size_walk;

  struct known_size {
    float usual = 1, limit = 0;
  };

  [[nodiscard]] known_size known_at(const graph_value& value) const {
    return value.id < known_.size() ? known_[value.id] : known_size{};
  }

  std::vector<known_size> known_; // by value
  std::unordered_map<const graph_node*, layer_facts> facts_;
  std::unordered_map<const graph_node*, uneven_layer> uneven_;
  std::unordered_set<const graph_node*> large_logits_;
  bool has_inner_layers_ = false;
};

} // namespace fewbits::rewriter::detail
