// Overloads for std::span, from C++20.
#pragma once

#include "convert.hpp"

#if __STDC_HOSTED__ && (__cplusplus >= 202002L || (defined(_MSVC_LANG) && _MSVC_LANG >= 202002L))
#include <span>

namespace fewbits {

/// Converts `source` into the front of `target` and returns that part. If `target` is too short,
/// nothing is written and the result is empty.
template <saturation S = saturation::none, rounding R = rounding::nearest_even, class From,
          std::size_t SourceExtent, class To, std::size_t TargetExtent>
static std::span<To> convert(std::span<From, SourceExtent> source,
                             std::span<To, TargetExtent> target) noexcept {
  static_assert(SourceExtent == std::dynamic_extent || SourceExtent <= TargetExtent,
                "fewbits: the target is shorter than the source; give it as many elements");
  if (target.size() < source.size()) return {};
  fewbits::convert<S, R>(source.data(), target.data(), source.size());
  return target.first(source.size());
}

template <class To, saturation S = saturation::none, rounding R = rounding::nearest_even,
          class From, std::size_t Extent>
[[nodiscard]] static std::span<To, Extent> convert_in_place(std::span<From, Extent> data) noexcept {
  return std::span<To, Extent>(fewbits::convert_in_place<To, S, R>(data.data(), data.size()),
                               data.size());
}

} // namespace fewbits
#endif
