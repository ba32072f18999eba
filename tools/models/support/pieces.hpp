// Shares streams of bytes out among threads.
#pragma once

#include "extent.hpp"

#include <fewbits/models/work.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

namespace fewbits::rewriter::detail {

/// A piece of one stream. `order` numbers the pieces of all the streams, the same on every run.
struct piece {
  std::size_t stream = 0;
  std::uint64_t offset = 0;
  std::size_t size = 0;
  std::uint64_t order = 0;
};

/// Hands out the pieces of several streams in order, and keeps the first failure.
class piece_queue {
public:
  piece_queue(const std::vector<stream_extent>& streams, std::string_view stage,
              const work_options& options)
      : streams_(streams), options_(options), progress_{stage} {
    for (const stream_extent& stream : streams) progress_.total_bytes += stream.size;
  }

  [[nodiscard]] std::uint64_t total_bytes() const { return progress_.total_bytes; }

  /// Works on pieces until none is left, or until any thread has failed.
  void drain(const std::function<void(const piece&)>& work) noexcept {
    try {
      for (piece current; take(current);) work(current);
    } catch (...) {
      abandon(std::current_exception());
    }
  }

  void abandon(const std::exception_ptr& failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = failure;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

private:
  /// Counts `current` as done, and replaces it with the next piece.
  bool take(piece& current) {
    const std::scoped_lock lock(mutex_);
    if (failure_) return false;
    progress_.done_bytes += current.size;
    if (options_.on_progress) options_.on_progress(progress_);
    while (next_.stream < streams_.size() && next_.offset == streams_[next_.stream].size) {
      ++next_.stream;
      next_.offset = 0;
    }
    if (next_.stream == streams_.size()) return false;
    const stream_extent& stream = streams_[next_.stream];
    next_.size = static_cast<std::size_t>(std::min(stream.grain, stream.size - next_.offset));
    current = next_;
    next_.offset += next_.size;
    ++next_.order;
    return true;
  }

  const std::vector<stream_extent>& streams_;
  const work_options& options_;
  progress progress_;
  piece next_;
  std::exception_ptr failure_;
  std::mutex mutex_;
};

/// Runs `work` on every piece of the streams. Each thread reads, converts and writes a piece of
/// its own, so the three overlap while each piece stays in one core's cache.
inline void for_each_piece(const std::vector<stream_extent>& streams, std::string_view stage,
                           const work_options& options,
                           const std::function<void(const piece&)>& work) {
  constexpr unsigned most_by_default = 8; // storage is the limit well before this
  constexpr std::uint64_t bytes_worth_a_thread = 1U << 20;
  piece_queue queue(streams, stage, options);
  const unsigned wanted = options.threads != 0
                              ? options.threads
                              : std::min(std::thread::hardware_concurrency(), most_by_default);
  const auto count = std::min<std::uint64_t>(wanted, queue.total_bytes() / bytes_worth_a_thread);

  std::vector<std::thread> others;
  try {
    while (others.size() + 1 < count) others.emplace_back([&] { queue.drain(work); });
  } catch (...) {
    queue.abandon(std::current_exception());
  }
  queue.drain(work);
  for (std::thread& thread : others) thread.join();
  queue.rethrow();
}

} // namespace fewbits::rewriter::detail
