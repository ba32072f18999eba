// A model that is ready to run.
#pragma once

#include "preparation.hpp"

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace fewbits::rewriter {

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
