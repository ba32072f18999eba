// The language models whose folders can become GGUF files, and the keys that their configs give.
// A setting that llama.cpp would not follow is refused: the file would load, and be another model.
#pragma once

#include "model.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>

namespace fewbits::safetensors::detail {

struct family {
  std::string_view model_type, architecture;
  const char* layers; ///< "NAME=GGUF's name" for each layer of a block.
  /// What transformers takes for the keys that a config leaves out.
  const char* defaults;
};

#define FEWBITS_ATTENTION                                                                          \
  "input_layernorm=attn_norm self_attn.q_proj=attn_q self_attn.k_proj=attn_k "                     \
  "self_attn.v_proj=attn_v self_attn.o_proj=attn_output "
#define FEWBITS_HEAD_NORMS "self_attn.q_norm=attn_q_norm self_attn.k_norm=attn_k_norm "
#define FEWBITS_MLP "mlp.gate_proj=ffn_gate mlp.up_proj=ffn_up mlp.down_proj=ffn_down "

inline constexpr std::array<family, 6> families{{
    {"llama", "llama", FEWBITS_ATTENTION FEWBITS_MLP "post_attention_layernorm=ffn_norm",
     R"({"max_position_embeddings": 2048})"},
    {"mistral", "llama", FEWBITS_ATTENTION FEWBITS_MLP "post_attention_layernorm=ffn_norm",
     R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096})"},
    {"qwen2", "qwen2", FEWBITS_ATTENTION FEWBITS_MLP "post_attention_layernorm=ffn_norm",
     R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
         "max_window_layers": 28})"},
    {"qwen3", "qwen3",
     FEWBITS_ATTENTION FEWBITS_HEAD_NORMS FEWBITS_MLP "post_attention_layernorm=ffn_norm",
     R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
         "max_window_layers": 28, "head_dim": 128})"},
    {"gemma3_text", "gemma3",
     FEWBITS_ATTENTION FEWBITS_HEAD_NORMS FEWBITS_MLP
     "post_attention_layernorm=post_attention_norm pre_feedforward_layernorm=ffn_norm "
     "post_feedforward_layernorm=post_ffw_norm",
     R"({"max_position_embeddings": 131072, "num_attention_heads": 8, "num_key_value_heads": 4,
         "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "head_dim": 256,
         "vocab_size": 262208, "query_pre_attn_scalar": 256, "sliding_window": 4096,
         "rope_theta": 1e6, "tie_word_embeddings": true})"},
    {"phi3", "phi3",
     "input_layernorm=attn_norm self_attn.qkv_proj=attn_qkv self_attn.o_proj=attn_output "
     "post_attention_layernorm=ffn_norm mlp.gate_up_proj=ffn_up mlp.down_proj=ffn_down",
     R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})"},
}};

#undef FEWBITS_ATTENTION
#undef FEWBITS_HEAD_NORMS
#undef FEWBITS_MLP

/// Calls visit(its name in a folder, its name in GGUF) for each layer of a block.
template <class Visit>
void for_each_layer_name(const family& kind, const Visit& visit) {
  std::istringstream pairs(kind.layers);
  for (std::string own, theirs; std::getline(pairs >> std::ws, own, '=') >> theirs;)
    visit(own, theirs);
}

inline void require_floats_of(const tensor& next, const integers& shape) {
  if (next.format && next.shape == shape) return;
  fail("shape",
       text("tensor ", quote(next.name), " is ", next.type, " ", list_text(next.shape),
            ", and the config needs floats of ", list_text(shape)),
       "Check that the config and the weights are of one model.");
}

/// For two matrices of one shape.
inline bool have_equal_values(const tensor& one, const tensor& other) {
  const auto all_of = [](const tensor& next) {
    return matrix_values{values_of(next), std::size_t(next.shape[0]), std::size_t(next.shape[1])};
  };
  return are_equal(all_of(one), all_of(other), {});
}

inline constexpr std::string_view lost_in_llama_cpp = ", would be lost in llama.cpp";

[[noreturn]] inline void
fail_lost_setting(std::string_view key, const document& value,
                  const std::string& advice = "Load this model from its folder.") {
  constexpr std::size_t longest = 200;
  const std::string shown = value.dump(-1, ' ', true, document::error_handler_t::replace);
  fail("setting",
       text("the setting ", quote(key), ", which is ", shown.substr(0, longest), lost_in_llama_cpp),
       advice);
}

/// A number that is positive and finite, or `otherwise` if the key is null or missing.
inline double amount_in(const document& object, const char* key, double otherwise = 0) {
  const document& given = member(object, key);
  const double amount = given.is_number() ? given.get<double>() : given.is_null() ? otherwise : 0;
  if (amount > 0 && amount < 1e30) return amount;
  fail("config", text("the config needs a positive number for ", key),
       "Get the model's own config.json.");
}

inline std::uint32_t size_in(const document& object, const char* key, double otherwise = 0) {
  const double size = amount_in(object, key, otherwise);
  if (size == std::floor(size) && size < 0x1p31) return std::uint32_t(size);
  fail("config", text("the config needs a whole number below 2^31 for ", key),
       "Get the model's own config.json.");
}

/// What a config says of a language model.
struct decoder_config {
  const family& kind;
  document all; ///< With the defaults.
  std::uint32_t layers, width, inner, vocabulary, context, heads, key_heads, head_size;

  explicit decoder_config(const document& whole)
      : kind(family_of(whole)), all(with_defaults(whole, kind)),
        layers(size_in(all, "num_hidden_layers")), width(size_in(all, "hidden_size")),
        inner(size_in(all, "intermediate_size")), vocabulary(size_in(all, "vocab_size")),
        context(size_in(all, "max_position_embeddings")),
        heads(size_in(all, "num_attention_heads")),
        key_heads(size_in(all, "num_key_value_heads", heads)),
        head_size(size_in(all, "head_dim", std::floor(double(width) / heads))) {}

  [[nodiscard]] bool is(std::string_view architectures) const {
    return is_listed(kind.architecture, architectures);
  }
  [[nodiscard]] const document& operator[](std::string_view key) const { return member(all, key); }
  [[nodiscard]] std::string key(const char* name) const {
    return text(kind.architecture, ".", name);
  }

  /// Fails unless a setting is null, or one of the values that a JSON list has.
  void require(const char* setting, const char* allowed) const {
    const document& given = (*this)[setting];
    const document list = document::parse(allowed);
    if (!given.is_null() && std::find(list.begin(), list.end(), given) == list.end())
      fail_lost_setting(setting, given);
  }

private:
  static const family& family_of(const document& whole) {
    const std::string_view type = string_in(member(whole, "model_type"));
    for (const family& next : families) {
      if (next.model_type != (type == "gemma3" ? "gemma3_text" : type)) continue;
      for (const document& name : member(whole, "architectures")) {
        if (!ends_with(string_in(name), "ForCausalLM") &&
            name != "Gemma3ForConditionalGeneration") {
          fail_lost_setting("architectures", name,
                            "Only a model that predicts the next token can be converted.");
        }
      }
      return next;
    }
    fail("architecture", text("fewbits cannot make a GGUF file of the model_type ", quote(type)),
         "It knows llama, mistral, qwen2, qwen3, gemma3 and phi3. For another, make a 16-bit file "
         "with "
         "llama.cpp's converter, and convert that.");
  }

  static document with_defaults(const document& whole, const family& kind) {
    document made = document::parse(kind.defaults);
    const document& inner = member(whole, "text_config");
    made.update(member(whole, "model_type") == "gemma3" && inner.is_object() ? inner : whole);
    return made;
  }
};

/// How many tokens a layer looks at, in any family but gemma3. 0 is all of them.
inline std::uint32_t window_of(const decoder_config& config, std::size_t layer) {
  if (config.kind.model_type == "llama" || config["sliding_window"].is_null()) return 0;
  const document& kinds = config["layer_types"];
  const bool is_marked = kinds.is_array()
                             ? layer < kinds.size() && kinds[layer] == "sliding_attention"
                             : layer >= count_in(config["max_window_layers"]);
  const bool slides =
      !config.is("qwen2 qwen3") || (config["use_sliding_window"] == true && is_marked);
  return slides ? size_in(config.all, "sliding_window") : 0;
}

/// llama.cpp has a sliding window only for gemma3, where every sixth layer sees all.
inline void add_window(const decoder_config& config, gguf_keys& keys) {
  const document& kinds = config["layer_types"];
  if (config.is("gemma3")) {
    if (!kinds.is_array()) config.require("sliding_window_pattern", "[6]");
    for (std::size_t layer = 0; kinds.is_array() && layer < kinds.size(); ++layer) {
      if (kinds[layer] != (layer % 6 == 5 ? "full_attention" : "sliding_attention"))
        fail_lost_setting("layer_types", kinds);
    }
    return keys.set(config.key("attention.sliding_window"), size_in(config.all, "sliding_window"));
  }
  if (config.is("phi3")) keys.set(config.key("attention.sliding_window"), std::uint32_t{0});
  // With no list of their kinds, the last layer has a window if any does.
  std::uint32_t window = window_of(config, config.layers - 1);
  for (std::size_t layer = 0; layer < kinds.size(); ++layer)
    window = std::max(window, window_of(config, layer));
  if (window == 0 || window >= config.context) return;
  fail_lost_setting("sliding_window", config["sliding_window"],
                    "Up to that many tokens the model is the same, so lower "
                    "max_position_embeddings to it in config.json.");
}

inline void add_sizes(const decoder_config& config, gguf_keys& keys) {
  if (config.is("gemma3")) {
    config.require("hidden_activation", R"(["gelu_pytorch_tanh", "gelu_new"])");
    config.require("attn_logit_softcapping", "[]");
    config.require("use_bidirectional_attention", "[false]");
  } else {
    config.require("hidden_act", R"(["silu", "swish"])");
  }
  config.require("is_causal", "[true]");
  if (config.heads % config.key_heads != 0)
    fail_lost_setting("num_key_value_heads", config.key_heads);
  const bool needs_square_queries = config.is("qwen2 phi3");
  if (config.head_size % 2 != 0 ||
      (needs_square_queries && std::uint64_t{config.head_size} * config.heads != config.width)) {
    fail_lost_setting("head_dim", config.head_size);
  }
  keys.set("general.architecture", config.kind.architecture);
  keys.set("general.type", "model");
  keys.set(config.key("block_count"), config.layers);
  keys.set(config.key("context_length"), config.context);
  keys.set(config.key("embedding_length"), config.width);
  keys.set(config.key("feed_forward_length"), config.inner);
  keys.set(config.key("vocab_size"), config.vocabulary);
  keys.set(config.key("attention.head_count"), config.heads);
  keys.set(config.key("attention.head_count_kv"), config.key_heads);
  keys.set(config.key("attention.key_length"), config.head_size);
  keys.set(config.key("attention.value_length"), config.head_size);
  keys.set(config.key("attention.layer_norm_rms_epsilon"),
           float(amount_in(config.all, "rms_norm_eps", 1e-6)));
  if (config.is("gemma3") && !config["final_logit_softcapping"].is_null()) {
    keys.set(config.key("final_logit_softcapping"),
             float(amount_in(config.all, "final_logit_softcapping")));
  }
  add_window(config, keys);
}

} // namespace fewbits::safetensors::detail
