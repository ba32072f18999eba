// Literals of the formats that come with the library.
#pragma once

#include "aliases.hpp"

namespace fewbits {
namespace detail {

/// Rounds a literal, which is never negative, without rounding it to a double on the way. It takes
/// the format as data so that the literals, which cannot be templates, are cheap to compile.
constexpr std::uint64_t literal_code(long double x, const layout& to) noexcept {
  constexpr long double beyond_every_format = 0x1p200L;
  const auto nearest = static_cast<double>(x < beyond_every_format ? x : beyond_every_format);
  return transcode(code_of(round_to_odd(nearest, x > nearest, x < nearest)), binary64(), to, {});
}

} // namespace detail

/// `1.5_f16`, `448_e4m3fn` and so on, after `using namespace fewbits::literals`.
inline namespace literals {

// NOLINTBEGIN(bugprone-macro-parentheses): a suffix cannot be bracketed
#define FEWBITS_LITERAL(suffix, type)                                                              \
  constexpr type operator""##suffix(long double x) noexcept {                                      \
    return detail::from_code<type>(detail::literal_code(x, detail::layout_of<type>()));            \
  }                                                                                                \
  constexpr type operator""##suffix(unsigned long long x) noexcept {                               \
    return operator""##suffix(static_cast<long double>(x));                                        \
  }

// NOLINTEND(bugprone-macro-parentheses)

FEWBITS_LITERAL(_f16, float16)
FEWBITS_LITERAL(_bf16, bfloat16)
FEWBITS_LITERAL(_e4m3fn, float8_e4m3fn)
FEWBITS_LITERAL(_e5m2, float8_e5m2)
FEWBITS_LITERAL(_e4m3fnuz, float8_e4m3fnuz)
FEWBITS_LITERAL(_e5m2fnuz, float8_e5m2fnuz)
FEWBITS_LITERAL(_e4m3, float8_e4m3)
FEWBITS_LITERAL(_e3m4, float8_e3m4)
FEWBITS_LITERAL(_e4m3b11fnuz, float8_e4m3b11fnuz)
FEWBITS_LITERAL(_e8m0fnu, float8_e8m0fnu)
FEWBITS_LITERAL(_e2m3fn, float6_e2m3fn)
FEWBITS_LITERAL(_e3m2fn, float6_e3m2fn)
FEWBITS_LITERAL(_e2m1fn, float4_e2m1fn)
#undef FEWBITS_LITERAL

} // namespace literals
} // namespace fewbits
