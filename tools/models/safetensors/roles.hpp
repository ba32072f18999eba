// What a tensor is to its model. A checkpoint has no graph, so this goes by the names that
// transformers, diffusers and the like give to modules.
#pragma once

#include "recognize.hpp"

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

inline bool is_router(std::string_view module) {
  const std::vector<std::string_view> path = components_of(module);
  return is_listed(leaf_of(module), "gate shared_expert_gate wg") ||
         std::find(path.begin(), path.end(), "router") != path.end();
}

/// The component of a name that shows it to be in a vision, audio or draft model, if any does.
inline std::string_view tower_of(std::string_view module) {
  for (const std::string_view part : components_of(module)) {
    if (contains_any(part, {"vision", "projector", "qformer", "merger"}) ||
        is_listed(part, "visual audio_tower mtp")) {
      return part;
    }
  }
  return {};
}

/// What a model has, on which the roles of its modules depend.
struct outline {
  bool has_layers = true; ///< A list of them.
  bool has_towers = true; ///< It is a language model, so a vision model in it only serves that.
};

inline outline outline_of(const contents& model) {
  outline found{false, false};
  for (const tensor& next : model.tensors) {
    if (!is_weight_matrix(next)) continue;
    const std::string_view module = module_of(next.name);
    found.has_layers = found.has_layers || is_in_layer(module);
    if (is_listed(leaf_of(module), "embed_tokens tok_embeddings wte embed shared lm_head")) {
      found.has_towers = true;
    }
  }
  return found;
}

/// Why a module's weight should stay wide.
inline std::optional<reason> role_of(std::string_view module, const outline& model) {
  const std::string_view leaf = leaf_of(module);
  if (is_listed(leaf, "lm_head lm_heads head embed_out classifier score")) {
    return reason{"head", "it is the output head"};
  }
  if (is_embedding(module)) return reason{"embedding", "it is an embedding"};
  if (contains(leaf, "norm") || contains(leaf, "Norm") || starts_with(leaf, "ln_")) {
    return reason{"norm", "it is a norm's"};
  }
  // vLLM joins these two of a sparse attention's indexer, into a layer that is never quantised.
  if (is_router(module) || has_ending(module, "indexer.wk indexer.weights_proj")) {
    return reason{"router", "it is a router"};
  }
  if (model.has_towers && !tower_of(module).empty()) {
    return reason{"tower", "it belongs to a vision, audio or draft model"};
  }
  if (model.has_layers && !is_in_layer(module)) {
    return reason{"outside", "it is outside the layers"};
  }
  return std::nullopt;
}

/// The projections that vLLM joins into one matrix, in one architecture or another.
inline constexpr std::array<std::string_view, 12> fused_projections{
    "q_proj k_proj v_proj b_proj f_a_proj g_proj output_gate_proj index_qk_proj "
    "q_a_proj kv_a_proj_with_mqa kv_proj",
    "wq wk wv",
    "query key value",
    "query_proj key_proj value_proj",
    "wq_du wk_dv wv_dv wr_du",
    "gate_proj up_proj dense_h_to_4h",
    "w1 w3",
    "fc1 fc3",
    "c_fc_0 c_fc_1",
    "wq_a wkv_a_with_mqa wkv wgate",
    "in_proj_qkv in_proj_z",
    "in_proj_b in_proj_a"};

/// Whether a module of this name is a linear layer in any architecture.
inline bool is_surely_linear(std::string_view module) {
  const std::string_view leaf = last_of(module);
  return std::any_of(fused_projections.begin(), fused_projections.end(),
                     [leaf](std::string_view family) { return is_listed(leaf, family); }) ||
         is_listed(leaf, "o_proj out_proj in_proj qkv_proj q_b_proj kv_b_proj qkv wqkv Wqkv W_pack "
                         "query_key_value wo Wo Wi wq_b wkv_b dense down_proj gate_up_proj w2 fc2 "
                         "dense_4h_to_h c_proj c_fc c_attn linear_fc1 linear_fc2");
}

/// A name that is the same for the weights that are joined, and for no others.
inline std::string fused_name(std::string_view name) {
  const std::string_view module = module_of(name);
  const std::string_view leaf = last_of(module);
  const std::string_view owner =
      leaf == "index_qk_proj" ? without(parent_of(module), ".indexer") : parent_of(module);
  for (const std::string_view family : fused_projections) {
    if (is_listed(leaf, family)) return text(owner, ".", family);
  }
  return std::string(name);
}

/// For an expert's weight, the name of its layer's experts, which loaders stack. Otherwise nothing.
inline std::string_view experts_of(std::string_view name) {
  constexpr std::string_view experts = ".experts.";
  const std::size_t at = name.rfind(experts);
  return at != std::string_view::npos ? name.substr(0, at + experts.size()) : std::string_view();
}

/// Whether a tensor holds a matrix for each of a layer's experts, under any name.
inline bool is_any_stack(const tensor& next) {
  return next.shape.size() == 3 && next.shape[1] > 1 && contains_any(next.name, {"expert", "moe"});
}

/// Whether a tensor is the weight of one expert or of many.
inline bool holds_experts(const tensor& next) {
  return is_any_stack(next) || (next.shape.size() == 2 && !contains(last_of(next.name), "bias") &&
                                !experts_of(next.name).empty());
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

/// The first tensor that shows that, or null.
inline const tensor* find_conv1d(const contents& model) {
  const auto found = std::find_if(model.tensors.begin(), model.tensors.end(), is_conv1d);
  return found != model.tensors.end() ? &*found : nullptr;
}

} // namespace fewbits::safetensors::detail
