// Every `basic_float` as a scalar of Eigen 3.4 or later, and Eigen's own 16-bit types in fewbits.
//
//     using matrix = Eigen::MatrixX<fewbits::float8_e4m3fn>;
//     const matrix w = matrix::Random(64, 64);
//     const Eigen::VectorXf y = w.cast<float>() * x;
//
// Eigen sums in the scalar's own type, so cast to float before a product or a reduction.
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
