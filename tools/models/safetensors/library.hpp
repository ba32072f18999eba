// Which library a folder is for, and what is known of how that loads this model.
#pragma once

#include "architectures.hpp"
#include "roles.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>
#include <string_view>

namespace fewbits::safetensors::detail {

enum class library { transformers, diffusers, timm, unknown };

struct loader_facts {
  detail::library library = library::unknown;
  std::string model_type;
  bool is_tested = false; ///< Whether the table has the model_type. If not, it has no traits.
  unsigned traits = 0;
  experts_form experts = experts_form::as_stored;
  std::string wide;

  [[nodiscard]] bool has(trait which) const { return (traits & which) != 0; }

  /// Whether it is known to make stacks of the experts, and no linear layers.
  [[nodiscard]] bool joins_experts() const {
    return experts == experts_form::joined || experts == experts_form::joined_numbered;
  }

  /// False if the library is known to read no scales for this model.
  [[nodiscard]] bool reads_scales() const {
    return library != library::diffusers && library != library::timm && !has(takes_no_scales);
  }

  [[nodiscard]] const char* library_name() const {
    if (library == library::diffusers) return "diffusers";
    return library == library::timm ? "timm" : "transformers";
  }
};

inline const architecture* find_architecture(std::string_view model_type) {
  const auto* const found =
      std::find_if(std::begin(architectures), std::end(architectures),
                   [model_type](auto& row) { return is_listed(model_type, row.model_types); });
  return found != std::end(architectures) ? found : nullptr;
}

inline unsigned listed_traits(std::string_view model_type) {
  return (is_listed(model_type, types_that_rename_layers) ? renames_layers : 0U) |
         (is_listed(model_type, types_that_rename_owners) ? renames_owners : 0U) |
         (is_listed(model_type, types_that_read_weights) ? reads_weights : 0U);
}

inline library library_of(const document& config) {
  if (!config.is_object()) return library::unknown;
  if (config.contains("pretrained_cfg") || member(config, "model_type") == "timm_wrapper") {
    return library::timm;
  }
  if (config.contains("model_type")) return library::transformers;
  if (config.contains("_diffusers_version") || config.contains("_class_name")) {
    return library::diffusers;
  }
  if (member(config, "architecture").is_string()) return library::timm;
  // A model's own class loads a config that names no type.
  const auto has = [&config](const char* key) { return config.contains(key); };
  const std::array keys{"architectures", "transformers_version", "dtype", "torch_dtype"};
  return config.empty() || std::any_of(keys.begin(), keys.end(), has) ? library::transformers
                                                                      : library::unknown;
}

/// A model such as LLaVA takes any other as a part, with all that the part needs.
inline void add_parts(const document& config, loader_facts& facts) {
  for (const auto& [key, part] : config.items()) {
    if (!part.is_object()) continue;
    const std::string_view model_type = string_in(member(part, "model_type"));
    if (const architecture* row = find_architecture(model_type)) {
      if (tower_of(key).empty()) facts.traits |= listed_traits(model_type); // A tower stays wide.
      facts.traits = (facts.traits | (row->traits & ~runs_narrow)) & (row->traits | ~runs_narrow);
      if (facts.experts == experts_form::as_stored) facts.experts = row->experts;
      facts.wide += text(" ", row->wide);
    }
    add_parts(part, facts);
  }
}

inline loader_facts loader_of(const contents& model) {
  loader_facts facts;
  facts.library = library_of(model.config);
  facts.model_type = string_in(member(model.config, "model_type"));
  if (facts.library != library::transformers) return facts;
  if (const architecture* row = find_architecture(facts.model_type)) {
    facts.is_tested = true;
    facts.traits = row->traits | listed_traits(facts.model_type);
    facts.experts = row->experts;
    facts.wide = row->wide;
  }
  add_parts(model.config, facts);
  return facts;
}

/// Whether it is one of the experts that transformers joins into a stack as it loads them.
inline bool is_joined_expert(const tensor& next, const loader_facts& loader) {
  return !experts_of(next.name).empty() && loader.experts != experts_form::linear_or_turned;
}

/// Whether transformers joins a matrix to others, or cuts it up. It loads no draft model.
inline bool is_rearranged(const tensor& next, const loader_facts& loader) {
  if (!ends_with(next.name, ".weight") || contains(next.name, "mtp.")) return false;
  return (is_joined_expert(next, loader) && next.shape.size() == 2) ||
         (loader.has(rearranges) && has_ending(module_of(next.name), loader.wide));
}

/// The warning for a folder with scales whose architecture is not in the table.
inline finding untested(const loader_facts& facts) {
  return {severity::warning, "untested",
          facts.model_type.empty()
              ? "the config names no model_type, so no loader was tested on such a model"
              : text("no loader was tested on the model_type ", quote(facts.model_type)),
          "Load the model, and compare its outputs with the original's."};
}

} // namespace fewbits::safetensors::detail
