// Arrays with any strides, and a check of their conversion by the oracle and index arithmetic.
#pragma once

#include "../support/kernels.hpp"

#include <functional>
#include <numeric>

namespace test {

using shape = std::vector<std::size_t>;

/// An array somewhere in a buffer.
struct array_layout {
  std::vector<std::ptrdiff_t> strides;
  std::ptrdiff_t first = 0;
  std::size_t buffer_size = 1;

  /// Where the element lies that comes `number`th in row-major order.
  std::size_t place(const shape& sizes, std::size_t number) const {
    std::ptrdiff_t at = first;
    for (std::size_t i = sizes.size(); i-- != 0; number /= sizes[i]) {
      at += std::ptrdiff_t(number % sizes[i]) * strides[i];
    }
    return std::size_t(at);
  }
};

/// The axes in any order, each most often dense, and else padded, spaced, reversed or repeated.
inline array_layout random_layout(const shape& sizes, std::mt19937& random, bool may_repeat) {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random() % (i + 1)]);

  array_layout result{std::vector<std::ptrdiff_t>(sizes.size())};
  for (const std::size_t i : order) {
    const auto kind = random() % 10;
    if (kind == 0 && may_repeat) continue;
    const std::size_t stride = result.buffer_size * (kind == 1 ? 2 : 1) + (kind == 2 ? 3 : 0);
    result.buffer_size += stride * (sizes[i] - 1);
    result.strides[i] = kind == 3 ? -std::ptrdiff_t(stride) : std::ptrdiff_t(stride);
    if (kind == 3) result.first += std::ptrdiff_t(stride * (sizes[i] - 1));
  }
  return result;
}

template <class To, class From>
bool is_right(To actual, From x, saturation overflow, rounding direction) {
  if constexpr (sizeof(To) <= 2) {
    const oracle& to = oracle::of<To>();
    return to.same(actual.bits(), to.round(exact(x), overflow, direction));
  } else {
    return std::isnan(exact(x)) ? std::isnan(actual) : bits_of(exact(actual)) == bits_of(exact(x));
  }
}

/// Calls run(source, its strides, target, its strides), which must convert each element and leave
/// the gaps between them alone.
template <class From, class To, class Run>
void check_strided(const shape& sizes, const array_layout& from, const array_layout& to,
                   saturation overflow, rounding direction, Run run) {
  const std::vector<From> source = random_codes<From>(from.buffer_size);
  const std::vector<To> filler = random_codes<To>(to.buffer_size, 2);
  std::vector<To> target = filler;
  run(source.data() + from.first, from.strides.data(), target.data() + to.first, to.strides.data());

  const std::size_t count =
      std::accumulate(sizes.begin(), sizes.end(), std::size_t{1}, std::multiplies<>());
  for (std::size_t number = 0; number != count; ++number) {
    const std::size_t at = to.place(sizes, number);
    if (!is_right(target[at], source[from.place(sizes, number)], overflow, direction)) {
      FAIL("element " << number << " of " << count);
    }
    target[at] = filler[at];
  }
  CHECK(difference(target, filler) == "");
}

} // namespace test
