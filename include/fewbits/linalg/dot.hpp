// The dot product of two arrays.
#pragma once

#include "../scaled/runs.hpp"
#include "../types/preconditions.hpp"
#include "decode.hpp"
#include "dispatch.hpp"
#include "scalar.hpp"

#include <cstddef>

namespace fewbits {
namespace detail {

template <class A, class B>
struct dot_product {
  const A* a;
  const B* b;
  float* result;

  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    using V = reals<typename Ops::isa>;
    constexpr std::size_t step = Ops::isa::step;
    V sums[4] = {0, 0, 0, 0};
    for (; end - begin >= 2 * step; begin += 2 * step) {
      add_step<Ops>(begin, sums);
      add_step<Ops>(begin + step, sums + 2);
    }
    if (begin != end) add_step<Ops>(begin, sums);
    float totals[4];
    Ops::totals(sums[0], sums[1], sums[2], sums[3], totals);
    *result =
        ((totals[0] + totals[1]) + (totals[2] + totals[3])) * unit_of<Ops, A> * unit_of<Ops, B>;
  }

private:
  template <class Ops, class V>
  FEWBITS_INLINE void add_step(std::size_t index, V* sums) const noexcept {
    const auto x = decode<Ops>(a + index), y = decode<Ops>(b + index);
    sums[0] = Ops::multiply_add(x.first, y.first, sums[0]);
    sums[1] = Ops::multiply_add(x.second, y.second, sums[1]);
  }
};

} // namespace detail

namespace linalg {

/// The sum of a[i] * b[i], multiplied and added in float. A and B are float or any `basic_float`.
template <class A, class B>
[[nodiscard]] static float dot(const A* a, const B* b, std::size_t count) noexcept {
  using namespace detail;
  static_assert(check_scalable<A, B>());
  FEWBITS_REQUIRE((a && b) || count == 0, "a or b is null");
  float sum = 0;
  std::size_t done = 0;
  with_float_operations([&](auto operations) {
    using Ops = decltype(operations);
    done = count - count % Ops::isa::step;
    Ops::run(dot_product<A, B>{a, b, &sum}, 0, done);
  });
  return sum + scalar_dot(a + done, b + done, count - done);
}

} // namespace linalg
} // namespace fewbits
