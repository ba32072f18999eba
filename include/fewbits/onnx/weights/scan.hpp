// Reads weights to find their scales and what narrowing would cost, and judges the result.
#pragma once

#include <fewbits/onnx/base/work.hpp>
#include <fewbits/onnx/weights/narrowing.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// The root-mean-square error of a conversion, as a share of the root-mean-square value.
inline double relative_error(const conversion_loss& loss) {
  return loss.squared_magnitude > 0 ? std::sqrt(loss.squared_error / loss.squared_magnitude) : 0;
}

/// Why something was left as it is.
struct reason {
  std::string code; ///< For programs: "small", "overflow" and so on.
  std::string text; ///< For people.
};

namespace detail {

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

/// Finds the tensors' scales, and returns what each would lose.
inline std::vector<conversion_loss> scan(const narrowing_list& tensors, const work_options& work) {
  find_scales(tensors, work);
  std::vector<stream_extent> extents;
  for (const auto& tensor : tensors) extents.push_back(tensor->extent());

  // Sums are taken in the order of the pieces, so that no decision depends on the threads.
  std::vector<conversion_loss> losses(tensors.size());
  std::map<std::uint64_t, std::pair<std::size_t, conversion_loss>> early;
  std::uint64_t next = 0;
  std::mutex mutex;
  for_each_piece(extents, "measuring", work, [&](const piece& part) {
    const conversion_loss loss = tensors[part.stream]->measure(part);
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

/// The harm, beyond rounding, that a loss amounts to.
inline std::optional<reason> damage_in(const conversion_loss& loss, dtype to) {
  const auto of_all = [&loss](std::size_t some) {
    return text(some, " of ", loss.count, " values");
  };
  if (loss.overflow != 0) return reason{"overflow", of_all(loss.overflow) + " overflow"};
  if (loss.infinite != 0 && !has_infinity(to)) {
    return reason{"infinity", text(of_all(loss.infinite), " are infinite, and ", name_of(to),
                                   " has no infinity")};
  }
  if (2 * loss.underflow > loss.count - loss.zero - loss.nan - loss.infinite) {
    return reason{"underflow", of_all(loss.underflow) + " underflow to zero"};
  }
  // Twice the worst that rounding does to a normal value, in the coarsest of the types.
  constexpr double most_from_rounding = 0.25;
  if (relative_error(loss) > most_from_rounding) {
    return reason{"underflow", "its values underflow to the last few steps above zero"};
  }
  return std::nullopt;
}

} // namespace detail
} // namespace fewbits::rewriter
