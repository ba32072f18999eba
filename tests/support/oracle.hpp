// Conversion by another method than the library's: list a format's values as doubles, search the
// list for a number's two neighbours, and compare distances.
#pragma once

#include <fewbits/types.hpp>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace test {

using fewbits::encoding;
using fewbits::rounding;
using fewbits::saturation;

inline constexpr std::array saturations{saturation::none, saturation::finite, saturation::keep_inf};
inline constexpr std::array roundings{rounding::nearest_even, rounding::nearest_away,
                                      rounding::toward_zero, rounding::upward, rounding::downward};

class oracle {
public:
  oracle(int exponent_bits, int mantissa_bits, int bias, encoding kind);

  template <class T>
  static const oracle& of() {
    using format = typename T::format_type;
    static const oracle instance(format::exponent_bits, format::mantissa_bits, format::bias,
                                 format::kind);
    return instance;
  }

  const std::string& name() const { return name_; }
  std::uint32_t code_count() const { return static_cast<std::uint32_t>(values_.size()); }
  double value(std::uint32_t code) const { return values_[code]; }
  double largest() const { return steps_[steps_.size() - 2]; }

  std::uint32_t round(double x, saturation = saturation::none,
                      rounding = rounding::nearest_even) const;

  /// Whether a finite, non-zero `x` rounds to above the largest value, or below the least.
  bool overflows(double x, rounding) const;
  bool underflows(double x, rounding) const;

  /// Equal codes, or two NaNs of one sign.
  bool same(std::uint32_t a, std::uint32_t b) const;

  /// Every value and every tie, with the Real on each side of it, in both signs; and the extremes,
  /// infinities and NaNs of Real.
  template <class Real>
  std::vector<Real> boundaries() const;

private:
  std::size_t nearby_step(double x, rounding) const;

  encoding kind_;
  std::string name_;
  std::uint32_t sign_bit_;
  std::uint32_t nan_ = 0;
  std::vector<double> values_; ///< By code.
  /// The finite magnitudes in order, then the one that would come next. Where there is no zero,
  /// the one that would come before leads the list.
  std::vector<double> steps_;
};

/// A float's exact value, whatever flush-to-zero and -ffast-math say.
double value_of_float_bits(std::uint32_t bits);

std::string hex(std::uint64_t bits);
std::string hex(double value);

} // namespace test
