// Findings and errors: how the code for models says that something is wrong. It needs no onnx.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// An error stops a model from loading. A warning is something that runtimes put up with.
enum class severity { warning, error };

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

namespace detail {

[[noreturn]] inline void fail(std::string code, std::string message, std::string advice,
                              std::string file = {}) {
  throw error(finding{severity::error, std::move(code), std::move(message), std::move(advice),
                      std::move(file)});
}

} // namespace detail
} // namespace fewbits::rewriter
