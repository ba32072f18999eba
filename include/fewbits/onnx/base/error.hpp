// How the rewriter says that something is wrong.
#pragma once

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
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

namespace detail {

/// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined](const auto& part) {
    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(part)>>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

/// A name from a model in quotation marks, cut short if it would swamp the message.
inline std::string quote(std::string_view name) {
  constexpr std::size_t longest = 200;
  return text("'", name.substr(0, longest), name.size() > longest ? "...'" : "'");
}

[[noreturn]] inline void fail(std::string code, std::string message, std::string advice,
                              std::string file = {}) {
  throw error(finding{severity::error, std::move(code), std::move(message), std::move(advice),
                      std::move(file)});
}

/// Throws the errors among `findings`, if there are any.
inline void throw_errors(const std::vector<finding>& findings) {
  std::vector<finding> errors;
  for (const finding& found : findings) {
    if (found.level == severity::error) errors.push_back(found);
  }
  if (!errors.empty()) throw error(std::move(errors));
}

/// Whether `name` is among the words of `list`, which are separated by single spaces.
constexpr bool is_listed(std::string_view name, std::string_view list) {
  if (name.empty() || name.find(' ') != std::string_view::npos) return false;
  for (auto at = list.find(name); at != std::string_view::npos; at = list.find(name, at + 1)) {
    const auto end = at + name.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

} // namespace detail
} // namespace fewbits::rewriter
