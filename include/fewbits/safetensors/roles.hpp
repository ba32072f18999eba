// What a tensor is to its model. A checkpoint has no graph, so this goes by the names that
// transformers, diffusers and the like give to modules.
#pragma once

#include <fewbits/safetensors/recognize.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

using rewriter::reason;

inline bool is_weight_matrix(const tensor& next) {
  return next.shape.size() == 2 && ends_with(next.name, ".weight");
}

/// Whether a module lies in one of a list of layers, as "h.3.attn" does and "projector.0" does not.
inline bool is_in_layer(std::string_view module) {
  const std::vector<std::string_view> path = components_of(module);
  return std::find_if_not(std::find_if(path.begin(), path.end(), is_number), path.end(),
                          is_number) != path.end();
}

/// The module's own name: "embed_tokens" in "model.embed_tokens" and in "model.embed_tokens.2".
inline std::string_view leaf_of(std::string_view module) {
  const std::vector<std::string_view> path = components_of(module);
  const auto leaf = std::find_if_not(path.rbegin(), path.rend(), is_number);
  return leaf != path.rend() ? *leaf : module;
}

inline bool is_embedding(std::string_view module) {
  const std::string_view leaf = leaf_of(module);
  return (contains(leaf, "embed") && leaf != "embed_out") || ends_with(leaf, "emb") ||
         contains(leaf, "codebook") || is_listed(leaf, "wte wpe shared relative_attention_bias");
}

/// Why a module's weight should stay wide. `has_layers` says whether the model has a list of
/// layers.
inline std::optional<reason> role_of(std::string_view module, bool has_layers) {
  const std::string_view leaf = leaf_of(module);
  const std::vector<std::string_view> path = components_of(module);
  const auto any_in_path = [&path](const auto& test) {
    return std::any_of(path.begin(), path.end(), test);
  };
  if (is_listed(leaf, "lm_head lm_heads head embed_out classifier score")) {
    return reason{"head", "it is the head"};
  }
  if (is_embedding(module)) return reason{"embedding", "it is an embedding"};
  if (contains(leaf, "norm") || contains(leaf, "Norm") || starts_with(leaf, "ln_")) {
    return reason{"norm", "it is a norm's"};
  }
  if (is_listed(leaf, "gate shared_expert_gate wg") ||
      any_in_path([](std::string_view part) { return part == "router"; })) {
    return reason{"router", "it is a router"};
  }
  if (any_in_path([](std::string_view part) {
        return contains(part, "vision") || contains(part, "projector") ||
               is_listed(part, "visual audio_tower mtp");
      })) {
    return reason{"tower", "it belongs to a vision, audio or draft model"};
  }
  if (has_layers && !is_in_layer(module)) return reason{"outside", "it is outside the layers"};
  return std::nullopt;
}

inline bool has_layers(const contents& model) {
  return std::any_of(model.tensors.begin(), model.tensors.end(), [](const tensor& next) {
    return is_weight_matrix(next) && is_in_layer(module_of(next.name));
  });
}

/// The projections that vLLM joins into one matrix.
inline constexpr std::array<std::string_view, 9> fused_projections{
    "q_proj k_proj v_proj b_proj f_a_proj g_proj",
    "wq wk wv",
    "query key value",
    "gate_proj up_proj",
    "w1 w3",
    "q_a_proj kv_a_proj_with_mqa kv_proj",
    "wq_a wkv_a_with_mqa wkv wgate",
    "in_proj_qkv in_proj_z",
    "in_proj_b in_proj_a"};

/// A name that is the same for the weights that are joined, and for no others.
inline std::string fused_name(std::string_view name) {
  const std::string_view module = module_of(name);
  const std::size_t leaf = module.rfind('.') + 1;
  for (const std::string_view family : fused_projections) {
    if (is_listed(module.substr(leaf), family)) return text(module.substr(0, leaf), family);
  }
  return std::string(name);
}

/// For an expert's weight, the name of its layer's experts, which loaders stack. Otherwise nothing.
inline std::string_view experts_of(std::string_view name) {
  constexpr std::string_view experts = ".experts.";
  const std::size_t at = name.rfind(experts);
  return at != std::string_view::npos ? name.substr(0, at + experts.size()) : std::string_view();
}

/// Whether a tensor is one of two that hold all of a layer's experts with a row for each output:
/// gate_up_proj [experts, 2 * inner, hidden] and down_proj [experts, hidden, inner].
inline bool is_stack_of_experts(const tensor& next, const contents& model) {
  const std::string_view experts = experts_of(next.name);
  if (experts.empty() || next.shape.size() != 3) return false;
  const tensor* const up = find_named(model.tensors, text(experts, "gate_up_proj"));
  const tensor* const down = find_named(model.tensors, text(experts, "down_proj"));
  return (up == &next || down == &next) && up != nullptr && down != nullptr &&
         down->shape.size() == 3 && element_count(down->shape) != 0 &&
         up->shape == integers{down->shape[0], 2 * down->shape[2], down->shape[1]};
}

/// Whether this shows a model to be built of GPT-2's Conv1D, which has a row for each input.
inline bool is_conv1d(const tensor& next) {
  return is_weight_matrix(next) && ends_with(next.name, ".c_attn.weight") &&
         next.shape[1] == 3 * next.shape[0];
}

} // namespace fewbits::safetensors::detail
