// The layouts that are written: which formats each takes, and the tensors that it makes of a
// matrix.
#pragma once

#include "../weights/driver.hpp"
#include "library.hpp"
#include "roles.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// What a conversion gives the weights.
struct target {
  safetensors::layout layout;
  scheme held; ///< With its groups, and the type that its scales are stored in.
  encode_options how;
  dtype own_type; ///< For the weights that stay wide but were not.
  loader_facts loader;

  /// Whether it is for all the floats, and not only for the weights of linear layers.
  [[nodiscard]] bool is_wide() const { return held.bits > 8; }

  [[nodiscard]] bool is_packed() const { return held.is_integer || held.bits == 4; }

  [[nodiscard]] bool needs_config() const {
    return layout == layout::compressed_tensors || layout == layout::deepseek;
  }
};

/// Whether some loader takes a format in a layout.
inline bool takes(layout which, const scheme& held) {
  const scaling scale = scaling_of(held);
  const bool is_e4m3 = is_scaled(held, dtype::float8_e4m3fn);
  const bool has_usual_tiles = held == held.per_tile(usual_tile_size, usual_tile_size);
  switch (which) {
  case layout::compressed_tensors:
    return (is_e4m3 && scale != scaling::block && (scale != scaling::tile || has_usual_tiles)) ||
           held.is_integer || held == scheme::mxfp8() || held == scheme::mxfp4() ||
           held == scheme::nvfp4();
  case layout::deepseek: return is_e4m3 && has_usual_tiles;
  case layout::comfyui:
    return (is_e4m3 || is_scaled(held, dtype::float8_e5m2)) && scale == scaling::tensor;
  default: return !held.has_scales() && find_type(held.element) != nullptr;
  }
}

[[noreturn]] inline void fail_pairing(layout which, const scheme& format) {
  std::string others;
  for (const auto& [name, other] : layout_names) {
    if (takes(other, format)) {
      others += text(others.empty() ? "" : " or ", control::layout, " ", name);
    }
  }
  fail("usage",
       text("no loader takes ", describe(format), " in the ", layout_name(which), " layout"),
       others.empty() ? text("Try float8_e4m3fn with ", control::scale,
                             " channel, mxfp8 for blocks, or ", control::scale, " none.")
                      : text("Use ", others, "."));
}

inline bool has_experts(const contents& model) {
  return std::any_of(model.tensors.begin(), model.tensors.end(),
                     [](const tensor& next) { return !experts_of(next.name).empty(); });
}

inline layout choose_layout(const contents& model, const loader_facts& loader,
                            const convert_options& options) {
  if (options.layout != layout::automatic) return options.layout;
  const scheme format = matrix_scheme(options.to, options.scale, options.block_size);
  if (!format.has_scales()) return layout::plain;
  const bool can_be_cast =
      options.scale == scaling::automatic && !format.is_integer && options.to.block == 0;
  if (!loader.reads_scales() && can_be_cast && !options.dynamic_activations) return layout::plain;
  // transformers reads experts in tiles, and Conv1D, from this layout alone.
  const bool is_tiled = takes(layout::deepseek, format);
  const bool can_be_tiled = is_tiled || (can_be_cast && format.element == dtype::float8_e4m3fn);
  if (model.is_folder &&
      ((is_tiled && has_experts(model)) ||
       (can_be_tiled && std::any_of(model.tensors.begin(), model.tensors.end(), is_conv1d)))) {
    return layout::deepseek;
  }
  if (model.is_folder) return layout::compressed_tensors;
  const bool is_float8 = takes(layout::comfyui, format.per_tensor());
  fail("usage", "a lone file has no config to say what its scales mean",
       text("Name the model's folder, or add ", control::layout,
            is_float8 ? " comfyui, plain or " : " ", "compressed-tensors."));
}

/// Fails unless the library that a folder is for will read the scales that its config describes.
inline void require_reader_of_scales(const target& chosen, const contents& model,
                                     const convert_options& options) {
  const loader_facts& loader = chosen.loader;
  const auto refuse = [&model](const std::string& message, const std::string& advice) {
    fail("loader", message, advice, model.folder().string());
  };
  if (model.config.is_null() || model.is_mistrals()) {
    fail("data-missing",
         "these weights have no config.json, where a loader learns what the scales mean",
         "Put the model's config.json in the folder, with the weights that it describes.",
         model.folder().string());
  }
  if (!loader.reads_scales()) {
    refuse(text(loader.library_name(), ", which this folder is for, cannot load it with ",
                describe(chosen.held)),
           "Use a 16-bit type, or float8_e4m3fn with no other option, which then has no scales.");
  }
  if (chosen.layout == layout::deepseek && loader.has(takes_no_deepseek)) {
    refuse(text("a loader misreads the model_type ", quote(loader.model_type),
                " in the deepseek layout"),
           text("Leave out ", control::layout, " and ", control::scale, "."));
  }
  if (loader.library == library::unknown && options.layout == layout::automatic) {
    refuse("the config is of no library that is known to read scales",
           text("Use a 16-bit type, or float8_e4m3fn with ", control::scale,
                " none. If your loader does read them, name the ", control::layout, "."));
  }
}

/// Fails if a layout that takes the format does not suit the model or the other options.
inline void require_loadable(const target& chosen, const contents& model,
                             const convert_options& options) {
  if (options.dynamic_activations &&
      !(chosen.needs_config() && is_scaled(chosen.held, dtype::float8_e4m3fn))) {
    fail("usage",
         text(control::dynamic_activations, " is for float8_e4m3fn weights, with a config"),
         "Leave it out, or use that type in the compressed-tensors or deepseek layout.");
  }
  if (chosen.layout == layout::comfyui && model.is_folder) {
    fail("usage", "ComfyUI loads a lone file, and this is a folder",
         text("Name a .safetensors file, or use ", control::layout, " compressed-tensors."));
  }
  if (chosen.needs_config() && model.is_folder) require_reader_of_scales(chosen, model, options);
  const auto conv1d = std::find_if(model.tensors.begin(), model.tensors.end(), is_conv1d);
  if (chosen.layout == layout::compressed_tensors && conv1d != model.tensors.end()) {
    fail("conv1d",
         text("tensor ", quote(conv1d->name),
              " is of GPT-2's Conv1D, which compressed-tensors loads wrongly"),
         text("Use a 16-bit type, or float8_e4m3fn with no ", control::layout, " or ",
              control::scale, "."));
  }
}

/// Throws a usage error for what no loader takes.
inline target choose_target(const contents& model, const convert_options& options) {
  loader_facts loader = loader_of(model);
  const layout which = choose_layout(model, loader, options);
  scaling scale = options.scale;
  if (scale == scaling::automatic && options.to == scheme::scaled(options.to.element) &&
      is_float8_type(options.to.element)) {
    if (which == layout::plain) scale = scaling::none;
    if (which == layout::deepseek) scale = scaling::tile;
    if (which == layout::comfyui) scale = scaling::tensor;
  }
  const scheme format = matrix_scheme(options.to, scale, options.block_size);
  if (!takes(which, format)) fail_pairing(which, format);
  require_rule_applies(format, options.rule);

  // A loader casts compressed-tensors' scales to the model's type, so they had better have it.
  const dtype own = own_type(model);
  scheme held = format;
  if (format.has_scales() && !is_block_format(format)) {
    held = format.with_scales(which == layout::compressed_tensors ? own : dtype::float32);
  }
  if (held != format && format.scales != scale_format::float32) {
    fail("usage", text("a loader takes this model's scales as ", name_of(held.scale_type())),
         text("Leave out scales:", name_of(format.scale_type()), "."));
  }
  const encode_options how{options.rule, options.saturation.value_or(saturation::keep_inf)};
  target chosen{which, held, how, own, std::move(loader)};
  require_loadable(chosen, model, options);
  return chosen;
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
inline std::vector<part> parts_of(std::string_view module, std::int64_t rows, std::int64_t columns,
                                  const target& to) {
  using kind = part::kind;
  const scheme& held = to.held;
  const auto named = [module](const char* ending) { return text(module, ".", ending); };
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
              named(to.layout == layout::deepseek ? "weight_scale_inv" : "weight_scale"),
              find_type(held.scale_type()),
              {std::int64_t(held.groups_down(std::size_t(rows))),
               std::int64_t(held.groups_across(std::size_t(columns)))}};
  if (scaling_of(to.held) == scaling::tensor) {
    scales.shape = to.layout == layout::comfyui ? integers{} : integers{1};
  }
  if (held.scales == scale_format::mx) scales.type = byte; // loaders misread F8_E8M0
  if (held.has_tensor_scale) {
    parts.push_back({kind::tensor_scale, named("weight_global_scale"), find_type("F32"), {1}});
  }
  if (held.has_zero_points()) {
    parts.push_back({kind::zero_points,
                     named("weight_zero_point"),
                     find_type("I32"),
                     {rows * held.bits / 32, scales.shape[1]}});
  }
  parts.push_back(std::move(scales));

  if (to.layout == layout::comfyui) {
    // Otherwise ComfyUI rounds the activations to the same type, with no scale.
    const std::string marker =
        text(R"({"format": ")", held.name, R"(", "full_precision_matrix_mult": true})");
    parts.push_back(
        {kind::constant, named("comfy_quant"), byte, {std::int64_t(marker.size())}, marker});
  }
  return parts;
}

} // namespace fewbits::safetensors::detail
