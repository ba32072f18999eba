// One session that can stand for any plan.
//
// The graph stays in float32, and each reading of a value goes through a tap: an operator of our
// own that copies the value or rounds it to 16 bits, as a switch says. So an attempt costs one run,
// where converting the model and loading it again would cost many times that.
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

constexpr const char* tap_domain = "fewbits";

/// The taps of one session, as a custom operator of ONNX Runtime.
class taps : OrtCustomOp {
public:
  std::vector<bool> rounds;            // by reading
  std::vector<bool> is_sum;            // by reading: whether a heavy operator made the value
  float nudge = 1;                     // what such values are multiplied by before they are rounded
  std::vector<bool> measures;          // by reading
  std::vector<conversion_loss> losses; // by reading: what rounding would have cost

  taps(const ort_library& ort, dtype to, std::size_t count)
      : OrtCustomOp{}, rounds(count), is_sum(count), measures(count), losses(count), ort_(ort),
        to_(to), limit_(overflow_limit(to)),
        domain_(
            ort.make(ort.api().ReleaseCustomOpDomain, ort.api().CreateCustomOpDomain, tap_domain)) {
    version = ort_library::api_version;
    GetName = [](const OrtCustomOp*) { return "Tap"; };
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
      taps& owner = *static_cast<const taps*>(self)->self_;
      const auto number =
          owner.ort_.get<std::int64_t>(api->KernelInfoGetAttribute_int64, info, "reading");
      return new kernel{owner, static_cast<std::size_t>(number)};
    };
    KernelCompute = [](void* made, OrtKernelContext* context) {
      const kernel& tap = *static_cast<kernel*>(made);
      tap.owner.compute(tap.reading, context);
    };
    KernelDestroy = [](void* made) { delete static_cast<kernel*>(made); };
    ort.check(ort.api().CustomOpDomain_Add(domain_.get(), this));
  }
  taps(const taps&) = delete;
  taps& operator=(const taps&) = delete;
  taps(taps&&) = delete;
  taps& operator=(taps&&) = delete;
  ~taps() = default;

  [[nodiscard]] OrtCustomOpDomain* domain() const { return domain_.get(); }

private:
  struct kernel {
    taps& owner;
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
      if (rounds[reading] && is_sum[reading] && nudge != 1) {
        std::transform(exact, exact + size, target + at, [by = nudge](float x) { return x * by; });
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

  taps* self_ = this; // the runtime hands the operator back as const
  const ort_library& ort_;
  dtype to_;
  float limit_;
  ort_owned<OrtCustomOpDomain> domain_;
};

class switchboard {
public:
  /// The index is left as it was.
  switchboard(graph_index& index, const compute::wiring& wires, dtype to, runtime_options runtime)
      : wires_(wires), taps_(ort_library::at(runtime.library), to, wires.readings().size()),
        session_(tapped(index), on_cpu(std::move(runtime)), false, taps_.domain()) {}

  /// Runs the model in float32. What rounding would cost each value is added to `loss_of`.
  [[nodiscard]] tensor_list measure(const tensor_list& sample) {
    for (const auto& [value, reading] : first_tap_) taps_.measures[reading] = true;
    tensor_list outputs = run(sample, std::vector<bool>(taps_.rounds.size()));
    taps_.measures.assign(taps_.measures.size(), false);
    return outputs;
  }

  /// Runs the model with some of the readings rounded. Each `draw` but 0 moves the result of every
  /// heavy operator by a few float32 steps, as summing in another order would. A few values then
  /// round the other way, and from there on the errors are as good as new.
  [[nodiscard]] tensor_list run(const tensor_list& sample, const std::vector<bool>& rounds,
                                int draw = 0) {
    taps_.nudge = 1 + static_cast<float>(draw % 2 == 0 ? draw : -draw) * 0x1p-22F;
    taps_.rounds = rounds;
    tensor_list outputs = session_.run(sample);
    for (onnx::TensorProto& output : outputs) {
      const auto found = output_names_.find(output.name());
      if (found != output_names_.end()) output.set_name(found->second);
    }
    return outputs;
  }

  /// It has a count of 0 for a value that no sample has reached.
  [[nodiscard]] conversion_loss loss_of(const graph_value& value) const {
    const auto found = first_tap_.find(&value);
    return found != first_tap_.end() ? taps_.losses[found->second] : conversion_loss{};
  }

private:
  static runtime_options on_cpu(runtime_options runtime) {
    runtime.provider = "cpu";
    return runtime;
  }

  /// A copy of the model with its taps.
  model tapped(graph_index& index) {
    const auto connect = [](const compute::reading& read, graph_value& value) {
      read.node != nullptr ? graph_index::set_input(*read.node, read.slot, &value)
                           : compute::set_graph_output(*read.scope, read.slot, value);
    };
    std::vector<std::pair<const compute::reading*, graph_value*>> added;
    for (std::size_t at = 0; at < wires_.readings().size(); ++at) {
      const compute::reading& read = wires_.readings()[at];
      if (!read.value->type.has_tensor_type() ||
          (read.node != nullptr && compute::ignores_values({read.node, read.slot}))) {
        continue;
      }
      graph_value* const tap =
          builder(index, *read.scope, read.value->name)
              .emit("Tap", {read.value}, {attribute("reading", static_cast<std::int64_t>(at))});
      tap->producer->proto->set_domain(tap_domain);
      connect(read, *tap);
      added.emplace_back(&read, tap);
      first_tap_.emplace(read.value, at);
      taps_.is_sum[at] = read.value->producer != nullptr && is_heavy(*read.value->producer);
      if (read.node == nullptr && read.scope->is_main())
        output_names_[tap->name] = read.value->name;
    }
    index.commit();
    model copy = index.source();
    set_opset(copy.skeleton, tap_domain, 1);
    for (const auto& [read, tap] : added) {
      connect(*read, *read->value);
      index.remove(*tap->producer);
      index.remove(*tap);
    }
    index.commit();
    return copy;
  }

  const compute::wiring& wires_;
  std::map<const graph_value*, std::size_t> first_tap_;
  std::map<std::string, std::string> output_names_; // by the names of their taps
  taps taps_;
  ort_session session_;
};

} // namespace fewbits::rewriter::detail::tuning
