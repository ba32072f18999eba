// Decides what becomes of each tensor, before any is read.
#pragma once

#include "../support/globs.hpp"
#include "../weights/judge.hpp"
#include "../weights/rules.hpp"
#include "digits.hpp"
#include "parts.hpp"
#include "steps.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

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

/// A name that is the same for the weights that loaders join into one. Empty for other tensors.
inline std::string family_of(const tensor& source) {
  if (!source.format || !(is_weight_matrix(source) || source.shape.size() == 3)) return {};
  const std::string_view experts = experts_of(source.name);
  return experts.empty() ? fused_name(source.name) : std::string(experts);
}

class planner {
public:
  planner(const contents& model, const target& to, const convert_options& options)
      : model_(model), to_(to), options_(options), outline_(outline_of(model)),
        keep_(globs_for(model, control::keep, options.keep)),
        narrow_(globs_for(model, control::narrow, options.narrow)),
        is_mixed_(model.is_quantized() ? to.own_type != dtype::float32
                                       : commonest_type(model) != dtype::float32) {}

  [[nodiscard]] plan decide(const damage_list& damaged) const {
    plan made = as_asked();
    if (to_.needs_config() && !options_.rules.empty()) extend_rules(made);
    for (step& next : made.steps) judge(next, damaged);
    if (to_.needs_config()) leave_together(made.steps);
    fall_back_to_channels(made);
    if (to_.layout != layout::plain) require_progress(made.steps);
    if (is_wide(to_.usual())) fall_back_to_wide(made, damaged);
    for (step& next : made.steps) {
      const tensor& source = *next.source;
      // Under a config, a loader would look for the scales of a weight of 8 bits.
      const bool would_be_misread = source.source->type->bits == 8 && to_.needs_config();
      if (!next.left || !(source.source->scaled || would_be_misread)) continue;
      const bool needs_range = damaged.count(&source) != 0 && is_wide(next.held());
      next.widened = needs_range ? dtype::float32 : to_.own_type;
    }
    return made;
  }

private:
  /// Each tensor with the choice of its first rule, unless it is to be kept.
  [[nodiscard]] plan as_asked() const {
    plan made{{to_.choices.begin(), to_.choices.end()}};
    made.steps.reserve(model_.tensors.size());
    rule_set rules(options_.rules);
    for (const tensor& source : model_.tensors) {
      const type_rule* const rule =
          rules.empty() ? nullptr
                        : rules.first_for({source.name, std::string(module_of(source.name))});
      const bool is_ruled = rule != nullptr && !is_named_by(keep_, source);
      const std::size_t number = is_ruled ? 1 + std::size_t(rule - options_.rules.data()) : 0;
      made.steps.push_back({&source, &made.choices[number]});
    }
    rules.require_matches("tensor");
    return made;
  }

  /// Loaders join some weights into one, so a rule for one of those is for them all.
  static void extend_rules(plan& made) {
    struct family {
      const step* first;
      const choice* extended = nullptr;
    };
    std::map<std::string, family> families;
    for (const step& next : made.steps) {
      if (next.to->rule != nullptr) families.emplace(family_of(*next.source), family{&next});
    }
    families.erase("");
    for (step& next : made.steps) {
      const auto found = families.find(family_of(*next.source));
      if (found == families.end()) continue;
      auto& [first, extended] = found->second;
      if (is_wide(first->held()) && is_wide(next.held())) continue; // A loader casts them.
      if (next.held() == first->held()) {
        next.to = first->to;
        continue;
      }
      if (next.to->rule != nullptr) fail_conflict(*first, next);
      if (extended == nullptr) {
        choice& copy = made.choices.emplace_back(*first->to);
        copy.fallback = {"fused", text("loaders fuse it with a weight that ", control::rules, " ",
                                       quote(copy.rule->glob), " names")};
        extended = &copy;
      }
      next.to = extended;
    }
  }

  [[noreturn]] static void fail_conflict(const step& one, const step& other) {
    const auto side = [](const step& next) {
      return text(quote(next.to->rule->glob), " makes ", quote(next.source->name), " ",
                  describe(next.held()));
    };
    fail("conflict",
         text("loaders join two weights, but ", control::rules, " ", side(one), ", and ",
              side(other)),
         "Give them one type. A rule for one of them is enough, if no other rule names the rest.");
  }

  /// Decides whether a tensor gets its choice, as if no other were joined to it.
  void judge(step& next, const damage_list& damaged) const {
    const tensor& source = *next.source;
    if (!source.format) return;
    if (source.format->scheme == next.held() && !source.source->scaled) {
      if (next.held() == to_.usual()) return;
      next.left = next.to->fallback.value_or(reason{"kept", "it has the type of its rule already"});
      return;
    }
    const auto harm = damaged.find(&source);
    next.left = harm != damaged.end() ? harm->second : obstacle(source, *next.to);
    next.is_converted = !next.left;
  }

  [[nodiscard]] std::optional<reason> obstacle(const tensor& source, const choice& to) const {
    if (is_named_by(keep_, source)) return kept_by_user();
    if (element_count(source.shape) < options_.min_elements) {
      return reason{"small", text("it has fewer than ", options_.min_elements, " elements")};
    }
    const bool is_narrowed = is_named_by(narrow_, source);
    const bool is_forced = is_narrowed || to.rule != nullptr;
    if (is_wide(to.held)) {
      const bool can_round = is_forced || !needs_its_digits(source, to.held.element, is_mixed_);
      if (can_round) return std::nullopt;
      return reason{"sensitive", "it needs more digits than 16 bits have"};
    }
    const bool is_stack =
        to_.needs_config() && to_.loader.joins_experts() && is_stack_of_experts(source, model_);
    if (!is_stack && is_any_stack(source)) {
      return reason{"experts", "its loader takes no scales for stacked experts"};
    }
    if (!is_stack && !is_weight_matrix(source)) {
      return source.shape.size() < 2 ? reason{"one-dimensional", "it is a norm, a bias or the like"}
                                     : reason{"not-linear", "it is not a linear layer's weight"};
    }
    const std::string_view module = module_of(source.name);
    std::optional<reason> role = role_of(module, outline_);
    // Loaders give routers and norms no scales, and a rule such as *mlp* is not meant for them.
    const bool is_no_layer = role && to_.needs_config() && is_listed(role->code, "router norm");
    if (role && !(is_no_layer ? is_narrowed : is_forced)) return role;
    if (!to.held.has_scales()) return std::nullopt;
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
    return misfit_of(source, to.may_use_channels ? to.held.per_channel() : to.held);
  }

  /// The weights that loaders join are all narrow or all wide.
  static void leave_together(std::vector<step>& steps) {
    std::map<std::string, const tensor*> wide;
    for (const step& next : steps) {
      if (next.left) wide.emplace(family_of(*next.source), next.source);
    }
    for (step& next : steps) {
      const auto other = next.gets_scales() ? wide.find(family_of(*next.source)) : wide.end();
      if (other == wide.end()) continue;
      next.is_converted = false;
      next.left = {"fused",
                   text("loaders fuse it with ", quote(other->second->name), ", which is skipped")};
    }
  }

  /// If one weight does not divide into int8's usual blocks, they all get channels: transformers
  /// loads many a model only with one scheme for its layers.
  static void fall_back_to_channels(plan& made) {
    const step* const odd = find_step(made.steps, [](const step& next) {
      return next.is_converted && next.to->may_use_channels && misfit_of(*next.source, next.held());
    });
    if (odd == nullptr) return;
    for (choice& next : made.choices) {
      if (!next.may_use_channels) continue;
      next.held = next.held.per_channel();
      next.fallback = {"shape", text(quote(odd->source->name), " does not divide into groups of ",
                                     usual_block, ", and loaders want the layers alike")};
    }
  }

  /// What cannot have its rule's narrow type, such as a bias, is like any other float.
  void fall_back_to_wide(plan& made, const damage_list& damaged) const {
    for (step& next : made.steps) {
      if (!next.left || is_wide(next.held()) || damaged.count(next.source) != 0) continue;
      std::optional<reason> why = std::exchange(next.left, std::nullopt);
      next.to = &made.choices.front();
      judge(next, damaged);
      if (next.left || next.source->shape.size() < 2) continue;
      if (next.is_converted) {
        next.to = &made.choices.emplace_back(choice{next.held(), nullptr, false, std::move(why)});
      } else {
        next.left = std::move(why);
      }
    }
  }

  /// A config that promises scales where there are none would help nobody.
  void require_progress(const std::vector<step>& steps) const {
    if (find_step(steps, [](const step& next) { return next.gets_scales(); }) != nullptr) return;
    const choice* const scaled = to_.find([](const scheme& held) { return held.has_scales(); });
    const std::string message = text("no tensor can be ", describe(scaled->held));
    // The first matrix that was left for its shape or, failing that, the first that was left.
    const step* example = nullptr;
    for (const step& next : steps) {
      if (!next.left || is_wide(next.held()) || !is_weight_matrix(*next.source)) continue;
      if (example == nullptr || next.left->code == "shape") example = &next;
      if (next.left->code == "shape") break;
    }
    if (example == nullptr) {
      fail("nothing-fits",
           message + ": none of those asked for is a matrix of floats called *.weight",
           "Use a 16-bit type.");
    }
    const reason why = example->left.value_or(reason{});
    fail("nothing-fits",
         text(message, ": ", quote(example->source->name), " ", list_text(example->source->shape),
              ", for one, is skipped because ", why.text),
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
