// What is done to a model before it is run.
#pragma once

#include "../check/graph_rules.hpp"
#include "noise.hpp"
#include "rounding.hpp"
#include "runtime.hpp"

#include <onnx/defs/parser.h>

#include <memory>

namespace fewbits::rewriter::detail {

/// Fails if the runtime removes a Cast to 16 bits and back, as some versions do.
inline void require_true_rounding(const runtime_options& options) {
  model probe;
  // (4096 + 1) - 4096 is 0 in float16 (type 10) and in bfloat16 (type 16), but 1 in float32.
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
  const ort_session session(probe, options, optimizer::off);
  for (const onnx::TensorProto& output : session.run({})) {
    if (values_from<float>(output.raw_data()).at(0) == 0) continue;
    fail("runtime",
         text("ONNX Runtime ", session.library().version(),
              " removes Casts to 16 bits and back, so it cannot round as a GPU does"),
         text("Name another version with ", control::runtime_library, "."));
  }
}

/// What was done to a model before it was loaded.
struct preparation {
  bool rounds_truly = false;
  std::unique_ptr<noise_operator> noise;
};

/// Checks a model, and makes it repeat its noise and round truly, if the options ask for that and
/// it needs it.
inline preparation prepare_to_run(model& source, const session_options& options) {
  graph_index index(source);
  require_valid(index);
  const bool may_round = options.true_rounding && has_provider(options.runtime, "cpu");
  const bool fixes_noise = options.noise_seed && !random_nodes(index).empty();
  if ((may_round || fixes_noise) && !source.skeleton.functions().empty()) inline_and_infer(index);
  preparation done;
  done.rounds_truly = may_round && computes_in_16_bits(index);
  if (options.noise_seed) {
    done.noise = noise_operator::for_model(index, options.runtime, *options.noise_seed);
  }
  if (done.noise) done.noise->install(index);
  if (done.rounds_truly) {
    require_true_rounding(options.runtime);
    round_truly(index);
  }
  index.commit();
  return done;
}

} // namespace fewbits::rewriter::detail
