// Holds a model to the standard's rules, and then to those of a runtime.
#pragma once

#include <fewbits/onnx/check/graph_rules.hpp>
#include <fewbits/onnx/check/onnxruntime.hpp>
#include <fewbits/onnx/check/tensorrt.hpp>
#include <fewbits/onnx/io/load.hpp>
#include <fewbits/support/linkage.hpp>

#include <filesystem>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

FEWBITS_API std::vector<finding> check(model subject, const check_target& target) {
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

FEWBITS_API std::vector<finding> check(const std::filesystem::path& path,
                                       const check_target& target) {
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
