// Findings and errors: how the library says that something is wrong.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// An error stops a model from loading. A warning is something that runtimes put up with.
enum class severity { warning, error };

constexpr const char* severity_name(severity level) {
  return level == severity::error ? "error" : "warning";
}

/// One thing that is wrong with a model or a file.
///
/// The texts hold names exactly as the model spells them, which may be any bytes at all. Escape
/// them for the place where they are shown.
struct finding {
  severity level = severity::error;
  std::string code;    ///< The kind of fault, for programs: "truncated", "cycle" and so on.
  std::string message; ///< Where it is, and the cause.
  std::string advice;  ///< What to do about it.
  std::string file{};  ///< The file concerned, or empty for the model in hand.
};

/// Whether any of the findings is an error.
inline bool has_errors(const std::vector<finding>& findings) {
  return std::any_of(findings.begin(), findings.end(),
                     [](const finding& found) { return found.level == severity::error; });
}

/// What the rewriter throws when a model, a file or a request is at fault.
class error : public std::runtime_error {
public:
  /// An error with one cause.
  explicit error(finding cause) : error(std::vector<finding>{std::move(cause)}) {}

  /// An error with several causes. `what()` describes the first.
  explicit error(std::vector<finding> causes)
      : std::runtime_error(describe(causes.at(0))), findings_(std::move(causes)) {}

  /// Every cause that was found; at least one.
  [[nodiscard]] const std::vector<finding>& findings() const noexcept { return findings_; }

private:
  static std::string describe(const finding& cause) {
    return (cause.file.empty() ? "" : cause.file + ": ") + cause.message + ". " + cause.advice;
  }

  std::vector<finding> findings_;
};

} // namespace fewbits::rewriter
