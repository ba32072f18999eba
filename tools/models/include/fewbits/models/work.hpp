// Long work: threads, progress and stopping early.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace fewbits::rewriter {

/// How far one stage of long work has come.
struct progress {
  std::string_view stage; ///< "comparing", "scaling", "calibrating", "writing" and so on.
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;
  bool counts_bytes = true; ///< If not, only the ratio of those two means anything.
};

/// How to run long work. Nothing here changes a result.
struct work_options {
  /// The number of threads; 0 for one per core, up to 8 unless a language model is run or a
  /// matrix calibrated.
  unsigned threads = 0;
  /// Called often, on any of the threads but never on two at once. It may throw to stop the work,
  /// which then leaves every file as it was.
  std::function<void(const progress&)> on_progress{};
};

} // namespace fewbits::rewriter
