// One session that can simulate any plan.
//
// The graph stays in float32, and each reading of a value goes through a MaybeRound: an operator of
// our own that copies the value or rounds it to 16 bits, as a flag says. So an attempt costs one
// run, where converting the model and loading it again would cost many times that.
#pragma once

#include <fewbits/onnx/compute/rewrite.hpp>
#include <fewbits/onnx/run/runtime.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

constexpr const char* own_domain = "fewbits";

/// The MaybeRound nodes of one session, as a custom operator of ONNX Runtime.
class rounding_operator : OrtCustomOp {
public:
  std::vector<bool> rounds;            // by reading
  std::vector<bool> is_sum;            // by reading: whether a heavy operator made the value
  float sum_factor = 1;                // what such values are multiplied by before they are rounded
  std::vector<bool> measures;          // by reading
  std::vector<conversion_loss> losses; // by reading: what rounding would have cost

  rounding_operator(const ort_library& ort, dtype to, std::size_t count)
      : OrtCustomOp{}, rounds(count), is_sum(count), measures(count), losses(count), ort_(ort),
        to_(to), limit_(overflow_limit(to)),
        domain_(
            ort.make(ort.api().ReleaseCustomOpDomain, ort.api().CreateCustomOpDomain, own_domain)) {
    version = ort_library::api_version;
    GetName = [](const OrtCustomOp*) { return "MaybeRound"; };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) { return std::size_t{1}; };
    GetInputType = GetOutputType = [](const OrtCustomOp*, std::size_t) {
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    };
    GetInputCharacteristic = GetOutputCharacteristic = [](const OrtCustomOp*, std::size_t) {
      return INPUT_OUTPUT_REQUIRED;
    };
    GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
    CreateKernel = [](const OrtCustomOp* self, const OrtApi* api,
                      const OrtKernelInfo* info) -> void* {
      rounding_operator& owner = *static_cast<const rounding_operator*>(self)->self_;
      const auto number =
          owner.ort_.get<std::int64_t>(api->KernelInfoGetAttribute_int64, info, "reading");
      return new kernel{owner, static_cast<std::size_t>(number)};
    };
    KernelCompute = [](void* made, OrtKernelContext* context) {
      const kernel& node = *static_cast<kernel*>(made);
      node.owner.compute(node.reading, context);
    };
    KernelDestroy = [](void* made) { delete static_cast<kernel*>(made); };
    ort.check(ort.api().CustomOpDomain_Add(domain_.get(), this));
  }
  rounding_operator(const rounding_operator&) = delete;
  rounding_operator& operator=(const rounding_operator&) = delete;
  rounding_operator(rounding_operator&&) = delete;
  rounding_operator& operator=(rounding_operator&&) = delete;
  ~rounding_operator() = default;

  [[nodiscard]] OrtCustomOpDomain* domain() const { return domain_.get(); }

private:
  struct kernel {
    rounding_operator& owner;
    std::size_t reading;
  };

  void compute(std::size_t reading, OrtKernelContext* context) {
    const OrtApi& api = ort_.api();
    constexpr std::size_t first = 0;
    const auto* input = ort_.get<const OrtValue*>(api.KernelContext_GetInput, context, first);
    const auto info =
        ort_.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, input);
    integers dims(ort_.get<std::size_t>(api.GetDimensionsCount, info.get()));
    ort_.check(api.GetDimensions(info.get(), dims.data(), dims.size()));
    auto* output =
        ort_.get<OrtValue*>(api.KernelContext_GetOutput, context, first, dims.data(), dims.size());
    const auto floats_of = [&](const OrtValue* value) {
      return static_cast<float*>(
          ort_.get<void*>(api.GetTensorMutableData, const_cast<OrtValue*>(value)));
    };
    pass(reading, floats_of(input), floats_of(output),
         ort_.get<std::size_t>(api.GetTensorShapeElementCount, info.get()));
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
      if (measures[reading])
        losses[reading] += measure_loss(source + at, target + at, size, limit_);
      if (!rounds[reading]) std::copy_n(source + at, size, target + at);
    }
  }

  rounding_operator* self_ = this; // the runtime hands the operator back as const
  const ort_library& ort_;
  dtype to_;
  float limit_;
  ort_owned<OrtCustomOpDomain> domain_;
};

class simulator {
public:
  /// The index is left as it was.
  simulator(graph_index& index, const compute::wiring& wires, dtype to, runtime_options runtime)
      : wires_(wires), rounding_(ort_library::at(runtime.library), to, wires.readings().size()),
        session_(with_rounding(index), on_cpu(std::move(runtime)), false, rounding_.domain()) {}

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
    tensor_list outputs = session_.run(sample);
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
  static runtime_options on_cpu(runtime_options runtime) {
    runtime.provider = "cpu";
    return runtime;
  }

  /// A copy of the model with a MaybeRound on each reading.
  model with_rounding(graph_index& index) {
    const auto connect = [](const compute::reading& read, graph_value& value) {
      read.node != nullptr ? graph_index::set_input(*read.node, read.slot, &value)
                           : compute::set_graph_output(*read.scope, read.slot, value);
    };
    std::vector<std::pair<const compute::reading*, graph_value*>> added;
    for (std::size_t at = 0; at < wires_.readings().size(); ++at) {
      const compute::reading& read = wires_.readings()[at];
      if (!read.value->type.has_tensor_type() ||
          (read.node != nullptr && read.node->has(trait::ignores_values))) {
        continue;
      }
      graph_value* const rounded = builder(index, *read.scope, read.value->name)
                                       .emit("MaybeRound", {read.value},
                                             {attribute("reading", static_cast<std::int64_t>(at))});
      rounded->producer->proto->set_domain(own_domain);
      connect(read, *rounded);
      added.emplace_back(&read, rounded);
      first_reading_.emplace(read.value, at);
      rounding_.is_sum[at] =
          read.value->producer != nullptr && read.value->producer->has(trait::heavy);
      if (read.node == nullptr && read.scope->is_main())
        output_names_[rounded->name] = read.value->name;
    }
    index.commit();
    model copy = index.source();
    set_opset(copy.skeleton, own_domain, 1);
    for (const auto& [read, rounded] : added) {
      connect(*read, *read->value);
      index.remove(*rounded->producer);
      index.remove(*rounded);
    }
    index.commit();
    return copy;
  }

  const compute::wiring& wires_;
  std::map<const graph_value*, std::size_t> first_reading_;
  std::map<std::string, std::string> output_names_; // by the names that they have once rounded
  rounding_operator rounding_;
  ort_session session_;
};

} // namespace fewbits::rewriter::detail::tuning
