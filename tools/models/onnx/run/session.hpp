// A model that is ready to run.
#pragma once

#include "../check/graph_rules.hpp"
#include "noise.hpp"
#include "rounding.hpp"
#include "runtime.hpp"

#include <onnx/defs/parser.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace fewbits::rewriter {

namespace detail {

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

} // namespace detail

void clean_up_after_crash() noexcept { detail::copy_being_loaded::remove(); }

std::optional<finding> trouble_loading(const std::filesystem::path& path,
                                       const runtime_options& options) {
  using namespace detail;
  const ort_library& ort = ort_library::at(options.library);
  const auto settings = settings_for(ort, options, optimizer::on);
  try {
    while_polling(options.work, [&] { return load_file(ort, path, *settings); }, [] {});
    return std::nullopt;
  } catch (const error& failure) {
    return finding{severity::warning, "does-not-load",
                   "as it is, with default optimisation, " + failure.findings().front().message,
                   text("Arithmetic in bfloat16 needs a GPU. For any other cause, ",
                        control::check_for_onnxruntime, " may say more."),
                   path.string()};
  }
}

struct session::state {
  std::filesystem::path path;
  detail::model_interface expected;
  detail::preparation prepared;
  detail::ort_session loaded;
  std::mutex drawing{}; // runs that draw noise take turns
};

session::session(model source, const session_options& options) {
  using namespace detail;
  const std::filesystem::path path = source.origin->path;
  about_file(path, [&] {
    model_interface expected(source.skeleton); // before true rounding changes the inputs' types
    preparation prepared = prepare_to_run(source, options);
    const bool optimizes = options.optimize && !prepared.rounds_truly;
    ort_session loaded(std::move(source), options.runtime,
                       optimizes ? optimizer::on : optimizer::off, {prepared.noise.get()});
    state_.reset(new state{path, std::move(expected), std::move(prepared), std::move(loaded)});
  });
}

session::session(session&&) noexcept = default;
session& session::operator=(session&&) noexcept = default;
session::~session() = default;

tensor_list session::run(tensor_list inputs) const {
  return detail::about_file(state_->path, [&] {
    inputs = state_->expected.fit(std::move(inputs));
    for (onnx::TensorProto& tensor : inputs) {
      if (rounds_truly() && detail::is_16_bit_float(tensor.data_type())) {
        detail::change_type(tensor, onnx::TensorProto::FLOAT);
      }
    }
    std::unique_lock turn(state_->drawing, std::defer_lock);
    if (repeats_noise()) {
      turn.lock();
      state_->prepared.noise->restart();
    }
    return state_->loaded.run(std::move(inputs));
  });
}

bool session::rounds_truly() const { return state_->prepared.rounds_truly; }

bool session::repeats_noise() const { return state_->prepared.noise != nullptr; }

const std::string& session::runtime_version() const { return state_->loaded.library().version(); }

} // namespace fewbits::rewriter
