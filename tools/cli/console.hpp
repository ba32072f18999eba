// All that the program prints: results to stdout, and progress and findings to stderr.
//
// The Python package runs the program as its *host*. All of that then goes to stdout instead, as
// one JSON object to a line: {"line": ...}, {"progress": ...} or {"result": ...}. A question is
// such a line too, and the host answers it on stdin. None of this is for other programs to rely on.
#pragma once

#include "json.hpp"

#include <fewbits/models/error.hpp>
#include <fewbits/models/wording.hpp>
#include <fewbits/models/work.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace fewbits::cli {

using table = std::vector<std::vector<std::string>>;

constexpr int model_at_fault = 1;
constexpr int wrong_usage = 2;

/// Thrown through long work when a signal asks the program to end.
struct interrupted {};

class console {
public:
  bool as_json = false;
  bool quiet = false;
  std::string subject; ///< The file that findings are about, unless they name another.

  console();

  /// Returns the exit status: `status`, unless some of the result could not be printed.
  int close(int status);

  /// Gives a host the result both as text and as JSON.
  void serve_host() { is_hosted_ = as_json = true; }

  /// Puts a question to the host, and waits for its yes or no.
  [[nodiscard]] bool ask_host(const std::string& question);

  /// Whether results are wanted as text.
  [[nodiscard]] bool as_text() const { return is_hosted_ || (!as_json && !quiet); }

  /// Prints one line of a result. Control characters are shown, not obeyed.
  void line(const std::string& words = {});

  /// Prints rows indented, with their columns lined up. Those past the `most` are only counted.
  void rows(table cells, std::size_t most = SIZE_MAX);

  /// Prints findings to stderr, and ends the result. With --json, `result` is printed with "ok"
  /// and "findings" added.
  void finish(const std::vector<rewriter::finding>& findings, json result);

  /// Prints the findings that stopped the work, and returns the exit status.
  int fail(const std::vector<rewriter::finding>& findings);

  [[nodiscard]] int exit_status() const { return status_; }

  /// Options for long work that show a progress bar, and let signals stop it cleanly.
  rewriter::work_options watch(unsigned threads);

  /// Lets the first signal pass, for work that can end early with a result. A second stops it.
  void spare_first_signal() { spares_signal_ = !is_hosted_; }

  /// Whether that first signal has come.
  [[nodiscard]] bool is_asked_to_finish();

  /// Shows how far some work has come, on a terminal, in place of the bar.
  void status(const std::string& words);

  /// From now on, a crash ends the program as an error in a file does, once `clean_up` has run. It
  /// is for the commands that use ONNX Runtime, which some models crash.
  void expect_crash(void (*clean_up)(), const std::string& file = {}) const;

  /// Ends the program by the signal that interrupted it, as shells expect.
  int end_by_signal();

private:
  using clock = std::chrono::steady_clock;

  void show(const rewriter::progress& now);
  void show_host(const rewriter::progress& now);
  void hide_progress();

  int status_ = 0;
  std::string stage_;
  std::uint64_t done_bytes_ = 0, done_at_start_ = 0; // A stage may go on after another.
  clock::time_point started_ = clock::now(), stage_started_, drawn_;
  bool is_hosted_ = false, is_bar_shown_ = false;
  bool spares_signal_ = false, was_signal_spared_ = false;
};

using namespace rewriter::wording;

/// The first of `count` names, whole and with no quotation marks, as in "a and 2 more".
std::string name_and_more(const std::string& first, std::size_t count);

/// Such as "90.4 MB -> 45.2 MB (50.0%)".
std::string size_change(std::uint64_t before, std::uint64_t after);

} // namespace fewbits::cli
