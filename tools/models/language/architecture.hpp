// A language model's sizes and settings. A folder's config is first turned into the keys that its
// GGUF file would have, so there is one reader of each.
#pragma once

#include "../gguf/rope.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail::language {

using floats = std::vector<float>;

[[noreturn]] inline void fail_to_run(const std::string& cause) {
  fail("architecture", text("fewbits cannot run this model: ", cause),
       "It runs the llama, mistral, qwen2 and qwen3 families.");
}

struct architecture {
  bool is_gguf = false; ///< Its tensors have GGUF's names.
  const family* kind = nullptr;
  std::size_t layers = 0, width = 0, inner = 0, context = 0;
  std::size_t heads = 0, key_heads = 0, head_size = 0;
  float epsilon = 0;
  std::vector<double> frequencies; ///< Of each pair of a head's elements, in radians for a token.
  double rotation_gain = 1;
  std::vector<std::size_t> windows; ///< As `window_of` gives them, if it is a folder.
  std::uint64_t start_token = 0;

  explicit architecture(const contents& model) : is_gguf(model.gguf != nullptr) {
    if (!is_gguf) {
      read_config(model);
      return;
    }
    const tensor* const slowing = find_named(model.tensors, "rope_freqs.weight");
    const gguf::file& keys = model.gguf->files.front();
    read_keys(keys,
              slowing != nullptr && slowing->format ? floats_in(values_of(*slowing)) : floats());
    start_token = std::uint64_t(keys["tokenizer.ggml.bos_token_id"].integer().value_or(0));
  }

  /// In GGUF's llama a pair is two neighbours, and elsewhere it has one from each half of a head.
  [[nodiscard]] bool turns_neighbours() const { return is_gguf && kind->architecture == "llama"; }
  [[nodiscard]] std::size_t query_width() const { return heads * head_size; }
  [[nodiscard]] std::size_t key_width() const { return key_heads * head_size; }

private:
  void find_family(std::string_view name) {
    for (const family& next : families) {
      if (next.model_type == name && is_listed(name, "llama mistral qwen2 qwen3")) kind = &next;
    }
    if (kind == nullptr) fail_to_run(text("its architecture is ", quote(name)));
  }

  void read_config(const contents& model) {
    if (model.config.is_null() || model.is_mistrals()) fail_to_run("it has no config.json");
    find_family(string_in(member(model.config, "model_type")));
    gguf_keys keys;
    named_vectors vectors;
    try {
      decoder_config config(model.config);
      vectors = rope_settings(config).add_to(keys);
      for (std::size_t layer = 0;
           layer < std::min<std::size_t>(config.layers, model.tensors.size()); ++layer) {
        windows.push_back(window_of(config, layer));
      }
      config.all.erase("sliding_window"); // GGUF has no key for it.
      add_sizes(config, keys);
    } catch (const error& failure) {
      const finding& found = failure.findings().front();
      if (found.code != "setting") throw;
      fail_to_run(text("it cannot follow ", without(found.message, lost_in_llama_cpp)));
    }
    std::string bytes = gguf_start(0, keys.size());
    keys.append_to(bytes);
    read_keys(gguf::file(bytes.data(), bytes.size()), vectors["rope_freqs.weight"]);
    start_token = count_in(member(model.config, "bos_token_id"));
  }

  void read_keys(const gguf::file& keys, const floats& slowing) {
    if (kind == nullptr) find_family(keys["general.architecture"].string().value_or(""));
    const std::string stem = text(kind->architecture, ".");
    for (const gguf::key& next : keys.keys()) require_known(next, stem);
    const auto amount = [&](const char* key, double otherwise = 0) {
      const double found = keys[stem + key].number().value_or(otherwise);
      if (!(found > 0 && found < 0x1p40)) fail_to_run(text("it has no usable ", stem, key));
      return found;
    };
    const auto size = [&](const char* key, std::size_t otherwise = 0) {
      return std::size_t(std::ceil(std::min(amount(key, double(otherwise)), 0x1p31)));
    };
    layers = size("block_count");
    width = size("embedding_length");
    inner = size("feed_forward_length");
    context = size("context_length");
    heads = size("attention.head_count");
    key_heads = size("attention.head_count_kv", heads);
    head_size = size("attention.key_length", width / heads);
    epsilon = float(amount("attention.layer_norm_rms_epsilon"));
    constexpr std::size_t widest_head = 4096;
    if (heads % key_heads != 0 || head_size % 2 != 0 || head_size > widest_head ||
        size("rope.dimension_count", head_size) != head_size ||
        (!slowing.empty() && slowing.size() != head_size / 2)) {
      fail_to_run("its heads do not suit each other, or their rotation");
    }

    const double base = amount("rope.freq_base", 10'000);
    for (std::size_t pair = 0; pair < head_size / 2; ++pair) {
      frequencies.push_back(std::pow(base, -2 * double(pair) / double(head_size)) /
                            (slowing.empty() ? 1 : slowing[pair]));
    }
    const std::string_view stretch = keys[stem + "rope.scaling.type"].string().value_or("linear");
    if (stretch == "none") return;
    const double factor = amount("rope.scaling.factor", 1);
    if (stretch == "yarn") {
      return stretch_long_waves(base, factor,
                                amount("rope.scaling.original_context_length", double(context)));
    }
    if (stretch != "linear") fail_to_run(text("its rotation is scaled by ", quote(stretch)));
    for (double& frequency : frequencies) frequency /= factor;
  }

  static void require_known(const gguf::key& next, const std::string& stem) {
    if (!starts_with(next.name, stem)) return;
    const std::string_view key = next.name.substr(stem.size());
    const bool is_known = is_listed(
        key, "block_count context_length embedding_length feed_forward_length vocab_size "
             "attention.head_count attention.head_count_kv attention.key_length "
             "attention.value_length attention.layer_norm_rms_epsilon rope.dimension_count "
             "rope.freq_base rope.scaling.type rope.scaling.factor rope.scaling.finetuned "
             "rope.scaling.original_context_length");
    const std::optional<std::int64_t> number = next.value.integer();
    const bool changes_nothing = key == "attention.causal" ? number == 1 : number == 0;
    if (!is_known && !changes_nothing) fail_to_run(text("it has the key ", quote(next.name)));
  }

  /// YaRN leaves the waves that turn 32 times in the first context, slows those that turn once or
  /// less, and blends those between.
  void stretch_long_waves(double base, double factor, double first_context) {
    const auto pair_that_turns = [&](double times) {
      constexpr double turn = 6.283185307179586;
      return double(head_size) * std::log(first_context / (times * turn)) / (2 * std::log(base));
    };
    const double low = std::max(std::floor(pair_that_turns(32)), 0.0);
    const double high = std::min(std::ceil(pair_that_turns(1)), double(head_size) - 1);
    for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
      const double slowed = std::clamp((double(pair) - low) / std::max(high - low, 1e-3), 0.0, 1.0);
      frequencies[pair] *= 1 - slowed + slowed / factor;
    }
    if (factor > 1) rotation_gain = 1 + std::log(factor) / 10;
  }
};

} // namespace fewbits::safetensors::detail::language
