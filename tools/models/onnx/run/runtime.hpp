// A model that is loaded in ONNX Runtime just as it is.
#pragma once

#include "own_operator.hpp"
#include "values.hpp"

#include <fewbits/onnx/files.hpp>

#include <strings.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <future>
#include <initializer_list>
#include <map>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

inline bool has_provider(const runtime_options& options, const std::string& name) {
  const char* const chosen = options.provider.c_str();
  return ::strcasecmp(chosen, name.c_str()) == 0 ||
         ::strcasecmp(chosen, (name + "ExecutionProvider").c_str()) == 0;
}

inline void add_provider(const ort_library& ort, OrtSessionOptions* settings,
                         const runtime_options& options) {
  if (has_provider(options, "cpu")) return;
  const OrtApi& api = ort.api();
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options.provider_options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  const auto check = [&](OrtStatus* status) {
    ort.check(status, "use the provider " + quote(options.provider),
              text("Name a build that has it with ", control::runtime_library, "."));
  };
  // CUDA and TensorRT have calls of their own, which are older than the one that takes a name.
  const auto add = [&](auto* own, auto create, auto update, auto append, auto release) {
    check(create(&own));
    const ort_owned<std::remove_pointer_t<decltype(own)>> owned(own, release);
    check(update(own, keys.data(), values.data(), keys.size()));
    check(append(settings, own));
  };
  if (has_provider(options, "cuda")) {
    add(static_cast<OrtCUDAProviderOptionsV2*>(nullptr), api.CreateCUDAProviderOptions,
        api.UpdateCUDAProviderOptions, api.SessionOptionsAppendExecutionProvider_CUDA_V2,
        api.ReleaseCUDAProviderOptions);
  } else if (has_provider(options, "tensorrt") || has_provider(options, "trt")) {
    add(static_cast<OrtTensorRTProviderOptionsV2*>(nullptr), api.CreateTensorRTProviderOptions,
        api.UpdateTensorRTProviderOptions, api.SessionOptionsAppendExecutionProvider_TensorRT_V2,
        api.ReleaseTensorRTProviderOptions);
  } else {
    check(api.SessionOptionsAppendExecutionProvider(settings, options.provider.c_str(), keys.data(),
                                                    values.data(), keys.size()));
  }
}

/// Whether the runtime may rewrite the graph.
enum class optimizer { off, on };

inline ort_owned<OrtSessionOptions>
settings_for(const ort_library& ort, const runtime_options& options, optimizer rewrites) {
  const OrtApi& api = ort.api();
  auto settings = ort.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  ort.check(api.SetIntraOpNumThreads(settings.get(), static_cast<int>(options.work.threads)));
  // Threads that spin would take the cores from the next session, and from the caller.
  ort.check(api.AddSessionConfigEntry(settings.get(), "session.force_spinning_stop", "1"));
  if (rewrites == optimizer::off) {
    ort.check(api.SetSessionGraphOptimizationLevel(settings.get(), ORT_DISABLE_ALL));
  }
  add_provider(ort, settings.get(), options);
  return settings;
}

/// Makes a long call of the runtime, and polls the caller meanwhile. If the caller throws,
/// `give_up` comes first, and then the wait for the call to end.
template <class Call, class GiveUp>
auto while_polling(const work_options& work, const Call& call, const GiveUp& give_up) {
  if (!work.on_progress) return call();
  auto running = std::async(std::launch::async, call);
  try {
    do {
      work.on_progress({"running"});
    } while (running.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready);
  } catch (...) {
    give_up();
    throw;
  }
  return running.get();
}

inline ort_owned<OrtSession> load_file(const ort_library& ort, const fs::path& path,
                                       const OrtSessionOptions& settings) {
  OrtSession* made = nullptr;
  ort.check(ort.api().CreateSession(ort.environment(), path.c_str(), &settings, &made),
            "load the model", text(control::check_for_onnxruntime, " may say more."));
  return {made, ort.api().ReleaseSession};
}

/// Names the copy of a model that the runtime is loading, for a handler of fatal signals.
class copy_being_loaded {
public:
  explicit copy_being_loaded(const fs::path& path)
      : paths_{path.string(), path.string() + ".data", path.parent_path().string()} {
    latest_ = this;
  }
  copy_being_loaded(const copy_being_loaded&) = delete;
  copy_being_loaded& operator=(const copy_being_loaded&) = delete;
  copy_being_loaded(copy_being_loaded&&) = delete;
  copy_being_loaded& operator=(copy_being_loaded&&) = delete;
  ~copy_being_loaded() { latest_ = nullptr; }

  static void remove() noexcept {
    const copy_being_loaded* const copy = latest_;
    if (copy == nullptr) return;
    ::unlink(copy->paths_[0].c_str());
    ::unlink(copy->paths_[1].c_str());
    ::rmdir(copy->paths_[2].c_str());
  }

private:
  static inline std::atomic<const copy_being_loaded*> latest_{nullptr};
  std::array<std::string, 3> paths_;
};

class ort_session {
public:
  /// The model goes by way of a temporary file, the one form that the runtime takes at any size.
  ort_session(model source, const runtime_options& options, optimizer rewrites,
              std::initializer_list<const own_operator*> own_operators = {})
      : ort_(&ort_library::at(options.library)), work_(options.work),
        session_(nullptr, ort_->api().ReleaseSession) {
    const OrtApi& api = ort_->api();
    const auto settings = settings_for(*ort_, options, rewrites);
    for (const own_operator* next : own_operators) {
      if (next != nullptr) ort_->check(api.AddCustomOpDomain(settings.get(), next->domain()));
    }

    for (const auto& input : source.skeleton.graph().input()) {
      if (is_sequence(input.type())) sequences_.push_back(input.name());
    }
    for (const auto& output : source.skeleton.graph().output()) outputs_.push_back(output.name());
    const owned_path folder = temporary_folder();
    const fs::path path = folder.path() / "model.onnx";
    source.origin->locations.clear(); // one file while it fits
    save_options how;
    how.work = work_;
    save(std::move(source), path, how);
    // Loading cannot be stopped, and the program may be ended while it waits. So a caller who gives
    // up has the folder removed at once.
    std::error_code ignored;
    const copy_being_loaded named(path);
    session_ = while_polling(
        work_, [&] { return load_file(*ort_, path, *settings); },
        [&] { fs::remove_all(folder.path(), ignored); });
  }

  [[nodiscard]] const ort_library& library() const { return *ort_; }

  /// Takes inputs that already fit the model.
  [[nodiscard]] tensor_list run(tensor_list inputs) const {
    const ort_values carrier(*ort_);
    std::vector<ort_owned<OrtValue>> owned;
    std::map<std::string, std::vector<const OrtValue*>> by_name;
    for (onnx::TensorProto& tensor : inputs) {
      by_name[tensor.name()].push_back(owned.emplace_back(carrier.lend(tensor)).get());
    }
    for (const std::string& name : sequences_) {
      const auto given = by_name.find(name);
      if (given == by_name.end()) continue;
      given->second = {owned.emplace_back(carrier.sequence_of(given->second)).get()};
    }
    std::vector<const char*> names;
    std::vector<const OrtValue*> feeds;
    for (const auto& [name, values] : by_name) {
      names.push_back(name.c_str());
      feeds.push_back(values.front());
    }
    std::vector<ort_owned<OrtValue>> results = run_while_polling(names, feeds);
    tensor_list outputs;
    for (std::size_t at = 0; at < results.size(); ++at) {
      carrier.collect(results[at].get(), outputs_[at], outputs);
      results[at].reset();
    }
    return outputs;
  }

private:
  [[nodiscard]] std::vector<ort_owned<OrtValue>>
  run_while_polling(const std::vector<const char*>& names,
                    const std::vector<const OrtValue*>& feeds) const {
    const OrtApi& api = ort_->api();
    const auto this_run = ort_->make(api.ReleaseRunOptions, api.CreateRunOptions);
    const auto run_now = [&] {
      std::vector<const char*> wanted;
      wanted.reserve(outputs_.size());
      for (const std::string& name : outputs_) wanted.push_back(name.c_str());
      std::vector<OrtValue*> results(wanted.size());
      ort_->check(api.Run(session_.get(), this_run.get(), names.data(), feeds.data(), feeds.size(),
                          wanted.data(), wanted.size(), results.data()),
                  "run the model",
                  text("Check the inputs, or give others with ", control::real_inputs, " or ",
                       control::input_shapes, "."));
      std::vector<ort_owned<OrtValue>> owned;
      owned.reserve(results.size());
      for (OrtValue* result : results) owned.emplace_back(result, api.ReleaseValue);
      return owned;
    };
    return while_polling(work_, run_now,
                         [&] { ort_->check(api.RunOptionsSetTerminate(this_run.get())); });
  }

  const ort_library* ort_;
  work_options work_;
  ort_owned<OrtSession> session_;
  std::vector<std::string> sequences_, outputs_;
};

} // namespace fewbits::rewriter::detail
