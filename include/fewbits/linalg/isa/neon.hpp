// Products of bytes on AArch64. dispatch.hpp says what each function does.
#pragma once

#include "../../bulk/dispatch.hpp"
#include "xsimd.hpp"

#include <arm_neon.h>

#if defined(__linux__)
#include <sys/auxv.h>
#endif

namespace fewbits::detail {
namespace {

inline bool has_neon_dot_product() noexcept {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__linux__)
  constexpr unsigned long asimddp = 1UL << 20;
  return (getauxval(AT_HWCAP) & asimddp) != 0;
#else
  return false;
#endif
}

template <bool HasDotProduct>
struct neon_operations : xsimd_operations<neon> {
  template <class Job>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    xsimd_operations::run<Job, neon_operations>(job, begin, end);
  }

  static constexpr int byte_offset = 0;
  static constexpr bool wants_unsigned = false;
  static u32 dot(const u32& sum, const u16& weights, const u16& x) {
    const int8x16_t a = neon::view<std::int8_t>(weights), b = neon::view<std::int8_t>(x);
    int32x4_t total = neon::view<std::int32_t>(sum);
    if constexpr (HasDotProduct) {
      // This is sdot. Its name and its intrinsic need a target that would replace the user's own.
      __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,"
              "29,30,31\n.equ .Lfewbits_v\\n, \\n\n.endr\n"
              ".inst 0x4e809400 | .Lfewbits_%0 | (.Lfewbits_%1 << 5) | (.Lfewbits_%2 << 16)"
              : "+w"(total)
              : "w"(a), "w"(b));
    } else {
      const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
      total = vpadalq_s16(total, vpaddq_s16(low, vmull_high_s8(a, b)));
    }
    return u32(u32::vector(vreinterpretq_u32_s32(total)));
  }
  static u32 dot(const u32& sum, const u16& w0, const u16& x0, const u16& w1, const u16& x1) {
    return dot(dot(sum, w0, x0), w1, x1);
  }

  static constexpr std::size_t spread_reach = 4;
  static u32 spread(const float* scales, const u32& places) {
    const uint8x16_t picks = neon::view<std::uint8_t>(places * 0x0404'0404 + 0x0302'0100);
    const uint8x16_t four = vreinterpretq_u8_f32(vld1q_f32(scales));
    return u32(u32::vector(vreinterpretq_u32_u8(vqtbl1q_u8(four, picks))));
  }
};

} // namespace
} // namespace fewbits::detail
