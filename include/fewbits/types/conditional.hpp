// Keeps `x > 0 ? x : 0` from truncating x.
//
// A value converts to int by way of float, and an int does not convert back, so C++ gives that
// expression the type int. Closing the first way would break `int n = x`. But a conditional is an
// error if either way is ambiguous. So `basic_float` has two equally good deleted constructors from
// integers. They take a pack, so that the explicit constructor is more specialised and T(1) works.
// The price is that `f(x, 0)` is ambiguous between f(float, float) and f(float16, float16).
//
// GCC need not pay it. There an integer other than bool is a "near match" for an enum, which a call
// never prefers to a true match, while a conditional that finds two near matches is an error. So
// there are two more constructors, from enums, in which other compilers see no match.
#pragma once

#include "format.hpp"

#include <type_traits>

namespace fewbits::detail {

// The error quotes these names.
enum integer_would_truncate {};
enum write_a_float_instead {};

/// Whether T takes part in arithmetic as an integer, as an enum does unless it is scoped.
template <class T>
inline constexpr bool acts_as_integer =
    std::conjunction_v<std::disjunction<std::is_integral<T>, std::is_enum<T>>,
                       std::is_convertible<T, int>>;

template <class... T>
using if_integer = std::enable_if_t<sizeof...(T) == 1 && (acts_as_integer<T> && ...), int>;

template <class T>
inline constexpr bool is_near_match = std::is_integral_v<T> && !std::is_same_v<T, bool>;

} // namespace fewbits::detail

// GCC drops near matches if it has passed over a template, as explicit or for failing deduction. So
// the templates become explicit only after deduction, which GCC allows in C++17 too.
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__) && !defined(__CUDACC__) &&          \
    !defined(__EDG__)
#define FEWBITS_UNLESS_NEAR_MATCH(Pack) explicit((detail::is_near_match<Pack> && ...))
#define FEWBITS_EXPLICIT_FOR(T) explicit(sizeof(T) != 0)
#define FEWBITS_BEGIN_EXTENSION                                                                    \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wc++20-extensions\"")
#define FEWBITS_END_EXTENSION _Pragma("GCC diagnostic pop")
#else
#define FEWBITS_UNLESS_NEAR_MATCH(Pack)
#define FEWBITS_EXPLICIT_FOR(T) explicit
#define FEWBITS_BEGIN_EXTENSION
#define FEWBITS_END_EXTENSION
#endif

// The standard library derives a common type from a conditional. With an integer it is float, as
// in arithmetic.
#define FEWBITS_COMMON_TYPE(Integer)                                                               \
  template <class Format>                                                                          \
  struct std::common_type<fewbits::basic_float<Format>, Integer> : std::common_type<float> {};     \
  template <class Format>                                                                          \
  struct std::common_type<Integer, fewbits::basic_float<Format>> : std::common_type<float> {};

FEWBITS_COMMON_TYPE(bool)
FEWBITS_COMMON_TYPE(char)
FEWBITS_COMMON_TYPE(signed char)
FEWBITS_COMMON_TYPE(unsigned char)
FEWBITS_COMMON_TYPE(short)
FEWBITS_COMMON_TYPE(unsigned short)
FEWBITS_COMMON_TYPE(int)
FEWBITS_COMMON_TYPE(unsigned)
FEWBITS_COMMON_TYPE(long)
FEWBITS_COMMON_TYPE(unsigned long)
FEWBITS_COMMON_TYPE(long long)
FEWBITS_COMMON_TYPE(unsigned long long)

#undef FEWBITS_COMMON_TYPE
