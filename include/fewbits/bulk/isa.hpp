// Which instruction set the bulk functions use.
#pragma once

// nvcc's front end does not accept every host compiler's intrinsics, and clang-cl hides those
// that its flags do not enable. GCC rejects <immintrin.h> and xsimd when freestanding.
#if __STDC_HOSTED__ && defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__)) &&          \
    !defined(__CUDACC__) && !defined(_MSC_VER)
#define FEWBITS_X86_KERNELS 1
#include <cpuid.h>
#else
#define FEWBITS_X86_KERNELS 0
#endif

#if __STDC_HOSTED__ && defined(__GNUC__) && defined(__AARCH64EL__) && defined(__ARM_NEON) &&       \
    !defined(__CUDACC__)
#define FEWBITS_NEON_KERNELS 1
#else
#define FEWBITS_NEON_KERNELS 0
#endif

#if FEWBITS_NEON_KERNELS
#define FEWBITS_PORTABLE_KERNELS 1
#elif __STDC_HOSTED__ && defined(FEWBITS_USE_XSIMD) && !defined(__CUDACC__) &&                     \
    !defined(__BIG_ENDIAN__) && !defined(__s390__)
#include <xsimd/xsimd.hpp>
// The NEON of 32-bit Arm has no division, and takes subnormal floats for zero.
#if XSIMD_VERSION_MAJOR >= 14 && !defined(XSIMD_NO_SUPPORTED_ARCHITECTURE) &&                      \
    (XSIMD_WITH_NEON64 || !XSIMD_WITH_NEON)
#define FEWBITS_PORTABLE_KERNELS 1
#endif
#endif
#ifndef FEWBITS_PORTABLE_KERNELS
#define FEWBITS_PORTABLE_KERNELS 0
#endif

#if __STDC_HOSTED__
#include <atomic>
#endif

namespace fewbits {

/// The families of kernels, from slowest to fastest. All convert to the same bits.
enum class isa {
  scalar,
  portable, ///< NEON on AArch64. Elsewhere xsimd, which needs FEWBITS_USE_XSIMD.
  avx2,     ///< With F16C and FMA.
  avx512,   ///< F, BW and DQ.
};

namespace detail {

#if __STDC_HOSTED__
inline constexpr int isa_not_chosen = -1;

/// The only state that source files share. All that reads it has internal linkage, so that the
/// linker cannot swap one file's kernels for a copy that another built with other -m flags.
inline std::atomic<int> chosen_isa{isa_not_chosen};
#endif

/// The best that the CPU has and the operating system saves the registers of.
static inline isa best_isa_of_machine() noexcept {
#if FEWBITS_X86_KERNELS
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_F16C | bit_FMA)) {
    return isa::portable;
  }
  unsigned saved_state = 0;
  __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
  constexpr unsigned ymm_state = 0x06, zmm_state = 0xe6;
  if (!has(saved_state, ymm_state) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
      !has(b, bit_AVX2)) {
    return isa::portable;
  }
  return has(saved_state, zmm_state) && has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ)
             ? isa::avx512
             : isa::avx2;
#else
  return isa::portable;
#endif
}

/// The best kernels, up to `wanted`, that this source file was compiled with.
static constexpr isa best_compiled_isa(isa wanted) noexcept {
  if (FEWBITS_X86_KERNELS && wanted >= isa::avx2) return wanted;
  return FEWBITS_PORTABLE_KERNELS && wanted >= isa::portable ? isa::portable : isa::scalar;
}

} // namespace detail

/// The kernels that bulk calls use: the best available, unless `use_isa` has chosen.
static inline isa active_isa() noexcept {
#if FEWBITS_X86_KERNELS || FEWBITS_PORTABLE_KERNELS
  int chosen = detail::chosen_isa.load(std::memory_order_relaxed);
  if (chosen == detail::isa_not_chosen) {
    const int best = static_cast<int>(detail::best_isa_of_machine());
    if (detail::chosen_isa.compare_exchange_strong(chosen, best, std::memory_order_relaxed)) {
      chosen = best;
    }
  }
  return detail::best_compiled_isa(static_cast<isa>(chosen));
#else
  return isa::scalar;
#endif
}

/// Chooses the kernels for the whole process. Returns false, and changes nothing, if this build
/// or this CPU lacks them.
static inline bool use_isa(isa wanted) noexcept {
  if (detail::best_compiled_isa(wanted) != wanted || wanted > detail::best_isa_of_machine()) {
    return false;
  }
#if __STDC_HOSTED__
  detail::chosen_isa.store(static_cast<int>(wanted), std::memory_order_relaxed);
#endif
  return true;
}

constexpr const char* name_of(isa kernels) noexcept {
  switch (kernels) {
  case isa::portable: return "portable";
  case isa::avx2: return "avx2";
  case isa::avx512: return "avx512";
  default: return "scalar";
  }
}

} // namespace fewbits
