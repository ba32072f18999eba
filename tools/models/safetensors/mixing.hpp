// Which schemes transformers can load side by side from compressed-tensors.
//
// It has one scheme for all the experts that it joins. Under `dequantize` it has one more, for all
// the linear layers. Without that key each layer has the scheme of the group that names it, but by
// the loader's name for it, and the architecture must run with its layers narrow.
#pragma once

#include "steps.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

/// The schemes in a plan, each by the first step that has it.
struct mixture {
  std::vector<const step*> layers;  ///< The commonest is first. Failing any, that of the experts.
  std::vector<const step*> experts; ///< Those that transformers may join.
  /// Set if transformers must tell the layers apart by name: one with another scheme than the
  /// first.
  const step* odd_one = nullptr;

  /// Some step gets scales.
  mixture(const std::vector<step>& steps, const loader_facts& loader) {
    std::vector<std::size_t> counts;
    for (const step& next : steps) {
      if (!next.gets_scales()) continue;
      if (is_joined_expert(*next.source, loader)) {
        place_in(experts, next);
        continue;
      }
      const std::size_t place = place_in(layers, next);
      counts.resize(layers.size());
      ++counts[place];
    }
    if (layers.empty()) {
      layers.push_back(experts.front());
      return;
    }
    std::iter_swap(layers.begin(),
                   layers.begin() +
                       (std::max_element(counts.begin(), counts.end()) - counts.begin()));
    if (layers.size() > 1) {
      odd_one = layers[1];
    } else if (has_several() && !loader.joins_experts()) {
      odd_one = experts.front(); // They may be linear layers.
    }
  }

  [[nodiscard]] bool has_several() const {
    return layers.size() > 1 || (!experts.empty() && experts.front()->held() != layers[0]->held());
  }

private:
  static std::size_t place_in(std::vector<const step*>& firsts, const step& next) {
    const auto is_alike = [&next](const step* first) { return first->held() == next.held(); };
    const auto place =
        std::size_t(std::find_if(firsts.begin(), firsts.end(), is_alike) - firsts.begin());
    if (place == firsts.size()) firsts.push_back(&next);
    return place;
  }
};

inline std::string in_its_scheme(const step& next) {
  return text(quote(next.source->name), " as ",
              next.gets_scales() ? describe(next.held()) : "full precision");
}

/// For packed elements, transformers' way with all that it joins drops whatever is wide.
inline void require_loadable_experts(const std::vector<step>& steps, const mixture& mixed,
                                     const target& to) {
  if (mixed.experts.empty()) return;
  const step& narrow = *mixed.experts.front();
  const std::string rule_for_all = text(control::rules, " '*.experts.*=TYPE'");
  if (mixed.experts.size() > 1) {
    fail("loader",
         text("transformers has one scheme for all experts, and cannot load ",
              in_its_scheme(narrow), " beside ", in_its_scheme(*mixed.experts[1])),
         text("Give them one type, with ", rule_for_all, " before the other rules."));
  }
  const scheme& held = narrow.held();
  const std::string subject = text("experts such as ", quote(narrow.source->name));
  if (held == scheme::mxfp8() || scaling_of(held) == scaling::tile) {
    fail("loader",
         text("transformers cannot load ", subject, " as ", describe(held),
              " from compressed-tensors"),
         text("Use float8_e4m3fn, with a scale per channel or in the ", control::layout,
              " deepseek."));
  }
  if (held.has_zero_points()) {
    fail("loader", text("transformers drops the zero points of ", subject),
         text("Give them none: use ", control::to, " ", held.name, ",zero_point with ",
              control::rules, " '*.experts.*=", held.name, "'."));
  }
  if (!is_packed(held)) return;
  const step* const wide =
      find_step(steps, [&to](const step& next) { return is_joined_wide(next, to); });
  if (wide == nullptr) return;
  // A weight that was left only for another's sake would not name the cause.
  const step* const cause = find_step(steps, [&to](const step& next) {
    return is_joined_wide(next, to) && next.left && next.left->code != "fused";
  });
  const step& named = cause != nullptr ? *cause : *wide;
  fail("loader",
       text("transformers cannot load ", subject, " in ", held.name, " while ",
            quote(named.source->name), " is skipped",
            named.left ? ", because " + named.left->text : ""),
       text("Use float8_e4m3fn or another type, or leave all the experts with ", control::keep,
            " '*.experts.*'."));
}

/// A module's name from the number of its layer on. Empty if it is in none.
inline std::string_view name_in_layer(std::string_view module) {
  if (!is_in_layer(module)) return {};
  const std::vector<std::string_view> path = components_of(module);
  const std::string_view number = *std::find_if(path.begin(), path.end(), is_number);
  return module.substr(std::size_t(number.data() - module.data()));
}

/// Whether a weight has scales where no architecture is known to run with them, or in a tied head.
inline bool must_be_widened(const step& next, const std::optional<reason>& role,
                            const contents& model) {
  return next.gets_scales() && role &&
         (role->code != "head" || member(model.config, "tie_word_embeddings") == true);
}

/// A matrix that transformers may not find by the config, or not take while it is narrow. Or null.
inline const step* find_unsafe(const std::vector<step>& steps, const contents& model,
                               const loader_facts& loader) {
  const outline whole = outline_of(model);
  std::map<std::string_view, const step*> firsts;
  for (const step& next : steps) {
    if (!is_weight_matrix(*next.source)) continue;
    const std::string_view module = module_of(next.source->name);
    const std::optional<reason> role = role_of(module, whole);
    if (role && !next.gets_scales()) continue;
    if (must_be_widened(next, role, model)) return &next;
    if (!loader.has(renames_owners) || last_of(module) == "lm_head") continue;
    const std::string_view ending = name_in_layer(module);
    const step& first = *firsts.emplace(ending, &next).first->second;
    const bool is_alike = first.gets_scales() == next.gets_scales() &&
                          (!next.gets_scales() || first.held() == next.held());
    if (ending.empty() || !is_alike) return &next;
  }
  return nullptr;
}

/// Fails unless transformers would give each weight its own scheme. It loads the model in `type`.
inline void require_loadable_mixture(const std::vector<step>& steps, const contents& model,
                                     const target& to, dtype type) {
  const loader_facts& loader = to.loader;
  const mixture mixed(steps, loader);
  require_loadable_experts(steps, mixed, to);
  if (mixed.odd_one == nullptr) return;
  const auto refuse = [&mixed](const std::string& cause, const std::string& other_way = "") {
    fail("loader",
         text("transformers cannot load ", in_its_scheme(*mixed.layers.front()), " beside ",
              in_its_scheme(*mixed.odd_one), ", because ", cause),
         text("Give the linear layers one type with scales, beside any in full precision",
              other_way, "."));
  };
  if (loader.is_tested && !loader.has(runs_narrow)) {
    refuse(text("it must dequantise a ", quote(loader.model_type), " as it loads, all in one way"));
  }
  if (loader.has(renames_layers)) {
    refuse(text("it renames the layers of a ", quote(loader.model_type),
                ", and the config would not find them"));
  }
  const auto any_layer = [&mixed](bool (*test)(const scheme&)) {
    return std::any_of(mixed.layers.begin(), mixed.layers.end(),
                       [test](const step* next) { return test(next->held()); });
  };
  if (loader.has(reads_weights) && (any_layer(is_packed) || is_packed(mixed.odd_one->held()))) {
    refuse(text("it takes integers and 4-bit floats in a ", quote(loader.model_type),
                " only by dequantising all in one way"));
  }
  if (type != dtype::bfloat16 && any_layer(is_block_format)) {
    refuse(text("in a mixture it dequantises MX and NVFP4 to bfloat16, and the model is ",
                name_of(type)),
           ", or convert the model to bfloat16 first");
  }
  if (const step* const unsafe = find_unsafe(steps, model, loader)) {
    refuse(text("in a mixture it may miss or misread ", quote(unsafe->source->name)),
           text(", or leave that part of the model with ", control::keep));
  }
}

} // namespace fewbits::safetensors::detail
