// Encodes in two reads, for a container that must judge every weight before it writes one.
//
// The first read chooses the scales and measures the loss. That search is most of the work, so its
// results are kept, and the second read, when the file is written, only divides by them.
// Calibrated elements are kept too, since no division would give them.
#pragma once

#include "../files/spill.hpp"
#include "driver.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

struct staged_matrix {
  conversion_loss loss;
  payload elements, scales, zero_points;
  matrix_stack layout{{scheme::plain(dtype::float32), 0, 0, nullptr}};
  std::shared_ptr<const encoding_job> job{}; ///< That made it, unless it is calibrated.
};

struct staging_job : encoding_job {
  /// The same groups in another order, if the first read is to take them so.
  std::optional<encoding_job> search{};
  bool is_turned = false; ///< For a job with `inputs`: it has a column for each output.
};

/// The jobs have no sinks, and their scales and zero points lie as `stack_of` has them.
inline std::vector<staged_matrix> stage(std::vector<staging_job> jobs, const work_options& work) {
  std::uint64_t kept_bytes = 0, source_bytes = 0;
  for (const staging_job& job : jobs) {
    const writable_matrix_view& view = job.target.view;
    if (!job.inputs.empty())
      kept_bytes += (job.is_turned ? view.transposed() : view).element_bytes();
    kept_bytes += job.target.count * (view.scale_bytes() + view.zero_point_bytes());
    source_bytes += job.source.stored.bytes.size;
  }
  const auto kept = std::make_shared<spill>(kept_bytes);
  std::uint64_t used = 0;
  const auto keep = [&](std::uint64_t size, sink& into) -> payload {
    const std::uint64_t first = std::exchange(used, used + size);
    into = [kept, first](std::uint64_t offset, std::string_view bytes) {
      kept->write(first + offset, bytes);
    };
    return {size, [kept, first](std::uint64_t offset, std::size_t count, char* target) {
              kept->read(first + offset, count, target);
            }};
  };

  std::vector<staged_matrix> staged(jobs.size());
  driver encoders("measuring", source_bytes, work);
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    staging_job& job = jobs[at];
    staged_matrix& made = staged[at];
    if (job.inputs.empty()) made.job = std::make_shared<const encoding_job>(job);
    made.scales = keep(job.target.count * job.target.view.scale_bytes(), job.scales);
    made.zero_points = keep(job.target.count * job.target.view.zero_point_bytes(), job.zero_points);
    made.layout = job.target;
    matrix_values values = job.source;
    if (!job.inputs.empty()) {
      if (job.is_turned) job.source = job.source.transposed(), job.target = job.target.transposed();
      writable_matrix_view& view = job.target.view;
      view.elements = stack_of(view.held, view.rows(), view.columns()).view.elements;
      const stored_matrices rounded{job.target, keep(view.element_bytes(), job.elements),
                                    made.scales, made.zero_points};
      values = {{decoded_payload(std::make_shared<const stored_matrices>(rounded), dtype::float32),
                 dtype::float32},
                view.rows(),
                view.columns()};
      if (job.is_turned) values = values.transposed();
    }
    made.elements =
        encoded_payload(values, {made.layout, {}, made.scales, made.zero_points}, job.how);
    if (job.search) {
      job.source = job.search->source;
      job.target = job.search->target;
    }
    job.on_done = [&made](const conversion_loss& loss, float) { made.loss = loss; };
    const std::uint64_t bytes = job.source.stored.bytes.size;
    encoders.add({std::move(job)}, bytes);
  }
  encoders.finish();
  return staged;
}

} // namespace fewbits::rewriter::detail
