// Sums of products of integers, in a loop for small processors.
#pragma once

#include "../bulk/lanes.hpp"

#include <cstddef>
#include <cstdint>

#if defined(__ARM_FEATURE_SIMD32) && defined(__ARM_FEATURE_UNALIGNED) && defined(__ARMEL__) &&     \
    (defined(__thumb2__) || !defined(__thumb__)) && defined(__GNUC__)
#define FEWBITS_HAS_DUAL_MULTIPLY 1
#else
#define FEWBITS_HAS_DUAL_MULTIPLY 0
#endif

namespace fewbits::detail {

struct two_sums {
  std::int32_t first, second;
};

#if FEWBITS_HAS_DUAL_MULTIPLY
/// Four neighbours as 16-bit halves, for the instructions of a Cortex-M4 and its kin. Reading them
/// moves a pointer on.
struct four_integers {
  std::uint32_t even, odd;

  FEWBITS_INLINE explicit four_integers(const std::int8_t*& source) noexcept {
    __asm__ volatile("ldr %1, [%2], #4\n sxtb16 %0, %1\n sxtb16 %1, %1, ror #8"
                     : "=&r"(even), "=&r"(odd), "+r"(source)
                     :
                     : "memory");
  }

  FEWBITS_INLINE explicit four_integers(const std::int16_t*& source) noexcept {
    std::uint32_t first;
    __asm__ volatile("ldr %2, [%3], #4\n ldr %1, [%3], #4\n"
                     "pkhbt %0, %2, %1, lsl #16\n pkhtb %1, %1, %2, asr #16"
                     : "=&r"(even), "=&r"(odd), "=&r"(first), "+r"(source)
                     :
                     : "memory");
  }

  FEWBITS_INLINE void add_products(const four_integers& x, std::int32_t& sum) const noexcept {
    __asm__ volatile("smlad %0, %1, %2, %0\n smlad %0, %3, %4, %0"
                     : "+&r"(sum)
                     : "r"(even), "r"(x.even), "r"(odd), "r"(x.odd));
  }
};
#endif

/// Two rows times one x, which they share the loads of. On its own, the loop has just enough of a
/// Cortex-M0's eight registers. It tests at its end, which -Os would not arrange.
template <class X>
FEWBITS_OUT_OF_LINE static void add_integer_sums(const std::int8_t* first,
                                                 const std::int8_t* second, const X* x,
                                                 std::size_t count, two_sums& sums) noexcept {
  std::int32_t a = sums.first, b = sums.second;
#if FEWBITS_HAS_DUAL_MULTIPLY
  if (const X* const end = x + count / 8 * 8; x != end) {
    do {
      FEWBITS_UNROLL_TWICE
      for (int half = 0; half != 2; ++half) {
        four_integers factors(x); // If it were const, GCC would keep it in memory.
        four_integers(first).add_products(factors, a);
        four_integers(second).add_products(factors, b);
      }
    } while (x != end);
  }
  count %= 8;
#endif
  if (count != 0) {
    do {
      const std::int32_t factor = x[--count]; // NOLINT(*-signed-char-misuse)
      a += first[count] * factor;
      b += second[count] * factor;
    } while (count != 0);
  }
  sums = {a, b};
}

} // namespace fewbits::detail
