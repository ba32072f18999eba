// What becomes of each tensor.
#pragma once

#include "target.hpp"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

namespace fewbits::safetensors::detail {

struct step {
  const tensor* source;
  const choice* to;
  std::optional<reason> left{};         ///< Why it does not get that.
  bool is_converted = false;            ///< It gets that.
  std::optional<dtype> widened{};       ///< It is left, but cannot stay as narrow as it is.
  std::vector<std::uint64_t> offsets{}; ///< Of its parts, once the files are laid out.
  std::uint64_t bytes_after = 0;
  conversion_loss loss{};

  [[nodiscard]] const scheme& held() const { return to->held; }
  [[nodiscard]] bool gets_scales() const { return is_converted && held().has_scales(); }
};

/// It may be moved but not copied, since the steps point to its choices.
struct plan {
  std::deque<choice> choices; ///< The target's, and then those that were made for some weights.
  std::vector<step> steps{};
};

/// The first step that passes a test, or null.
template <class Test>
const step* find_step(const std::vector<step>& steps, const Test& test) {
  const auto found = std::find_if(steps.begin(), steps.end(), test);
  return found != steps.end() ? &*found : nullptr;
}

inline bool is_joined_wide(const step& next, const target& to) {
  return !next.gets_scales() && is_rearranged(*next.source, to.loader);
}

} // namespace fewbits::safetensors::detail
