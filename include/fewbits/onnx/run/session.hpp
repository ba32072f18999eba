// A model that is ready to run.
#pragma once

#include <fewbits/onnx/check/graph_rules.hpp>
#include <fewbits/onnx/run/rounding.hpp>
#include <fewbits/onnx/run/runtime.hpp>

#include <onnx/defs/parser.h>

#include <filesystem>
#include <string>
#include <utility>

namespace fewbits::rewriter {

/// How a model is run.
struct session_options {
  runtime_options runtime{};
  /// On a CPU, round each 16-bit value after the operator that makes it. ONNX Runtime alone would
  /// not, and so would hide the overflow that a GPU meets. This turns the optimiser off.
  bool true_rounding = true;
  bool optimize = true; ///< Whether the runtime may rewrite the graph, as it does by default.
};

namespace detail {

/// Fails if the runtime removes a Cast to 16 bits and back, as some versions do.
inline void require_true_rounding(const runtime_options& options) {
  model probe;
  // The sums are 4096 in either type, and 4097 in float32.
  static_cast<void>(onnx::OnnxParser::Parse(probe.skeleton, R"(
    <ir_version: 7, opset_import: ["": 13]>
    probe () => (float16 half, bfloat16 brain) <float large = {4096}, float one = {1}> {
      a = Cast<to = 10>(large)  b = Cast<to = 10>(one)  c = Add(a, b)  half = Sub(c, a)
      d = Cast<to = 16>(large)  e = Cast<to = 16>(one)  f = Add(d, e)  brain = Sub(f, d)
    })"));
  graph_index index(probe);
  infer_types(index);
  round_truly(index);
  index.commit();
  const ort_session session(probe, options, false);
  for (const onnx::TensorProto& output : session.run({})) {
    if (values_from<float>(output.raw_data()).at(0) == 0) continue;
    fail("runtime",
         text("ONNX Runtime ", session.library().version(),
              " removes Casts to 16 bits and back, so it cannot round as a GPU does"),
         "Name another version with --runtime.");
  }
}

} // namespace detail

/// A model in ONNX Runtime. Errors name the file that the model came from.
class session {
public:
  /// Takes a model of any size. A copy of it is written under TMPDIR, and deleted once it is
  /// loaded. Throws `error` if the model is invalid, or the runtime is missing or refuses it.
  explicit session(model source, const session_options& options = {})
      : path_(source.origin.path), expected_(source.skeleton),
        loaded_(detail::about_file(path_, [&] { return load(std::move(source), options); })) {}

  /// Every output, in the model's order. The inputs are fitted as `read_sample` fits them. Under
  /// true rounding, 16-bit outputs come as float32.
  [[nodiscard]] tensor_list run(tensor_list inputs) const {
    return detail::about_file(path_, [&] {
      inputs = expected_.fit(std::move(inputs));
      for (onnx::TensorProto& tensor : inputs) {
        if (rounds_truly_ && detail::is_16_bit_float(tensor.data_type())) {
          detail::change_type(tensor, onnx::TensorProto::FLOAT);
        }
      }
      return loaded_.run(std::move(inputs));
    });
  }

  /// Whether the model computes in 16 bits and is run under true rounding.
  [[nodiscard]] bool rounds_truly() const { return rounds_truly_; }

  /// The version of ONNX Runtime, such as "1.24.2".
  [[nodiscard]] const std::string& runtime_version() const { return loaded_.library().version(); }

private:
  detail::ort_session load(model source, const session_options& options) {
    using namespace detail;
    graph_index index(source);
    require_valid(index);
    if (options.true_rounding && has_provider(options.runtime, "cpu")) {
      if (!source.skeleton.functions().empty()) inline_and_infer(index);
      rounds_truly_ = computes_in_16_bits(index);
    }
    if (rounds_truly_) {
      require_true_rounding(options.runtime);
      round_truly(index);
    }
    index.commit();
    return {std::move(source), options.runtime, options.optimize && !rounds_truly_};
  }

  std::filesystem::path path_;
  detail::model_interface expected_;
  bool rounds_truly_ = false;
  detail::ort_session loaded_;
};

} // namespace fewbits::rewriter
