// Findings and errors, and what to ask of them.
#pragma once

#include <fewbits/onnx_tensor/error.hpp>

#include <algorithm>
#include <vector>

namespace fewbits::rewriter {

constexpr const char* severity_name(severity level) {
  return level == severity::error ? "error" : "warning";
}

/// Whether any of the findings is an error.
inline bool has_errors(const std::vector<finding>& findings) {
  return std::any_of(findings.begin(), findings.end(),
                     [](const finding& found) { return found.level == severity::error; });
}

inline void append(std::vector<finding>& findings, const std::vector<finding>& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

} // namespace fewbits::rewriter
