// The config.json of a converted model. Keys that are not about types pass through.
#pragma once

#include "plan.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

/// The modules whose weights stay wide. Any that is not listed, a loader expects to be narrow, and
/// fills with whatever its memory holds. So a head is listed even if it is tied, and not stored.
inline std::vector<std::string> wide_modules(const std::vector<step>& steps) {
  std::vector<std::string> modules;
  bool has_head = false;
  for (const step& next : steps) {
    const std::string_view module = module_of(next.source->name);
    has_head =
        has_head || module == "lm_head" || (next.is_converted && leaf_of(module) == "lm_head");
    if (!next.is_converted && module != next.source->name) modules.emplace_back(module);
  }
  if (!has_head) modules.emplace_back("lm_head");
  return modules;
}

/// A pattern for the modules that have one of these, which are whole components, and then `rest`.
inline std::string pattern_for(const std::set<std::string_view>& parts, const char* rest) {
  std::string choices;
  for (const std::string_view part : parts) {
    if (!choices.empty()) choices += '|';
    for (const char c : part) {
      if (contains(R"(\.^$*+?()[]{}|)", {&c, 1})) choices += '\\';
      choices += c;
    }
  }
  return text(R"(re:(.*\.)?()", choices, ")", rest);
}

/// Loaders add and drop prefixes such as "model." and "language_model.", and then exact names miss.
/// So each wide matrix is also listed by the shortest ending that no narrow one has.
inline std::string wide_pattern(const std::vector<step>& steps, const document& config) {
  // In this order, names with the same ending are neighbours.
  const auto backwards = [](std::string_view a, std::string_view b) {
    return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend());
  };
  std::vector<std::string_view> narrow;
  // A loader may add these for another task, or give this name to a router.
  std::vector<std::string_view> wide{"lm_head", "classifier", "pooler.dense", "router", "score"};
  // A tied head is not stored, so these are the other names that it may have.
  if (member(config, "tie_word_embeddings") != false) {
    wide.insert(wide.end(), {"decoder", "embed_out", "generator_lm_head", "output_projection",
                             "proj_out", "vocab_projector"});
  }
  for (const step& next : steps) {
    if (!is_weight_matrix(*next.source)) continue;
    (next.is_converted ? narrow : wide).push_back(module_of(next.source->name));
  }
  // vLLM may ask about a projection that is stored joined under the names of its parts.
  std::vector<std::string> parts;
  for (const std::string_view module : narrow) {
    const std::string_view leaf = last_of(module);
    if (!is_listed(leaf, "gate_up_proj qkv_proj")) continue;
    for (const std::string_view part : components_of(leaf == "qkv_proj" ? "q.k.v" : "gate.up")) {
      parts.push_back(text(parent_of(module), ".", part, "_proj"));
    }
  }
  narrow.insert(narrow.end(), parts.begin(), parts.end());
  std::sort(narrow.begin(), narrow.end(), backwards);
  const auto is_free = [&](std::string_view ending) {
    const std::string dotted = text(".", ending);
    const auto next = std::lower_bound(narrow.begin(), narrow.end(), dotted, backwards);
    return (next == narrow.end() || !ends_with(*next, dotted)) &&
           !std::binary_search(narrow.begin(), narrow.end(), ending, backwards);
  };
  std::set<std::string_view> endings;
  for (const std::string_view module : wide) {
    const std::vector<std::string_view> path = components_of(module);
    for (auto start = path.rbegin(); start != path.rend(); ++start) {
      const std::string_view ending = module.substr(std::size_t(start->data() - module.data()));
      if (is_number(ending) || !is_free(ending)) continue;
      endings.insert(ending);
      break;
    }
  }
  return pattern_for(endings, "$");
}

/// vLLM joins and renames the modules of a tower in many ways, so a wide one is also listed whole.
inline std::optional<std::string> wide_towers_pattern(const std::vector<step>& steps) {
  std::set<std::string_view> towers;
  for (const step& next : steps) {
    if (next.left && next.left->code == "tower") towers.insert(tower_of(next.source->name));
  }
  for (const step& next : steps) {
    if (towers.empty() || !next.is_converted) continue;
    for (const std::string_view part : components_of(next.source->name)) towers.erase(part);
  }
  return towers.empty() ? std::nullopt : std::optional(pattern_for(towers, R"(\.)"));
}

/// vLLM asks about a layer's experts under names of its own, which may not be the file's. So wide
/// ones are also listed by the numbers of their layers.
inline std::optional<std::string> wide_experts_pattern(const std::vector<step>& steps) {
  std::set<std::string_view> layers, narrow;
  for (const step& next : steps) {
    const tensor& source = *next.source;
    if (!holds_experts(source) || !tower_of(source.name).empty()) continue;
    const std::vector<std::string_view> path = components_of(source.name);
    const auto number = std::find_if(path.begin(), path.end(), is_number);
    if (number != path.end()) (next.is_converted ? narrow : layers).insert(*number);
  }
  for (const std::string_view number : narrow) layers.erase(number); // as of an encoder's layer
  if (layers.empty()) return std::nullopt;
  std::string choices;
  for (const std::string_view number : layers) choices += text(choices.empty() ? "" : "|", number);
  return text(R"(re:\D*\.()", choices, R"()\.(.*\.)?experts(\..*)?$)");
}

inline bool has_narrow_experts(const std::vector<step>& steps) {
  return std::any_of(steps.begin(), steps.end(), [](const step& next) {
    return next.is_converted && !experts_of(next.source->name).empty();
  });
}

/// Whether the config has a loader round activations. vLLM has no other way with float8 experts.
inline bool rounds_activations(const std::vector<step>& steps, const target& to, bool was_asked) {
  return was_asked || to.layout == layout::deepseek ||
         (to.needs_config() && !to.is_packed() && has_narrow_experts(steps));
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
inline document compressed_group(const scheme& held, const char* target, const char* activations) {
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
  return {{"targets", {target}},
          {"format", compressed_format(held)},
          {"weights", weights},
          {"input_activations", inputs}};
}

/// vLLM's kernels for experts want activations that are scaled as the weights are.
inline const char* activation_strategy(const std::vector<step>& steps, const target& to) {
  if (scaling_of(to.held) == scaling::tile) return "group";
  return scaling_of(to.held) == scaling::tensor && has_narrow_experts(steps) ? "tensor" : "token";
}

inline document compressed_config(const contents& model, const std::vector<step>& steps,
                                  const target& to, bool has_activations) {
  std::vector<std::string> wide = wide_modules(steps);
  wide.push_back(wide_pattern(steps, model.config));
  if (auto towers = wide_towers_pattern(steps)) wide.push_back(std::move(*towers));
  if (auto experts = wide_experts_pattern(steps)) wide.push_back(std::move(*experts));
  document groups;
  groups["group_0"] = compressed_group(to.held, "Linear",
                                       has_activations ? activation_strategy(steps, to) : nullptr);
  // All that transformers joins or cuts up goes by the group that speaks of experts, and wide
  // weights get through only a float8 one. Its target matches no module.
  const auto is_in_danger = [&to](const step& next) { return is_joined_wide(next, to); };
  if (to.is_packed() && std::any_of(steps.begin(), steps.end(), is_in_danger)) {
    groups["group_1"] = compressed_group(scheme::scaled(dtype::float8_e4m3fn).per_channel(),
                                         "re:experts that are left wide", nullptr);
  }
  return {{"quant_method", "compressed-tensors"},
          {"quantization_status", "compressed"},
          {"format", compressed_format(to.held)},
          {"config_groups", groups},
          {"ignore", wide}};
}

inline document deepseek_config(const std::vector<step>& steps) {
  std::vector<std::string> wide = wide_modules(steps);
  std::set<std::string> stacks; // as vLLM calls them
  for (const step& next : steps) {
    const tensor& source = *next.source;
    if (next.is_converted || !holds_experts(source)) continue;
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
/// their first use anyway. So the key is left out only for the sake of float8 activations.
inline document quantization_config(const contents& model, const std::vector<step>& steps,
                                    const target& to, bool asks_for_activations) {
  const bool is_deepseek = to.layout == layout::deepseek;
  document config = is_deepseek
                        ? deepseek_config(steps)
                        : compressed_config(model, steps, to,
                                            rounds_activations(steps, to, asks_for_activations));
  // `ignore` might miss the loader's name for a layer that is not always wide.
  const bool leaves_more = std::any_of(steps.begin(), steps.end(), [](const step& next) {
    return next.left && is_weight_matrix(*next.source) &&
           !is_listed(next.left->code, "head embedding norm router tower outside loader");
  });
  if (!to.loader.has(runs_narrow) || !(is_deepseek || (asks_for_activations && !leaves_more))) {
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
  if (loaded_as && loaded_as != to.held.element && !type_in_config(config)) {
    config["dtype"] = name_of(*loaded_as);
  }
  if (!to.needs_config()) return config;
  config["quantization_config"] = quantization_config(model, steps, to, has_activations);
  // Failing this, a loader takes the type of the first tensor, which may be a scale.
  if (member(config, "dtype").is_null() && member(config, "torch_dtype").is_null()) {
    config["dtype"] = name_of(to.own_type);
  }
  return config;
}

} // namespace fewbits::safetensors::detail
