// A model's sizes and its tensors' names, from a folder's config.json or from a GGUF file's keys.
#pragma once

#include <fewbits/safetensors.hpp>

#include <nlohmann/json.hpp>

#include <cstddef>
#include <stdexcept>
#include <string>

class architecture {
public:
  explicit architecture(const fewbits::safetensors::checkpoint& model)
      : config_(nlohmann::json::parse(model.config(/*longest_array=*/0))),
        is_gguf(config_.contains("general.architecture")),
        layers(size("num_hidden_layers", "block_count")),
        width(size("hidden_size", "embedding_length")),
        inner(size("intermediate_size", "feed_forward_length")),
        vocabulary(model.view(name("model.embed_tokens", "token_embd")).rows()),
        heads(size("num_attention_heads", "attention.head_count")),
        key_heads(size("num_key_value_heads", "attention.head_count_kv", heads)),
        head_size(size("head_dim", "attention.key_length", width / heads)),
        epsilon(config_.at(key("rms_norm_eps", "attention.layer_norm_rms_epsilon"))),
        theta(rope().value(key("rope_theta", "rope.freq_base"), 10000.0F)) {
    const bool is_plain =
        heads % key_heads == 0 && config_.value("hidden_act", "silu") == "silu" &&
        rope().value("partial_rotary_factor", 1.0) == 1.0 &&
        config_.value("llama.rope.dimension_count", head_size) == head_size &&
        rope().value(key("rope_type", "rope.scaling.type"), "default") == "default" &&
        config_.value("rope_scaling", nlohmann::json()).is_null() &&
        !config_.value("attention_bias", false) && !config_.value("mlp_bias", false);
    if (!is_plain) refuse();
    for (const fewbits::safetensors::tensor& next : model.tensors()) {
      if (is_gguf && (next.name.find(".bias") != std::string::npos || next.name.find("rope_") == 0))
        refuse();
    }
  }

  /// Of a weight.
  [[nodiscard]] std::string name(const std::string& in_folder, const std::string& in_gguf) const {
    return (is_gguf ? in_gguf : in_folder) + ".weight";
  }
  [[nodiscard]] std::string name(std::size_t layer, const char* in_folder,
                                 const char* in_gguf) const {
    const std::string number = std::to_string(layer) + ".";
    return name("model.layers." + number + in_folder, "blk." + number + in_gguf);
  }

private:
  [[noreturn]] static void refuse() {
    throw std::runtime_error("only Llama with SiLU, plain RoPE and no biases is known");
  }

  [[nodiscard]] std::string key(const char* in_folder, const char* in_gguf) const {
    return is_gguf ? std::string("llama.") + in_gguf : in_folder;
  }

  [[nodiscard]] std::size_t size(const char* in_folder, const char* in_gguf,
                                 std::size_t otherwise = 0) const {
    if (config_.value(is_gguf ? "general.architecture" : "model_type", "") != "llama") refuse();
    const std::size_t found = config_.value(key(in_folder, in_gguf), otherwise);
    if (found == 0) throw std::runtime_error("the model has no " + key(in_folder, in_gguf));
    return found;
  }

  [[nodiscard]] nlohmann::json rope() const { return config_.value("rope_parameters", config_); }

  nlohmann::json config_;

public:
  bool is_gguf;
  std::size_t layers, width, inner, vocabulary, heads, key_heads, head_size;
  float epsilon, theta;
};
