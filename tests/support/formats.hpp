// The lists of types and options that suites run over.
#pragma once

#include "oracle.hpp"

#include <fewbits/types.hpp>

#include <cstring>
#include <tuple>
#include <type_traits>
#include <vector>

namespace test {

using namespace fewbits;

template <class... Lists>
using joined = decltype(std::tuple_cat(Lists{}...));

using main_types =
    std::tuple<float16, bfloat16, float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz>;
using other_types = std::tuple<float8_e4m3, float8_e3m4, float8_e4m3b11fnuz, float8_e8m0fnu,
                               float6_e2m3fn, float6_e3m2fn, float4_e2m1fn>;
using named_types = joined<main_types, other_types>;

/// Formats of a user's own: many mantissa bits, none, and an odd width.
using user_types = std::tuple<basic_float<float_format<3, 12, 3>>,
                              basic_float<float_format<3, 0, 3, encoding::finite>>,
                              basic_float<float_format<6, 5, 40, encoding::fnuz>>>;
using all_types = joined<named_types, user_types>;

/// Calls visit(T{}) for each type in the list.
template <class List, class Visit>
void for_each_type(Visit visit) {
  std::apply([&](auto... values) { (visit(values), ...); }, List{});
}

template <auto Value>
using constant = std::integral_constant<decltype(Value), Value>;

template <class Visit>
void for_each_saturation(Visit visit) {
  visit(constant<saturation::none>{});
  visit(constant<saturation::finite>{});
  visit(constant<saturation::keep_inf>{});
}

template <class Visit>
void for_each_rounding(Visit visit) {
  visit(constant<rounding::nearest_even>{});
  visit(constant<rounding::nearest_away>{});
  visit(constant<rounding::toward_zero>{});
  visit(constant<rounding::upward>{});
  visit(constant<rounding::downward>{});
}

template <class T>
auto bits_of(T x) {
  detail::unsigned_of<sizeof(T)> bits;
  std::memcpy(&bits, &x, sizeof x);
  return bits;
}

template <class T>
T with_bits(std::uint64_t bits) {
  const auto word = static_cast<detail::unsigned_of<sizeof(T)>>(bits);
  T x;
  std::memcpy(&x, &word, sizeof x);
  return x;
}

template <class T>
std::vector<T> every_value() {
  std::vector<T> values;
  for (std::uint32_t code = 0; code != oracle::of<T>().code_count(); ++code) {
    values.push_back(with_bits<T>(code));
  }
  return values;
}

/// The value of `x`, found without the library.
template <class T>
double exact(T x) {
  if constexpr (std::is_same_v<T, float>) {
    return value_of_float_bits(bits_of(x));
  } else if constexpr (std::is_same_v<T, double>) {
    return x;
  } else {
    return oracle::of<T>().value(bits_of(x));
  }
}

} // namespace test
