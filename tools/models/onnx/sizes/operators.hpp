// The sizes of a constant, and of what the operators that change a shape make of their operands.
#pragma once

#include "../../weights/typed_payload.hpp"
#include "../graph/channels.hpp"
#include "../graph/constants.hpp"
#include "size.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// Nothing unless a value is stored, has floats, and they are loaded.
inline std::optional<typed_payload> stored_floats(const graph_value& value) {
  const std::optional<onnx::TensorProto> tensor = stored_tensor(value);
  const std::optional<dtype> type = tensor ? element(tensor->data_type()).number : std::nullopt;
  const payload_store& payloads = *value.scope->index->source().payloads;
  if (!tensor || !type || element_count(*tensor) == 0 || !payloads.has_values(*tensor)) {
    return std::nullopt;
  }
  return typed_payload{payloads.values_of(*tensor), *type};
}

/// Its channels lie along the last axis that is longer than 1. Unless it `reads_all`, the first
/// rows stand for the rest.
inline value_size size_of_constant(const graph_value& value, const typed_payload& all,
                                   bool reads_all) {
  constexpr std::uint64_t most_read = 1U << 16;
  const integers dims = known_dims(value).value_or(integers{});
  const auto last = std::find_if(dims.rbegin(), dims.rend(), [](auto dim) { return dim > 1; });
  const std::uint64_t total = all.bytes.size / size_of(all.type);
  std::size_t count = last != dims.rend() ? static_cast<std::size_t>(*last) : 1;
  if (count > most_read || total % count != 0) count = 1;
  const std::uint64_t rows = (reads_all ? total : std::min(total, most_read)) / count;
  const payload floats = converted_payload(all, dtype::float32);
  value_size found{std::vector(count, channel_size{0, 0}), int(dims.rbegin() - last) - 1, 0};
  std::vector<float> some;
  for (std::uint64_t row = 0; row < rows; row += some.size() / count) {
    some.resize(std::min(most_read / count, rows - row) * count);
    floats.read(row * count * sizeof(float), some.size() * sizeof(float),
                reinterpret_cast<char*>(some.data()));
    for (auto next = some.begin(); next != some.end();) {
      for (channel_size& one : found.channels) {
        one.usual += *next * *next;
        one.rest = std::max(one.rest, std::abs(*next++));
      }
    }
  }
  return found.each([rows](channel_size x, std::size_t) {
    return channel_size{std::sqrt(x.usual / static_cast<float>(rows)), x.rest};
  });
}

/// Channels along the last axis are kept even where they are split into heads, since a later
/// Reshape joins them again. Whoever reads them checks that their number is right.
inline value_size size_rearranged(const graph_node& node, value_size data) {
  if (node.is(op::Identity, op::Slice, op::Split)) return data;
  if (!node.is(op::Transpose)) return data.axis == -1 ? data : data.merged();
  const std::size_t given = ints_attribute(*node.proto, "perm").size();
  const int rank = given != 0 ? static_cast<int>(given) : node.input(0)->rank();
  if (data.axis >= 0 || rank + data.axis < 0) return data.merged();
  const integers order = permutation_of(node, static_cast<std::size_t>(rank));
  data.axis = int(std::find(order.begin(), order.end(), rank + data.axis) - order.end());
  return data;
}

/// The terms may all have one sign. Their number counts only if the shapes give it.
inline value_size size_summed(const graph_node& node, const value_size& terms) {
  const auto count = [](const graph_value& value) {
    double product = 1;
    for (const auto& dim : value.type.tensor_type().shape().dim()) {
      product *= static_cast<double>(std::max<std::int64_t>(dim.dim_value(), 1));
    }
    return value.rank() >= 0 ? product : 0;
  };
  const double before = count(*node.input(0)), after = count(*node.output(0));
  const auto each = static_cast<float>(after > 0 ? std::clamp(before / after, 1.0, 1e12) : 1);
  return value_size::of(
      {terms.usual() * std::sqrt(each), std::max(terms.limit(), terms.usual() * each)});
}

/// For a product of two activations, as in attention.
inline value_size size_of_product(const graph_node& node, const value_size& a,
                                  const value_size& b) {
  using kind = value_size::kind;
  if (a.is == kind::shares || b.is == kind::shares) {
    value_size mean = (a.is == kind::shares ? b : a).loosened();
    mean.is = kind::plain;
    return mean;
  }
  const auto& dims = node.input(0)->type.tensor_type().shape().dim();
  const bool has_length = node.is(op::MatMul) && !dims.empty() && dims.rbegin()->dim_value() > 0;
  constexpr float usual_head = 128;
  const float root = std::sqrt(has_length ? float(dims.rbegin()->dim_value()) : usual_head);
  const float usual = a.usual() * b.usual() * root;
  // Each limit is for a whole row that points one way, so not all the terms can reach both.
  const bool is_tight = std::max(a.layers, b.layers) < value_size::too_many_layers;
  return value_size::of({usual, is_tight ? a.limit() * b.limit() * root : usual * widest_swing});
}

} // namespace fewbits::rewriter::detail
