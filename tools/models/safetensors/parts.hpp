// The tensors that a layout makes of a weight with scales.
#pragma once

#include "library.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// A weight that gets scales. A stack of experts is several.
struct matrix {
  std::string module;
  std::int64_t rows, columns;
};

/// The matrices of a tensor, in the order of their values.
inline std::vector<matrix> matrices_in(const tensor& source, const loader_facts& loader) {
  const integers& shape = source.shape;
  if (shape.size() == 2) return {{std::string(module_of(source.name)), shape[0], shape[1]}};
  const bool is_numbered = loader.experts == experts_form::joined_numbered;
  std::vector<matrix> matrices;
  for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
    const std::string owner = text(experts_of(source.name), expert);
    if (ends_with(source.name, "down_proj")) {
      matrices.push_back({owner + (is_numbered ? ".w2" : ".down_proj"), shape[1], shape[2]});
    } else {
      matrices.push_back({owner + (is_numbered ? ".w1" : ".gate_proj"), shape[1] / 2, shape[2]});
      matrices.push_back({owner + (is_numbered ? ".w3" : ".up_proj"), shape[1] / 2, shape[2]});
    }
  }
  return matrices;
}

/// Why the matrices of a tensor cannot be laid out in a scheme.
inline std::optional<reason> misfit_of(const tensor& source, const scheme& held) {
  const auto columns = static_cast<std::size_t>(source.shape.back());
  auto rows = static_cast<std::size_t>(source.shape.end()[-2]);
  if (source.shape.size() == 3 && ends_with(source.name, "gate_up_proj")) rows /= 2;
  if (held.is_integer && columns * std::size_t(held.bits) % 32 != 0) {
    return reason{"shape", "its rows do not fill whole 32-bit words"};
  }
  return misfit(held, rows, columns);
}

/// One tensor that is written.
struct part {
  enum class kind { elements, scales, zero_points, tensor_scale, constant };

  kind holds;
  std::string name;
  const stored_type* type;
  integers shape;
  std::string bytes{}; ///< Of a constant.

  [[nodiscard]] std::uint64_t size() const { return element_count(shape) * type->bits / 8; }
};

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// The tensors that hold a module's weight, with scales.
inline std::vector<part> parts_of(const matrix& one, const scheme& held, layout which) {
  using kind = part::kind;
  const std::int64_t rows = one.rows, columns = one.columns;
  const auto named = [&one](const char* ending) { return text(one.module, ".", ending); };
  const stored_type* const byte = find_type("U8");
  std::vector<part> parts;
  if (held.is_integer) {
    parts.push_back({kind::elements,
                     named("weight_packed"),
                     find_type("I32"),
                     {rows, columns * held.bits / 32}});
    parts.push_back({kind::constant,
                     named("weight_shape"),
                     find_type("I64"),
                     {2},
                     bytes_of(rows) + bytes_of(columns)});
  } else if (held.bits == 4) {
    parts.push_back({kind::elements, named("weight_packed"), byte, {rows, columns / 2}});
  } else {
    parts.push_back({kind::elements, named("weight"), find_type(held.element), {rows, columns}});
  }

  part scales{kind::scales,
              named(which == layout::deepseek ? "weight_scale_inv" : "weight_scale"),
              find_type(held.scale_type()),
              {std::int64_t(held.groups_down(std::size_t(rows))),
               std::int64_t(held.groups_across(std::size_t(columns)))}};
  if (scaling_of(held) == scaling::tensor) {
    scales.shape = which == layout::comfyui ? integers{} : integers{1};
  }
  if (held.scales == scale_format::mx) scales.type = byte; // loaders misread F8_E8M0
  if (held.has_tensor_scale) {
    parts.push_back({kind::tensor_scale, named("weight_global_scale"), find_type("F32"), {1}});
  }
  if (held.has_zero_points()) {
    parts.push_back({kind::zero_points,
                     named("weight_zero_point"),
                     find_type("I32"),
                     {(rows * held.bits + 31) / 32, scales.shape[1]}});
  }
  parts.push_back(std::move(scales));

  if (which == layout::comfyui) {
    // Otherwise ComfyUI rounds the activations to the same type, with no scale.
    const std::string marker =
        text(R"({"format": ")", held.name, R"(", "full_precision_matrix_mult": true})");
    parts.push_back(
        {kind::constant, named("comfy_quant"), byte, {std::int64_t(marker.size())}, marker});
  }
  return parts;
}

} // namespace fewbits::safetensors::detail
