// How a config names modules, so that loaders find them under names of their own.
#pragma once

#include "parts.hpp"
#include "steps.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// The modules whose weights stay wide. Any that is not listed, a loader expects to be narrow, and
/// fills with whatever its memory holds. So a head is listed even if it is tied, and not stored.
inline std::vector<std::string> wide_modules(const std::vector<step>& steps) {
  std::vector<std::string> modules;
  bool has_head = false;
  for (const step& next : steps) {
    const std::string_view module = module_of(next.source->name);
    has_head =
        has_head || module == "lm_head" || (next.gets_scales() && leaf_of(module) == "lm_head");
    if (!next.gets_scales() && module != next.source->name) modules.emplace_back(module);
  }
  if (!has_head) modules.emplace_back("lm_head");
  return modules;
}

/// A pattern for the modules that have one of these, which are whole components, and then `rest`.
inline std::string pattern_for(const std::set<std::string_view>& parts, const char* rest) {
  std::string choices;
  for (const std::string_view part : parts) {
    if (!choices.empty()) choices += '|';
    for (const char c : part) {
      if (contains(R"(\.^$*+?()[]{}|)", {&c, 1})) choices += '\\';
      choices += c;
    }
  }
  return text(R"(re:(.*\.)?()", choices, ")", rest);
}

/// The modules of the steps that get scales and pass a test, as loaders may ask about them.
template <class Test>
std::vector<std::string> narrow_modules(const std::vector<step>& steps, const loader_facts& loader,
                                        const Test& test) {
  std::vector<std::string> modules;
  for (const step& next : steps) {
    if (!next.gets_scales() || !test(next)) continue;
    for (matrix& one : matrices_in(*next.source, loader)) {
      // vLLM may ask about a projection that is stored joined under the names of its parts.
      const std::string_view leaf = last_of(one.module);
      if (is_listed(leaf, "gate_up_proj qkv_proj")) {
        for (const std::string_view part :
             components_of(leaf == "qkv_proj" ? "q.k.v" : "gate.up")) {
          modules.push_back(text(parent_of(one.module), ".", part, "_proj"));
        }
      }
      modules.push_back(std::move(one.module));
    }
  }
  return modules;
}

/// Loaders add and drop prefixes such as "model." and "language_model.", and then exact names miss.
/// So this finds each of `modules` by the shortest ending that none of the `others` has.
inline std::string ending_pattern(const std::vector<std::string_view>& modules,
                                  std::vector<std::string> others) {
  // In this order, names with the same ending are neighbours.
  const auto backwards = [](std::string_view a, std::string_view b) {
    return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend());
  };
  std::sort(others.begin(), others.end(), backwards);
  const auto is_free = [&](std::string_view ending) {
    const std::string dotted = text(".", ending);
    const auto next = std::lower_bound(others.begin(), others.end(), dotted, backwards);
    return (next == others.end() || !ends_with(*next, dotted)) &&
           !std::binary_search(others.begin(), others.end(), ending, backwards);
  };
  std::set<std::string_view> endings;
  for (const std::string_view module : modules) {
    const std::vector<std::string_view> path = components_of(module);
    for (auto start = path.rbegin(); start != path.rend(); ++start) {
      const std::string_view ending = module.substr(std::size_t(start->data() - module.data()));
      if (is_number(ending) || !is_free(ending)) continue;
      endings.insert(ending);
      break;
    }
  }
  return pattern_for(endings, "$");
}

inline std::string wide_pattern(const std::vector<step>& steps, const loader_facts& loader,
                                const document& config) {
  // A loader may add these for another task, or give this name to a router.
  std::vector<std::string_view> wide{"lm_head", "classifier", "pooler.dense", "router", "score"};
  // A tied head is not stored, so these are the other names that it may have.
  if (member(config, "tie_word_embeddings") != false) {
    wide.insert(wide.end(), {"decoder", "embed_out", "generator_lm_head", "lm_head.out_proj",
                             "output_projection", "proj_out", "vocab_projector"});
  }
  for (const step& next : steps) {
    if (!is_weight_matrix(*next.source) || next.gets_scales()) continue;
    wide.push_back(module_of(next.source->name));
  }
  return ending_pattern(wide, narrow_modules(steps, loader, [](const step&) { return true; }));
}

/// The names and the pattern that find the linear layers of one scheme among the narrow ones.
inline std::vector<std::string> targets_of(const scheme& held, const std::vector<step>& steps,
                                           const loader_facts& loader) {
  const auto is_own = [&](const step& next) {
    return next.held() == held && !is_joined_expert(*next.source, loader);
  };
  std::vector<std::string> targets = narrow_modules(steps, loader, is_own);
  targets.push_back(ending_pattern(
      {targets.begin(), targets.end()},
      narrow_modules(steps, loader, [&held](const step& next) { return next.held() != held; })));
  return targets;
}

/// vLLM joins and renames the modules of a tower in many ways, so a wide one is also listed whole.
inline std::optional<std::string> wide_towers_pattern(const std::vector<step>& steps) {
  std::set<std::string_view> towers;
  for (const step& next : steps) {
    if (!next.gets_scales() && is_weight_matrix(*next.source)) {
      towers.insert(tower_of(next.source->name));
    }
  }
  towers.erase("");
  for (const step& next : steps) {
    if (towers.empty() || !next.gets_scales()) continue;
    for (const std::string_view part : components_of(next.source->name)) towers.erase(part);
  }
  return towers.empty() ? std::nullopt : std::optional(pattern_for(towers, R"(\.)"));
}

/// vLLM asks about a layer's experts under names of its own, which may not be the file's. So wide
/// ones are also listed by the numbers of their layers.
inline std::optional<std::string> wide_experts_pattern(const std::vector<step>& steps) {
  std::set<std::string_view> layers, narrow;
  for (const step& next : steps) {
    const tensor& source = *next.source;
    if (!holds_experts(source) || !tower_of(source.name).empty()) continue;
    const std::vector<std::string_view> path = components_of(source.name);
    const auto number = std::find_if(path.begin(), path.end(), is_number);
    if (number != path.end()) (next.gets_scales() ? narrow : layers).insert(*number);
  }
  for (const std::string_view number : narrow) layers.erase(number); // as of an encoder's layer
  if (layers.empty()) return std::nullopt;
  std::string choices;
  for (const std::string_view number : layers) choices += text(choices.empty() ? "" : "|", number);
  return text(R"(re:\D*\.()", choices, R"()\.(.*\.)?experts(\..*)?$)");
}

} // namespace fewbits::safetensors::detail
