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
  detail::graph_index index(subject);
  detail::append(findings, detail::graph_rules(index).all());
  if (target.runtime == runtime::onnxruntime || target.runtime == runtime::onnxruntime_cuda) {
    // Loading only warns of these, but ONNX Runtime refuses them.
    for (finding& found : findings) {
      if (detail::is_listed(found.code, "data-key external-shape")) found.level = severity::error;
    }
    detail::append(findings, detail::onnxruntime_rules(index, target).run());
  }
  if (target.runtime == runtime::tensorrt) {
    detail::append(findings, detail::tensorrt_rules(index, target.version).run());
  }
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
  detail::append(findings, more);
  return detail::in_file(std::move(findings), path);
}

} // namespace fewbits::rewriter
