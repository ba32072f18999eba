// The <cmath> functions for every `basic_float`, found by argument-dependent lookup:
//
//     using std::exp;
//     fewbits::float16 y = exp(x);
//
// A result has the type that `x * x` has: that of `x` at 16 bits, and float below. Only `fmin`,
// `fmax`, `nextafter` and `nexttoward`, which pick a value of the format, always keep its type.
//
// `sqrt` and `fma` are correctly rounded. The others compute in double and round that, so they are
// correctly rounded unless the C library's own error carries a result across a tie. Overflow
// follows `saturation::none`.
#pragma once

#include "types.hpp"

#include <cmath>
#include <limits>

namespace fewbits {
namespace detail {

template <class F>
FEWBITS_ANYWHERE promoted<basic_float<F>> result(double x) noexcept {
  return cast<promoted<basic_float<F>>>(x);
}

} // namespace detail

// A double has more than twice the digits of a float, so rounding its square root again gives
// what one rounding would.
#define FEWBITS_DEFINE(name)                                                                       \
  template <class F>                                                                               \
  FEWBITS_HOST_DEVICE auto name(basic_float<F> x) noexcept {                                       \
    return detail::result<F>(std::name(cast<double>(x)));                                          \
  }
FEWBITS_UNARY_MATH(FEWBITS_DEFINE)
#undef FEWBITS_DEFINE

#define FEWBITS_DEFINE(name)                                                                       \
  template <class F>                                                                               \
  FEWBITS_HOST_DEVICE auto name(basic_float<F> a, basic_float<F> b) noexcept {                     \
    return detail::result<F>(std::name(cast<double>(a), cast<double>(b)));                         \
  }
FEWBITS_BINARY_MATH(FEWBITS_DEFINE)
#undef FEWBITS_DEFINE

template <class F>
FEWBITS_HOST_DEVICE auto fmin(basic_float<F> a, basic_float<F> b) noexcept {
  return basic_float<F>(std::fmin(cast<double>(a), cast<double>(b)));
}

template <class F>
FEWBITS_HOST_DEVICE auto fmax(basic_float<F> a, basic_float<F> b) noexcept {
  return basic_float<F>(std::fmax(cast<double>(a), cast<double>(b)));
}

namespace detail {

/// The neighbour of `x`, which is not NaN, in a direction in which it has one or overflows.
template <class F>
FEWBITS_HOST_DEVICE constexpr basic_float<F> neighbour(basic_float<F> x, bool up) noexcept {
  using T = basic_float<F>;
  constexpr layout f = layout_of<T>();
  const std::uint32_t magnitude = magnitude_of(x);
  const bool at_zero = f.has_zero && magnitude == 0;
  const bool negative = at_zero ? !up : signbit(x);
  const std::uint32_t next =
      up != negative ? smaller(magnitude + 1, std::uint32_t(f.infinity_code)) : magnitude - 1;
  return negative ? T(-from_code<T>(next)) : from_code<T>(next);
}

} // namespace detail

/// The next value after `from` toward `to`; `to` if they are equal.
template <class F>
FEWBITS_HOST_DEVICE constexpr auto nextafter(basic_float<F> from, basic_float<F> to) noexcept {
  if (isnan(from)) return from;
  if (isnan(to) || from == to) return to;
  return detail::neighbour(from, from < to);
}

/// The same toward any number. A step out of the type's range gives what overflow does.
template <class F>
constexpr auto nexttoward(basic_float<F> from, long double to) noexcept {
  const long double exact = cast<double>(from);
  if (isnan(from)) return from;
  if (exact < to || exact > to) return detail::neighbour(from, exact < to);
  return basic_float<F>(static_cast<double>(to));
}

/// Classifies `x` in its own format, where it may be subnormal though it is a normal float.
template <class F>
FEWBITS_HOST_DEVICE constexpr auto fpclassify(basic_float<F> x) noexcept {
  if (isnan(x)) return int{FP_NAN};
  if (isinf(x)) return int{FP_INFINITE};
  if (isnormal(x)) return int{FP_NORMAL};
  return detail::magnitude_of(x) == 0 ? int{FP_ZERO} : int{FP_SUBNORMAL};
}

/// a * b + c, rounded once.
template <class F>
FEWBITS_HOST_DEVICE auto fma(basic_float<F> a, basic_float<F> b, basic_float<F> c) noexcept {
  // The product is exact in a double. The sum may not be, and Knuth's two-sum finds what it lost.
  const double product = cast<double>(a) * cast<double>(b);
  const auto addend = cast<double>(c);
  const double sum = product + addend;
  const double from_addend = sum - product;
  const double lost = (product - (sum - from_addend)) + (addend - from_addend);
  return detail::result<F>(detail::round_to_odd(sum, lost > 0, lost < 0));
}

template <class F>
FEWBITS_HOST_DEVICE auto ldexp(basic_float<F> x, int exponent) noexcept {
  return detail::result<F>(std::ldexp(cast<double>(x), exponent));
}

template <class F>
FEWBITS_HOST_DEVICE auto scalbn(basic_float<F> x, int exponent) noexcept {
  return ldexp(x, exponent);
}

/// The fraction is rounded in a 16-bit format whose values between 0.5 and 1 are subnormal.
template <class F>
FEWBITS_HOST_DEVICE auto frexp(basic_float<F> x, int* exponent) noexcept {
  return detail::result<F>(std::frexp(cast<double>(x), exponent));
}

template <class F>
FEWBITS_HOST_DEVICE auto modf(basic_float<F> x, basic_float<F>* whole) noexcept {
  double integer = 0;
  const double fraction = std::modf(cast<double>(x), &integer);
  *whole = basic_float<F>(integer);
  return detail::result<F>(fraction);
}

template <class F>
FEWBITS_HOST_DEVICE auto remquo(basic_float<F> a, basic_float<F> b, int* quotient) noexcept {
  return detail::result<F>(std::remquo(cast<double>(a), cast<double>(b), quotient));
}

} // namespace fewbits
