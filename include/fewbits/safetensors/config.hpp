// The config.json of a converted model. Keys that are not about types pass through.
#pragma once

#include <fewbits/safetensors/plan.hpp>

#include <algorithm>
#include <cstddef>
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

/// A pattern for the modules whose names end in one of these, which are whole components.
inline std::string pattern_for(const std::set<std::string_view>& endings) {
  std::string choices;
  for (const std::string_view ending : endings) {
    if (!choices.empty()) choices += '|';
    for (const char c : ending) {
      if (contains(R"(\.^$*+?()[]{}|)", {&c, 1})) choices += '\\';
      choices += c;
    }
  }
  return text(R"(re:(.*\.)?()", choices, ")$");
}

/// Loaders add and drop prefixes such as "model." and "language_model.", and then exact names miss.
/// So each wide matrix is also listed by the shortest ending that no narrow one has.
inline std::string wide_pattern(const std::vector<step>& steps, const document& config) {
  // In this order, names with the same ending are neighbours.
  const auto backwards = [](std::string_view a, std::string_view b) {
    return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend());
  };
  std::vector<std::string_view> narrow;
  std::vector<std::string_view> wide{"lm_head"};
  // A tied head is not stored, so these are the other names that it may have.
  if (member(config, "tie_word_embeddings") != false) {
    wide.insert(wide.end(), {"decoder", "embed_out", "generator_lm_head", "output_projection",
                             "proj_out", "vocab_projector"});
  }
  for (const step& next : steps) {
    if (!is_weight_matrix(*next.source)) continue;
    (next.is_converted ? narrow : wide).push_back(module_of(next.source->name));
  }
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
  return pattern_for(endings);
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
          {"symmetric", true},
          {"dynamic", is_dynamic}};
}

inline document compressed_group(const weight_format& format, bool has_activations) {
  const scheme& held = format.scheme;
  const bool is_tiled = format.scale == scaling::tile;
  const char* strategy = is_tiled ? "block" : scaling_name(format.scale);
  if (format.scale == scaling::block) strategy = held == scheme::nvfp4() ? "tensor_group" : "group";
  document weights = quantization_arguments(held, strategy, /*is_dynamic=*/false);
  if (is_tiled) weights["block_structure"] = {format.block_size, format.block_size};
  if (format.scale == scaling::block) weights["group_size"] = format.block_size;
  if (held.block != 0) {
    weights["scale_dtype"] = held == scheme::nvfp4() ? "torch.float8_e4m3fn" : "torch.uint8";
  }
  document activations;
  if (has_activations) {
    activations = quantization_arguments(held, is_tiled ? "group" : "token", /*is_dynamic=*/true);
    if (is_tiled) activations["group_size"] = format.block_size;
  }
  return {{"targets", {"Linear"}},
          {"format", compressed_format(held)},
          {"weights", weights},
          {"input_activations", activations}};
}

inline document quantization_config(const contents& model, const std::vector<step>& steps,
                                    const target& to, bool has_activations) {
  std::vector<std::string> wide = wide_modules(steps);
  if (to.layout == layout::deepseek) {
    return {{"quant_method", "fp8"},
            {"fmt", "e4m3"},
            {"activation_scheme", "dynamic"},
            {"weight_block_size", {tile_size, tile_size}},
            {"modules_to_not_convert", wide}};
  }
  wide.push_back(wide_pattern(steps, model.config));
  return {{"quant_method", "compressed-tensors"},
          {"quantization_status", "compressed"},
          {"format", compressed_format(to.held())},
          {"config_groups", {{"group_0", compressed_group(to.how.format, has_activations)}}},
          {"ignore", wide}};
}

/// Removes what a config, and those of its parts, say of the old scales, and updates their type.
inline void retype(document& config, const target& to) {
  config.erase("quantization_config");
  config.erase("compression_config");
  for (const auto& [key, value] : config.items()) {
    if (value.is_object() && ends_with(key, "_config")) retype(value, to);
    if (to.is_wide() && is_listed(key, "dtype torch_dtype")) value = to.held().name;
  }
}

inline document converted_config(const contents& model, const std::vector<step>& steps,
                                 const target& to, bool has_activations) {
  document config = model.config;
  retype(config, to);
  if (!to.needs_config()) return config;
  config["quantization_config"] = quantization_config(model, steps, to, has_activations);
  // Failing this, a loader takes the type of the first tensor, which may be a scale.
  if (member(config, "dtype").is_null() && member(config, "torch_dtype").is_null()) {
    config["dtype"] = name_of(to.own_type);
  }
  return config;
}

} // namespace fewbits::safetensors::detail
