// Keeps what a job makes, for a caller that goes on to multiply by it.
#pragma once

#include "driver.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail {

struct captured_matrix {
  matrix_view view;
  std::string elements{}, scales{}, zero_points{};
};

/// The job has one matrix, and its sinks get their bytes as before. The result is ready when the
/// job is done.
inline std::shared_ptr<const captured_matrix> capture(encoding_job& job) {
  const auto made = std::make_shared<captured_matrix>();
  const writable_matrix_view& layout = job.target.view;
  const scheme& held = layout.held;
  const auto keep = [&made](std::string& bytes, std::size_t size, sink& place) {
    bytes.resize(size);
    place = [made, &bytes, next = std::move(place)](std::uint64_t offset, std::string_view some) {
      std::copy(some.begin(), some.end(), bytes.data() + offset);
      if (next) next(offset, some);
    };
  };
  keep(made->elements, layout.element_bytes(), job.elements);
  keep(made->scales, layout.scale_bytes(), job.scales);
  if (held.has_zero_points()) {
    const rectangle all = groups_in(held, {0, layout.rows(), 0, layout.columns()});
    constexpr std::size_t word = 4; // They may lie in words.
    keep(made->zero_points,
         plane_range(layout.zero_points, std::size_t(held.bits), all).size + word, job.zero_points);
  }
  made->view =
      layout.over<const void>(made->elements.data(), made->scales.data(), made->zero_points.data());
  job.on_done = [made, next = std::move(job.on_done)](const conversion_loss& loss, float scale) {
    made->view.tensor_scale = scale;
    if (next) next(loss, scale);
  };
  return made;
}

} // namespace fewbits::rewriter::detail
