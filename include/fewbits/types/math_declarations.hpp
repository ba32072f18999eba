// Declares the functions that <fewbits/math.hpp> defines.
//
// Without these, a call such as nextafter(x, y) would quietly pick float's function wherever that
// header is missing. Their return types are deduced, so that such a call fails to compile.
#pragma once

#include "basic_float.hpp"

// clang-format off
#define FEWBITS_UNARY_MATH(X)                                                                      \
  X(sqrt) X(cbrt) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(logb)                 \
  X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh)  \
  X(erf) X(erfc) X(tgamma) X(lgamma) X(ceil) X(floor) X(trunc) X(round) X(rint) X(nearbyint)
#define FEWBITS_BINARY_MATH(X) X(pow) X(atan2) X(hypot) X(fmod) X(remainder) X(fdim)

namespace fewbits {

#define FEWBITS_DECLARE(name)                                                                      \
  template <class F> FEWBITS_HOST_DEVICE auto name(basic_float<F>) noexcept; /* in fewbits/math.hpp */
FEWBITS_UNARY_MATH(FEWBITS_DECLARE)
#undef FEWBITS_DECLARE

#define FEWBITS_DECLARE(name)                                                                      \
  template <class F> FEWBITS_HOST_DEVICE auto name(basic_float<F>, basic_float<F>) noexcept; /* in fewbits/math.hpp */
FEWBITS_BINARY_MATH(FEWBITS_DECLARE)
FEWBITS_DECLARE(fmin)
FEWBITS_DECLARE(fmax)
#undef FEWBITS_DECLARE

// Compilers quote these lines in their errors, hence the comment on each.
template <class F> FEWBITS_HOST_DEVICE constexpr auto nextafter(basic_float<F>, basic_float<F>) noexcept; // in fewbits/math.hpp
template <class F> constexpr auto nexttoward(basic_float<F>, long double) noexcept;                       // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE constexpr auto fpclassify(basic_float<F>) noexcept;                // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE auto fma(basic_float<F>, basic_float<F>, basic_float<F>) noexcept; // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE auto ldexp(basic_float<F>, int) noexcept;                          // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE auto scalbn(basic_float<F>, int) noexcept;                         // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE auto frexp(basic_float<F>, int*) noexcept;                         // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE auto modf(basic_float<F>, basic_float<F>*) noexcept;               // in fewbits/math.hpp
template <class F> FEWBITS_HOST_DEVICE auto remquo(basic_float<F>, basic_float<F>, int*) noexcept;        // in fewbits/math.hpp
// clang-format on

} // namespace fewbits
