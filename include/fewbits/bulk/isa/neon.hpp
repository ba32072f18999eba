// xsimd on AArch64, with intrinsics for narrowing, rounding shifts and float16.
#pragma once

#include "../../types/float16_unit.hpp"
#include "xsimd.hpp"

#include <arm_neon.h>

namespace fewbits::detail {
namespace {

struct neon : xsimd_isa<neon, xsimd::neon64> {
  static constexpr bool has_float16 = true;
  static constexpr bool has_look_up = true;

  /// The float16 instructions obey the control register, so a kernel runs with its default
  /// settings. Reading it is cheap; it is written only if the caller had changed it.
  template <class Job>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    std::uint64_t callers = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(callers));
    const std::uint64_t ours = callers & ~std::uint64_t{arm_float16_modes};
    if (ours != callers) set_control_register(ours);
    xsimd_isa::run(job, begin, end);
    if (ours != callers) set_control_register(callers);
  }

  static u16 load_bytes(const void* source) {
    return shorts_of(vmovl_u8(vld1_u8(static_cast<const std::uint8_t*>(source))));
  }
  static void store_bytes(void* target, const u16& a) {
    vst1_u8(static_cast<std::uint8_t*>(target), vmovn_u16(a.v));
  }

  static u16 shift_nearest(const u16& a, const u16& bits) {
    return shorts_of(vrshlq_u16(a.v, vnegq_s16(view<std::int16_t>(min(bits, 16)))));
  }

  static word_halves<neon> halves(const floats<neon>& x) {
    const uint16x8_t a = view<std::uint16_t>(x.first);
    const uint16x8_t b = view<std::uint16_t>(x.second);
    return {shorts_of(vuzp1q_u16(a, b)), shorts_of(vuzp2q_u16(a, b))};
  }

  static u16 look_up(const std::uint8_t* table, const u16& a) {
    return shorts_of(
        vreinterpretq_u16_u8(vqtbl1q_u8(vld1q_u8(table), view<std::uint8_t>(a & 0x8f8f))));
  }

  static floats<neon> from_float16(const u16& a) {
    const float16x8_t values = vreinterpretq_f16_u16(a.v);
    float32x4_t first = vcvt_f32_f16(vget_low_f16(values)), second = vcvt_high_f32_f16(values);
    // Or else the compiler cancels this against `to_float16`, and a signalling NaN stays one.
    __asm__("" : "+w"(first), "+w"(second));
    return {words_of(first), words_of(second)};
  }
  static u16 to_float16(const floats<neon>& x) {
    const float16x4_t first = vcvt_f16_f32(view<float>(x.first));
    return shorts_of(vreinterpretq_u16_f16(vcvt_high_f16_f32(first, view<float>(x.second))));
  }

private:
  static u16 shorts_of(uint16x8_t a) { return u16(u16::vector(a)); }
  static u32 words_of(float32x4_t a) { return u32(u32::vector(vreinterpretq_u32_f32(a))); }

  static void set_control_register(std::uint64_t value) {
    __asm__ volatile("msr fpcr, %0" : : "r"(value) : "memory");
  }
};

} // namespace
} // namespace fewbits::detail
