// ONNX Runtime's C API, from a library that is loaded on first use.
#pragma once

#include "../../support/error.hpp"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace fewbits::rewriter::detail {

template <class Object>
using ort_owned = std::unique_ptr<Object, void (*)(Object*)>;

/// One ONNX Runtime. It is never unloaded, since its threads may outlive any owner.
class ort_library {
public:
  /// The oldest version that has every call we make, so that older builds serve too.
  static constexpr std::uint32_t api_version = 14;

  /// With an empty path, the loader looks along the program's run path and then the system's.
  static const ort_library& at(const std::filesystem::path& path) {
#ifdef __APPLE__
    constexpr const char* soname = "libonnxruntime.dylib";
#else
    constexpr const char* soname = "libonnxruntime.so.1";
#endif
    static std::mutex mutex;
    static std::map<std::string, ort_library> loaded;
    const std::string name = path.empty() ? soname : path.string();
    const std::scoped_lock lock(mutex);
    return loaded.try_emplace(name, name).first->second;
  }

  explicit ort_library(const std::string& name) {
    const auto refuse = [&name](const std::string& cause) {
      fail("no-runtime", "cannot load ONNX Runtime: " + cause,
           text("Install ONNX Runtime 1.14 or later, and name its shared library with ",
                control::runtime_library, "."),
           name);
    };
    void* const handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = handle != nullptr ? ::dlsym(handle, "OrtGetApiBase") : nullptr;
    if (entry == nullptr) refuse(::dlerror());
    const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
    version_ = base.GetVersionString();
    api_ = base.GetApi(api_version);
    if (api_ == nullptr) refuse(text("version ", version_, " is too old"));
    check(api_->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "fewbits", &environment_));
    check(api_->DisableTelemetryEvents(environment_));
  }

  [[nodiscard]] const OrtApi& api() const { return *api_; }
  [[nodiscard]] const OrtEnv* environment() const { return environment_; }
  [[nodiscard]] const std::string& version() const { return version_; }

  /// Throws if a call failed, saying that the runtime could not do `action`.
  void check(OrtStatus* status, const std::string& action, const std::string& advice) const {
    if (status == nullptr) return;
    const ort_owned<OrtStatus> owned(status, api_->ReleaseStatus);
    std::string cause = api_->GetErrorMessage(status);
    cause.erase(cause.find_last_not_of(". \n") + 1);
    fail("runtime", text("ONNX Runtime ", version_, " cannot ", action, ": ", cause), advice);
  }

  /// The same, for a call that no working runtime fails.
  void check(OrtStatus* status) const {
    if (status == nullptr) return;
    check(status, "go on", text("Try another build of it with ", control::runtime_library, "."));
  }

  /// Calls a function of the API whose last parameter receives its result.
  template <class Result, class Function, class... Arguments>
  Result get(Function function, Arguments... arguments) const {
    Result result{};
    check(function(arguments..., &result));
    return result;
  }

  /// The same, for a result that must be released.
  template <class Object, class Function, class... Arguments>
  ort_owned<Object> make(void (*release)(Object*), Function function,
                         Arguments... arguments) const {
    return {get<Object*>(function, arguments...), release};
  }

private:
  const OrtApi* api_ = nullptr;
  OrtEnv* environment_ = nullptr;
  std::string version_;
};

} // namespace fewbits::rewriter::detail
