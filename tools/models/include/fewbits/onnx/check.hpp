// Saying why a model will not load.
#pragma once

#include <fewbits/onnx/model.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace fewbits::rewriter {

/// The first two numbers of a runtime's version.
struct runtime_version {
  int major_number = 0;
  int minor_number = 0;

  friend constexpr bool operator<(runtime_version a, runtime_version b) {
    return std::tie(a.major_number, a.minor_number) < std::tie(b.major_number, b.minor_number);
  }
};

/// Whose rules a model is held to.
enum class runtime {
  onnx,             ///< The standard's alone.
  onnxruntime,      ///< Those of ONNX Runtime's CPU build as well.
  tensorrt,         ///< Those in the documentation of TensorRT's parser as well.
  onnxruntime_cuda, ///< Those of ONNX Runtime with its CUDA provider as well.
};

/// What to check a model against.
struct check_target {
  rewriter::runtime runtime = runtime::onnx;
  std::optional<runtime_version> version{}; ///< Unset for the newest that fewbits knows.
};

/// Everything that is wrong with a model in hand. Throws `error` only if the model is past a limit,
/// or the target's version is too old to be known.
std::vector<finding> check(model subject, const check_target& target = {});

/// Everything that is wrong with a model's files and its graph. A file that cannot be read at all
/// gives a finding like any other. Throws `error` only if the target's version is too old.
std::vector<finding> check(const std::filesystem::path& path, const check_target& target = {});

/// What the rules for a runtime rest on.
std::string basis_of(runtime which);

} // namespace fewbits::rewriter
