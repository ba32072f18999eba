// Finds a weight's channels, and the axis that is summed over, from the operator that reads it.
#pragma once

#include "../../weights/shape.hpp"
#include "layout.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The axes of an operand of Einsum, by what its equation does with them.
struct einsum_axes {
  std::vector<int> batch{};   ///< Those that the result and another operand have.
  std::vector<int> outputs{}; ///< Those that only the result has. Both are in its order.
  std::vector<int> summed{};  ///< In the order of the other operands.
};

/// Whether a value is a stored tensor, or one that has been widened or rearranged.
inline bool is_restored_constant(const graph_value* value) {
  constexpr int most_steps = 8;
  for (int step = 0; step < most_steps && value != nullptr; ++step) {
    if (value->is_stored()) return true;
    const graph_node* const node = value->producer;
    if (node == nullptr ||
        !(node->has(trait::rearranges) || node->is(op::Mul, op::DequantizeLinear))) {
      break;
    }
    value = node->input(0);
  }
  return false;
}

/// Several weights are applied one after another, from the activations on. This moves the letters
/// of those that come after `own` to the result's, and returns those of the other operands.
inline std::string letters_before(const use& own, std::vector<std::string> terms,
                                  std::string& result) {
  const std::string letters = std::exchange(terms[own.slot], {});
  std::string before;
  for (std::size_t slot = 0; slot < terms.size(); ++slot) {
    if (!is_restored_constant(own.node->input(slot))) before += std::exchange(terms[slot], {});
  }
  const auto meets = [&before](const std::string& term) {
    return term.find_first_of(before) != term.npos;
  };
  while (!meets(letters)) {
    const auto next = std::find_if(terms.begin(), terms.end(), meets);
    if (next == terms.end()) return std::accumulate(terms.begin(), terms.end(), before);
    before += std::exchange(*next, {});
  }
  result = std::accumulate(terms.begin(), terms.end(), result);
  return before;
}

/// Nothing unless the operand is summed against another, and has no axis twice.
inline std::optional<einsum_axes> einsum_axes_at(const use& reader, int rank) {
  // One dot stands for an ellipsis.
  std::vector<std::string> terms(1);
  std::string result;
  bool is_explicit = false;
  for (const char c : string_attribute(*reader.node->proto, "equation", "")) {
    if (c == ',') terms.emplace_back();
    is_explicit = is_explicit || c == '>';
    std::string& term = is_explicit ? result : terms.back();
    if (c == ',' || c == '-' || c == '>' || c == ' ') continue;
    if (c != '.' || term.empty() || term.back() != '.') term += c;
  }
  const auto has = [](const std::string& term, char c) { return term.find(c) != term.npos; };
  const auto count = static_cast<std::size_t>(rank);
  if (reader.slot >= terms.size() || terms[reader.slot].size() > count + 1) return std::nullopt;
  std::string own = terms[reader.slot];
  if (has(own, '.')) own.replace(own.find('.'), 1, count + 1 - own.size(), '.');
  if (own.size() != count) return std::nullopt;
  if (!is_explicit) {
    const std::string all = std::accumulate(terms.begin(), terms.end(), std::string());
    std::copy_if(own.begin(), own.end(), std::back_inserter(result),
                 [&all](char c) { return c == '.' || all.find(c) == all.rfind(c); });
    std::sort(result.begin(), result.end());
  }
  const std::string others = letters_before(reader, std::move(terms), result);

  einsum_axes axes;
  bool is_product = false;
  for (std::size_t axis = 0; axis < count; ++axis) {
    const char c = own[axis];
    if (c != '.' && own.find(c) != axis) return std::nullopt;
    auto& list = !has(result, c) ? axes.summed : has(others, c) ? axes.batch : axes.outputs;
    list.push_back(static_cast<int>(axis));
    is_product = is_product || (!has(result, c) && has(others, c));
  }
  const auto sort_as = [&own](const std::string& term, std::vector<int>& list) {
    const auto place = [&](int axis) { return term.find(own[static_cast<std::size_t>(axis)]); };
    std::stable_sort(list.begin(), list.end(), [&](int a, int b) { return place(a) < place(b); });
  };
  sort_as(result, axes.batch);
  sort_as(result, axes.outputs);
  sort_as(others, axes.summed);
  return is_product ? std::optional(axes) : std::nullopt;
}

/// The axes of the first or the second factor of a matrix product.
inline weight_axes factor_axes(const graph_node& node, bool is_second, int rank) {
  const bool transposed = int_attribute(*node.proto, is_second ? "transB" : "transA", 0) != 0;
  return is_second != transposed ? weight_axes{rank - 1, rank - 2}
                                 : weight_axes{rank - 2, rank - 1};
}

/// The axes that an operator gives to a weight of rank 2 or more, if it is one that has them.
inline std::optional<weight_axes> axes_at(const use& reader, int rank) {
  const graph_node& node = *reader.node;
  const onnx::NodeProto& proto = *node.proto;
  if (reader.slot <= 1 && node.has(trait::matrix_product)) {
    return factor_axes(node, reader.slot == 1, rank);
  }
  if (node.is(op::Einsum)) {
    const std::optional<einsum_axes> axes = einsum_axes_at(reader, rank);
    if (!axes) return std::nullopt;
    const std::vector<int>& kept = axes->outputs.empty() ? axes->batch : axes->outputs;
    return weight_axes{kept.empty() ? no_axis : kept.back(), axes->summed.back()};
  }
  if (node.has(trait::convolution)) return weight_axes{0, 1};
  if (node.is(op::ConvTranspose)) return weight_axes{1, 0};
  if (node.has(trait::recurrent)) return weight_axes{rank - 2, rank - 1};
  if (node.is(op::Gather)) {
    const std::int64_t axis = int_attribute(proto, "axis", 0);
    const auto rows = static_cast<int>((axis % rank + rank) % rank);
    return weight_axes{rows, rows == rank - 1 ? rank - 2 : rank - 1};
  }
  return std::nullopt;
}

/// The same for a weight of this shape, with the number of its outputs.
inline std::optional<weight_axes> axes_at(const use& reader, const integers& dims) {
  const auto rank = static_cast<int>(dims.size());
  std::optional<weight_axes> axes = axes_at(reader, rank);
  if (!axes || element_count(dims) == 0) return axes;
  const graph_node& node = *reader.node;
  const auto length_of = [&dims](int axis) { return std::uint64_t(dims[std::size_t(axis)]); };
  if (node.is(op::ConvTranspose)) {
    const std::int64_t groups = int_attribute(*node.proto, "group", 1);
    if (groups == dims[0] && dims[1] == 1) return weight_axes{0, 1, length_of(0)};
    if (groups > 0 && groups <= dims[0]) axes->outputs = std::uint64_t(groups) * length_of(1);
  } else if (node.has(trait::convolution) || node.is(op::Gather)) {
    axes->outputs = length_of(axes->channel);
  } else {
    const auto einsum = node.is(op::Einsum) ? einsum_axes_at(reader, rank) : std::nullopt;
    axes->outputs = element_count(dims);
    for (const int axis : einsum ? einsum->summed : std::vector{axes->summed}) {
      axes->outputs /= length_of(axis);
    }
  }
  return axes;
}

/// The axis of its input that each axis of a Transpose's result is.
inline integers permutation_of(const graph_node& transpose, std::size_t rank) {
  integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  const integers given = ints_attribute(*transpose.proto, "perm");
  const bool is_valid = std::is_permutation(given.begin(), given.end(), axes.begin(), axes.end());
  return is_valid ? given : integers(axes.rbegin(), axes.rend());
}

/// The inferred dimensions of a value, if all of them are known and none is 0.
inline std::optional<integers> known_dims(const graph_value& value) {
  if (value.rank() < 0) return std::nullopt;
  integers dims;
  for (const auto& dim : value.type.tensor_type().shape().dim()) {
    if (dim.dim_value() <= 0) return std::nullopt;
    dims.push_back(dim.dim_value());
  }
  return dims;
}

/// The shape that a weight has after some Transposes, Reshapes and Slices, and which of its own
/// axes each axis then is.
class weight_view {
public:
  explicit weight_view(const integers& dims) : base_(dims), dims_(dims), origins_(dims.size()) {
    std::iota(origins_.begin(), origins_.end(), 0);
  }

  [[nodiscard]] const integers& dims() const { return dims_; }

  /// The axis of the weight that runs along one of the view's, or `no_axis`.
  [[nodiscard]] int origin_of(int axis) const {
    if (axis == no_axis) return no_axis;
    const int before = dims_ == base_ ? axis : axis_before_reshape(base_, dims_, axis);
    return before != no_axis ? origins_[static_cast<std::size_t>(before)] : no_axis;
  }

  /// The view after a node has made `result` of it. Nothing if its shape is then unknown.
  [[nodiscard]] std::optional<weight_view> after(const layout_use& step,
                                                 const graph_value& result) const {
    const graph_node& node = *step.at.node;
    if (node.callee != nullptr || node.is(op::Cast, op::CastLike, op::Identity)) return *this;
    if (node.is(op::Transpose)) {
      const integers order = permutation_of(node, dims_.size());
      integers dims;
      for (const std::int64_t axis : order) dims.push_back(dims_[static_cast<std::size_t>(axis)]);
      return rebased(dims, order);
    }
    // The shapes inside a function are those of its last call, which may not be this one.
    const std::optional<integers> dims = known_dims(result);
    if (!dims || known_dims(step.value()) != dims_) return std::nullopt;
    if (node.is(op::Slice, op::Split)) {
      if (dims->size() != dims_.size()) return std::nullopt;
      integers same(dims_.size());
      std::iota(same.begin(), same.end(), 0);
      return rebased(*dims, same);
    }
    weight_view reshaped = *this;
    reshaped.dims_ = *dims;
    return reshaped;
  }

private:
  /// A view with these dimensions, each of which runs along the given axis of this one.
  [[nodiscard]] weight_view rebased(const integers& dims, const integers& axes) const {
    weight_view next(dims);
    std::transform(axes.begin(), axes.end(), next.origins_.begin(),
                   [this](std::int64_t axis) { return origin_of(static_cast<int>(axis)); });
    return next;
  }

  integers base_;            // its dimensions before the latest run of reshapes
  integers dims_;            // and after it
  std::vector<int> origins_; // for each axis of `base_`, that of the weight
};

/// The axes of a weight, going by the first operator that gives them a meaning. Needs the types.
inline std::optional<weight_axes> axes_of(const graph_value& weight, const integers& dims) {
  const std::vector<layout_use> readers = uses_through_layout(weight);
  std::vector<std::optional<weight_view>> views; // by reader
  for (const layout_use& reader : readers) {
    std::optional<weight_view> view = reader.through ? views[*reader.through] : weight_view(dims);
    if (view && reader.through) view = view->after(readers[*reader.through], reader.value());
    if (view && view->dims().size() >= 2) {
      if (const auto axes = axes_at(reader.at, view->dims())) {
        const bool is_whole = element_count(view->dims()) == element_count(dims);
        return weight_axes{view->origin_of(axes->channel), view->origin_of(axes->summed),
                           is_whole ? axes->outputs : 0};
      }
    }
    views.push_back(std::move(view));
  }
  return std::nullopt;
}

} // namespace fewbits::rewriter::detail
