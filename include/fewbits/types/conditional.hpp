// Keeps `x > 0 ? x : 0` from truncating x.
//
// A value converts to int by way of float, and an int does not convert back, so C++ gives that
// expression the type int. Closing the first way would break `int n = x`. Opening the second would
// make `f(x, 0)` ambiguous between f(float, float) and f(float16, float16).
//
// GCC has a way between the two. An integer is a "near match" for an enum, which a call never
// prefers to a true match. But a conditional that finds two near matches is an error. So
// `basic_float` has a constructor from each of two enums. Other compilers see no match in them.
#pragma once

#include "format.hpp"

#include <type_traits>

namespace fewbits::detail {

// The error quotes these names.
enum integer_would_truncate {};
enum write_a_float_instead {};

} // namespace fewbits::detail

// GCC 15 drops near matches if it has passed over an explicit template. So the converting
// constructor becomes explicit only after deduction, which GCC allows in C++17 too.
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__) && !defined(__CUDACC__) &&          \
    !defined(__EDG__)
#define FEWBITS_EXPLICIT_FOR(T) explicit(sizeof(T) != 0)
#define FEWBITS_BEGIN_EXTENSION                                                                    \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wc++20-extensions\"")
#define FEWBITS_END_EXTENSION _Pragma("GCC diagnostic pop")
#else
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
