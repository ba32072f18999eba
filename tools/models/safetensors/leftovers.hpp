// Accounts for the tensors that are no part of a weight with scales.
//
// Narrow elements with a scale that nobody applied look like good weights, hundreds of times too
// large. So what lies beside them must be known to be something else.
#pragma once

#include "matrices.hpp"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace fewbits::safetensors::detail {

inline bool contains_any(std::string_view words, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [words](auto part) { return contains(words, part); });
}

inline bool is_mask(std::string_view name) { return contains(last_of(name), "mask"); }

/// Whether it says how a loader is to round activations or the KV cache. That goes with the config.
inline bool is_about_activations(std::string_view name) {
  const std::string_view last = last_of(name);
  return is_listed(last, "input_scale input_global_scale input_zero_point input_scale_ub "
                         "scale_input output_scale output_global_scale output_zero_point "
                         "activation_scale qscale_act kv_scale prob_scale q_scale k_scale v_scale "
                         "q_zero_point k_zero_point v_zero_point") ||
         has_ending(name, "k_proj.k_bias v_proj.v_bias k_cache.scale v_cache.scale "
                          "self_attn.q.scale") ||
         ends_with(name, "_quantizer._amax") || ends_with(last, "_proj_input_scale") ||
         ends_with(last, "_proj_activation_scale");
}

/// Whether it can only be for making a weight's values from its elements.
inline bool is_about_a_weight(std::string_view name) {
  const std::string_view last = last_of(name);
  return is_listed(last, "weight_scale weight_scale_2 weight_scale_inv weight_global_scale "
                         "weight_zero_point weight_g_idx scale_weight qscale_weight") ||
         contains_any(last, {"_proj_weight_scale", "_proj_scale_inv"});
}

/// The narrow tensors of a checkpoint, to which others may belong.
class narrow_tensors {
public:
  /// `name` outlives this. A tensor that `has_scales` has all that it is known to need.
  void add(std::string_view name, bool has_scales) {
    const entry made{name, has_scales};
    by_name_.emplace(name, made);
    if (is_listed(last_of(name), "weight weight_packed qweight")) {
      layers_.emplace(parent_of(name), made);
    } else if (!has_scales && !speaks_of_scales(last_of(name))) {
      holders_.emplace(parent_of(name), made);
    }
  }

  /// The narrow tensor whose values may depend on this other one, if there is any. That may be
  /// narrow too, as a matrix of exponents is.
  [[nodiscard]] std::optional<std::string_view> owner_of(std::string_view name) const {
    if (by_name_.empty()) return std::nullopt;
    constexpr std::size_t longest_owner = 1000; // or the time would grow with a name's square
    for (std::size_t start = 0; start < std::min(name.size(), longest_owner); ++start) {
      if (start != 0 && name[start - 1] != '.' && name[start - 1] != '_') continue;
      const std::string_view before = name.substr(0, start == 0 ? 0 : start - 1);
      const std::string_view rest = name.substr(start);
      if (rest == "bias") continue;
      // "down_proj_sf" and "weight.absmax" extend a name, and "scales.down_proj" has it last.
      if (const entry* whole = find(by_name_, before)) return whole->name;
      if (!contains(before, ".") && speaks_of_scales(before)) {
        if (const entry* whole = find(by_name_, rest)) return whole->name;
        if (const entry* layer = find(layers_, rest)) return layer->name;
      }
      const entry* const layer = find(layers_, before);
      if (layer == nullptr || layer->name == name) continue;
      const bool is_inside = start == 0 || name[start - 1] == '.';
      if (is_inside ? !is_own_part(rest, *layer) : !layer->has_scales && speaks_of_scales(rest)) {
        return layer->name;
      }
    }
    const entry* const other = find(holders_, parent_of(name));
    if (other != nullptr && speaks_of_scales(last_of(name))) return other->name;
    return std::nullopt;
  }

private:
  struct entry {
    std::string_view name;
    bool has_scales;
  };
  using table = std::unordered_map<std::string_view, entry>;

  static const entry* find(const table& entries, std::string_view key) {
    const auto found = entries.find(key);
    return found != entries.end() ? &found->second : nullptr;
  }

  static bool speaks_of_scales(std::string_view words) {
    if (contains_any(words, {"logit_scale", "layer_scale", "scale_shift_table"})) return false;
    return contains_any(words, {"scal", "zero", "offset", "shift", "quant", "smooth", "codebook",
                                "rotation"}) ||
           is_listed(words.substr(words.find_last_of("._") + 1), "min max amax absmax idx perm zp");
  }

  /// Whether a layer may have this beside its weight: a bias, or the weight of a layer inside it.
  static bool is_own_part(std::string_view part, const entry& layer) {
    if (starts_with(part, "weight") || speaks_of_scales(part)) return false;
    return layer.has_scales || ends_with(part, "bias") || ends_with(part, ".weight");
  }

  table by_name_;
  table layers_;  // the weights, by their modules
  table holders_; // the others that have no scales, by their modules
};

/// Whether a tensor's type and shape are those of a quantised weight's elements.
inline bool may_be_elements(const stored_tensor& part) {
  const bool is_flags = is_mask(part.name) || contains(last_of(part.name), "bias");
  return part.shape.size() >= 2 && !is_flags && part.type->code != "BOOL" &&
         (part.type->bits <= 8 || is_listed(part.type->code, "I16 I32 U32"));
}

} // namespace fewbits::safetensors::detail
