// Every `basic_float` as a scalar of Eigen 3.4 or later, and Eigen's own 16-bit types in fewbits.
//
//     using matrix = Eigen::MatrixX<fewbits::float8_e4m3fn>;
//     const matrix w = matrix::Random(64, 64);
//     const Eigen::VectorXf y = w.cast<float>() * x;
//
// Eigen sums in the scalar's own type, so cast to float before a product or a reduction. Under 16
// bits a product, a norm or a function such as `sqrt` does not compile without the cast.
#pragma once

#include "math.hpp"
#include "types.hpp"

#include <Eigen/Core>
#include <limits>

namespace fewbits::detail {

// With these, `cast`, the constructors and the bulk functions take Eigen's types.
template <>
struct format_of<Eigen::half> : format_of<float16> {};
template <>
struct format_of<Eigen::bfloat16> : format_of<bfloat16> {};

} // namespace fewbits::detail

template <class Format>
struct Eigen::NumTraits<fewbits::basic_float<Format>>
    : Eigen::GenericNumTraits<fewbits::basic_float<Format>> {
  enum { RequireInitialization = 0 };

  /// The tolerance of `isApprox`: half of the type's digits, much as for Eigen's own types.
  EIGEN_DEVICE_FUNC static constexpr fewbits::basic_float<Format> dummy_precision() {
    return fewbits::basic_float<Format>(0.5F / (1 << Format::mantissa_bits / 2));
  }
};

// Under 16 bits arithmetic gives a float, where Eigen expects the scalar back. So these round it.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot be bracketed
#define FEWBITS_COEFFICIENT_WISE(functor, op)                                                      \
  template <class F>                                                                               \
  struct Eigen::internal::functor<fewbits::basic_float<F>, fewbits::basic_float<F>>                \
      : Eigen::internal::binary_op_base<fewbits::basic_float<F>, fewbits::basic_float<F>> {        \
    using result_type = fewbits::basic_float<F>;                                                   \
    EIGEN_DEVICE_FUNC constexpr result_type operator()(result_type a, result_type b) const {       \
      return a op b;                                                                               \
    }                                                                                              \
  };
// NOLINTEND(bugprone-macro-parentheses)

FEWBITS_COEFFICIENT_WISE(scalar_sum_op, +=)
FEWBITS_COEFFICIENT_WISE(scalar_difference_op, -=)
FEWBITS_COEFFICIENT_WISE(scalar_product_op, *=)
FEWBITS_COEFFICIENT_WISE(scalar_quotient_op, /=)
#undef FEWBITS_COEFFICIENT_WISE

/// Draws a double and rounds it. Eigen's own way overflows a narrow type, or misses most of its
/// values.
template <class Format>
struct Eigen::internal::random_impl<fewbits::basic_float<Format>> {
  using T = fewbits::basic_float<Format>;

  static T run(T low, T high) {
    return fewbits::cast<T, fewbits::saturation::finite>(
        random_impl<double>::run(fewbits::cast<double>(low), fewbits::cast<double>(high)));
  }
  static T run() {
    using limits = std::numeric_limits<T>;
    return run(limits::is_signed ? T(-1) : limits::lowest(), T(1));
  }
};
