// Runs encoders on several threads, a wave of tensors at a time.
//
// A wave is small beside memory. So where a scale needs the largest magnitude first, the second
// read comes from the system's cache, and the disk is read once however large the model is.
#pragma once

#include "../support/pieces.hpp"
#include "encoder.hpp"
#include "scan.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

class encoding_queue {
public:
  /// Progress is counted in the `bytes` that `add` is given, which come to `total_bytes`.
  encoding_queue(std::string_view stage, std::uint64_t total_bytes, const work_options& work)
      : work_(work), progress_{stage, 0, total_bytes} {}

  /// Adds a family: jobs that have one tensor scale between them, if their scheme has such a thing.
  void add(std::vector<encoding_job> family, std::uint64_t bytes) {
    constexpr std::uint64_t most_bytes = 64U << 20;
    constexpr std::size_t most_jobs = 1024;
    for (encoding_job& job : family) wave_.emplace_back(std::move(job));
    family_ends_.push_back(wave_.size());
    wave_bytes_ += bytes;
    if (wave_bytes_ >= most_bytes || wave_.size() >= most_jobs) finish();
  }

  /// Does the jobs that are waiting. Call it after the last `add`.
  void finish() {
    fix_scales();
    encode();
    progress_.done_bytes += std::exchange(wave_bytes_, 0);
    wave_.clear();
    family_ends_.clear();
  }

private:
  /// Options under which a pass over the wave counts for `bytes` of the progress.
  [[nodiscard]] work_options counting_for(std::uint64_t bytes) const {
    if (!work_.on_progress) return work_;
    return {work_.threads, [this, bytes](const progress& pass) {
              const double share =
                  static_cast<double>(pass.done_bytes) /
                  static_cast<double>(std::max<std::uint64_t>(pass.total_bytes, 1));
              progress whole = progress_;
              whole.done_bytes += static_cast<std::uint64_t>(share * static_cast<double>(bytes));
              work_.on_progress(whole);
            }};
  }

  void fix_scales() {
    std::vector<stream_extent> extents;
    extents.reserve(wave_.size());
    for (const encoder& next : wave_) {
      extents.push_back(next.needs_maxima() ? next.extent() : stream_extent{0, 1});
    }
    std::mutex mutex;
    for_each_piece(extents, progress_.stage, counting_for(0), [&](const piece& part) {
      const std::vector<float> largest = wave_[part.stream].maxima(part);
      const std::scoped_lock lock(mutex);
      wave_[part.stream].merge(largest);
    });
    std::size_t first = 0;
    for (const std::size_t end : family_ends_) {
      float largest = 0;
      for (std::size_t at = first; at < end; ++at) {
        largest = std::max(largest, wave_[at].tensor_maximum());
      }
      for (; first < end; ++first) wave_[first].fix_scales(largest);
    }
  }

  void encode() const {
    std::vector<stream_extent> extents;
    extents.reserve(wave_.size());
    for (const encoder& next : wave_) extents.push_back(next.extent());
    const std::vector<conversion_loss> losses =
        sum_losses(extents, progress_.stage, counting_for(wave_bytes_),
                   [this](const piece& part) { return wave_[part.stream].encode(part); });
    for (std::size_t job = 0; job < wave_.size(); ++job) wave_[job].finish(losses[job]);
  }

  const work_options& work_;
  progress progress_;
  std::vector<encoder> wave_;
  std::vector<std::size_t> family_ends_;
  std::uint64_t wave_bytes_ = 0;
};

} // namespace fewbits::rewriter::detail
