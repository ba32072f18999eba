// Threads that stay between tasks, for work that is arithmetic and not reading or writing.
#pragma once

#include <fewbits/models/work.hpp>

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// One thread gives the orders, and works too. Work is cut into tasks by its size alone, so no sum
/// depends on the number of threads.
class crew {
public:
  /// With 0 threads it takes every core.
  crew(std::string_view stage, work_options work)
      : work_(std::move(work)), progress_{stage, 0, 0, /*counts_bytes=*/false} {
    if (work_.threads == 0) work_.threads = std::max(std::thread::hardware_concurrency(), 1U);
  }

  crew(const crew&) = delete;
  crew& operator=(const crew&) = delete;

  ~crew() {
    {
      const std::scoped_lock lock(mutex_);
      is_ending_ = true;
    }
    has_tasks_.notify_all();
    for (std::thread& thread : others_) thread.join();
  }

  /// Calls task(number) for each, and throws the first failure.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& task) {
    while (others_.size() + 1 < std::min<std::size_t>(work_.threads, count)) {
      others_.emplace_back([this] { serve(); });
    }
    std::unique_lock lock(mutex_);
    task_ = &task;
    next_ = 0;
    count_ = count;
    has_tasks_.notify_all();
    take_tasks(lock);
    is_idle_.wait(lock, [this] { return running_ == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  /// Covers `count` things with calls of task(first, how many), `step` at a time.
  void for_each_range(std::size_t count, std::size_t step,
                      const std::function<void(std::size_t, std::size_t)>& task) {
    for_each((count + step - 1) / step, [&](std::size_t number) {
      task(number * step, std::min(step, count - number * step));
    });
  }

  /// Progress is counted in any unit of cost.
  void expect(std::uint64_t cost) { progress_.total_bytes += cost; }
  void advance(std::uint64_t cost) {
    progress_.done_bytes = std::min(progress_.done_bytes + cost, progress_.total_bytes);
  }

  /// For a step that has threads of its own, and is part of this work.
  [[nodiscard]] work_options options() const {
    return {work_.threads, [this](const progress&) { report(); }};
  }

private:
  void report() const {
    if (work_.on_progress) work_.on_progress(progress_);
  }

  void take_tasks(std::unique_lock<std::mutex>& lock) {
    while (next_ != count_) {
      const std::size_t number = next_++;
      ++running_;
      try {
        report();
        lock.unlock();
        (*task_)(number);
        lock.lock();
      } catch (...) {
        if (!lock) lock.lock();
        if (!failure_) failure_ = std::current_exception();
        next_ = count_;
      }
      --running_;
    }
  }

  void serve() {
    for (std::unique_lock lock(mutex_); !is_ending_;) {
      take_tasks(lock);
      if (running_ == 0) is_idle_.notify_one();
      has_tasks_.wait(lock, [this] { return is_ending_ || next_ != count_; });
    }
  }

  work_options work_;
  progress progress_;
  std::mutex mutex_;
  std::condition_variable has_tasks_, is_idle_;
  const std::function<void(std::size_t)>* task_ = nullptr;
  std::size_t next_ = 0, count_ = 0, running_ = 0;
  std::exception_ptr failure_;
  bool is_ending_ = false;
  std::vector<std::thread> others_;
};

} // namespace fewbits::rewriter::detail
