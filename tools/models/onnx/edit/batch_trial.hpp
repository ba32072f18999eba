// Follows the batch through a model that was exported for one fixed size.
//
// The shapes are inferred again for a batch many times as large. In each value, the one dimension
// that has grown by that factor holds the batch. A Reshape or a Resize whose constant has the old
// size built in is noted, for the editor to give it another. A node that fails, or that mixes the
// samples, is an obstacle.
#pragma once

#include "../graph/flow.hpp"
#include "../graph/infer.hpp"
#include "../io/shape_operands.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// An input, and the axis that is taken for its batch, or `no_axis`.
struct batch_input {
  graph_value* value;
  int axis;

  [[nodiscard]] onnx::TensorShapeProto::Dimension& declared() const {
    return *value->input_info->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(
        axis);
  }
};

/// The shape for a Reshape that suits any batch, or the sizes for a Resize of which the one at
/// `entry` is to be its input's size along `axis`.
struct carried_operand {
  graph_node* node;
  integers values;
  std::size_t entry = 0;
  int axis = 0;
};

struct batch_outcome {
  std::vector<carried_operand> operands;
  const graph_node* obstacle = nullptr; // the first
  std::size_t nodes_passed = 0;         // before that
  int faults = 0;                       // at it

  /// More nodes passed, or as many and fewer faults.
  [[nodiscard]] bool is_better_than(const batch_outcome& other) const {
    return std::tie(nodes_passed, other.faults) > std::tie(other.nodes_passed, faults);
  }
};

class batch_trial {
public:
  /// `old_types` has each value's type at the batch `size`. The index is left with other types.
  batch_trial(graph_index& index, const std::vector<onnx::TypeProto>& old_types, std::int64_t size)
      : index_(index), old_types_(old_types), size_(size) {}

  batch_outcome run(const std::vector<batch_input>& inputs) && {
    const auto declare = [&](std::int64_t size) {
      for (const batch_input& input : inputs) {
        if (input.axis == no_axis) continue;
        input.declared().set_dim_value(size);
        data_.add(input.value);
      }
    };
    declare(size_ * factor);
    data_.spread_as_data(border_crossings(index_));
    try {
      type_inference(index_, computed_shapes::follow, [this](graph_node& node) {
        visit(node);
      }).run();
    } catch (...) {
      declare(size_);
      throw;
    }
    declare(size_);
    return std::move(outcome_);
  }

private:
  static constexpr std::int64_t factor = 1009; // a prime, so that it divides no size by chance
  static constexpr std::int64_t unknown = -1;
  static constexpr int broken = -2; // in place of an axis: the shape has changed in another way

  /// Empty for a scalar, and where the rank is unknown.
  static integers dims_in(const onnx::TypeProto& type) {
    integers dims;
    for (const auto& dim : type.tensor_type().shape().dim()) {
      dims.push_back(is_fixed(dim) ? dim.dim_value() : unknown);
    }
    return dims;
  }

  static std::ptrdiff_t unknown_in(const integers& dims) {
    return std::count(dims.begin(), dims.end(), unknown);
  }

  /// Whether there are dimensions, all known and above 0, with a product that cannot overflow.
  static bool has_strides(const integers& dims) {
    double count = 1;
    for (const std::int64_t dim : dims) {
      count *= static_cast<double>(std::max<std::int64_t>(dim, 0));
    }
    return !dims.empty() && count >= 1 && count <= static_cast<double>(limits::elements);
  }

  [[nodiscard]] integers old_dims(const graph_value& value) const {
    return dims_in(old_types_[value.id]);
  }

  /// The axis of a value that holds the batch, or `no_axis`, or `broken`.
  [[nodiscard]] int axis_in(const graph_value* value) const {
    if (value == nullptr) return no_axis;
    const integers before = old_dims(*value);
    const integers now = dims_in(value->type);
    if (!old_types_[value->id].tensor_type().has_shape()) return no_axis;
    if (value->rank() < 0 || before.size() != now.size()) return broken;
    int found = no_axis;
    for (std::size_t axis = 0; axis < before.size(); ++axis) {
      if (before[axis] == unknown || before[axis] == now[axis]) continue;
      if (found != no_axis || now[axis] % factor != 0 || now[axis] / factor != before[axis]) {
        return broken;
      }
      found = static_cast<int>(axis);
    }
    return found;
  }

  /// The old size of the axis that holds the batch, perhaps merged with others.
  [[nodiscard]] std::int64_t extent_in(const graph_value& value) const {
    return old_dims(value)[static_cast<std::size_t>(axis_in(&value))];
  }

  /// How far apart two samples lie along that axis, or 0 if that is unknown. It is `heads` in an
  /// axis of batch * heads, and 1 in one of tokens * batch.
  [[nodiscard]] std::uint64_t step_in(const graph_value& value) const {
    if (extent_in(value) == size_) return 1;
    const auto found = steps_.find(&value);
    return found != steps_.end() ? found->second : 0;
  }

  void visit(graph_node& node) {
    if (!node.scope->root->is_main()) return;
    int faults = 0;
    if (node.output(0) != nullptr && data_.has(node.input(0))) {
      if (node.is(op::Reshape)) faults += !follow_reshape(node);
      if (node.is(op::Resize) && axis_in(node.input(0)) >= 0) follow_resize(node);
    }
    for (const graph_value* output : node.outputs) faults += axis_in(output) == broken;
    faults += misplaced_operands(node) + (mixes_samples(node) ? 1 : 0);
    note_steps(node);
    if (outcome_.obstacle != nullptr) return;
    outcome_.nodes_passed += faults == 0;
    outcome_.faults = faults;
    if (faults != 0) outcome_.obstacle = &node;
  }

  void note_steps(const graph_node& node) {
    for (const graph_value* output : node.outputs) {
      const int axis = axis_in(output);
      if (axis < 0) continue;
      for (const graph_value* input : node.inputs) {
        if (axis_in(input) < 0) continue;
        const integers before = old_dims(*input);
        const integers after = old_dims(*output);
        if (node.is(op::Reshape, op::Flatten) && has_strides(before) && has_strides(after)) {
          steps_[output] =
              step_in(*input) * stride_of(before, axis_in(input)) / stride_of(after, axis);
        } else if (extent_in(*input) == extent_in(*output)) {
          steps_[output] = step_in(*input);
        }
      }
    }
  }

  /// Whether the data, the lengths or a state of an LSTM, GRU or RNN has no batch where it must.
  [[nodiscard]] bool lacks_recurrent_batch(const graph_node& node, std::size_t slot) const {
    constexpr std::size_t data = 0, lengths = 4, hidden_state = 5, cell_state = 6;
    const graph_value* const input = node.inputs[slot];
    const bool has_batch_axis =
        slot == data || slot == lengths || slot == hidden_state || slot == cell_state;
    if (input == nullptr || !has_batch_axis) return false;
    // By default the data is [time, batch, features], and a state [directions, batch, features].
    const std::size_t wanted =
        slot != lengths && int_attribute(*node.proto, "layout", 0) == 0 ? 1 : 0;
    const integers dims = old_dims(*input);
    return wanted < dims.size() && dims[wanted] != unknown &&
           axis_in(input) != static_cast<int>(wanted);
  }

  /// Whether an input is one setting for all the samples, such as a shape, a condition or a limit.
  static bool is_setting(const graph_node& node, std::size_t slot) {
    return gives_shape(*node.proto, slot) || (node.is(op::If, op::Loop) && slot < 2) ||
           (node.is(op::Clip, op::Dropout, op::Pad) && slot >= 1) ||
           (node.is(op::NonMaxSuppression) && slot >= 2);
  }

  /// The operands that have the batch where a node does not take it, or lack it where it must be.
  [[nodiscard]] int misplaced_operands(const graph_node& node) const {
    const auto has_batch = [this](const graph_value* input) { return axis_in(input) >= 0; };
    if (std::none_of(node.inputs.begin(), node.inputs.end(), has_batch)) return 0;
    int count = 0;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      count += node.has(trait::recurrent) && lacks_recurrent_batch(node, slot);
      count += is_setting(node, slot) && has_batch(node.inputs[slot]);
    }
    return count;
  }

  /// Whether a node works along the batch, or gives a result that has none.
  [[nodiscard]] bool mixes_samples(const graph_node& node) const {
    const graph_value* const result = node.output(0);
    const auto data = std::find_if(node.inputs.begin(), node.inputs.end(),
                                   [this](const auto* input) { return axis_in(input) >= 0; });
    if (data == node.inputs.end() || result == nullptr || !node.bodies.empty() ||
        node.has(trait::ignores_values) || node.is(op::CastLike)) {
      return false;
    }
    if (axis_in(result) != no_axis) return normalizes_along(node, axis_in(result));
    // The batch is gone, unless it may be in a dimension that has become unknown.
    return result->rank() >= 0 && unknown_in(old_dims(*result)) <= unknown_in(old_dims(**data)) &&
           !node.is(op::Reshape);
  }

  /// Whether a node is a softmax or a normalisation that works along this axis of its result.
  static bool normalizes_along(const graph_node& node, int axis) {
    const bool is_softmax = node.is(op::Hardmax, op::LogSoftmax, op::Softmax);
    const bool is_layer_norm = node.is(op::LayerNormalization, op::RMSNormalization);
    if (!is_softmax && !is_layer_norm && !node.is(op::LpNormalization)) return false;
    const bool is_old_softmax = is_softmax && node.scope->opset() < 13;
    std::int64_t first = int_attribute(*node.proto, "axis", is_old_softmax ? 1 : -1);
    if (first < 0) first += node.output(0)->rank();
    const bool takes_later_axes = is_layer_norm || is_old_softmax;
    return takes_later_axes ? axis >= first : axis == first;
  }

  /// Gives a node's result the shape that it will have once its operand is replaced.
  void carry(carried_operand operand, int axis) {
    graph_value& result = *operand.node->output(0);
    result.type = old_types_[result.id];
    auto& dim = *result.type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
    dim.set_dim_value(dim.dim_value() * factor);
    outcome_.operands.push_back(std::move(operand));
  }

  void follow_resize(graph_node& node) {
    const std::optional<integers> sizes = constant_integers(index_, node.input(3));
    const int axis = axis_in(node.input(0));
    const int rank = node.input(0)->rank();
    const integers axes = ints_attribute(*node.proto, "axes");
    const auto listed = std::find_if(axes.begin(), axes.end(), [&](auto given) {
      return given == axis || given == axis - rank;
    });
    const auto entry = static_cast<std::size_t>(axes.empty() ? axis : listed - axes.begin());
    if (sizes && entry < sizes->size() && (*sizes)[entry] == extent_in(*node.input(0)) &&
        old_dims(*node.output(0)).size() == static_cast<std::size_t>(rank)) {
      carry({&node, *sizes, entry, axis}, axis);
    }
  }

  /// The axis of a Reshape's result that the batch belongs in, or `no_axis` if that is in doubt.
  /// A batch of 1 lies between two axes as much as in either: [5, 1, 8] to [5, 2, 4] could mean
  /// [5 * batch, 2, 4] or [5, batch * 2, 4].
  [[nodiscard]] int axis_after(const graph_value& data, const integers& after,
                               const integers& given) const {
    const std::uint64_t stride = step_in(data) * stride_of(old_dims(data), axis_in(&data));
    std::vector<int> axes;
    for (int axis = 0; stride != 0 && axis < static_cast<int>(after.size()); ++axis) {
      if (stride % stride_of(after, axis) == 0 &&
          stride_of(after, axis - 1) % (stride * static_cast<std::uint64_t>(size_)) == 0) {
        axes.push_back(axis);
      }
    }
    const auto prefer = [&axes](const auto& is_likely) {
      const auto rest = std::stable_partition(axes.begin(), axes.end(), is_likely);
      if (rest != axes.begin()) axes.erase(rest, axes.end());
    };
    const auto at = [](const integers& list, int axis) {
      return static_cast<std::size_t>(axis) < list.size() ? list[static_cast<std::size_t>(axis)]
                                                          : 1;
    };
    prefer([&](int axis) { return at(after, axis) == size_; });
    prefer([&](int axis) { return at(given, axis) <= 0; }); // the exporter left it open
    prefer([&](int axis) { return axis == 0 && axis_in(&data) == 0; });
    return axes.size() == 1 ? axes.front() : no_axis;
  }

  /// Notes a new shape for a Reshape, if its constant one would lose the batch. Returns whether the
  /// samples stay apart.
  bool follow_reshape(graph_node& node) {
    const graph_value& data = *node.input(0);
    const graph_value& result = *node.output(0);
    const integers before = old_dims(data);
    const integers after = old_dims(result);
    const std::optional<integers> shape = constant_integers(index_, node.input(1));
    integers given = shape.value_or(integers());
    const bool names_size = std::count(given.begin(), given.end(), size_) != 0;
    // A shape is open if it has a 0, which copies a dimension, or a -1, which takes what is left.
    const bool is_open = std::any_of(given.begin(), given.end(), [](auto n) { return n <= 0; });
    const int from = axis_in(&data);
    // The batch may be in a dimension that inference knows nothing of.
    if (from < 0) {
      return has_strides(before) || data.rank() == 0 || given.empty() ||
             (is_open && given[0] != size_);
    }
    int to = no_axis; // where the batch belongs in the result
    if (has_strides(before) && has_strides(after)) {
      to = axis_after(data, after, given);
    } else if (from == 0 && before[0] == size_ && !after.empty() && after[0] == size_) {
      to = 0;
    } else if (axis_in(&result) == no_axis) {
      return !shape || (is_open && (!names_size || (from == 0 && given[0] <= 0)));
    }
    // The result has a batch already, where it belongs or where nothing better can be done.
    if (axis_in(&result) >= 0 && (axis_in(&result) == to || !shape || !has_strides(after))) {
      return to == no_axis || axis_in(&result) == to || after[0] != size_;
    }
    if (to == no_axis || given.size() != after.size()) return false;

    const bool may_copy = to == from && after[static_cast<std::size_t>(to)] == extent_in(data);
    if (!may_copy) given = after;
    given[static_cast<std::size_t>(to)] = may_copy ? 0 : -1;
    carry({&node, std::move(given)}, to);
    return true;
  }

  graph_index& index_;
  const std::vector<onnx::TypeProto>& old_types_; // by value
  std::int64_t size_;
  value_set data_; // all that is computed from the batch
  std::unordered_map<const graph_value*, std::uint64_t> steps_;
  batch_outcome outcome_;
};

} // namespace fewbits::rewriter::detail
