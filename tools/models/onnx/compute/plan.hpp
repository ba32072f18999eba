// Which sites work in 16 bits: all that nothing keeps in float32, less those not worth their Casts.
#pragma once

#include "../../weights/schemes.hpp"
#include "wiring.hpp"

#include <fewbits/models/reports.hpp>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::compute {

class plan {
public:
  /// `held` has, for each site, why it must stay in float32. The sites that are `wanted` stay in
  /// 16 bits whatever that costs.
  plan(const wiring& wires, std::vector<std::optional<reason>> held, std::vector<bool> wanted)
      : wires_(&wires), left_(std::move(held)), wanted_(std::move(wanted)),
        reads_(wires.value_count()) {
    left_[wide_site] = reason{};
    spread_through_containers();
    for (const reading& read : wires.readings()) {
      if (read.site != no_site) ++count_of(read);
    }
    widen_costly_sites();
    widen_costly_regions();
    widen_costly_sites();
  }

  [[nodiscard]] bool is_narrow(std::size_t site) const { return site != no_site && !left_[site]; }
  [[nodiscard]] const std::optional<reason>& why_left(std::size_t site) const {
    return left_[site];
  }

  [[nodiscard]] bool is_read_narrow(const graph_value& value) const {
    return reads_[value.id].narrow != 0;
  }
  [[nodiscard]] bool is_read_wide(const graph_value& value) const {
    return reads_[value.id].wide != 0;
  }

private:
  struct read_counts {
    std::size_t narrow = 0, wide = 0;
  };

  [[nodiscard]] const site& at(std::size_t id) const { return wires_->sites()[id]; }

  std::size_t& count_of(const reading& read) {
    read_counts& counts = reads_[read.value->id];
    return is_narrow(read.site) ? counts.narrow : counts.wide;
  }

  /// A sequence or an optional cannot be cast, so all who make or read it must agree.
  void spread_through_containers() {
    std::vector<std::size_t> pending;
    for (std::size_t id = 0; id < left_.size(); ++id) {
      if (left_[id]) pending.push_back(id);
    }
    while (!pending.empty()) {
      const std::size_t id = pending.back();
      pending.pop_back();
      wires_->for_each_neighbour(id, [&](const graph_value& value, std::size_t other) {
        if (value.type.has_tensor_type() || left_[other]) return;
        left_[other] = {"container", text("it shares ", quote(value.name),
                                          ", which cannot be cast, with something in float32")};
        pending.push_back(other);
      });
    }
  }

  void set(std::size_t id, const std::optional<reason>& left) {
    for (const std::size_t read : at(id).readings) --count_of(wires_->readings()[read]);
    left_[id] = left;
    for (const std::size_t read : at(id).readings) ++count_of(wires_->readings()[read]);
  }

  [[nodiscard]] bool needs_cast(const graph_value* value) const {
    const std::size_t source = wires_->source_of(*value);
    if (source == no_site) return false;
    return is_narrow(source) ? is_read_wide(*value) : is_read_narrow(*value);
  }

  /// Moves some sites to float32, unless `pays(saved)` says that 16 bits are worth the Casts that
  /// the move would save. Returns whether it moved them.
  template <class Pays>
  bool widen_unless(const std::vector<std::size_t>& group, const Pays& pays) {
    value_list touched;
    for (const std::size_t id : group) {
      touched.insert(touched.end(), at(id).results.begin(), at(id).results.end());
      for (const std::size_t read : at(id).readings) {
        touched.push_back(wires_->readings()[read].value);
      }
    }
    std::sort(touched.begin(), touched.end());
    touched.erase(std::unique(touched.begin(), touched.end()), touched.end());
    const auto casts = [&] {
      return std::count_if(touched.begin(), touched.end(), [&](auto* v) { return needs_cast(v); });
    };
    const std::ptrdiff_t before = casts();
    for (const std::size_t id : group) set(id, reason{"casts", "it would not pay for its Casts"});
    if (!pays(before - casts())) return true;
    for (const std::size_t id : group) set(id, std::nullopt);
    return false;
  }

  /// Whether a site is worth any Casts. A Gather from a table spares the widening of all of it.
  [[nodiscard]] bool always_pays(std::size_t id) const {
    const graph_node* const node = at(id).node;
    return node == nullptr || wanted_[id] || node->has(trait::heavy) || wires_->is_lookup(*node);
  }

  [[nodiscard]] bool touches_container(std::size_t id) const {
    bool found = false;
    wires_->for_each_neighbour(id, [&found](const graph_value& value, std::size_t) {
      found = found || !value.type.has_tensor_type();
    });
    return found;
  }

  /// Widens each site that needs fewer Casts in float32, until there is none. It goes in rounds, so
  /// that a site with many neighbours is not weighed again after each of them.
  void widen_costly_sites() {
    std::vector<std::size_t> round(left_.size());
    std::iota(round.begin(), round.end(), 0);
    while (!round.empty()) {
      std::set<std::size_t> next;
      for (const std::size_t id : round) {
        if (!is_narrow(id) || always_pays(id) || touches_container(id) ||
            !widen_unless({id}, [](std::ptrdiff_t saved) { return saved <= 0; })) {
          continue;
        }
        wires_->for_each_neighbour(id, [&](const auto&, std::size_t other) { next.insert(other); });
      }
      round.assign(next.begin(), next.end());
    }
  }

  /// Widens each connected region of 16 bits whose operators save less memory traffic than its
  /// Casts cost. For each element, a Cast moves 6 bytes, and an operator moves 4 fewer than it did.
  void widen_costly_regions() {
    std::vector<bool> seen(left_.size());
    for (std::size_t id = 0; id < left_.size(); ++id) {
      if (seen[id] || !is_narrow(id) || at(id).node == nullptr) continue;
      const std::vector<std::size_t> region =
          wires_->group_around(id, seen, [this](const graph_value& value, std::size_t other) {
            // A tensor that the model takes or gives can be cast, and so joins nothing.
            return is_narrow(other) && (at(other).node != nullptr || !value.type.has_tensor_type());
          });
      if (std::any_of(region.begin(), region.end(), [&](auto s) { return always_pays(s); })) {
        continue;
      }
      const auto work = std::count_if(region.begin(), region.end(), [&](std::size_t member) {
        const graph_node& node = *at(member).node;
        return node.bodies.empty() && !node.has(trait::moves_data) && !has_type_attribute(node);
      });
      widen_unless(region, [work](std::ptrdiff_t saved) { return 4 * work > 6 * saved; });
    }
  }

  const wiring* wires_;
  std::vector<std::optional<reason>> left_; // by site
  std::vector<bool> wanted_;                // by site
  std::vector<read_counts> reads_;          // by value
};

} // namespace fewbits::rewriter::detail::compute
