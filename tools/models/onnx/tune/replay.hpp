// Spells a choice as options of `convert`.
#pragma once

#include "trials.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

using label_set = std::set<std::string, std::less<>>;

/// Whether there is a label `at` a position, and it begins with `start`.
inline bool has_label_from(const label_set& labels, label_set::const_iterator at,
                           std::string_view start) {
  return at != labels.end() && std::string_view(*at).substr(0, start.size()) == start;
}

/// Globs for some labels that match none of the `others`. Exporters name nodes by their path, so
/// "/decoder/*" can stand for hundreds.
inline std::vector<std::string> globs_for(const label_set& labels, const label_set& others) {
  std::vector<std::string> globs;
  for (auto next = labels.begin(); next != labels.end();) {
    const std::string_view label = *next++;
    // A wildcard cannot follow a zero byte.
    const std::string_view path = label.substr(0, label.find('\0'));
    std::string glob = glob_for(label);
    // Seek the shortest start, up to a separator, that the next label has and `others` lack.
    for (std::size_t end = 0; end < path.size();) {
      end = std::min(path.find_first_of("/._", end), path.size() - 1) + 1;
      const std::string_view start = path.substr(0, end);
      if (!has_label_from(labels, next, start)) break;
      if (has_label_from(others, others.lower_bound(start), start)) continue;
      glob = glob_for(start) + "*";
      while (has_label_from(labels, next, start)) ++next;
      break;
    }
    globs.push_back(std::move(glob));
  }
  return globs;
}

/// The user's options, and those that a choice adds to them.
inline convert_options options_for(const choice& picked, const subject& tuned) {
  convert_options options = tuned.options.convert;
  label_set held, free;
  for (const auto& [id, kept] : picked.kept) {
    const graph_node& node = *kept.node;
    if (tuned.keeps_weights_of(node, picked)) {
      options.keep.push_back(glob_for(label_of(node)));
    } else {
      held.insert(label_of(node));
    }
  }
  // A glob may match the nodes that stay in float32 in any case.
  const std::vector<compute::site>& sites = tuned.studied.wires().sites();
  for (std::size_t id = 0; id < sites.size(); ++id) {
    const graph_node* const node = sites[id].node;
    if (node == nullptr || picked.kept.count(node->id) != 0) continue;
    if (!tuned.studied.precaution_at(id) || tuned.is_wanted(*node, picked)) {
      free.insert(label_of(*node));
    }
  }
  for (std::string& glob : globs_for(held, free)) options.keep_compute.push_back(std::move(glob));
  for (const auto& [id, node] : picked.narrowed) {
    options.narrow.push_back(glob_for(label_of(*node)));
  }
  return options;
}

} // namespace fewbits::rewriter::detail::tuning
