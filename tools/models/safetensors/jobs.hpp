// Hands a container's jobs to the driver or, for calibration, all at once to a runner.
#pragma once

#include "tensor.hpp"

#include <fewbits/safetensors.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

struct planned_job : encoding_job {
  const tensor* of = nullptr;
  std::string_view name{}; ///< Of that tensor in the output, and in the report.
  bool is_kept = false;    ///< The user has asked that it stay as it is.
  std::size_t family = 0;  ///< Jobs that share a tensor scale have one number.

  /// Whether it rounds values to a scheme with groups, and so can be calibrated.
  [[nodiscard]] bool quantises() const { return is_grouped(target.held()) && !codes; }
};

/// Does every job, in any order. It may change their values, and never their formats.
using job_runner = std::function<void(std::vector<planned_job>&)>;

/// The loss of each tensor that was calibrated, by its name in the report.
using calibrated_tensors = std::map<std::string, conversion_loss, std::less<>>;

inline void note_loss(planned_job& job, calibrated_tensors& all) {
  job.on_done = [&sum = all[std::string(job.name)],
                 next = std::move(job.on_done)](const conversion_loss& loss, float scale) {
    sum += loss;
    if (next) next(loss, scale);
  };
}

/// Copies a tensor's bytes. Unless they are plain floats, any type of one byte will do for that.
inline encoding_job copy_job(const tensor& from) {
  const tensor_source& source = *from.source;
  const bool is_plain = !source.scaled && source.type->bits > 8 && source.type->number;
  const dtype type = is_plain ? values_of(from).type : dtype::float8_e4m3fn;
  return plain_job({stored_bytes(from), type}, type);
}

class job_queue {
public:
  /// With an empty runner, each job is done soon after it is added.
  job_queue(std::string_view stage, std::uint64_t total_bytes, const work_options& work,
            const job_runner& runner)
      : driver_(stage, total_bytes, work), runner_(runner) {}

  void add(std::vector<planned_job> family, std::uint64_t bytes) {
    if (!runner_) return driver_.add({family.begin(), family.end()}, bytes);
    const std::size_t number = held_.size();
    for (planned_job& job : family) held_.emplace_back(std::move(job)).family = number;
  }

  void finish() { runner_ ? runner_(held_) : driver_.finish(); }

private:
  driver driver_;
  const job_runner& runner_;
  std::vector<planned_job> held_;
};

/// Adds some jobs, in their order, to a driver. They are whole families.
inline void add_jobs(const std::vector<planned_job>& jobs, driver& queue, bool counts_bytes) {
  for (auto first = jobs.begin(), end = first; first != jobs.end(); first = end) {
    std::uint64_t bytes = 0;
    for (; end != jobs.end() && end->family == first->family; ++end)
      bytes += end->source.stored.bytes.size;
    queue.add({first, end}, counts_bytes ? bytes : 0);
  }
  queue.finish();
}

/// `convert` with no regard to calibration. A runner gets the jobs once a trial with none has
/// settled each tensor's format.
convert_report convert_with(const checkpoint& source, const fs::path& output,
                            const convert_options& options, const job_runner& runner = {});

} // namespace fewbits::safetensors::detail
