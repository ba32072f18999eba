// One session that can simulate any plan.
//
// The graph stays in float32, and each reading of a value goes through a MaybeRound: an operator of
// our own that copies the value or rounds it to 16 bits, as a flag says. So an attempt costs one
// run, where converting the model and loading it again would cost many times that.
#pragma once

#include "../../weights/driver.hpp"
#include "../compute/twins.hpp"
#include "../compute/wiring.hpp"
#include "../edit/prune.hpp"
#include "../run/noise.hpp"
#include "../run/runtime.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// The MaybeRound nodes of one session. Each has the number of its reading.
class rounding_operator final : public own_operator {
public:
  std::vector<bool> rounds;            // by reading
  std::vector<bool> is_sum;            // by reading: whether a heavy operator made the value
  float sum_factor = 1;                // what such values are multiplied by before they are rounded
  std::vector<bool> measures;          // by reading
  std::vector<conversion_loss> losses; // by reading: what rounding would have cost

  rounding_operator(const ort_library& ort, dtype to, std::size_t count)
      : own_operator(ort, "MaybeRound", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), rounds(count),
        is_sum(count), measures(count), losses(count), to_(to), limit_(overflow_limit(to)) {}

private:
  void compute(std::size_t reading, const call& now) override {
    const integers dims = now.input_shape();
    pass(reading, now.input<float>(), now.output(dims), element_count(dims));
  }

  void pass(std::size_t reading, const float* source, float* target, std::size_t count) {
    std::array<std::uint16_t, 4096> narrow; // NOLINT(*-member-init): filled before it is read
    for (std::size_t at = 0; at < count; at += narrow.size()) {
      const std::size_t size = std::min(narrow.size(), count - at);
      const float* exact = source + at;
      if (rounds[reading] && is_sum[reading] && sum_factor != 1) {
        std::transform(exact, exact + size, target + at,
                       [by = sum_factor](float x) { return x * by; });
        exact = target + at;
      }
      if (rounds[reading] || measures[reading]) {
        fewbits::convert(exact, dtype::float32, narrow.data(), to_, size);
        fewbits::convert(narrow.data(), to_, target + at, dtype::float32, size);
      }
      if (measures[reading]) {
        losses[reading] += measure_loss(source + at, target + at, size, limit_);
      }
      if (!rounds[reading]) std::copy_n(source + at, size, target + at);
    }
  }

  dtype to_;
  float limit_;
};

class simulator {
public:
  /// The index is left as it was.
  simulator(graph_index& index, const compute::wiring& wires, dtype to,
            const runtime_options& runtime, std::uint64_t noise_seed)
      : wires_(wires), rounding_(ort_library::at(runtime.library), to, wires.readings().size()),
        noise_(noise_operator::for_model(index, runtime, noise_seed)) {
    model copy = copy_with_rounding(index);
    prepare(copy);
    runtime_options on_cpu = runtime;
    on_cpu.provider = "cpu";
    const std::initializer_list<const own_operator*> operators{&rounding_, noise_.get()};
    session_ = std::make_unique<ort_session>(std::move(copy), on_cpu, optimizer::off, operators);
  }

  [[nodiscard]] bool repeats_noise() const { return noise_ != nullptr; }

  /// Runs the model in float32. What rounding would cost each value is added to `loss_of`.
  [[nodiscard]] tensor_list measure(const tensor_list& sample) {
    for (const auto& [value, reading] : first_reading_) rounding_.measures[reading] = true;
    tensor_list outputs = run(sample, std::vector<bool>(rounding_.rounds.size()));
    rounding_.measures.assign(rounding_.measures.size(), false);
    return outputs;
  }

  /// Runs the model with some of the readings rounded. Each `perturbation` but 0 moves the result
  /// of every heavy operator by a few float32 steps, as summing in another order would. A few
  /// values then round the other way, and from there on the errors are independent of those in the
  /// first run.
  [[nodiscard]] tensor_list run(const tensor_list& sample, const std::vector<bool>& rounds,
                                int perturbation = 0) {
    rounding_.sum_factor =
        1 + static_cast<float>(perturbation % 2 == 0 ? perturbation : -perturbation) * 0x1p-22F;
    rounding_.rounds = rounds;
    if (noise_) noise_->restart();
    tensor_list outputs = session_->run(sample);
    for (onnx::TensorProto& output : outputs) {
      const auto found = output_names_.find(output.name());
      if (found != output_names_.end()) output.set_name(found->second);
    }
    return outputs;
  }

  /// It has a count of 0 for a value that no sample has reached.
  [[nodiscard]] conversion_loss loss_of(const graph_value& value) const {
    const auto found = first_reading_.find(&value);
    return found != first_reading_.end() ? rounding_.losses[found->second] : conversion_loss{};
  }

private:
  /// The random nodes may go by the names of their results, so those change afterwards.
  void prepare(model& copy) const {
    graph_index index(copy);
    if (noise_) noise_->install(index);
    for (graph_scope* scope : index.scopes()) {
      if (scope->owner != nullptr) restore_output_names(index, *scope);
    }
    index.commit();
  }

  /// Some operators, such as BeamSearch, find the outputs of their subgraphs by name.
  void restore_output_names(graph_index& index, const graph_scope& body) const {
    for (graph_value* rounded : body.outputs) {
      if (subgraph_outputs_.count(rounded->name) == 0) continue;
      graph_value& value = *rounded->producer->input(0);
      if (!compute::may_give_name(value, body)) continue;
      const std::string name = value.name;
      index.rename(value, index.fresh_name(name + "_exact"));
      index.rename(*rounded, name);
    }
  }

  /// Makes a node read another value, or a graph return it.
  static void connect(const compute::reading& read, graph_value& value) {
    if (read.node != nullptr) return graph_index::set_input(*read.node, read.slot, &value);
    graph_scope& scope = *read.scope;
    graph_index::forget_output(scope, *std::exchange(scope.outputs[read.slot], &value));
    value.output_of.push_back(&scope);
    scope.graph->mutable_output(static_cast<int>(read.slot))->set_name(value.name);
  }

  /// Puts a MaybeRound on each reading, copies the model, and takes them out again.
  model copy_with_rounding(graph_index& index) {
    std::vector<std::pair<const compute::reading*, graph_value*>> added;
    for (std::size_t at = 0; at < wires_.readings().size(); ++at) {
      const compute::reading& read = wires_.readings()[at];
      if (!read.value->type.has_tensor_type() ||
          (read.node != nullptr && read.node->has(trait::ignores_values))) {
        continue;
      }
      builder build(index, *read.scope, read.value->name);
      graph_value* const rounded = rounding_.emit(build, read.value, at);
      connect(read, *rounded);
      added.emplace_back(&read, rounded);
      first_reading_.emplace(read.value, at);
      rounding_.is_sum[at] =
          read.value->producer != nullptr && read.value->producer->has(trait::heavy);
      if (read.node == nullptr && read.scope->is_main()) {
        output_names_[rounded->name] = read.value->name;
      } else if (read.node == nullptr) {
        subgraph_outputs_.insert(rounded->name);
      }
    }
    index.commit();
    model copy = index.source();
    rounding_.import_domain(copy.skeleton);
    for (const auto& [read, rounded] : added) {
      connect(*read, *read->value);
      remove_with_outputs(index, *rounded->producer);
    }
    index.commit();
    return copy;
  }

  const compute::wiring& wires_;
  std::map<const graph_value*, std::size_t> first_reading_;
  std::map<std::string, std::string> output_names_; // by the names that they have once rounded
  std::set<std::string> subgraph_outputs_;          // likewise
  rounding_operator rounding_;
  std::unique_ptr<noise_operator> noise_;
  std::unique_ptr<ort_session> session_;
};

} // namespace fewbits::rewriter::detail::tuning
