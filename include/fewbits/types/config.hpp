// What differs between compilers.
#pragma once

#include <cstdint>

#if defined(__CUDACC__)
#define FEWBITS_HOST_DEVICE __host__ __device__
#else
#define FEWBITS_HOST_DEVICE
#endif

// Conversions take a format's description as an ordinary argument. Inlining them is what turns
// it into constants, also at -Os.
#if defined(__GNUC__) || defined(__clang__)
#define FEWBITS_INLINE __attribute__((always_inline)) inline
#define FEWBITS_INLINE_LAMBDA __attribute__((always_inline))
#define FEWBITS_OUT_OF_LINE __attribute__((noinline))
#define FEWBITS_MAY_ALIAS __attribute__((may_alias))
#define FEWBITS_RARELY(condition) __builtin_expect(condition, false)
#elif defined(_MSC_VER)
#define FEWBITS_INLINE __forceinline
#define FEWBITS_INLINE_LAMBDA
#define FEWBITS_OUT_OF_LINE
#define FEWBITS_MAY_ALIAS
#define FEWBITS_RARELY(condition) (condition)
#else
#define FEWBITS_INLINE inline
#define FEWBITS_INLINE_LAMBDA
#define FEWBITS_OUT_OF_LINE
#define FEWBITS_MAY_ALIAS
#define FEWBITS_RARELY(condition) (condition)
#endif

// The same, for what CUDA's device code may call too.
#define FEWBITS_ANYWHERE FEWBITS_HOST_DEVICE FEWBITS_INLINE

// GCC 12 defines the macro on every target, but has the type in C++ only on x86.
#if defined(__FLT16_MANT_DIG__) && !defined(__CUDACC__) &&                                         \
    (defined(__clang__) || __GNUC__ >= 13 || defined(__SSE2__))
#define FEWBITS_HAS_NATIVE_FLOAT16 1
#else
#define FEWBITS_HAS_NATIVE_FLOAT16 0
#endif

#if defined(__BFLT16_MANT_DIG__) && !defined(__CUDACC__)
#define FEWBITS_HAS_NATIVE_BFLOAT16 1
#else
#define FEWBITS_HAS_NATIVE_BFLOAT16 0
#endif

#if defined(__ARM_FP16_FORMAT_IEEE) && defined(__ARM_FP16_ARGS) && !defined(__CUDACC__)
#define FEWBITS_HAS_ARM_FP16 1
#else
#define FEWBITS_HAS_ARM_FP16 0
#endif

namespace fewbits::detail {

/// A program with no operating system has little stack and flash to spare.
#if __STDC_HOSTED__ && (defined(__unix__) || defined(__APPLE__) || defined(_WIN32) ||              \
                        defined(__wasm__) || defined(__x86_64__))
#define FEWBITS_IS_MICROCONTROLLER 0
#else
#define FEWBITS_IS_MICROCONTROLLER 1
#endif
inline constexpr bool is_microcontroller = FEWBITS_IS_MICROCONTROLLER;

/// Whether a table is a good way to widen one byte. CUDA's device code cannot read ours.
#if defined(__CUDACC__)
inline constexpr bool widens_by_table = false;
#else
inline constexpr bool widens_by_table = !is_microcontroller;
#endif

template <class>
inline constexpr bool always_false = false;

template <class To, class From>
FEWBITS_ANYWHERE constexpr To bit_cast(const From& from) noexcept {
  return __builtin_bit_cast(To, from);
}

template <class T>
FEWBITS_ANYWHERE constexpr T smaller(T a, T b) noexcept {
  return b < a ? b : a;
}
template <class T>
FEWBITS_ANYWHERE constexpr T larger(T a, T b) noexcept {
  return a < b ? b : a;
}

/// Counts the zeros above the highest set bit of a non-zero 32- or 64-bit word.
template <class Word>
FEWBITS_ANYWHERE constexpr int leading_zeros(Word word) noexcept {
  constexpr int width = 8 * sizeof(Word);
  // Without the instruction, as on a Cortex-M0, the built-in would pull in a routine and a table.
#if defined(__GNUC__) && !defined(__CUDA_ARCH__) &&                                                \
    (defined(__x86_64__) || defined(__ARM_FEATURE_CLZ) || defined(__wasm__))
  return width == 64 ? __builtin_clzll(word) : __builtin_clz(static_cast<unsigned>(word));
#else
  int zeros = 0;
  for (int step = width / 2; step != 0; step /= 2) {
    if (word >> (width - step) == 0) {
      word <<= step;
      zeros += step;
    }
  }
  return zeros;
#endif
}

} // namespace fewbits::detail
