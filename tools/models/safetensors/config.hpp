// The config.json of a converted model. Keys that are not about types pass through.
#pragma once

#include "mixing.hpp"
#include "patterns.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

inline bool has_experts_in(const scheme& held, const std::vector<step>& steps) {
  return std::any_of(steps.begin(), steps.end(), [&held](const step& next) {
    return next.gets_scales() && next.held() == held && !experts_of(next.source->name).empty();
  });
}

/// Whether the config has a loader round the inputs of a weight. vLLM has no other way with float8
/// experts.
inline bool rounds_activations(const step& next, const target& to, bool was_asked) {
  if (!to.needs_config() || !next.gets_scales() || is_packed(next.held())) return false;
  return (was_asked && !is_block_format(next.held())) || to.layout == layout::deepseek ||
         !experts_of(next.source->name).empty();
}

inline const char* compressed_format(const scheme& held) {
  if (held.is_integer) return "pack-quantized";
  if (held == scheme::nvfp4()) return "nvfp4-pack-quantized";
  if (held == scheme::mxfp4()) return "mxfp4-pack-quantized";
  return held == scheme::mxfp8() ? "mxfp8-quantized" : "float-quantized";
}

inline document quantization_arguments(const scheme& held, const char* strategy, bool is_dynamic) {
  return {{"type", held.is_integer ? "int" : "float"},
          {"num_bits", held.bits},
          {"strategy", strategy},
          {"symmetric", !held.has_zero_points()},
          {"dynamic", is_dynamic}};
}

/// `activations` is the strategy for them, or null to leave them wide.
inline document compressed_group(const scheme& held, const std::vector<std::string>& targets,
                                 const char* activations) {
  const weight_format format = format_of(held);
  const bool is_tiled = format.scale == scaling::tile;
  const char* strategy = is_tiled ? "block" : scaling_name(format.scale);
  if (format.scale == scaling::block) strategy = held == scheme::nvfp4() ? "tensor_group" : "group";
  document weights = quantization_arguments(held, strategy, /*is_dynamic=*/false);
  if (is_tiled) weights["block_structure"] = {format.block_size, format.block_size};
  if (format.scale == scaling::block) weights["group_size"] = format.block_size;
  if (is_block_format(held)) {
    weights["scale_dtype"] = held == scheme::nvfp4() ? "torch.float8_e4m3fn" : "torch.uint8";
  }
  document inputs;
  if (activations != nullptr) {
    inputs = quantization_arguments(held, activations, /*is_dynamic=*/true);
    if (is_tiled) inputs["group_size"] = format.block_size;
  }
  return {{"targets", targets},
          {"format", compressed_format(held)},
          {"weights", weights},
          {"input_activations", inputs}};
}

/// vLLM's kernels for experts want activations that are scaled as the weights are.
inline const char* activation_strategy(const scheme& held, const std::vector<step>& steps) {
  if (scaling_of(held) == scaling::tile) return "group";
  return scaling_of(held) == scaling::tensor && has_experts_in(held, steps) ? "tensor" : "token";
}

/// The order matters. transformers takes the first group whose pattern has the word "experts" for
/// all that it joins or cuts up, and under `dequantize` the first of the others for the rest.
inline document compressed_groups(const std::vector<step>& steps, const mixture& mixed,
                                  const target& to, bool asks_for_activations) {
  document groups;
  const auto add = [&](const scheme& held, const std::vector<std::string>& targets, bool is_used) {
    const bool has_activations =
        is_used && std::any_of(steps.begin(), steps.end(), [&](const step& next) {
          return next.held() == held && rounds_activations(next, to, asks_for_activations);
        });
    const std::string name = text("group_", groups.size());
    groups[name] = compressed_group(held, targets,
                                    has_activations ? activation_strategy(held, steps) : nullptr);
  };
  const scheme& commonest = mixed.layers.front()->held();
  std::vector<std::string> targets{"Linear"};
  const auto is_head = [&commonest](const step& next) {
    return next.gets_scales() && next.held() == commonest &&
           last_of(module_of(next.source->name)) == "lm_head";
  };
  // In vLLM it is of another class.
  if (find_step(steps, is_head) != nullptr) targets.push_back(pattern_for({"lm_head"}, "$"));
  // After the groups that name layers, or compressed-tensors warns that those match nothing.
  if (mixed.odd_one == nullptr) add(commonest, targets, /*is_used=*/true);

  const auto is_in_danger = [&to](const step& next) { return is_joined_wide(next, to); };
  if (!mixed.experts.empty()) {
    if (mixed.has_several()) {
      add(mixed.experts.front()->held(), {pattern_for({"experts"}, R"(\.)")}, /*is_used=*/true);
    }
  } else if ((mixed.has_several() || is_packed(commonest)) &&
             find_step(steps, is_in_danger) != nullptr) {
    // Wide weights get through only a float8 group. Its target matches no module.
    add(scheme::scaled(dtype::float8_e4m3fn).per_channel(), {"re:experts that are left wide"},
        /*is_used=*/false);
  }
  for (auto next = mixed.layers.begin() + 1; next != mixed.layers.end(); ++next) {
    add((*next)->held(), targets_of((*next)->held(), steps, to.loader), /*is_used=*/true);
  }
  if (mixed.odd_one != nullptr) add(commonest, targets, /*is_used=*/true);
  return groups;
}

inline document compressed_config(const contents& model, const std::vector<step>& steps,
                                  const mixture& mixed, const target& to,
                                  bool asks_for_activations) {
  std::vector<std::string> wide = wide_modules(steps);
  wide.push_back(wide_pattern(steps, to.loader, model.config));
  if (auto towers = wide_towers_pattern(steps)) wide.push_back(std::move(*towers));
  if (auto experts = wide_experts_pattern(steps)) wide.push_back(std::move(*experts));
  return {{"quant_method", "compressed-tensors"},
          {"quantization_status", "compressed"},
          {"format", mixed.has_several() ? "mixed-precision"
                                         : compressed_format(mixed.layers.front()->held())},
          {"config_groups", compressed_groups(steps, mixed, to, asks_for_activations)},
          {"ignore", wide}};
}

inline document deepseek_config(const std::vector<step>& steps) {
  std::vector<std::string> wide = wide_modules(steps);
  std::set<std::string> stacks; // as vLLM calls them
  for (const step& next : steps) {
    const tensor& source = *next.source;
    if (next.gets_scales() || !holds_experts(source)) continue;
    const std::string_view owner = experts_of(source.name);
    stacks.insert(owner.empty() ? text(parent_of(module_of(source.name)), ".experts")
                                : std::string(without(owner, ".")));
  }
  wide.insert(wide.end(), stacks.begin(), stacks.end());
  return {{"quant_method", "fp8"},
          {"fmt", "e4m3"},
          {"activation_scheme", "dynamic"},
          {"weight_block_size", {usual_tile_size, usual_tile_size}},
          {"modules_to_not_convert", wide}};
}

/// With `dequantize`, transformers applies whatever scales it finds as it loads, however it has
/// renamed the modules and whichever head it adds. It would widen compressed-tensors' weights at
/// their first use anyway. So the key is left out only for the sake of float8 activations, or of
/// linear layers with several schemes.
inline document quantization_config(const contents& model, const std::vector<step>& steps,
                                    const target& to, bool asks_for_activations) {
  const bool is_deepseek = to.layout == layout::deepseek;
  const mixture mixed(steps, to.loader);
  document config = is_deepseek ? deepseek_config(steps)
                                : compressed_config(model, steps, mixed, to, asks_for_activations);
  if (mixed.odd_one != nullptr) return config;
  // `ignore` might miss the loader's name for a layer that is not always wide.
  const outline whole = outline_of(model);
  const bool is_unusual = std::any_of(steps.begin(), steps.end(), [&](const step& next) {
    if (!next.source->format || !is_weight_matrix(*next.source)) return false;
    const std::optional<reason> role = role_of(module_of(next.source->name), whole);
    if (next.gets_scales()) return must_be_widened(next, role, model);
    return !role && !(next.left && next.left->code == "loader");
  });
  const bool can_stay_narrow =
      !is_unusual && is_scaled(mixed.layers.front()->held(), dtype::float8_e4m3fn);
  if (!to.loader.has(runs_narrow) || !(is_deepseek || (asks_for_activations && can_stay_narrow))) {
    config["dequantize"] = true;
  }
  return config;
}

/// Removes what a config, and those of its parts, say of the old scales, and gives them a type.
inline void retype(document& config, std::optional<dtype> type) {
  for (auto entry = config.begin(); entry != config.end();) {
    const std::string& key = entry.key();
    if (describes_weights(key, *entry) || is_listed(key, "expert_dtype _pre_quantization_dtype")) {
      entry = config.erase(entry);
      continue;
    }
    if (entry->is_object()) retype(*entry, type);
    const auto names_type = [&entry](dtype wide) { return string_in(*entry) == name_of(wide); };
    if (type && is_listed(key, "dtype torch_dtype") &&
        std::any_of(wide_types.begin(), wide_types.end(), names_type)) {
      *entry = name_of(*type);
    }
    ++entry;
  }
}

/// `loaded_as` is the type that loaders are to cast the weights to, if that changes.
inline document converted_config(const contents& model, const std::vector<step>& steps,
                                 const target& to, bool has_activations,
                                 std::optional<dtype> loaded_as) {
  document config = model.config;
  retype(config, loaded_as);
  if (loaded_as && loaded_as != to.usual().element && !type_in_config(config)) {
    config["dtype"] = name_of(*loaded_as);
  }
  if (!to.needs_config()) return config;
  config["quantization_config"] = quantization_config(model, steps, to, has_activations);
  // Failing this, a loader takes the type of the first tensor, which may be a scale.
  if (member(config, "dtype").is_null() && member(config, "torch_dtype").is_null()) {
    config["dtype"] = name_of(loaded_as.value_or(to.own_type));
  }
  return config;
}

} // namespace fewbits::safetensors::detail
