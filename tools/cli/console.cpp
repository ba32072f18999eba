#include "console.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <iostream>
#include <list>
#include <sstream>
#include <utility>

namespace fewbits::cli {
namespace {

std::atomic<int> pending_signal{0};
std::atomic<int> last_signal{0};

extern "C" void die_of_last_signal(int) {
  static_cast<void>(std::signal(last_signal, SIG_DFL));
  static_cast<void>(std::raise(last_signal));
}

/// Leaves the signal for the work to notice. Some work never looks, such as ONNX Runtime's loading,
/// so a repeated signal also sets an alarm that ends the program one second later.
extern "C" void note_signal(int number) {
  pending_signal = number;
  if (last_signal.exchange(number) == 0) return;
  const bool is_alarm_set = std::signal(SIGALRM, die_of_last_signal) == die_of_last_signal;
  if (!is_alarm_set) ::alarm(1);
}

/// What to do after a crash. Nothing can be worked out by then, so it is all ready beforehand.
struct last_words {
  std::string output, errors;
  void (*clean_up)() = nullptr;
};

std::atomic<const last_words*> after_crash{nullptr};

extern "C" void end_after_crash(int) {
  const last_words* const words = after_crash.exchange(nullptr);
  while (words == nullptr) ::pause(); // Another thread has crashed too, and is ending the program.
  words->clean_up();
  // Nothing could be done about a failure.
  [[maybe_unused]] const auto written =
      ::write(STDERR_FILENO, words->errors.data(), words->errors.size()) +
      ::write(STDOUT_FILENO, words->output.data(), words->output.size());
  ::_exit(model_at_fault);
}

/// Takes SIG_BLOCK or SIG_UNBLOCK. While SIGPIPE is blocked, a reader of stdout that goes away does
/// not keep a file from being written.
void mask_broken_pipe(int how) {
  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  ::pthread_sigmask(how, &pipe, nullptr);
}

/// Pure ASCII, with U+FFFD for bytes that are not UTF-8.
std::string dump(const json& value, int indent) {
  return value.dump(indent, ' ', true, json::error_handler_t::replace);
}

/// Valid UTF-8 with no control characters, so that a name from a model cannot drive the terminal.
std::string printable(const std::string& raw) {
  const auto valid = json::parse(dump(raw, -1)).get<std::string>();
  const auto byte = [&valid](std::size_t at) { return static_cast<unsigned char>(valid[at]); };
  std::string shown;
  for (std::size_t at = 0; at < valid.size(); ++at) {
    const bool is_c1_control = byte(at) == 0xc2 && byte(at + 1) < 0xa0;
    if (is_c1_control) ++at;
    if (is_c1_control || byte(at) < ' ' || byte(at) == 0x7f) {
      shown += "\\x";
      append_hex(shown, byte(at));
    } else {
      shown += valid[at];
    }
  }
  return shown;
}

void tell_host(const std::string& kind, const json& content) {
  std::cout << dump({{kind, content}}, -1) << '\n' << std::flush;
}

/// The number of characters in valid UTF-8.
std::size_t width_of(const std::string& words) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xc0U) != 0x80U; };
  return static_cast<std::size_t>(std::count_if(words.begin(), words.end(), starts_character));
}

} // namespace

std::string name_and_more(const std::string& first, std::size_t count) {
  return count > 1 ? text(first, " and ", count - 1, " more") : first;
}

std::string size_change(std::uint64_t before, std::uint64_t after) {
  const double percent = 100 * static_cast<double>(after) / static_cast<double>(before);
  return text(size_text(before), " -> ", size_text(after), formatted(" (%.1f%%)", percent));
}

console::console() { mask_broken_pipe(SIG_BLOCK); }

int console::close(int status) {
  std::cout.flush();
  mask_broken_pipe(SIG_UNBLOCK);
  if (std::cout) return status;
  as_json = false;
  return fail({{rewriter::severity::error, "io", "the result could not be written",
                "Make room, or send it elsewhere. Any model or page was written.", "stdout"}});
}

bool console::ask_host(const std::string& question) {
  tell_host("question", question);
  std::string answer;
  if (!std::getline(std::cin, answer)) throw interrupted{};
  return answer == "yes";
}

void console::line(const std::string& words) {
  if (is_hosted_) return tell_host("line", printable(words));
  hide_progress();
  std::cout << printable(words) << '\n';
}

void console::rows(table cells, std::size_t most) {
  // The line that counts the rest could as well show one.
  const std::size_t rest = cells.size() > most && cells.size() - most > 1 ? cells.size() - most : 0;
  cells.resize(cells.size() - rest);
  constexpr std::size_t widest = 60; // one long name should not push every row aside
  std::vector<std::size_t> widths;
  for (const auto& row : cells) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(width_of(printable(row[column])), widest));
    }
  }
  for (const auto& row : cells) {
    std::string joined;
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string cell = printable(row[column]);
      joined +=
          "  " + cell + std::string(widths[column] - std::min(widths[column], width_of(cell)), ' ');
    }
    line(joined.erase(joined.find_last_not_of(' ') + 1));
  }
  if (rest != 0) line(text("  and ", rest, " more; --json lists all"));
}

void console::finish(const std::vector<rewriter::finding>& findings, json result) {
  hide_progress();
  std::cout.flush();
  json listed = json::array();
  for (rewriter::finding found : findings) {
    const bool is_error = found.level == rewriter::severity::error;
    const bool is_usage = found.code == "usage";
    if (found.file.empty() && !is_usage) found.file = subject;
    if (is_error) status_ = is_usage ? wrong_usage : model_at_fault;
    if (!is_hosted_ && (is_error || !quiet)) {
      std::cerr << text(rewriter::severity_name(found.level), ": ",
                        printable(found.file.empty() ? "" : found.file + ": "),
                        printable(found.message), "\n  ", printable(found.advice), "\n");
    }
    listed.push_back(json_of(found));
  }
  if (!as_json) return;
  result["ok"] = status_ == 0;
  result["findings"] = std::move(listed);
  if (is_hosted_) return tell_host("result", result);
  std::cout << dump(result, 2) << '\n';
}

int console::fail(const std::vector<rewriter::finding>& findings) {
  finish(findings, json::object());
  return status_;
}

rewriter::work_options console::watch(unsigned threads) {
  rewriter::work_options work;
  work.threads = threads;
  work.on_progress = [this, is_terminal = ::isatty(STDERR_FILENO) != 0](const auto& now) {
    const bool may_spare = spares_signal_ && !is_asked_to_finish();
    if (!may_spare && pending_signal != 0) throw interrupted{};
    if (is_hosted_) return show_host(now);
    if (is_terminal && !quiet) show(now);
  };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that the parent has us ignore, as nohup does, stays ignored.
    if (std::signal(number, note_signal) == SIG_IGN) {
      static_cast<void>(std::signal(number, SIG_IGN));
    }
  }
  // A file that outgrows its limit is then an error like a full disk.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  return work;
}

bool console::is_asked_to_finish() {
  if (spares_signal_ && !was_signal_spared_ && pending_signal.exchange(0) != 0) {
    was_signal_spared_ = true;
    status("finishing with the best so far; interrupt again to give up");
  }
  return was_signal_spared_;
}

void console::status(const std::string& words) {
  if (is_hosted_) return tell_host("progress", {{"stage", words}});
  if (quiet || ::isatty(STDERR_FILENO) == 0) return;
  std::cerr << "\r" + words + "\x1b[K";
  is_bar_shown_ = true;
}

void console::expect_crash(void (*clean_up)(), const std::string& file) const {
  const std::ostringstream output, errors;
  std::cout.flush();
  std::streambuf* const real_output = std::cout.rdbuf(output.rdbuf());
  std::streambuf* const real_errors = std::cerr.rdbuf(errors.rdbuf());
  console(*this).fail(
      {{rewriter::severity::error, "crash", "ONNX Runtime crashed while it loaded or ran the model",
        "`fewbits check --target onnxruntime` may say why. Or name another release "
        "with --runtime.",
        file}});
  std::cout.rdbuf(real_output);
  std::cerr.rdbuf(real_errors);
  static std::list<last_words> all;
  after_crash = &all.emplace_back(last_words{output.str(), errors.str(), clean_up});
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP}) {
    static_cast<void>(std::signal(number, end_after_crash));
  }
}

int console::end_by_signal() {
  hide_progress();
  std::cerr << "interrupted; nothing was written\n";
  die_of_last_signal(0);
  return model_at_fault;
}

void console::show(const rewriter::progress& now) {
  using namespace std::chrono_literals;
  const auto time = clock::now();
  if (now.stage != stage_ || now.done_bytes < done_bytes_) {
    stage_ = now.stage;
    stage_started_ = time;
    done_at_start_ = now.done_bytes;
  }
  done_bytes_ = now.done_bytes;
  // Short work shows no bar at all.
  if (time - started_ < 200ms || time - drawn_ < 100ms || time - stage_started_ < 10ms) return;
  if (now.done_bytes == done_at_start_) return;
  drawn_ = time;

  constexpr std::size_t cells = 24;
  const auto done = static_cast<double>(now.done_bytes);
  const double share = done / static_cast<double>(now.total_bytes);
  const double seconds = std::chrono::duration<double>(time - stage_started_).count();
  std::string bar(static_cast<std::size_t>(share * cells), '#');
  bar.resize(cells, '-');
  const double pace = static_cast<double>(now.done_bytes - done_at_start_) / seconds;
  const std::string rate = size_text(static_cast<std::uint64_t>(pace)) + "/s  ";
  std::cerr << "\r" + stage_ + " [" + bar + "] " + formatted("%3.0f%%", 100 * share) + "  " +
                   (now.counts_bytes ? rate : "") +
                   formatted("%.1f", (static_cast<double>(now.total_bytes) - done) / pace) +
                   " s left\x1b[K";
  is_bar_shown_ = true;
}

void console::show_host(const rewriter::progress& now) {
  using namespace std::chrono_literals;
  if (!std::cout) throw interrupted{}; // The host has gone.
  const auto time = clock::now();
  if (now.total_bytes == 0) return;
  if (now.stage == stage_ && now.done_bytes != now.total_bytes && time - drawn_ < 100ms) return;
  stage_ = now.stage;
  drawn_ = time;
  tell_host("progress",
            {{"stage", stage_}, {"done_bytes", now.done_bytes}, {"total_bytes", now.total_bytes}});
}

void console::hide_progress() {
  if (std::exchange(is_bar_shown_, false)) std::cerr << "\r\x1b[K";
}

} // namespace fewbits::cli
