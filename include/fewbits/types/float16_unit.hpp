// The processor's own conversion between float and float16, where the program is compiled for one.
//
// It is assembly because the intrinsics' header takes ten times as long to read as types.hpp.
#pragma once

#include "config.hpp"

#include <cstdint>

namespace fewbits::detail {

FEWBITS_ANYWHERE constexpr std::uint16_t low_half(float x) noexcept {
  return static_cast<std::uint16_t>(bit_cast<std::uint32_t>(x));
}

/// The bits of Arm's control register that change its float16 conversions: the rounding mode,
/// "default NaN" and "alternative half precision".
inline constexpr std::uint32_t arm_float16_modes = 3 << 22 | 1 << 25 | 1 << 26;

#if !defined(__GNUC__) || defined(__CUDACC__)
#define FEWBITS_HAS_FLOAT16_UNIT 0

#elif defined(__F16C__)
#define FEWBITS_HAS_FLOAT16_UNIT 1

/// No mode changes these. The rounding is in the instruction, and a subnormal float that is read
/// as zero would have rounded to zero.
struct float16_unit {
  FEWBITS_ANYWHERE static bool can_widen(std::uint32_t) noexcept { return true; }
  FEWBITS_ANYWHERE static bool can_narrow() noexcept { return true; }

  FEWBITS_ANYWHERE static float widen(std::uint16_t code) noexcept {
    using codes __attribute__((vector_size(16))) = std::uint16_t;
    float x = 0;
    __asm__("vcvtph2ps {%1, %0|%0, %1}" : "=x"(x) : "x"(codes{code}));
    return x;
  }
  FEWBITS_ANYWHERE static std::uint16_t narrow(float x) noexcept {
    __asm__("vcvtps2ph {$0, %0, %0|%0, %0, 0}" : "+x"(x));
    return low_half(x);
  }
};

// GCC does not report the conversions in __ARM_FP on a Cortex-M, but every unit with FMA has them.
#elif defined(__ARM_FP) && ((__ARM_FP & 2) != 0 || defined(__ARM_FEATURE_FMA))
#define FEWBITS_HAS_FLOAT16_UNIT 1

/// These obey the control register. Its modes change widening only for infinity and NaN.
struct float16_unit {
  FEWBITS_ANYWHERE static bool can_widen(std::uint32_t code) noexcept {
    return (~code & 0x7c00) != 0;
  }
  FEWBITS_ANYWHERE static bool can_narrow() noexcept {
    return (control() & arm_float16_modes) == 0;
  }

  // Those that are volatile stay in order with a change of mode.
#if defined(__aarch64__)
  FEWBITS_ANYWHERE static std::uint64_t control() noexcept {
    std::uint64_t bits = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  FEWBITS_ANYWHERE static float widen(std::uint16_t code) noexcept {
    float x = 0;
    __asm__("fcvt %s0, %h1" : "=w"(x) : "w"(code));
    return x;
  }
  FEWBITS_ANYWHERE static std::uint16_t narrow(float x) noexcept {
    __asm__ volatile("fcvt %h0, %s0" : "+w"(x));
    return low_half(x);
  }
#else
  FEWBITS_ANYWHERE static std::uint32_t control() noexcept {
    std::uint32_t bits = 0;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(bits));
    return bits;
  }
  FEWBITS_ANYWHERE static float widen(std::uint16_t code) noexcept {
    auto x = bit_cast<float>(std::uint32_t{code});
    __asm__("vcvtb.f32.f16 %0, %0" : "+t"(x));
    return x;
  }
  FEWBITS_ANYWHERE static std::uint16_t narrow(float x) noexcept {
    __asm__ volatile("vcvtb.f16.f32 %0, %0" : "+t"(x));
    return low_half(x);
  }
#endif
};

#else
#define FEWBITS_HAS_FLOAT16_UNIT 0
#endif

#if FEWBITS_HAS_FLOAT16_UNIT
/// Whether to leave a conversion to the unit, which the compiler cannot see through.
FEWBITS_ANYWHERE constexpr bool is_for_run_time(std::uint32_t code) noexcept {
  return !__builtin_is_constant_evaluated() && !__builtin_constant_p(code);
}
#endif

} // namespace fewbits::detail
