// Describes ONNX's quantised tensors as matrices, whose bytes stay where they are.
#pragma once

#include "../../weights/export/rearrange.hpp"
#include "operands.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::exporting {

/// One of some codes of 4 bits, or else of a byte each.
inline std::uint8_t code_at(const std::string& codes, std::size_t at, std::size_t bits) {
  std::uint8_t code = 0;
  fewbits::detail::copy_item(codes.data(), at, &code, 0, bits == 4 ? 4 : 8);
  return code;
}

/// The elements of a weight, and what is applied to them.
struct weight_parts {
  int type;
  payload elements;
  std::optional<spread> scales{}, zero_points{};
  float tensor_scale = 1;
};

constexpr bool is_small_integer(int type) {
  const element_type& facts = element(type);
  return (facts.bits == 4 || facts.bits == 8) && (facts.kind == element_kind::signed_integer ||
                                                  facts.kind == element_kind::unsigned_integer);
}

/// With float scales, and no groups yet. Integers of 16 or 32 bits count as floats.
inline std::optional<scheme> scheme_for(int type) {
  if (is_small_integer(type)) return element(type).bits == 4 ? scheme::int4() : scheme::int8();
  if (type == float4_code) return scheme::mxfp4().with_scales(dtype::float32);
  if (type == data_type::INT16 || type == data_type::INT32) return scheme::scaled(dtype::float32);
  const std::optional<dtype> number = element(type).number;
  return number ? std::optional(scheme::scaled(*number)) : std::nullopt;
}

template <class Integer>
payload as_floats(const payload& stored) {
  const std::vector<Integer> values = values_from<Integer>(stored.read_all());
  std::vector<float> floats(values.size());
  std::transform(values.begin(), values.end(), floats.begin(), [](Integer n) { return float(n); });
  return payload_of(floats);
}

/// Two neighbouring runs as one, if a scale's place still follows from a position.
inline std::optional<grouped_run> joined_runs(const grouped_run& outer, const grouped_run& inner) {
  const std::size_t length = outer.length * inner.length;
  if (inner.block == scheme::whole) {
    const std::size_t block =
        outer.block == scheme::whole ? outer.block : outer.block * inner.length;
    return grouped_run{length, inner.stride, block, outer.step};
  }
  if (outer.block != 1 || inner.length % inner.block != 0 ||
      outer.step != inner.length / inner.block * inner.step) {
    return std::nullopt;
  }
  return grouped_run{length, inner.stride, inner.block, inner.step};
}

/// A tensor as a stack of matrices, with the steps of its scales. Nothing if it needs more axes.
inline std::optional<matrix_stack> stack_for(const scheme& held, std::vector<grouped_run> runs) {
  std::sort(runs.begin(), runs.end(), [](auto& a, auto& b) { return a.stride < b.stride; });
  for (std::size_t at = 0; runs.size() > 2 && at + 1 < runs.size();) {
    if (const std::optional<grouped_run> both = joined_runs(runs[at + 1], runs[at])) {
      runs[at] = *both;
      runs.erase(runs.begin() + static_cast<std::ptrdiff_t>(at) + 1);
    } else {
      ++at;
    }
  }
  if (runs.size() > 3) return std::nullopt;
  runs.resize(3);
  const grouped_run &across = runs[0], &down = runs[1], &deep = runs[2];
  if (deep.block != 1 && deep.block != scheme::whole) return std::nullopt;
  matrix_stack stack{{held.per_tile(down.block, across.block), down.length, across.length, nullptr},
                     deep.length,
                     down.length * across.length,
                     deep.step,
                     deep.step};
  stack.view.elements.row_step = across.length;
  stack.view.scales = stack.view.zero_points = {nullptr, down.step, across.step};
  return stack;
}

/// `count` values with what is applied to them. Nothing if no scheme can say that.
inline std::optional<stored_matrices> matrices_of(const weight_parts& parts, std::size_t count) {
  const std::optional<spread>&scales = parts.scales, &zeros = parts.zero_points;
  std::optional<scheme> held = scheme_for(parts.type);
  const std::optional<dtype> scale_type = scales ? scales->source.scale_type() : dtype::float32;
  if (!held || !scale_type || (zeros && zeros->source.type != parts.type)) return std::nullopt;
  held = held->with_scales(*scale_type);
  held->has_tensor_scale = parts.tensor_scale != 1;
  const bool is_unsigned = element(parts.type).kind == element_kind::unsigned_integer;
  if (held->is_integer && (zeros || is_unsigned)) {
    held = held->with_zero_points();
  } else if (zeros && zeros->source.bytes.read_all().find_first_not_of('\0') != std::string::npos) {
    return std::nullopt;
  }

  const bool has_scales = scales && scales->source.count() != 1;
  const bool has_zeros = zeros && zeros->source.count() != 1 && held->has_zero_points();
  if (has_scales && has_zeros && scales->runs != zeros->runs) return std::nullopt;
  std::vector<grouped_run> runs{{count}};
  if (scales || has_zeros) runs = has_zeros ? zeros->runs : scales->runs;
  const std::optional<matrix_stack> stack = stack_for(*held, std::move(runs));
  if (!stack) return std::nullopt;

  stored_matrices made{*stack, parts.elements,
                       scales ? scales->source.bytes : payload_of(std::vector{1.0F})};
  if (parts.type == data_type::INT16) made.elements = as_floats<std::int16_t>(parts.elements);
  if (parts.type == data_type::INT32) made.elements = as_floats<std::int32_t>(parts.elements);
  if (held->has_zero_points()) made.zero_points = zeros ? zeros->source.bytes : payload_of_zeros(1);
  if (!has_scales) made.view.scales = {nullptr, 0, made.scale_step = 0};
  if (!has_zeros) made.view.zero_points = {nullptr, 0, made.zero_point_step = 0};
  if (is_unsigned) count_from_lowest(made.view);
  made.view.tensor_scale = parts.tensor_scale;
  return made;
}

/// What QuantizeLinear makes of floats, under the scales and zero points of `parts`. `encode` would
/// not do: it never gives int8 its lowest code, and rounds after it has added the zero point.
inline std::optional<payload> quantized_linearly(const typed_payload& values,
                                                 const weight_parts& parts) {
  const std::size_t count = values.bytes.size / size_of(values.type);
  if (!is_small_integer(parts.type) && !is_float8(parts.type)) return std::nullopt;
  const std::optional<stored_matrices> target = matrices_of(parts, count);
  if (!target) return std::nullopt;
  const scheme& held = target->held();
  const std::vector<float> floats = floats_in(values);
  const std::vector<float> scales = floats_in({target->scales, held.scale_type()});
  const std::string zeros = target->zero_points.read_all();
  const int bias = target->view.elements.bias, half = 1 << (held.bits - 1);
  std::string codes(held.element_bytes(count), '\0');
  for (std::size_t at = 0; at < count; ++at) {
    const value_items items(*target, at);
    const float steps = floats[at] / scales[items.scale];
    const std::size_t bits = held.bits == 4 ? 4 : 8;
    std::uint8_t code = 0;
    if (held.is_integer) {
      if (!zeros.empty()) code = code_at(zeros, items.zero_point, bits);
      const int zero = bias != 0 ? code : (code ^ half) - half;
      const float nearest = std::fmax(std::nearbyint(steps) + float(zero), float(bias - half));
      code = static_cast<std::uint8_t>(int(std::fmin(nearest, float(bias + half - 1))));
    } else {
      fewbits::convert(&steps, dtype::float32, &code, held.element, 1, saturation::finite);
    }
    fewbits::detail::copy_item(&code, 0, codes.data(), at, bits);
  }
  return payload_in_memory(std::move(codes));
}

} // namespace fewbits::rewriter::detail::exporting
