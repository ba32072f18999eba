// Names for the element types, for use at run time.
#pragma once

#include "../types/aliases.hpp"

#include <cstddef>
#include <type_traits>

// clang-format off
#define FEWBITS_NARROW_TYPES(X)                                                                    \
  X(float16) X(bfloat16) X(float8_e4m3fn) X(float8_e5m2) X(float8_e4m3fnuz) X(float8_e5m2fnuz)     \
  X(float8_e4m3) X(float8_e3m4) X(float8_e4m3b11fnuz) X(float8_e8m0fnu)                            \
  X(float6_e2m3fn) X(float6_e3m2fn) X(float4_e2m1fn)
// clang-format on

namespace fewbits {

/// float, double and each alias of `basic_float`, under its own name.
enum class dtype {
  float32,
  float64,
#define FEWBITS_ENUMERATOR(name) name,
  FEWBITS_NARROW_TYPES(FEWBITS_ENUMERATOR)
#undef FEWBITS_ENUMERATOR
};

namespace detail {

struct dtype_facts {
  const char* name;
  layout format;
};

inline constexpr dtype_facts dtypes[] = {{"float32", binary32()},
                                         {"float64", binary64()},
#define FEWBITS_FACTS(name) {#name, layout_of<name>()},
                                         FEWBITS_NARROW_TYPES(FEWBITS_FACTS)
#undef FEWBITS_FACTS
};

static constexpr const layout& layout_of(dtype type) noexcept {
  return dtypes[static_cast<int>(type)].format;
}

template <class T>
constexpr dtype find_dtype() noexcept {
  constexpr std::size_t count = sizeof dtypes / sizeof *dtypes;
  constexpr std::size_t index = [] {
    std::size_t i = 0;
    while (i != count && !(dtypes[i].format == layout_of<T>())) ++i;
    return i;
  }();
  static_assert(index != count, "fewbits: a format of your own has no dtype; use the typed calls");
  return static_cast<dtype>(index);
}

} // namespace detail

template <class T>
inline constexpr dtype dtype_of = detail::find_dtype<T>();

/// The enumerator's name, such as "float8_e4m3fn".
constexpr const char* name_of(dtype type) noexcept {
  return detail::dtypes[static_cast<int>(type)].name;
}

/// The bytes that one element takes.
constexpr std::size_t size_of(dtype type) noexcept {
  return static_cast<std::size_t>(detail::layout_of(type).bytes);
}

/// The largest finite value.
constexpr double max_of(dtype type) noexcept {
  const detail::layout& f = detail::layout_of(type);
  return detail::from_code<double>(detail::transcode(f.max_code, f, detail::binary64(), {}));
}

} // namespace fewbits
