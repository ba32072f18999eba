// Which type each tensor of a GGUF file gets. A name means what it does to llama.cpp, so that a
// file has the size that its name promises.
#pragma once

#include "model.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fewbits::safetensors::detail {

struct mix {
  std::string_view name;
  scheme usual;
  std::uint32_t file_type; ///< For general.file_type.
};

constexpr mix mix_of(block_type type, std::uint32_t file_type, std::string_view name = {}) {
  return {name.empty() ? name_of(type) : name, scheme::gguf(type), file_type};
}

inline constexpr std::string_view copying = "copy";

/// A type that is asked for alone finds the first that has it.
inline constexpr std::array<mix, 26> mixes{{
    {"float32", dtype::float32, 0},
    {"float16", dtype::float16, 1},
    {"bfloat16", dtype::bfloat16, 32},
    mix_of(block_type::q4_0, 2),
    mix_of(block_type::q4_1, 3),
    mix_of(block_type::q5_0, 8),
    mix_of(block_type::q5_1, 9),
    mix_of(block_type::q8_0, 7),
    mix_of(block_type::q2_k, 10),
    mix_of(block_type::q3_k, 11),
    mix_of(block_type::q4_k, 14),
    mix_of(block_type::q5_k, 16),
    mix_of(block_type::q6_k, 18),
    mix_of(block_type::iq4_nl, 25),
    mix_of(block_type::iq4_xs, 30),
    mix_of(block_type::mxfp4, 38),
    mix_of(block_type::nvfp4, 39),
    mix_of(block_type::q3_k, 11, "q3_k_s"),
    mix_of(block_type::q3_k, 12, "q3_k_m"),
    mix_of(block_type::q3_k, 13, "q3_k_l"),
    mix_of(block_type::q4_k, 14, "q4_k_s"),
    mix_of(block_type::q4_k, 15, "q4_k_m"),
    mix_of(block_type::q5_k, 16, "q5_k_s"),
    mix_of(block_type::q5_k, 17, "q5_k_m"),
    mix_of(block_type::mxfp4, 38, "mxfp4_moe"),
    {copying, dtype::float32, 0},
}};

/// GGUF's type with the values of a scheme. Throws a usage error if it has none.
inline scheme gguf_scheme_for(const scheme& asked) {
  if (asked.has_blocks() || ((asked.bits == 16 || asked.bits == 32) && !asked.has_scales()))
    return asked;
  const scheme held = with_usual_groups(asked);
  for (const block_type type : {block_type::q4_0, block_type::q4_1, block_type::q8_0,
                                block_type::mxfp4, block_type::nvfp4}) {
    const bool has_its_block = held.block == usual_block || !held.is_integer;
    if (has_its_block && fewbits::detail::can_keep_codes(held, type)) return scheme::gguf(type);
  }
  fail("usage", text("GGUF has no type for ", describe(held)),
       text("Choose a float of 16 or 32 bits, or one of ", rewriter::gguf_type_names(), "."));
}

inline const mix& mix_for(const convert_options& options) {
  const scheme usual = options.mix.empty() ? gguf_scheme_for(options.to) : scheme();
  const auto* const found = std::find_if(mixes.begin(), mixes.end(), [&](const mix& next) {
    return options.mix.empty() ? next.usual == usual
                               : next.name == rewriter::mix_named(options.mix);
  });
  if (found != mixes.end()) return *found;
  fail("usage", text(quote(options.mix), " is no mix"),
       text("Choose one of ", rewriter::mix_names, "."));
}

/// What a tensor is to a language model.
enum class gguf_role {
  other,
  head,
  embedding,
  attention_v,
  attention_k,
  attention_output,
  ffn_down
};

inline gguf_role role_in_gguf(std::string_view name) {
  if (name == "output.weight") return gguf_role::head;
  if (is_listed(name, "token_embd.weight per_layer_token_embd.weight")) return gguf_role::embedding;
  const std::string_view layer = last_of(module_of(name));
  if (is_listed(layer, "attn_v attn_qkv attn_qkv_gate attn_kv_b")) return gguf_role::attention_v;
  if (layer == "attn_k") return gguf_role::attention_k;
  if (layer == "attn_output") return gguf_role::attention_output;
  return starts_with(layer, "ffn_down") ? gguf_role::ffn_down : gguf_role::other;
}

/// The number in "blk.N.".
inline std::optional<std::uint64_t> layer_in_gguf(std::string_view name) {
  const std::vector<std::string_view> parts = components_of(name);
  const auto block = std::find(parts.begin(), parts.end() - 1, "blk");
  return block != parts.end() - 1 ? parse_count(block[1]) : std::nullopt;
}

class mix_rules {
public:
  mix_rules(const mix& chosen, const gguf_model& model) : mix_(chosen), facts_(model.facts) {
    for (const gguf_tensor& next : model.tensors) {
      has_head_ = has_head_ || role_in_gguf(next.name) == gguf_role::head;
      const std::uint64_t layer = layer_in_gguf(next.name).value_or(0);
      layers_ = std::max(layers_, std::min<std::uint64_t>(layer, gguf::most_tensors) + 1);
    }
  }

  /// Before any fallback for its shape.
  [[nodiscard]] scheme type_of(const gguf_tensor& next) const {
    if (!mix_.usual.has_blocks()) return mix_.usual;
    const gguf_role role = role_in_gguf(next.name);
    if (is("mxfp4_moe")) {
      return scheme::gguf(next.source.shape.size() == 3 ? block_type::mxfp4 : block_type::q8_0);
    }
    if (role == gguf_role::head || (role == gguf_role::embedding && !has_head_)) {
      const bool needs_8_bits = is("q8_0") || next.source.shape.back() % 256 != 0;
      return scheme::gguf(needs_8_bits ? block_type::q8_0 : block_type::q6_k);
    }
    const std::optional<std::uint64_t> layer = layer_in_gguf(next.name);
    const block_type better = layer ? better_type(role, *layer) : block_type::none;
    return better != block_type::none ? scheme::gguf(better) : mix_.usual;
  }

private:
  [[nodiscard]] bool is(std::string_view names) const { return is_listed(mix_.name, names); }

  [[nodiscard]] block_type better_type(gguf_role role, std::uint64_t layer) const {
    using type = block_type;
    const std::uint64_t eighth = layers_ / 8;
    const bool is_favoured =
        layer < eighth || layer >= 7 * layers_ / 8 || (layer - eighth) % 3 == 2;
    const bool is_grouped = facts_.heads_per_key_head >= 4, has_8_experts = facts_.experts == 8;
    switch (role) {
    case gguf_role::attention_k: return has_8_experts ? type::q8_0 : type::none;
    case gguf_role::attention_v:
      if (has_8_experts) return type::q8_0;
      if (is("q2_k")) return is_grouped ? type::q4_k : type::q3_k;
      if (is("q3_k_m")) return layer < 2 ? type::q5_k : type::q4_k;
      if (is("q3_k_l") || (is("q4_k_s") && layer < 4) || (is("iq4_nl iq4_xs") && is_grouped))
        return type::q5_k;
      return is("q4_k_m q5_k_m") && is_favoured ? type::q6_k : type::none;
    case gguf_role::ffn_down:
      if (is("q2_k")) return type::q3_k;
      if (is("q3_k_m")) return layer < layers_ / 16 ? type::q5_k : type::q4_k;
      if (is("q3_k_l") || (is("q4_k_s iq4_nl iq4_xs") && layer < eighth)) return type::q5_k;
      return is("q4_k_m q5_k_m") && is_favoured ? type::q6_k : type::none;
    case gguf_role::attention_output:
      if (has_8_experts)
        return is("q2_k q3_k_s q3_k_m q4_k_s q4_k_m iq4_nl iq4_xs") ? type::q5_k : type::none;
      return is("q2_k")     ? type::q3_k
             : is("q3_k_m") ? type::q4_k
             : is("q3_k_l") ? type::q5_k
                            : type::none;
    default: return type::none;
    }
  }

  const mix& mix_;
  gguf_facts facts_;
  std::uint64_t layers_ = 0;
  bool has_head_ = false;
};

/// For rows that are no whole number of a type's blocks: one in blocks of 32 that is no coarser.
constexpr block_type in_small_blocks(block_type type) {
  switch (type) {
  case block_type::q2_k:
  case block_type::q3_k: return block_type::q4_0;
  case block_type::q4_k: return block_type::q5_0;
  case block_type::q5_k: return block_type::q5_1;
  case block_type::q6_k: return block_type::q8_0;
  case block_type::iq4_xs:
  case block_type::nvfp4: return block_type::iq4_nl;
  default: return type;
  }
}

} // namespace fewbits::safetensors::detail
