// NEON on AArch64: 8 elements a step. lanes.hpp says what each function does.
#pragma once

#include "../../types/float16_unit.hpp"
#include "../lanes.hpp"

#include <arm_neon.h>

namespace fewbits::detail {
namespace {

struct neon {
  static constexpr std::size_t step = 8;
  static constexpr bool has_float16 = true;
  static constexpr bool has_look_up = true;
  static constexpr bool has_fixed_rounding = false;

  template <class T>
  struct vector {
    using type __attribute__((vector_size(16))) = T;
  };
  template <class T>
  using of = lanes<neon, T>;
  using u16 = of<std::uint16_t>;
  using u32 = of<std::uint32_t>;

  /// The float16 instructions obey the control register, so a kernel runs with its default
  /// settings. Reading it is cheap; it is written only if the caller had changed it.
  template <class Job, class Isa = neon>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    std::uint64_t callers = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(callers));
    const std::uint64_t ours = callers & ~std::uint64_t{arm_float16_modes};
    if (ours != callers) set_control_register(ours);
    run_kernel<Job, Isa>(job, begin, end);
    if (ours != callers) set_control_register(callers);
  }

  template <class V, class Raw>
  static V as(Raw a) {
    return V(typename V::vector(a));
  }

  template <class T>
  static of<T> splat(T value) {
    return of<T>(typename of<T>::vector{} + value);
  }
  template <class T>
  static of<T> load(const void* source) {
    return as<of<T>>(vld1q_u8(static_cast<const std::uint8_t*>(source)));
  }
  template <class T>
  static void store(void* target, const of<T>& a) {
    vst1q_u8(static_cast<std::uint8_t*>(target), uint8x16_t(a.v));
  }
  static u16 load_bytes(const void* source) {
    return as<u16>(vmovl_u8(vld1_u8(static_cast<const std::uint8_t*>(source))));
  }
  static void store_bytes(void* target, const u16& a) {
    vst1_u8(static_cast<std::uint8_t*>(target), vmovn_u16(uint16x8_t(a.v)));
  }

  template <class V>
  static V minimum(const V& a, const V& b) {
    return V::width == 16 ? as<V>(vminq_u16(uint16x8_t(a.v), uint16x8_t(b.v)))
                          : as<V>(vminq_u32(uint32x4_t(a.v), uint32x4_t(b.v)));
  }
  template <class V>
  static V maximum(const V& a, const V& b) {
    return V::width == 16 ? as<V>(vmaxq_u16(uint16x8_t(a.v), uint16x8_t(b.v)))
                          : as<V>(vmaxq_u32(uint32x4_t(a.v), uint32x4_t(b.v)));
  }
  static u16 floored_difference(const u16& a, const u16& b) {
    return as<u16>(vqsubq_u16(uint16x8_t(a.v), uint16x8_t(b.v)));
  }
  template <class V>
  static V if_equal(const V& a, const V& b, const V& then, const V& otherwise) {
    return V(a.v == b.v ? then.v : otherwise.v);
  }
  template <class V>
  static V if_greater(const V& a, const V& b, const V& then, const V& otherwise) {
    return V(a.v > b.v ? then.v : otherwise.v);
  }

  // A shift by a negative number goes right. Only the number's low byte counts.
  static u16 shift_down(const u16& a, const u16& bits) {
    return as<u16>(vshlq_u16(uint16x8_t(a.v), -int16x8_t(min(bits, 16).v)));
  }
  static u32 shift_down(const u32& a, const u32& bits) {
    return as<u32>(vshlq_u32(uint32x4_t(a.v), -int32x4_t(min(bits, 32).v)));
  }
  static u16 shift_nearest(const u16& a, const u16& bits) {
    return as<u16>(vrshlq_u16(uint16x8_t(a.v), -int16x8_t(min(bits, 16).v)));
  }

  static word_halves<neon> halves(const floats<neon>& x) {
    const auto a = uint16x8_t(x.first.v), b = uint16x8_t(x.second.v);
    return {as<u16>(vuzp1q_u16(a, b)), as<u16>(vuzp2q_u16(a, b))};
  }
  static u16 in_order(const u16& a) { return a; }
  static void store_bytes_in_order(void* target, const u16& a) { store_bytes(target, a); }
  static floats<neon> as_high_halves(const u16& a) {
    const auto all = uint16x8_t(a.v);
    return {as<u32>(vshll_n_u16(vget_low_u16(all), 16)), as<u32>(vshll_high_n_u16(all, 16))};
  }
  static u16 look_up(const std::uint8_t* table, const u16& a) {
    return as<u16>(vqtbl1q_u8(vld1q_u8(table), uint8x16_t((a & 0x8f8f).v)));
  }

  static floats<neon> from_float16(const u16& a) {
    const auto values = float16x8_t(a.v);
    float32x4_t first = vcvt_f32_f16(vget_low_f16(values)), second = vcvt_high_f32_f16(values);
    // Or else the compiler cancels this against `to_float16`, and a signalling NaN stays one.
    __asm__("" : "+w"(first), "+w"(second));
    return {as<u32>(first), as<u32>(second)};
  }
  static u16 to_float16(const floats<neon>& x) {
    return as<u16>(vcvt_high_f16_f32(vcvt_f16_f32(real(x.first)), real(x.second)));
  }

  static u32 int_to_float(const u32& a) { return as<u32>(vcvtq_f32_s32(int32x4_t(a.v))); }
  static u32 subtract(const u32& a, const u32& b) { return as<u32>(real(a) - real(b)); }
  static u32 multiply(const u32& a, const u32& b) { return as<u32>(real(a) * real(b)); }
  static u32 divide(const u32& a, const u32& b) { return as<u32>(real(a) / real(b)); }
  static std::uint32_t largest_lane(const u32& a) { return vmaxvq_u32(uint32x4_t(a.v)); }

private:
  template <class Job, class Isa>
  FEWBITS_KERNEL static void run_kernel(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<Isa>(begin, end);
  }

  static float32x4_t real(const u32& a) { return float32x4_t(a.v); }

  static void set_control_register(std::uint64_t value) {
    __asm__ volatile("msr fpcr, %0" : : "r"(value) : "memory");
  }
};

} // namespace
} // namespace fewbits::detail
