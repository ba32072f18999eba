// Predicts, from one float32 run, how much error each rounding would add to the outputs.
//
// Errors are relative and squared, so that independent ones add up. Working back from the outputs,
// each operator passes on a share that follows from the sizes which the run has shown: a small term
// of a sum matters little, and a term of a difference that nearly cancels matters a lot. The
// prediction only orders the search, and every choice is then tried.
#pragma once

#include "../compute/idioms.hpp"
#include "simulator.hpp"
#include "trials.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

class sensitivity {
public:
  sensitivity(graph_index& index, const compute::wiring& wires, const simulator& simulation,
              const std::vector<std::string>& judged_outputs)
      : wires_(wires), simulation_(simulation), judged_(judged_outputs),
        reach_(index.value_count()), costs_(wires.readings().size()) {
    walk_back(index.main(), 1);
  }

  /// The sites in the order in which to narrow them, once those in `narrow` are. Each is the one
  /// that adds the least error to those before it, so regions grow from their edges. They are
  /// added to `narrow`.
  [[nodiscard]] std::vector<std::size_t> order(const std::vector<std::size_t>& sites,
                                               std::vector<bool>& narrow) const {
    std::vector<double> cost(narrow.size());
    std::set<std::pair<double, std::size_t>> waiting;
    for (const std::size_t id : sites) waiting.emplace(cost[id] = added_by(id, narrow), id);
    std::vector<std::size_t> ordered;
    while (!waiting.empty()) {
      const std::size_t id = ordered.emplace_back(waiting.extract(waiting.begin()).value().second);
      narrow[id] = true;
      wires_.for_each_neighbour(id, [&](const graph_value&, std::size_t other) {
        if (waiting.erase({cost[other], other}) == 0) return;
        waiting.emplace(cost[other] = added_by(other, narrow), other);
      });
    }
    return ordered;
  }

  /// The error that narrowing one more site would add.
  [[nodiscard]] double added_by(std::size_t id, const std::vector<bool>& narrow) const {
    const auto is_narrow = [&narrow](std::size_t site) {
      return site != compute::no_site && narrow[site];
    };
    const compute::site& place = wires_.sites()[id];
    double before = 0;
    for (const std::size_t at : place.readings) {
      if (!is_narrow(wires_.source_of(*wires_.readings()[at].value))) before += costs_[at];
    }
    double after = 0;
    for (const graph_value* result : place.results) {
      for (const std::size_t at : wires_.readers_of(*result)) {
        if (!is_narrow(wires_.readings()[at].site)) after += costs_[at];
      }
    }
    // Values that are only moved are rounded once, on one side or the other.
    return rounds_nothing(*place.node) && !place.results.empty() ? std::min(before, after)
                                                                 : before + after;
  }

  /// The error that storing a weight narrow would add.
  [[nodiscard]] double added_by(const graph_value& weight) const {
    double sum = 0;
    for (const std::size_t at : wires_.readers_of(weight)) sum += costs_[at];
    return sum;
  }

private:
  /// An error that changes an index or a decision does far more harm than its size suggests.
  static constexpr double reach_of_decision = 100;
  /// Keeps every product and sum of these figures finite.
  static constexpr double ceiling = 1e100;

  void walk_back(const graph_scope& scope, double reach_of_outputs) {
    for (std::size_t slot = 0; slot < scope.outputs.size(); ++slot) {
      const bool counts =
          !scope.is_main() || judged_.empty() || judged_.matches(scope.outputs[slot]->name);
      add(*scope.outputs[slot], nullptr, scope, slot, counts ? reach_of_outputs : 0);
    }
    for (auto next = scope.nodes.rbegin(); next != scope.nodes.rend(); ++next) {
      graph_node& node = **next;
      double reach = 0;
      for (const graph_value* output : node.outputs) {
        if (output == nullptr || !output->is_used()) continue;
        reach += compute::holds_floats(output) ? reach_[output->id] : reach_of_decision;
      }
      for (const graph_scope* body : node.bodies) walk_back(*body, reach);
      for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
        if (node.inputs[slot] == nullptr || node.has(trait::ignores_values)) continue;
        add(*node.inputs[slot], &node, scope, slot, std::min(reach * gain(node, slot), ceiling));
      }
    }
  }

  /// Notes that an error in a value reaches the outputs with this gain, by way of one reading.
  void add(const graph_value& value, const graph_node* node, const graph_scope& scope,
           std::size_t slot, double reach) {
    reach_[value.id] += reach;
    if (!compute::holds_float32(&value)) return;
    const double error = relative_error(simulation_.loss_of(value));
    for (const std::size_t at : wires_.readers_of(value)) {
      const compute::reading& read = wires_.readings()[at];
      if (read.node == node && read.scope == &scope && read.slot == slot) {
        costs_[at] = reach * error * error;
      }
    }
  }

  /// The squared relative error of a node's result, as a multiple of that of one input.
  [[nodiscard]] double gain(const graph_node& node, std::size_t slot) const {
    if (node.output(0) == nullptr) return 1;
    const conversion_loss in = simulation_.loss_of(*node.input(slot));
    const conversion_loss out = simulation_.loss_of(*node.output(0));
    if (in.count == 0 || out.squared_magnitude == 0) return 1;
    const double mean_square = in.squared_magnitude / static_cast<double>(in.count);
    const double share = mean_square * static_cast<double>(out.count) / out.squared_magnitude;
    const double terms = static_cast<double>(in.count) / static_cast<double>(out.count);
    if (node.is(op::Exp, op::Softmax)) return mean_square;
    if (node.is(op::Concat, op::ReduceSum)) return share * terms;
    if (node.has(trait::sums)) return share / terms;
    const bool is_bias = slot == 2 && node.has(trait::adds_bias);
    return is_bias || node.has(trait::passes_error) ? share : 1;
  }

  const compute::wiring& wires_;
  const simulator& simulation_;
  glob_set judged_;
  std::vector<double> reach_; // by value: the gain from there to the outputs
  std::vector<double> costs_; // by reading
};

} // namespace fewbits::rewriter::detail::tuning
