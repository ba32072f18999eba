// Conversion of single values.
#pragma once

#include "transcode.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits {
namespace detail {

/// 32-bit arithmetic serves unless one side is wider, which matters on a microcontroller.
template <class From, class To>
using word_for = unsigned_of<(sizeof(From) > 4 || sizeof(To) > 4) ? 8 : 4>;

template <class T>
FEWBITS_ANYWHERE constexpr unsigned_of<sizeof(T)> code_of(T x) noexcept {
  if constexpr (is_basic_float<T>) {
    return x.bits();
  } else {
    return detail::bit_cast<unsigned_of<sizeof(T)>>(x);
  }
}

template <class T, class Word>
FEWBITS_ANYWHERE constexpr T from_code(Word code) noexcept {
  const auto bits = static_cast<unsigned_of<sizeof(T)>>(code);
  if constexpr (is_basic_float<T>) {
    return T::from_bits(bits);
  } else {
    return detail::bit_cast<T>(bits);
  }
}

/// Given the double nearest to some value, and whether that value lies above or below it, returns
/// whichever double around the value is odd. No narrower format has a code or a tie there, so it
/// rounds as the value itself would.
FEWBITS_ANYWHERE constexpr double round_to_odd(double nearest, bool above, bool below) noexcept {
  const std::uint64_t code = code_of(nearest);
  if (code % 2 != 0 || above == below) return nearest;
  const bool negative = code >> 63 != 0;
  return from_code<double>(above != negative ? code + 1 : code - 1);
}

/// The value of each code of a byte format. Subnormals are a good share of a model's weights, and
/// a branch on them would often be mispredicted.
template <class T>
struct value_table {
  static constexpr std::size_t size = 1U << layout_of<T>().width;
  float of[size] = {};

  constexpr value_table() noexcept {
    for (std::uint32_t code = 0; code != size; ++code) {
      of[code] = from_code<float>(transcode(code, layout_of<T>(), binary32(), {}));
    }
  }
};

template <class T>
inline constexpr value_table<T> values_of{};

/// `cast`, always inlined: a kernel that calls it shares no code with other source files.
template <class To, saturation S = saturation::none, rounding R = rounding::nearest_even,
          bool Stochastic = false, class From>
FEWBITS_ANYWHERE constexpr To cast_value(From x, std::uint32_t random = 0) noexcept {
  static_assert(is_float<To>, "fewbits: cast converts to a basic_float, float or double; for an "
                              "integer, use static_cast");
  static_assert(is_float<From> || (std::is_integral_v<From> && sizeof(From) <= 8),
                "fewbits: cast converts from a basic_float, float, double or an integer of up to "
                "64 bits; convert to one of those first");
  using Word = word_for<From, To>;
  constexpr layout to = layout_of<To>();
  constexpr policy how{S, R, Stochastic};

  if constexpr (std::is_integral_v<From>) {
    bool negative = false;
    if constexpr (std::is_signed_v<From>) negative = x < 0;
    const auto bits = static_cast<Word>(+x);
    const Word magnitude = negative ? Word{0} - bits : bits;
    return from_code<To>(encode(normalize(negative, magnitude, 0), to, how, random));
  } else if constexpr (widens_by_table && sizeof(From) == 1 && std::is_same_v<To, float> &&
                       S != saturation::finite) {
    return values_of<From>.of[code_of(x) % value_table<From>::size];
  } else {
    constexpr layout from = layout_of<From>();
    return from_code<To>(transcode(Word{code_of(x)}, from, to, how, random));
  }
}

} // namespace detail

/// Converts `x`, rounding once from its exact value. To and From are any `basic_float`, float or
/// double, or the compiler's own 16-bit types; From may also be an integer.
///
/// Overflow is judged after rounding and follows S. Subnormals are kept. -0 stays, where To has
/// it. NaN stays NaN, with its sign where both formats have one; where To has no NaN it becomes
/// the largest value. For a To with no sign and no zero, a negative value gives NaN, and zero or
/// underflow gives NaN under `saturation::none` and the least value otherwise.
template <class To, saturation S = saturation::none, rounding R = rounding::nearest_even,
          class From>
[[nodiscard]] FEWBITS_HOST_DEVICE constexpr To cast(From x) noexcept {
  return detail::cast_value<To, S, R>(x);
}

/// Like `cast`, but picks one of the two neighbours of `x` by chance, each in proportion to its
/// nearness, so that the mean result is `x`. The top 31 bits of `random` must be uniform.
/// Zero bits truncate, and a value that To holds is never changed.
template <class To, saturation S = saturation::none, class From>
[[nodiscard]] FEWBITS_HOST_DEVICE constexpr To cast_stochastic(From x,
                                                               std::uint32_t random) noexcept {
  return detail::cast_value<To, S, rounding::nearest_even, /*Stochastic=*/true>(x, random);
}

} // namespace fewbits
