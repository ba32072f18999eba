// Which tensors of a GGUF file keep their type, whatever the others get.
#pragma once

#include "model.hpp"

#include <algorithm>
#include <optional>
#include <string_view>

namespace fewbits::safetensors::detail {

/// The layers on the way into a diffusion model and out of it, which are small and sensitive.
inline bool is_end_of_image_model(std::string_view name) {
  const std::vector<std::string_view> parts = components_of(name);
  const auto is_end = [](std::string_view part) {
    return is_listed(
        part, "img_in txt_in time_in vector_in guidance_in final_layer x_embedder t_embedder "
              "y_embedder p_embedder context_embedder cap_embedder time_text_embed time_embed "
              "time_embedding time_projection text_embedding add_embedding label_emb img_emb "
              "adaln_single caption_projection patchify_proj patch_embedding norm_out");
  };
  return std::any_of(parts.begin(), parts.end(), is_end) ||
         is_listed(module_of(name), "proj_out head.head");
}

/// Why a tensor of floats is left, unless it is named to be narrowed. Loaders do more with most of
/// these than multiply by them, and that they do in floats alone.
inline std::optional<reason> role_that_stays(std::string_view name, bool is_to_be_quantized) {
  if (!ends_with(name, "weight")) return reason{"not-linear", "it is not a layer's weight"};
  if (contains(last_of(module_of(name)), "norm")) return reason{"norm", "it is a norm"};
  if (contains_any(name, {"ffn_gate_inp", "ffn_router", "ffn_gate_tid2eid", "engram_gate",
                          "attn_ve_gate"})) {
    return reason{"router", "it chooses among experts, or gates"};
  }
  if (contains_any(name,
                   {"position_embd", "pos_embd", "pos_embed", "positional_embedding", "token_types",
                    "rel_pos", "attn_rel_b", "relative_attention_bias", "codebook", "code_embd"})) {
    return reason{"embedding", "it is a table of positions or the like"};
  }
  const std::string_view layer = last_of(module_of(name));
  const bool is_small_mixer =
      is_listed(layer, "time_mix_first time_mix_w0 time_mix_w1 time_mix_w2 time_mix_v0 time_mix_v1 "
                       "time_mix_v2 time_mix_a0 time_mix_a1 time_mix_a2 time_mix_g1 time_mix_g2 "
                       "time_mix_decay_w1 time_mix_decay_w2 time_mix_lerp_fused") ||
      starts_with(layer, "hc_");
  if (is_small_mixer ||
      contains_any(name, {"conv1d", "conv_dw", "shortconv.conv", "_conv.", "conv2d_spatial",
                          "altup", "laurel", "per_layer_model_proj", "indexer", "patch_embd",
                          "patch_merger", "sam.neck", "sam.net_"})) {
    return reason{"loader", "its loader needs it as it is"};
  }
  if (is_to_be_quantized && is_end_of_image_model(name)) {
    return reason{"sensitive", "it leads into or out of an image model"};
  }
  return std::nullopt;
}

} // namespace fewbits::safetensors::detail
