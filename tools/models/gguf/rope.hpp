// The keys and tensors that say how a model rotates its queries and keys.
#pragma once

#include "families.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail {

using named_vectors = std::map<std::string, std::vector<float>>;

class rope_settings {
public:
  explicit rope_settings(const decoder_config& config) : config_(config) {
    // Older configs have rope_scaling, and some of the rest among their own keys.
    const document& scaling = config["rope_scaling"];
    all_ = scaling.is_object() && !scaling.empty() ? scaling : config["rope_parameters"];
    if (config.is("gemma3")) {
      local_ = member(config["rope_parameters"], "sliding_attention");
      if (all_.contains("full_attention")) all_ = document(member(all_, "full_attention"));
    }
    if (!all_.is_object()) all_ = document::object();
    for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
      if (member(all_, key).is_null()) all_[key] = config[key];
    }
    if (!config[original_key].is_null()) all_[original_key] = config[original_key];
    type_ = string_in(member(all_, all_.contains("rope_type") ? "rope_type" : "type"));
    if (config.is("phi3") && is_listed(type_, "su yarn")) type_ = "longrope";
  }

  /// Returns the tensors.
  named_vectors add_to(gguf_keys& keys) const {
    const double share = amount_in(all_, "partial_rotary_factor", 1);
    const auto size = std::uint32_t(config_.head_size * std::min(share, 1.0));
    if ((share != 1 && !config_.is("phi3")) || share > 1 || size % 2 != 0)
      fail_lost_setting("partial_rotary_factor", share);
    keys.set(config_.key("rope.dimension_count"), size);
    keys.set(config_.key("rope.freq_base"), float(theta()));
    if (config_.is("gemma3")) add_local_base(keys);
    if (type_.empty() || type_ == "default") return {};
    if (type_ == "llama3" && config_.is("llama")) return {{"rope_freqs.weight", slowing(size)}};
    if (type_ == "longrope" && config_.is("phi3")) return add_long_factors(keys, size);
    if (type_ == "linear" || (type_ == "yarn" && !config_.is("gemma3")))
      return add_stretch(keys), named_vectors{};
    fail_lost_setting("rope_type", type_);
  }

private:
  static constexpr const char* original_key = "original_max_position_embeddings";

  [[nodiscard]] double theta() const { return amount_in(all_, "rope_theta", 10'000); }
  [[nodiscard]] std::uint32_t original() const {
    return size_in(all_, original_key, config_.context);
  }
  [[nodiscard]] double factor() const {
    return amount_in(all_, "factor", double(config_.context) / original());
  }

  void add_local_base(gguf_keys& keys) const {
    const document& type = member(local_, "rope_type");
    if (!type.is_null() && type != "default") fail_lost_setting("sliding_attention", local_);
    const double older = amount_in(config_.all, "rope_local_base_freq", 10'000);
    keys.set(config_.key("rope.freq_base_swa"), float(amount_in(local_, "rope_theta", older)));
  }

  void add_stretch(gguf_keys& keys) const {
    keys.set(config_.key("rope.scaling.type"), type_);
    keys.set(config_.key("rope.scaling.factor"), float(factor()));
    if (type_ != "yarn") return;
    keys.set(config_.key("rope.scaling.original_context_length"), original());
    const document usual{{"beta_fast", 32},
                         {"beta_slow", 1},
                         {"truncate", true},
                         {"attention_factor", nullptr},
                         {"mscale_all_dim", 0}};
    for (const auto& [key, value] : usual.items()) {
      if (!member(all_, key).is_null() && member(all_, key) != value)
        fail_lost_setting(key, member(all_, key));
    }
  }

  /// Llama 3 slows the long waves, leaves the short ones, and blends those between.
  [[nodiscard]] std::vector<float> slowing(std::size_t size) const {
    constexpr double turn = 6.283185307179586;
    const double low = amount_in(all_, "low_freq_factor"),
                 high = amount_in(all_, "high_freq_factor");
    std::vector<float> divisors;
    for (std::size_t pair = 0; pair < size; pair += 2) {
      const double waves = original() / (turn * std::pow(theta(), double(pair) / double(size)));
      const double kept = waves <= low ? 0 : waves >= high ? 1 : (waves - low) / (high - low);
      divisors.push_back(float(1 / ((1 - kept) / factor() + kept)));
    }
    return divisors;
  }

  named_vectors add_long_factors(gguf_keys& keys, std::size_t size) const {
    const double gain =
        factor() <= 1 ? 1 : std::sqrt(1 + std::log(factor()) / std::log(original()));
    keys.set(config_.key("rope.scaling.original_context_length"), original());
    keys.set(config_.key("rope.scaling.attn_factor"),
             float(amount_in(all_, "attention_factor", gain)));
    named_vectors made;
    for (const char* kind : {"long", "short"}) {
      const document& given = member(all_, text(kind, "_factor"));
      const auto is_number = [](const document& item) { return item.is_number(); };
      if (!given.is_array() || given.size() != size / 2 ||
          !std::all_of(given.begin(), given.end(), is_number)) {
        fail("config", text("the config needs ", size / 2, " numbers in ", kind, "_factor"),
             "Get the model's own config.json.");
      }
      made[text("rope_factors_", kind, ".weight")] = given.get<std::vector<float>>();
    }
    return made;
  }

  const decoder_config& config_;
  document all_, local_;
  std::string type_;
};

} // namespace fewbits::safetensors::detail
