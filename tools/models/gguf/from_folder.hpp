// Gives a language model's tensors their names and forms in GGUF, and accounts for every one.
#pragma once

#include "../safetensors/adapter.hpp"
#include "rope.hpp"
#include "tokenizer.hpp"
#include "write.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

inline gguf_tensor vector_tensor(const std::string& name, const std::vector<float>& values,
                                 const std::string& own_name, std::uint64_t own_bytes) {
  tensor_source source{find_type(dtype::float32)};
  source.made = std::make_shared<const payload>(payload_of(values));
  return {name,
          {own_name,
           "float32",
           {std::int64_t(values.size())},
           own_bytes,
           weight_format{scheme()},
           std::make_shared<const tensor_source>(std::move(source))},
          0};
}

class tensor_mapper {
public:
  tensor_mapper(const contents& source, const decoder_config& config, gguf_model& model,
                convert_report& report)
      : config_(config), model_(model) {
    for (const tensor& next : source.tensors) {
      std::string_view name = next.name;
      for (const std::string_view start : {"language_model.", "model.", "language_model."}) {
        if (starts_with(name, start)) name.remove_prefix(start.size());
      }
      if (config.is("gemma3") &&
          is_listed(components_of(name).front(), "vision_tower multi_modal_projector")) {
        left_out_.warn("not-copied", next.name, "omitted, so the model takes text alone",
                       "llama.cpp's converter makes the other file that images need.");
      } else if (!ends_with(name, "rotary_emb.inv_freq") && !rest_.emplace(name, &next).second) {
        fail("defined-twice", text("there are two tensors called ", quote(name)),
             "Download the model again, into an empty folder.");
      }
    }
    left_out_.append_to(report.warnings);
  }

  void add_all() {
    const integers table{config_.vocabulary, config_.width};
    const tensor& embedding = take("embed_tokens.weight", table);
    add_matrix("token_embd", embedding);
    for (std::uint32_t layer = 0; layer < config_.layers; ++layer) {
      for_each_layer_name(config_.kind, [&](const std::string& own, const std::string& theirs) {
        add_layer(text("layers.", layer, ".", own), text("blk.", layer, ".", theirs));
      });
    }
    add_vector("output_norm.weight", take("norm.weight", {config_.width}));
    add_head(embedding, table);
    for (const auto& [name, next] : rest_) {
      // Some quantisers give every layer a bias.
      if (ends_with(name, ".bias") && next->format && next->shape.size() == 1 && is_all_zero(*next))
        continue;
      fail("unsupported",
           text("llama.cpp's ", config_.kind.architecture, " has no place for tensor ",
                quote(next->name)),
           "Check that the config and the weights are of one model.");
    }
  }

private:
  static bool is_all_zero(const tensor& next) {
    const std::vector<float> values = floats_in(values_of(next));
    return std::all_of(values.begin(), values.end(), [](float value) { return value == 0; });
  }

  const tensor& take(const std::string& name, const integers& shape) {
    const auto found = rest_.extract(name);
    constexpr const char* advice = "Check that the config and the weights are of one model.";
    if (!found) fail("undefined", text("the model has no tensor ", quote(name)), advice);
    require_floats_of(*found.mapped(), shape);
    return *found.mapped();
  }

  [[nodiscard]] integers shape_of(std::string_view layer) const {
    const std::int64_t width = config_.width, inner = config_.inner, head = config_.head_size;
    const std::int64_t queries = head * config_.heads, keys = head * config_.key_heads;
    if (ends_with(layer, "_norm"))
      return {is_listed(layer, "attn_q_norm attn_k_norm") ? head : width};
    if (layer == "attn_output") return {width, queries};
    if (layer == "ffn_down") return {width, inner};
    if (starts_with(layer, "ffn_")) return {config_.is("phi3") ? 2 * inner : inner, width};
    return {layer == "attn_qkv" ? queries + 2 * keys : layer == "attn_q" ? queries : keys, width};
  }

  [[nodiscard]] bool has_bias(std::string_view layer) const {
    if (config_.is("qwen2")) return is_listed(layer, "attn_q attn_k attn_v");
    const char* const setting = starts_with(layer, "attn_") ? "attention_bias" : "mlp_bias";
    const bool is_read = config_.kind.model_type == "llama" ||
                         (config_.is("qwen3 gemma3") && starts_with(layer, "attn_"));
    if (!is_read || config_[setting] != true) return false;
    if (!config_.is("llama")) fail_lost_setting(setting, true);
    return true;
  }

  void add_layer(const std::string& own, const std::string& name) {
    const std::string_view layer = last_of(name);
    const integers shape = shape_of(layer);
    const tensor& weight = take(own + ".weight", shape);
    if (shape.size() == 1) return add_vector(name + ".weight", weight);
    const std::size_t head_size =
        config_.is("llama") && is_listed(layer, "attn_q attn_k") ? config_.head_size : 0;
    gguf_tensor& made = add_matrix(name, weight);
    made.head_size = head_size;
    // The other families' graphs leave out some of these.
    if (const auto& scaled = weight.source->scaled;
        scaled && scaled->held() == scheme::nvfp4() && config_.is("llama qwen2 qwen3")) {
      made.tensor_scales = {scaled->view.tensor_scale / scaled->view.tensor_divisor};
    }
    if (has_bias(layer)) add_vector(name + ".bias", take(own + ".bias", {shape[0]}), head_size);
  }

  gguf_tensor& add_matrix(const std::string& module, const tensor& from) {
    const bool can_copy =
        !from.source->scaled && is_listed(from.source->type->code, "F32 F16 BF16");
    return model_.tensors.emplace_back(
        gguf_tensor{module + ".weight", from,
                    can_copy ? gguf::number_of(from.source->type->number.value_or(dtype::float32))
                             : std::nullopt});
  }

  void add_vector(const std::string& name, const tensor& from, std::size_t head_size = 0) {
    const std::vector<float> stored = floats_in(values_of(from));
    std::vector<float> values = stored;
    for (std::size_t at = 0; head_size != 0 && at < values.size(); ++at)
      values[interleaved_row(at, head_size)] = stored[at];
    if (config_.is("gemma3")) {
      const float gain = ends_with(name, "attn_q_norm.weight") ? query_gain() : 1;
      for (float& value : values) value = (value + 1) * gain;
    }
    model_.tensors.push_back(vector_tensor(name, values, from.name, from.bytes));
  }

  /// llama.cpp has no key for what Gemma's scores are divided by, and goes by the number of layers.
  /// The queries' norm makes up for any difference.
  [[nodiscard]] float query_gain() const {
    const std::uint32_t assumed =
        config_.layers == 62 ? config_.width / config_.heads : config_.head_size;
    return float(std::sqrt(assumed / amount_in(config_.all, "query_pre_attn_scalar")));
  }

  /// With no head, llama.cpp ties the embedding.
  void add_head(const tensor& embedding, const integers& shape) {
    const bool is_tied = config_["tie_word_embeddings"] == true;
    if (is_tied && rest_.count("lm_head.weight") == 0) return;
    const tensor& head = take("lm_head.weight", shape);
    if (!is_tied || !have_equal_values(head, embedding)) add_matrix("output", head);
  }

  const decoder_config& config_;
  gguf_model& model_;
  std::map<std::string, const tensor*> rest_; // by their names within the language model
  finding_list left_out_;
};

inline gguf_model model_in_folder(const contents& source, convert_report& report) {
  if (source.config.is_null() || source.is_mistrals()) {
    fail("data-missing", "these weights have no config.json, which a GGUF file's keys come from",
         "Put the model's config.json in the folder, with the weights that it describes.");
  }
  require_no_adapter(source, "the GGUF file would lack it");
  const decoder_config config(source.config);
  gguf_model model;
  model.facts = {config.heads / config.key_heads};
  add_sizes(config, model.keys);
  tensor_mapper(source, config, model, report).add_all();
  for (const auto& [name, values] : rope_settings(config).add_to(model.keys)) {
    model.tensors.push_back(vector_tensor(name, values, name, 0));
  }
  tokenizer_writer(source, config).add_to(model.keys, report.warnings);
  return model;
}

} // namespace fewbits::safetensors::detail
