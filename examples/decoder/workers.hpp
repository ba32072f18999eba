// Threads that share out numbered tasks. A token takes hundreds of products, each of them too short
// to sleep between, so idle threads only yield.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

class workers {
public:
  /// The caller is one of them.
  explicit workers(std::size_t count) {
    while (size() < count) threads_.emplace_back([this, number = size()] { serve(number); });
  }

  workers(const workers&) = delete;
  workers& operator=(const workers&) = delete;

  ~workers() {
    is_ending_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] std::size_t size() const { return threads_.size() + 1; }

  /// Calls work(task, worker) for each of `count` tasks, and waits for them all.
  void for_each(std::size_t count, const std::function<void(std::size_t, std::size_t)>& work) {
    work_ = &work;
    count_ = count;
    next_ = 0;
    busy_ = threads_.size();
    ++round_;
    take_tasks(0);
    while (busy_ != 0) std::this_thread::yield();
  }

private:
  void take_tasks(std::size_t worker) {
    for (std::size_t task = next_++; task < count_; task = next_++) (*work_)(task, worker);
  }

  void serve(std::size_t worker) {
    for (std::size_t done = 0; !is_ending_; std::this_thread::yield()) {
      if (round_ == done) continue;
      take_tasks(worker);
      ++done;
      --busy_;
    }
  }

  const std::function<void(std::size_t, std::size_t)>* work_ = nullptr;
  std::size_t count_ = 0;
  std::atomic<std::size_t> next_{0}, busy_{0}, round_{0};
  std::atomic<bool> is_ending_{false};
  std::vector<std::thread> threads_;
};
