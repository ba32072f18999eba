// From a request to a layout, and to a scheme for each type that was asked for.
#pragma once

#include "library.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// Whether it is for all the floats, and not only for the weights of linear layers.
constexpr bool is_wide(const scheme& held) { return held.bits > 8; }

constexpr bool is_packed(const scheme& held) { return held.is_integer || held.bits == 4; }

/// What some of the weights are given.
struct choice {
  scheme held;                      ///< With its groups, and the type of its scales.
  const type_rule* rule = nullptr;  ///< Null if it is for the weights that no rule names.
  bool may_use_channels = false;    ///< It is int8, and nobody asked for its blocks.
  std::optional<reason> fallback{}; ///< Why it is not what was asked for, or not the usual.
  scale_format asked_scales = scale_format::float32;
};

struct target {
  safetensors::layout layout;
  std::vector<choice> choices; ///< For `to`, and then for each rule.
  encode_options how;
  dtype own_type; ///< For the weights that stay wide but were not.
  loader_facts loader;

  /// What the weights get that no rule names.
  [[nodiscard]] const scheme& usual() const { return choices.front().held; }

  [[nodiscard]] bool needs_config() const {
    return layout == layout::compressed_tensors || layout == layout::deepseek;
  }

  /// The first choice whose scheme passes a test, or null.
  template <class Test>
  [[nodiscard]] const choice* find(const Test& test) const {
    const auto found = std::find_if(choices.begin(), choices.end(),
                                    [&test](const choice& next) { return test(next.held); });
    return found != choices.end() ? &*found : nullptr;
  }
};

/// A type as it was asked for.
struct request {
  scheme to;
  scaling scale = scaling::automatic;
  std::uint64_t block_size = usual_block;
  const type_rule* rule = nullptr;

  [[nodiscard]] scheme format() const { return matrix_scheme(to, scale, block_size); }

  [[nodiscard]] bool has_open_groups() const {
    return scale == scaling::automatic && to.has_scales() && to.block == 0;
  }

  /// A layout that has one way with float8 fills in the groups that were left open.
  [[nodiscard]] scheme format_in(layout which) const {
    if (!has_open_groups() || to != scheme::scaled(to.element) || !is_float8_type(to.element)) {
      return format();
    }
    switch (which) {
    case layout::plain: return matrix_scheme(to, scaling::none, block_size);
    case layout::deepseek: return matrix_scheme(to, scaling::tile, block_size);
    case layout::comfyui: return matrix_scheme(to, scaling::tensor, block_size);
    default: return format();
    }
  }
};

/// Whether some loader takes a format in a layout.
inline bool takes(layout which, const scheme& held) {
  const scaling scale = scaling_of(held);
  const bool is_e4m3 = is_scaled(held, dtype::float8_e4m3fn);
  const bool has_usual_tiles = held == held.per_tile(usual_tile_size, usual_tile_size);
  switch (which) {
  case layout::compressed_tensors:
    return (is_e4m3 && scale != scaling::block && (scale != scaling::tile || has_usual_tiles)) ||
           held.is_integer || held == scheme::mxfp8() || held == scheme::mxfp4() ||
           held == scheme::nvfp4();
  case layout::deepseek: return is_e4m3 && has_usual_tiles;
  case layout::comfyui:
    return (is_e4m3 || is_scaled(held, dtype::float8_e5m2)) && scale == scaling::tensor;
  default: return !held.has_scales() && find_type(held.element) != nullptr;
  }
}

[[noreturn]] inline void fail_pairing(layout which, const scheme& format) {
  std::string others;
  for (const auto& [name, other] : layout_names) {
    if (takes(other, format)) {
      others += text(others.empty() ? "" : " or ", control::layout, " ", name);
    }
  }
  fail("usage",
       text("no loader takes ", describe(format), " in the ", layout_name(which), " format"),
       others.empty() ? text("Try float8_e4m3fn with ", control::scale,
                             " channel, mxfp8 for blocks, or ", control::scale, " none.")
                      : text("Use ", others, "."));
}

inline bool has_experts(const contents& model) {
  return std::any_of(model.tensors.begin(), model.tensors.end(),
                     [](const tensor& next) { return !experts_of(next.name).empty(); });
}

/// The layout for one type, if no other were asked for.
inline layout layout_for(const request& asked, const contents& model, const loader_facts& loader,
                         const convert_options& options) {
  const scheme format = asked.format();
  if (!format.has_scales()) return layout::plain;
  const bool can_be_cast = asked.has_open_groups() && !format.is_integer;
  if (!loader.reads_scales() && can_be_cast && !options.dynamic_activations) return layout::plain;
  // transformers reads experts in tiles, and Conv1D, from this layout alone.
  const bool is_tiled = takes(layout::deepseek, format);
  const bool can_be_tiled = is_tiled || (can_be_cast && format.element == dtype::float8_e4m3fn);
  const bool needs_deepseek =
      (is_tiled && has_experts(model)) || (can_be_tiled && find_conv1d(model) != nullptr);
  return model.is_folder && needs_deepseek ? layout::deepseek : layout::compressed_tensors;
}

/// The layout that was named, or else that of the first type whose own suits the others too. Any
/// layout has room for wide tensors, so those count only if there are no others.
inline layout choose_layout(std::vector<request> all, const contents& model,
                            const loader_facts& loader, const convert_options& options) {
  const auto narrow_end = std::stable_partition(
      all.begin(), all.end(), [](const request& next) { return !is_wide(next.format()); });
  all.erase(std::max(narrow_end, all.begin() + 1), all.end());
  const auto first_misfit = [&all](layout which) {
    return std::find_if(all.begin(), all.end(), [which](const request& next) {
      return !takes(which, next.format_in(which));
    });
  };
  layout which = options.layout;
  if (which == layout::automatic) {
    const auto own = [&](const request& next) { return layout_for(next, model, loader, options); };
    const auto leader = std::find_if(all.begin(), all.end(), [&](const request& next) {
      return first_misfit(own(next)) == all.end();
    });
    which = own(leader != all.end() ? *leader : all.front());
    if (which != layout::plain && !model.is_folder) {
      const bool is_float8 = takes(layout::comfyui, all.front().format().per_tensor());
      fail("usage", "a single file has no config to say what its scales mean",
           text("Name the model's folder, or add ", control::layout,
                is_float8 ? " comfyui, plain or " : " ", "compressed-tensors."));
    }
  }
  if (const auto other = first_misfit(which); other != all.end()) {
    fail_pairing(which, other->format_in(which));
  }
  return which;
}

/// `scale_type` is the only one that a loader takes for float scales.
inline choice choice_for(const request& asked, layout which, dtype scale_type,
                         const loader_facts& loader) {
  const scheme format = asked.format_in(which);
  choice made{format, asked.rule, asked.has_open_groups() && format.is_integer && format.bits == 8};
  if (format != asked.format()) {
    made.fallback = {"loader", which == layout::plain && !loader.reads_scales()
                                   ? text(loader.library_name(), " reads no scales for this model")
                                   : text("the ", layout_name(which), " format has no other way")};
  }
  if (!format.has_scales() || is_block_format(format)) return made;
  made.asked_scales = format.scales;
  made.held = format.with_scales(scale_type);
  if (made.held != format && format.scales != scale_format::float32) {
    fail("usage", text("a loader takes this model's scales as ", name_of(scale_type)),
         text("Leave out scales:", name_of(format.scale_type()), "."));
  }
  return made;
}

/// Fails unless the library that a folder is for will read the scales that its config describes.
inline void require_reader_of_scales(const target& chosen, const contents& model,
                                     const convert_options& options) {
  const loader_facts& loader = chosen.loader;
  const auto refuse = [&model](const std::string& message, const std::string& advice) {
    fail("loader", message, advice, model.folder().string());
  };
  if (model.config.is_null() || model.is_mistrals()) {
    fail("data-missing",
         "these weights have no config.json, where a loader learns what the scales mean",
         "Put the model's config.json in the folder, with the weights that it describes.",
         model.folder().string());
  }
  if (!loader.reads_scales()) {
    const choice* const scaled = chosen.find([](const scheme& held) { return held.has_scales(); });
    refuse(text(loader.library_name(), ", which this folder is for, cannot load it with ",
                describe(scaled->held)),
           "Use a 16-bit type, or float8_e4m3fn with no other option, which then has no scales.");
  }
  if (chosen.layout == layout::deepseek && loader.has(takes_no_deepseek)) {
    refuse(text("a loader misreads the model_type ", quote(loader.model_type),
                " in the deepseek format"),
           text("Leave out ", control::layout, " and ", control::scale, "."));
  }
  if (loader.library == library::unknown && options.layout == layout::automatic) {
    refuse("the config is of no library that is known to read scales",
           text("Use a 16-bit type, or float8_e4m3fn with ", control::scale,
                " none. If your loader does read them, name the ", control::layout, "."));
  }
}

/// Fails if a layout that takes the format does not suit the model or the other options.
inline void require_loadable(const target& chosen, const contents& model,
                             const convert_options& options) {
  const auto is_e4m3 = [](const scheme& held) { return is_scaled(held, dtype::float8_e4m3fn); };
  if (options.dynamic_activations && !(chosen.needs_config() && chosen.find(is_e4m3) != nullptr)) {
    fail("usage",
         text(control::dynamic_activations, " is for float8_e4m3fn weights, with a config"),
         "Leave it out, or use that type in the compressed-tensors or deepseek format.");
  }
  if (chosen.layout == layout::comfyui && model.is_folder) {
    fail("usage", "ComfyUI loads a single file, and this is a folder",
         text("Name a .safetensors file, or use ", control::layout, " compressed-tensors."));
  }
  if (chosen.needs_config() && model.is_folder) require_reader_of_scales(chosen, model, options);
  const tensor* const conv1d = find_conv1d(model);
  if (chosen.layout == layout::compressed_tensors && conv1d != nullptr) {
    fail("conv1d",
         text("tensor ", quote(conv1d->name),
              " is of GPT-2's Conv1D, which compressed-tensors loads wrongly"),
         text("Use a 16-bit type, or float8_e4m3fn with no ", control::layout, " or ",
              control::scale, "."));
  }
}

/// Throws a usage error for what no loader takes.
inline target choose_target(const contents& model, const convert_options& options) {
  std::vector<request> requests{{options.to, options.scale, options.block_size}};
  for (const type_rule& rule : options.rules) {
    requests.emplace_back(request{rule.to}).rule = &rule;
  }
  const encode_options how{options.rule, options.saturation.value_or(saturation::keep_inf)};
  target chosen{layout::automatic, {}, how, own_type(model), loader_of(model)};
  chosen.layout = choose_layout(requests, model, chosen.loader, options);

  // A loader casts compressed-tensors' scales to the model's type, so they had better have it.
  const scheme usual = requests.front().format();
  const dtype scale_type = chosen.layout != layout::compressed_tensors ? dtype::float32
                           : is_wide(usual)                            ? usual.element
                                                                       : chosen.own_type;
  for (const request& next : requests) {
    chosen.choices.push_back(choice_for(next, chosen.layout, scale_type, chosen.loader));
  }
  for (const choice& next : chosen.choices) {
    if (next.held.has_scales() || chosen.layout == layout::plain) {
      require_rule_applies(next.held, options.rule);
    }
  }
  require_loadable(chosen, model, options);
  return chosen;
}

} // namespace fewbits::safetensors::detail
