// Classification and signs, found by argument-dependent lookup. All of it works on the bits.
#pragma once

#include "basic_float.hpp"

namespace fewbits {
namespace detail {

template <class F>
FEWBITS_ANYWHERE constexpr std::uint32_t magnitude_of(basic_float<F> x) noexcept {
  constexpr layout f = layout_of<basic_float<F>>();
  return x.bits() & std::uint32_t(f.magnitude_mask);
}

} // namespace detail

template <class F>
FEWBITS_ANYWHERE constexpr bool isnan(basic_float<F> x) noexcept {
  constexpr detail::layout f = detail::layout_of<basic_float<F>>();
  return detail::is_nan_code(x.bits(), f);
}

template <class F>
FEWBITS_HOST_DEVICE constexpr bool isinf(basic_float<F> x) noexcept {
  constexpr detail::layout f = detail::layout_of<basic_float<F>>();
  return f.has_infinity && detail::magnitude_of(x) == f.infinity_code;
}

template <class F>
FEWBITS_HOST_DEVICE constexpr bool isfinite(basic_float<F> x) noexcept {
  return !isnan(x) && !isinf(x);
}

/// Whether `x` is finite, and neither zero nor subnormal in its own format.
template <class F>
FEWBITS_HOST_DEVICE constexpr bool isnormal(basic_float<F> x) noexcept {
  constexpr detail::layout f = detail::layout_of<basic_float<F>>();
  return isfinite(x) && (!f.has_zero || detail::magnitude_of(x) >= f.implicit_bit);
}

/// The one NaN of an FNUZ format has no sign.
template <class F>
FEWBITS_HOST_DEVICE constexpr bool signbit(basic_float<F> x) noexcept {
  constexpr detail::layout f = detail::layout_of<basic_float<F>>();
  return (x.bits() & f.sign_bit) != 0 && !(f.kind == encoding::fnuz && isnan(x));
}

template <class F>
FEWBITS_HOST_DEVICE constexpr basic_float<F> abs(basic_float<F> x) noexcept {
  return signbit(x) ? basic_float<F>(-x) : x;
}

template <class F>
FEWBITS_HOST_DEVICE constexpr basic_float<F> fabs(basic_float<F> x) noexcept {
  return abs(x);
}

template <class F>
FEWBITS_HOST_DEVICE constexpr basic_float<F> copysign(basic_float<F> magnitude,
                                                      basic_float<F> sign) noexcept {
  return signbit(magnitude) == signbit(sign) ? magnitude : basic_float<F>(-magnitude);
}

template <class F>
FEWBITS_HOST_DEVICE constexpr bool isunordered(basic_float<F> a, basic_float<F> b) noexcept {
  return isnan(a) || isnan(b);
}

} // namespace fewbits
