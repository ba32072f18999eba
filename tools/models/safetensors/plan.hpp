// Decides what becomes of each tensor, before any is read.
#pragma once

#include "../support/globs.hpp"
#include "../weights/judge.hpp"
#include "digits.hpp"
#include "layouts.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// What becomes of one tensor.
struct step {
  const tensor* source;
  std::optional<reason> left{};         ///< Why it does not get the target's format.
  bool is_converted = false;            ///< It gets that format.
  std::optional<dtype> widened{};       ///< It is left, but cannot stay as narrow as it is.
  std::vector<std::uint64_t> offsets{}; ///< Of its parts, once the files are laid out.
  std::uint64_t bytes_after = 0;
  conversion_loss loss{};
};

/// The tensors that an earlier try has shown to be damaged.
using damage_list = std::map<const tensor*, reason>;

/// The tensors that some globs name, whole or by their modules. Fails for a glob that names none.
inline glob_set globs_for(const contents& model, control option,
                          const std::vector<std::string>& globs) {
  glob_set set(globs);
  if (set.empty()) return set;
  for (const tensor& next : model.tensors) {
    set.note(next.name);
    set.note(std::string(module_of(next.name)));
  }
  throw_errors(unmatched_globs(option, set, "tensor"));
  return set;
}

inline bool is_named_by(const glob_set& globs, const tensor& next) {
  return !globs.empty() &&
         (globs.matches(next.name) || globs.matches(std::string(module_of(next.name))));
}

/// A weight that gets scales. A stack of experts is several.
struct matrix {
  std::string module;
  std::int64_t rows, columns;
};

/// The matrices of a tensor, in the order of their values.
inline std::vector<matrix> matrices_in(const tensor& source, const loader_facts& loader) {
  const integers& shape = source.shape;
  if (shape.size() == 2) return {{std::string(module_of(source.name)), shape[0], shape[1]}};
  const bool is_numbered = loader.experts == experts_form::joined_numbered;
  std::vector<matrix> matrices;
  for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
    const std::string owner = text(experts_of(source.name), expert);
    if (ends_with(source.name, "down_proj")) {
      matrices.push_back({owner + (is_numbered ? ".w2" : ".down_proj"), shape[1], shape[2]});
    } else {
      matrices.push_back({owner + (is_numbered ? ".w1" : ".gate_proj"), shape[1] / 2, shape[2]});
      matrices.push_back({owner + (is_numbered ? ".w3" : ".up_proj"), shape[1] / 2, shape[2]});
    }
  }
  return matrices;
}

inline bool is_joined_wide(const step& next, const target& to) {
  return !next.is_converted && is_rearranged(*next.source, to.loader);
}

class planner {
public:
  planner(const contents& model, const target& to, const convert_options& options)
      : model_(model), to_(to), options_(options), outline_(outline_of(model)),
        keep_(globs_for(model, control::keep, options.keep)),
        narrow_(globs_for(model, control::narrow, options.narrow)),
        is_mixed_(model.is_quantized() ? to.own_type != dtype::float32
                                       : commonest_type(model) != dtype::float32) {}

  [[nodiscard]] std::vector<step> plan(const damage_list& damaged) const {
    std::vector<step> steps;
    steps.reserve(model_.tensors.size());
    for (const tensor& source : model_.tensors) {
      step& next = steps.emplace_back(step{&source});
      if (!source.format || (source.format->scheme == to_.held && !source.source->scaled)) {
        continue;
      }
      const auto harm = damaged.find(&source);
      next.left = harm != damaged.end() ? harm->second : obstacle(source);
      next.is_converted = !next.left;
    }
    if (to_.needs_config()) leave_together(steps);
    for (step& next : steps) {
      const tensor& source = *next.source;
      // Under a config, a loader would look for the scales of a weight of 8 bits.
      const bool would_be_misread = source.source->type->bits == 8 && to_.needs_config();
      if (!next.left || !(source.source->scaled || would_be_misread)) continue;
      next.widened = damaged.count(&source) != 0 && to_.is_wide() ? dtype::float32 : to_.own_type;
    }
    if (to_.held.has_scales()) require_progress(steps);
    if (to_.layout == layout::compressed_tensors && model_.is_folder) {
      require_loadable_experts(steps);
    }
    return steps;
  }

private:
  [[nodiscard]] std::optional<reason> obstacle(const tensor& source) const {
    if (is_named_by(keep_, source)) return kept_by_user();
    if (element_count(source.shape) < options_.min_elements) {
      return reason{"small", text("it has fewer than ", options_.min_elements, " elements")};
    }
    const bool is_forced = is_named_by(narrow_, source);
    if (to_.is_wide()) {
      const bool can_round = is_forced || !needs_its_digits(source, to_.held.element, is_mixed_);
      if (can_round) return std::nullopt;
      return reason{"sensitive", "it needs more digits than 16 bits have"};
    }
    const bool can_split = to_.loader.experts == experts_form::joined ||
                           to_.loader.experts == experts_form::joined_numbered;
    const bool is_stack = to_.needs_config() && can_split && is_stack_of_experts(source, model_);
    if (!is_stack && is_any_stack(source)) {
      return reason{"experts", "its loader takes no scales for stacked experts"};
    }
    if (!is_stack && !is_weight_matrix(source)) {
      return source.shape.size() < 2 ? reason{"one-dimensional", "it is a norm, a bias or the like"}
                                     : reason{"not-linear", "it is not a linear layer's weight"};
    }
    const std::string_view module = module_of(source.name);
    if (auto role = role_of(module, outline_); role && !is_forced) return role;
    if (!to_.held.has_scales()) return std::nullopt;
    if (is_embedding(module)) {
      return reason{"embedding", "loaders take no scales for an embedding"};
    }
    // transformers takes the first "weight" in a name for the start of "weight_scale".
    if (to_.needs_config() && (has_ending(module, to_.loader.wide) || contains(module, "weight"))) {
      return reason{"loader", "its loader would not apply its scales"};
    }
    const bool is_untested = !to_.loader.is_tested && !to_.loader.model_type.empty();
    if (to_.needs_config() && is_untested && !is_stack && !is_forced && !is_surely_linear(module)) {
      return reason{"untested", "in this untested architecture, it may be no linear layer"};
    }
    return misfit_of(source);
  }

  [[nodiscard]] std::optional<reason> misfit_of(const tensor& source) const {
    const auto columns = static_cast<std::size_t>(source.shape.back());
    auto rows = static_cast<std::size_t>(source.shape.end()[-2]);
    if (source.shape.size() == 3 && ends_with(source.name, "gate_up_proj")) rows /= 2;
    if (to_.held.is_integer && columns * std::size_t(to_.held.bits) % 32 != 0) {
      return reason{"shape", "its rows do not fill whole 32-bit words"};
    }
    if (to_.held.has_zero_points() && rows * std::size_t(to_.held.bits) % 32 != 0) {
      return reason{"shape", "its zero points do not fill whole 32-bit words"};
    }
    return misfit(to_.held, rows, columns);
  }

  /// Loaders join some weights into one, so those are all narrow or all wide.
  static void leave_together(std::vector<step>& steps) {
    const auto group_of = [](const tensor& source) {
      const std::string_view experts = experts_of(source.name);
      return experts.empty() ? fused_name(source.name) : std::string(experts);
    };
    std::map<std::string, const tensor*> wide;
    for (const step& next : steps) {
      const tensor& source = *next.source;
      if (next.left && (is_weight_matrix(source) || source.shape.size() == 3)) {
        wide.emplace(group_of(source), &source);
      }
    }
    for (step& next : steps) {
      const auto other = next.is_converted ? wide.find(group_of(*next.source)) : wide.end();
      if (other == wide.end()) continue;
      next.is_converted = false;
      next.left = {"fused",
                   text("loaders join it to ", quote(other->second->name), ", which is left")};
    }
  }

  /// transformers has one way with all that it joins as it loads compressed-tensors. For packed
  /// elements, that way drops whatever is wide.
  void require_loadable_experts(const std::vector<step>& steps) const {
    const auto first = [&](const auto& test) {
      const auto found = std::find_if(steps.begin(), steps.end(), test);
      return found != steps.end() ? &*found : nullptr;
    };
    const step* const narrow = first([this](const step& next) {
      return next.is_converted && is_joined_expert(*next.source, to_.loader);
    });
    if (narrow == nullptr) return;
    const std::string subject = text("experts such as ", quote(narrow->source->name));
    if (to_.held == scheme::mxfp8() || scaling_of(to_.held) == scaling::tile) {
      fail("loader",
           text("transformers cannot load ", subject, " as ", describe(to_.held),
                " from compressed-tensors"),
           text("Use float8_e4m3fn, with a scale per channel or in the ", control::layout,
                " deepseek."));
    }
    if (to_.held.has_zero_points()) {
      fail("loader", text("transformers drops the zero points of ", subject),
           "Use integers with no zero points for them.");
    }
    if (!to_.is_packed()) return;
    const step* const wide = first([this](const step& next) { return is_joined_wide(next, to_); });
    if (wide == nullptr) return;
    // A weight that was left only for another's sake would not name the cause.
    const step* const cause = first([this](const step& next) {
      return is_joined_wide(next, to_) && next.left && next.left->code != "fused";
    });
    const step& named = cause != nullptr ? *cause : *wide;
    fail("loader",
         text("transformers cannot load ", subject, " in ", to_.held.name, " while ",
              quote(named.source->name), " is left wide, because ",
              named.left.value_or(reason{}).text),
         text("Use float8_e4m3fn or another type, or leave all the experts with ", control::keep,
              " '*.experts.*'."));
  }

  /// A config that promises scales where there are none would help nobody.
  void require_progress(const std::vector<step>& steps) const {
    if (std::any_of(steps.begin(), steps.end(), [](auto& next) { return next.is_converted; })) {
      return;
    }
    const std::string message = text("no tensor can be ", describe(to_.held));
    // The first matrix that was left for its shape or, failing that, the first that was left.
    const step* example = nullptr;
    for (const step& next : steps) {
      if (!next.left || !is_weight_matrix(*next.source)) continue;
      if (example == nullptr || next.left->code == "shape") example = &next;
      if (next.left->code == "shape") break;
    }
    if (example == nullptr) {
      fail("nothing-fits", message + ": none is a matrix of floats called *.weight",
           "Use a 16-bit type.");
    }
    const reason why = example->left.value_or(reason{});
    fail("nothing-fits",
         text(message, ": ", quote(example->source->name), " ", list_text(example->source->shape),
              ", for one, is left because ", why.text),
         why.code == "shape"
             ? text("Try a smaller block, or float8_e4m3fn with ", control::scale,
                    " channel in compressed-tensors.")
             : text("Choose tensors with ", control::narrow, " and ", control::keep, "."));
  }

  const contents& model_;
  const target& to_;
  const convert_options& options_;
  outline outline_;
  glob_set keep_, narrow_;
  bool is_mixed_;
};

} // namespace fewbits::safetensors::detail
