// Sums of products of integers, in a loop for small processors.
#pragma once

#include "../types/config.hpp"

#include <cstddef>
#include <cstdint>

#if defined(__ARM_FEATURE_SIMD32) && defined(__ARM_FEATURE_UNALIGNED) && defined(__ARMEL__) &&     \
    defined(__GNUC__)
#define FEWBITS_HAS_DUAL_MULTIPLY 1
#else
#define FEWBITS_HAS_DUAL_MULTIPLY 0
#endif

namespace fewbits::detail {

struct two_sums {
  std::int32_t first, second;
};

#if FEWBITS_HAS_DUAL_MULTIPLY
/// Four neighbours as 16-bit halves, for the instructions of a Cortex-M4 and its kin.
struct four_integers {
  std::uint32_t even, odd;

  FEWBITS_INLINE explicit four_integers(const std::int8_t* source) noexcept {
    std::uint32_t bytes;
    __builtin_memcpy(&bytes, source, 4);
    __asm__("sxtb16 %0, %1" : "=r"(even) : "r"(bytes));
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(odd) : "r"(bytes));
  }

  FEWBITS_INLINE explicit four_integers(const std::int16_t* source) noexcept {
    std::uint32_t first, second;
    __builtin_memcpy(&first, source, 4);
    __builtin_memcpy(&second, source + 2, 4);
    __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(even) : "r"(first), "r"(second));
    __asm__("pkhtb %0, %1, %2, asr #16" : "=r"(odd) : "r"(second), "r"(first));
  }

  FEWBITS_INLINE void add_products(const four_integers& x, std::int32_t& sum) const noexcept {
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(even), "r"(x.even));
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(odd), "r"(x.odd));
  }
};
#endif

/// Two rows times one x, which they share the loads of. On its own, the loop has just enough of a
/// Cortex-M0's eight registers.
template <class X>
FEWBITS_OUT_OF_LINE static void add_integer_sums(const std::int8_t* first,
                                                 const std::int8_t* second, const X* x,
                                                 std::size_t count, two_sums& sums) noexcept {
  std::int32_t a = sums.first, b = sums.second;
#if FEWBITS_HAS_DUAL_MULTIPLY
  for (const X* const end = x + count / 4 * 4; x != end; x += 4, first += 4, second += 4) {
    const four_integers factors(x);
    four_integers(first).add_products(factors, a);
    four_integers(second).add_products(factors, b);
  }
  count %= 4;
#endif
  for (std::size_t i = count; i-- != 0;) {
    const std::int32_t factor = x[i]; // NOLINT(*-signed-char-misuse)
    a += first[i] * factor;
    b += second[i] * factor;
  }
  sums = {a, b};
}

} // namespace fewbits::detail
