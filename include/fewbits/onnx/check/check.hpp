// Says why a model will not load.
#pragma once

#include <fewbits/onnx/check/graph_rules.hpp>
#include <fewbits/onnx/check/onnxruntime.hpp>
#include <fewbits/onnx/check/tensorrt.hpp>
#include <fewbits/onnx/io/load.hpp>

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// Whose rules a model is held to.
enum class runtime {
  onnx,        ///< The standard's alone.
  onnxruntime, ///< Those of ONNX Runtime's CPU build as well.
  tensorrt,    ///< Those in the documentation of TensorRT's parser as well.
};

/// What to check a model against.
struct check_target {
  rewriter::runtime runtime = runtime::onnx;
  std::optional<runtime_version> version{}; ///< Unset for the newest that fewbits knows.
};

/// Everything that is wrong with a model in hand. Throws `error` only if the model is past a limit,
/// or the target's version is too old to be known.
inline std::vector<finding> check(model subject, const check_target& target = {}) {
  std::vector<finding> findings = subject.origin.warnings;
  const auto add = [&findings](const std::vector<finding>& more) {
    findings.insert(findings.end(), more.begin(), more.end());
  };
  detail::graph_index index(subject);
  add(detail::graph_rules(index).all());
  if (target.runtime == runtime::onnxruntime) {
    for (finding& found : findings) {
      if (found.code == "data-key") found.level = severity::error;
    }
    add(detail::onnxruntime_rules(index, target.version).run());
  }
  if (target.runtime == runtime::tensorrt) add(detail::tensorrt_rules(index, target.version).run());
  return findings;
}

/// Everything that is wrong with a model's files and its graph. A file that cannot be read at all
/// gives a finding like any other. Throws `error` only if the target's version is too old.
inline std::vector<finding> check(const std::filesystem::path& path,
                                  const check_target& target = {}) {
  std::vector<finding> findings;
  std::vector<finding> more;
  try {
    more = check(detail::load_tolerantly(path, findings), target);
  } catch (const error& failure) {
    if (failure.findings().front().code == "usage") throw;
    more = failure.findings();
  }
  findings.insert(findings.end(), more.begin(), more.end());
  return detail::in_file(std::move(findings), path);
}

} // namespace fewbits::rewriter
