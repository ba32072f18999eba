// Reads weights to find their scales and what narrowing would cost.
#pragma once

#include "../support/pieces.hpp"
#include "narrowing.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

using narrowing_list = std::vector<std::shared_ptr<narrowing>>;

inline void find_scales(const narrowing_list& tensors, const work_options& work) {
  std::vector<stream_extent> extents;
  for (const auto& tensor : tensors) {
    extents.push_back(tensor->needs_maxima() ? tensor->extent() : stream_extent{0, 1});
  }
  std::mutex mutex;
  for_each_piece(extents, "scaling", work, [&](const piece& part) {
    const narrowing::window largest = tensors[part.stream]->maxima(part);
    const std::scoped_lock lock(mutex);
    tensors[part.stream]->merge(largest);
  });
  for (const auto& tensor : tensors) tensor->finish_scales();
}

/// Adds up what measure(piece) gives for each stream. Sums are taken in the order of the pieces, so
/// that no decision depends on the threads.
template <class Measure>
std::vector<conversion_loss> sum_losses(const std::vector<stream_extent>& extents,
                                        std::string_view stage, const work_options& work,
                                        const Measure& measure) {
  std::vector<conversion_loss> losses(extents.size());
  std::map<std::uint64_t, std::pair<std::size_t, conversion_loss>> early;
  std::uint64_t next = 0;
  std::mutex mutex;
  for_each_piece(extents, stage, work, [&](const piece& part) {
    const conversion_loss loss = measure(part);
    const std::scoped_lock lock(mutex);
    early.emplace(part.order, std::pair(part.stream, loss));
    for (; !early.empty() && early.begin()->first == next; ++next) {
      const auto& [stream, ready] = early.begin()->second;
      losses[stream] += ready;
      early.erase(early.begin());
    }
  });
  return losses;
}

/// Adds up what `measure` gives for the pieces of each tensor's `extent`.
template <class Tensor>
std::vector<conversion_loss> measure_all(const std::vector<std::shared_ptr<Tensor>>& tensors,
                                         const work_options& work) {
  std::vector<stream_extent> extents;
  extents.reserve(tensors.size());
  for (const auto& tensor : tensors) extents.push_back(tensor->extent());
  return sum_losses(extents, "measuring", work,
                    [&](const piece& part) { return tensors[part.stream]->measure(part); });
}

/// Finds the tensors' scales, and returns what each would lose.
inline std::vector<conversion_loss> scan(const narrowing_list& tensors, const work_options& work) {
  find_scales(tensors, work);
  return measure_all(tensors, work);
}

} // namespace fewbits::rewriter::detail
