#include "oracle.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <sstream>

namespace test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

template <class Real>
Real from_bits(std::uint64_t bits) {
  const auto word =
      static_cast<std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>>(bits);
  Real x;
  std::memcpy(&x, &word, sizeof x);
  return x;
}

bool goes_toward_zero(double x, rounding mode) {
  return mode == rounding::toward_zero || (mode == rounding::upward && x < 0) ||
         (mode == rounding::downward && x > 0);
}

} // namespace

oracle::oracle(int exponent_bits, int mantissa_bits, int bias, encoding kind) : kind_(kind) {
  name_ = "e" + std::to_string(exponent_bits) + "m" + std::to_string(mantissa_bits) + " bias " +
          std::to_string(bias) + " encoding " + std::to_string(static_cast<int>(kind));
  const bool has_sign = kind != encoding::exponent_only;
  const int per_binade = 1 << mantissa_bits;
  const int magnitudes = per_binade << exponent_bits;
  sign_bit_ = has_sign ? static_cast<std::uint32_t>(magnitudes) : 0;

  const auto by_formula = [&](int code) {
    const int exponent = code / per_binade;
    const double fraction = double(code % per_binade) / per_binade;
    return exponent == 0 && has_sign ? std::ldexp(fraction, 1 - bias)
                                     : std::ldexp(1 + fraction, exponent - bias);
  };
  const bool top_is_nan = kind == encoding::fn || kind == encoding::exponent_only;
  const int finite = magnitudes - (kind == encoding::ieee ? per_binade : top_is_nan ? 1 : 0);

  if (!has_sign) steps_.push_back(by_formula(0) / 2);
  for (int code = 0; code <= finite; ++code) steps_.push_back(by_formula(code));

  for (int code = 0; code != magnitudes; ++code) {
    const bool infinite = kind == encoding::ieee && code == finite;
    values_.push_back(code < finite ? by_formula(code) : infinite ? infinity : not_a_number);
  }
  for (std::uint32_t code = 0; code != sign_bit_; ++code) values_.push_back(-values_[code]);
  if (kind == encoding::fnuz) values_[sign_bit_] = not_a_number;
  nan_ = kind == encoding::fnuz ? sign_bit_ : static_cast<std::uint32_t>(magnitudes - 1);
}

std::size_t oracle::nearby_step(double x, rounding mode) const {
  const double size = std::clamp(std::fabs(x), steps_.front(), steps_.back());
  const auto above = static_cast<std::size_t>(std::lower_bound(steps_.begin(), steps_.end(), size) -
                                              steps_.begin());
  if (steps_[above] == size) return above;

  const std::size_t below = above - 1;
  if (mode != rounding::nearest_even && mode != rounding::nearest_away) {
    return goes_toward_zero(x, mode) ? below : above;
  }
  const double tie = (steps_[below] + steps_[above]) / 2;
  if (size != tie) return size < tie ? below : above;
  const bool below_is_even = below % 2 == (sign_bit_ != 0 ? 0 : 1);
  return mode == rounding::nearest_even && below_is_even ? below : above;
}

bool oracle::overflows(double x, rounding mode) const {
  return nearby_step(x, mode) == steps_.size() - 1;
}

bool oracle::underflows(double x, rounding mode) const { return nearby_step(x, mode) == 0; }

std::uint32_t oracle::round(double x, saturation policy, rounding mode) const {
  const std::uint32_t sign = std::signbit(x) ? sign_bit_ : 0;
  const std::uint32_t first_step = sign_bit_ != 0 ? 0 : 1;
  const auto top = static_cast<std::uint32_t>(steps_.size() - 2) - first_step;
  const std::uint32_t beyond = kind_ == encoding::ieee     ? top + 1
                               : kind_ == encoding::finite ? top
                                                           : nan_;

  if (std::isnan(x)) return kind_ == encoding::finite ? top : sign | nan_;
  if (x < 0 && sign_bit_ == 0) return nan_;
  if (std::isinf(x)) return sign | (policy == saturation::finite ? top : beyond);
  if (overflows(x, mode)) {
    return sign | (policy == saturation::none && !goes_toward_zero(x, mode) ? beyond : top);
  }
  if (underflows(x, mode)) {
    if (sign_bit_ == 0) return policy == saturation::none ? nan_ : 0;
    return kind_ == encoding::fnuz ? 0 : sign;
  }
  return sign | (static_cast<std::uint32_t>(nearby_step(x, mode)) - first_step);
}

bool oracle::same(std::uint32_t a, std::uint32_t b) const {
  if (a >= code_count() || b >= code_count()) return false;
  return a == b ||
         (std::isnan(value(a)) && std::isnan(value(b)) && (a & sign_bit_) == (b & sign_bit_));
}

template <class Real>
std::vector<Real> oracle::boundaries() const {
  using limits = std::numeric_limits<Real>;
  std::vector<Real> points{limits::denorm_min(), limits::min(), limits::max(), limits::infinity(),
                           0};
  const auto add_around = [&](double centre) {
    if (centre > limits::max()) return;
    const auto x = static_cast<Real>(centre);
    points.insert(points.end(),
                  {std::nextafter(x, Real(0)), x, std::nextafter(x, limits::infinity())});
    // In a small format, also try each single bit by which a number can miss a boundary.
    for (int bit = 6; code_count() <= 256 && bit < 24; ++bit) {
      points.push_back(static_cast<Real>(centre + std::ldexp(centre, -bit)));
    }
  };
  for (std::size_t i = 0; i != steps_.size(); ++i) {
    add_around(steps_[i]);
    if (i != 0) add_around((steps_[i - 1] + steps_[i]) / 2);
  }
  for (int exponent = -149; exponent <= 127; ++exponent) add_around(std::ldexp(1.5, exponent));

  constexpr int mantissa_bits = limits::digits - 1;
  const std::uint64_t all_ones = (std::uint64_t{1} << (8 * sizeof(Real) - 1)) - 1;
  const std::uint64_t infinity_bits = all_ones >> mantissa_bits << mantissa_bits;
  for (int bit = 0; bit != mantissa_bits; ++bit) {
    points.push_back(from_bits<Real>(infinity_bits | std::uint64_t{1} << bit));
    points.push_back(from_bits<Real>(all_ones >> bit << bit));
  }

  for (std::size_t i = 0, positive = points.size(); i != positive; ++i) {
    points.push_back(-points[i]);
  }
  return points;
}

template std::vector<float> oracle::boundaries() const;
template std::vector<double> oracle::boundaries() const;

double value_of_float_bits(std::uint32_t bits) {
  const auto exponent = static_cast<int>(bits >> 23 & 0xff);
  const double mantissa = bits & 0x7f'ffff;
  const double size = exponent == 0     ? std::ldexp(mantissa, -149)
                      : exponent != 255 ? std::ldexp(0x80'0000 + mantissa, exponent - 150)
                      : mantissa == 0   ? infinity
                                        : not_a_number;
  return bits >> 31 != 0 ? -size : size;
}

std::string hex(std::uint64_t bits) {
  std::ostringstream text;
  text << "0x" << std::hex << bits;
  return text.str();
}

std::string hex(double value) {
  std::ostringstream text;
  text << std::hexfloat << value;
  return text.str();
}

} // namespace test
