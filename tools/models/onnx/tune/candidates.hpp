// The nodes that tuning may put in 16 bits, in the order in which it tries them.
#pragma once

#include "chains.hpp"
#include "sensitivity.hpp"
#include "trials.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// Nodes that are accepted together.
struct node_group {
  enum class step {
    narrow,   // let them work in 16 bits
    overrule, // likewise, against a precaution
    store,    // let their weights be stored narrow, though they work in float32
  };

  std::vector<const graph_node*> nodes;
  step asks = step::narrow;

  void accept_in(choice& picked) const {
    for (const graph_node* node : nodes) {
      if (asks == step::store) {
        picked.storing.insert(node->id);
      } else {
        picked.kept.erase(node->id);
      }
      if (asks == step::overrule) picked.narrowed.emplace(node->id, node);
    }
  }

  void refuse_in(choice& picked, const reason& why) const {
    if (asks != step::narrow) return; // they have a reason already
    for (const graph_node* node : nodes) {
      picked.kept.insert_or_assign(node->id, kept_node{node, why});
    }
  }
};

/// Each list starts with the group that is predicted to add the least error.
class candidates {
public:
  choice none;                     // keeps every node that would round something
  std::vector<node_group> heavy;   // the matrix multiplications
  std::vector<node_group> tables;  // the others that read large weights, and so shrink the file
  std::vector<node_group> light;   // the others that the rules allow
  std::vector<node_group> regions; // those that only a precaution keeps in float32
  std::vector<node_group> weights; // of the nodes that stay in float32, by error for each byte
  std::size_t out_of_range = 0;    // the nodes that are no candidates, for fear of overflow

  /// The simulator must have measured the samples.
  candidates(const subject& tuned, const simulator& simulation, const rounding_pattern& by_rules)
      : tuned_(tuned), studied_(tuned.studied), wires_(studied_.wires()), simulation_(simulation),
        to_(tuned.options.convert.to.element),
        predicted_(tuned.index, wires_, simulation, tuned.options.required.outputs),
        chains_(tuned.index, studied_.rescaled(),
                [this](const graph_value& value) {
                  return exceeds(value, compute::safe_range(to_).most);
                }),
        narrow_(by_rules.narrow.size()) {
    std::vector<std::size_t> heavy_sites;
    std::vector<std::size_t> table_sites;
    std::vector<std::size_t> light_sites;
    for (std::size_t id = 0; id < wires_.sites().size(); ++id) {
      if (!is_open(id) || (!by_rules.narrow[id] && studied_.precaution_at(id))) continue;
      const graph_node& node = *wires_.sites()[id].node;
      if (const std::optional<reason> danger = danger_at(id)) {
        node_group{{&node}}.refuse_in(none, *danger);
        ++out_of_range;
      } else if (by_rules.narrow[id]) {
        if (node.has(trait::heavy)) {
          heavy_sites.push_back(id);
        } else if (wires_.is_lookup(node)) {
          table_sites.push_back(id);
        } else {
          light_sites.push_back(id);
        }
      }
    }
    add_in_order(heavy, heavy_sites);
    add_in_order(tables, table_sites);
    add_in_order(light, light_sites);
    add_weights();
    add_weight_readers(by_rules);
    add_regions();
  }

private:
  /// To keep a node with subgraphs would be to keep all that they hold, so it is left to the plan.
  [[nodiscard]] bool is_open(std::size_t id) const {
    const graph_node* const node = wires_.sites()[id].node;
    return node != nullptr && node->bodies.empty() && !tuned_.keep.keeps_work_of(*node) &&
           !tuned_.held.matches(label_of(*node));
  }

  /// Whether `test(value)` holds for a value that a site reads or makes.
  template <class Test>
  [[nodiscard]] bool touches(std::size_t id, const Test& test) const {
    const compute::site& place = wires_.sites()[id];
    return std::any_of(place.results.begin(), place.results.end(),
                       [&](const graph_value* value) { return test(*value); }) ||
           std::any_of(place.readings.begin(), place.readings.end(),
                       [&](std::size_t at) { return test(*wires_.readings()[at].value); });
  }

  [[nodiscard]] bool exceeds(const graph_value& value, double limit) const {
    return simulation_.loss_of(value).max_magnitude > limit;
  }

  [[nodiscard]] std::optional<reason> danger_at(std::size_t id) const {
    const double limit = compute::safe_range(to_).most;
    if (touches(id, [&](const graph_value& value) { return exceeds(value, limit); })) {
      return reason{"overflow",
                    text("its values reach the end of ", name_of(to_), ", or come near")};
    }
    if (!touches(id, [this](const graph_value& value) { return chains_.has(value); })) {
      return std::nullopt;
    }
    return reason{"chain", "it feeds or reads a chain of sums that overflows elsewhere"};
  }

  void add(std::vector<node_group>& list, const graph_node& node) {
    list.emplace_back(node_group{{&node}})
        .refuse_in(none, {"untried", "the search ended before its turn"});
  }

  void add_in_order(std::vector<node_group>& list, const std::vector<std::size_t>& sites) {
    for (const std::size_t id : predicted_.order(sites, narrow_)) {
      add(list, *wires_.sites()[id].node);
    }
  }

  /// Weights that 16 bits hold exactly need no trial.
  void add_weights() {
    std::multimap<double, node_group> by_cost;
    for (const auto& [id, kept] : none.kept) {
      const graph_node& node = *kept.node;
      double cost = 0, bytes = 0;
      bool are_exact = true;
      for (const weight* next : tuned_.storable_weights(node)) {
        cost += predicted_.added_by(*next->value);
        bytes += static_cast<double>(next->report.bytes_before);
        are_exact = are_exact && next->report.loss && next->report.loss->max_error == 0;
      }
      const node_group group{{&node}, node_group::step::store};
      if (are_exact) {
        group.accept_in(none);
      } else {
        by_cost.emplace(cost / bytes, group);
      }
    }
    for (auto& entry : by_cost) weights.push_back(std::move(entry.second));
  }

  /// A node that works in float32 in any case still rounds its weights, if they are stored narrow.
  void add_weight_readers(const rounding_pattern& by_rules) {
    for (std::size_t at = 0; at < by_rules.rounds.size(); ++at) {
      const compute::reading& read = wires_.readings()[at];
      if (by_rules.rounds[at] && wires_.source_of(*read.value) == compute::no_site &&
          read.site != compute::no_site && !by_rules.narrow[read.site] && read.node != nullptr &&
          read.node->bodies.empty() && none.kept.count(read.node->id) == 0) {
        add(tables, *read.node);
      }
    }
  }

  [[nodiscard]] bool is_held_for_range(std::size_t id) const {
    const auto& caution = studied_.precaution_at(id);
    return caution && caution->samples_can_tell;
  }

  [[nodiscard]] bool is_held_for_logits(std::size_t id) const {
    const auto& caution = studied_.precaution_at(id);
    return caution && caution->why.code == "logits";
  }

  /// Whether the samples show that a precaution was not needed.
  [[nodiscard]] bool is_needless(std::size_t id) const {
    // Room for the squares of data that is four times as large as any in the samples.
    static constexpr double headroom = 4 * 4;
    const auto& caution = studied_.precaution_at(id);
    return caution && !caution->is_firm && is_open(id) &&
           !touches(id, [this](const graph_value& value) {
             const conversion_loss loss = simulation_.loss_of(value);
             return exceeds(value, max_of(to_) / headroom) || chains_.has(value) ||
                    loss.count == 0 || damage_in(loss, to_);
           });
  }

  /// A region, such as a normalisation, is narrowed whole or not at all.
  void add_regions() {
    std::multimap<double, node_group> by_cost;
    std::vector<bool> seen(wires_.sites().size());
    for (std::size_t first = 0; first < seen.size(); ++first) {
      if (seen[first] || !is_held_for_range(first)) continue;
      const std::vector<std::size_t> members =
          wires_.group_around(first, seen, [&](const graph_value&, std::size_t other) {
            return is_held_for_range(other) &&
                   is_held_for_logits(other) == is_held_for_logits(first);
          });
      if (!std::all_of(members.begin(), members.end(), [&](auto id) { return is_needless(id); })) {
        continue;
      }
      node_group region{{}, node_group::step::overrule};
      double cost = 0;
      for (const std::size_t id : members) {
        region.nodes.push_back(wires_.sites()[id].node);
        cost += predicted_.added_by(id, narrow_);
      }
      by_cost.emplace(cost / static_cast<double>(members.size()), std::move(region));
    }
    for (auto& entry : by_cost) regions.push_back(std::move(entry.second));
  }

  const subject& tuned_;
  const compute::planner& studied_;
  const compute::wiring& wires_;
  const simulator& simulation_;
  dtype to_;
  sensitivity predicted_;
  overflow_chains chains_;
  std::vector<bool> narrow_; // by site: those that have their place in an order
};

} // namespace fewbits::rewriter::detail::tuning
