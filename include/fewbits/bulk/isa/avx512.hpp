// AVX-512 F, BW and DQ: 32 elements a step. lanes.hpp says what each function does.
#pragma once

#include "../lanes.hpp"
#include "avx2.hpp"

#include <immintrin.h>

#define FEWBITS_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,f16c"))) static

namespace fewbits::detail {
namespace {

// Several intrinsics appear in their masked form with every lane enabled. The code is the same,
// and the plain forms set off a false -Wuninitialized inside GCC 12's own header.
struct avx512 {
  static constexpr std::size_t step = 32;
  static constexpr bool has_float16 = true;
  static constexpr bool has_look_up = true;
  static constexpr bool has_fixed_rounding = true;

  template <class T>
  struct vector {
    using type __attribute__((vector_size(64))) = T;
  };
  template <class T>
  using of = lanes<avx512, T>;
  using u16 = of<std::uint16_t>;
  using u32 = of<std::uint32_t>;

  template <class Job, class Isa = avx512>
  FEWBITS_KERNEL FEWBITS_AVX512 void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<Isa>(begin, end);
  }

  template <class T>
  FEWBITS_AVX512 __m512i raw(const of<T>& a) {
    return __m512i(a.v);
  }
  template <class V, class Raw>
  FEWBITS_AVX512 V as(Raw a) {
    return V(typename V::vector(a));
  }

  template <class T>
  FEWBITS_AVX512 of<T> splat(T value) {
    return of<T>(typename of<T>::vector{} + value);
  }
  template <class T>
  FEWBITS_AVX512 of<T> load(const void* source) {
    return as<of<T>>(_mm512_loadu_si512(source));
  }
  template <class T>
  FEWBITS_AVX512 void store(void* target, const of<T>& a) {
    _mm512_storeu_si512(target, raw(a));
  }
  FEWBITS_AVX512 u16 load_bytes(const void* source) {
    return as<u16>(_mm512_cvtepu8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(source))));
  }
  FEWBITS_AVX512 void store_bytes(void* target, const u16& a) {
    _mm256_storeu_si256(static_cast<__m256i*>(target), _mm512_maskz_cvtepi16_epi8(~0U, raw(a)));
  }

  FEWBITS_AVX512 void store_bytes(void* target, const u16& a, const u16& b) {
    // Packing takes eight bytes from a and b in turn.
    const __m512i a_then_b = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    const __m512i packed = _mm512_packus_epi16(raw(a), raw(b));
    _mm512_storeu_si512(target, _mm512_maskz_permutexvar_epi64(0xff, a_then_b, packed));
  }

  template <class V>
  FEWBITS_AVX512 V minimum(const V& a, const V& b) {
    return as<V>(V::width == 16 ? _mm512_min_epu16(raw(a), raw(b))
                                : _mm512_maskz_min_epu32(all, raw(a), raw(b)));
  }
  template <class V>
  FEWBITS_AVX512 V maximum(const V& a, const V& b) {
    return as<V>(V::width == 16 ? _mm512_max_epu16(raw(a), raw(b))
                                : _mm512_maskz_max_epu32(all, raw(a), raw(b)));
  }
  FEWBITS_AVX512 u16 floored_difference(const u16& a, const u16& b) {
    return as<u16>(_mm512_subs_epu16(raw(a), raw(b)));
  }
  template <class V>
  FEWBITS_AVX512 V if_equal(const V& a, const V& b, const V& then, const V& otherwise) {
    return V(a.v == b.v ? then.v : otherwise.v);
  }
  template <class V>
  FEWBITS_AVX512 V if_greater(const V& a, const V& b, const V& then, const V& otherwise) {
    return V(a.v > b.v ? then.v : otherwise.v);
  }

  FEWBITS_AVX512 u16 shift_down(const u16& a, const u16& bits) {
    return as<u16>(_mm512_srlv_epi16(raw(a), raw(bits)));
  }
  // A rounding multiplication by 2^(15 - bits).
  FEWBITS_AVX512 u16 shift_nearest(const u16& a, const u16& bits) {
    return as<u16>(_mm512_mulhrs_epi16(raw(a), _mm512_srlv_epi16(raw(u16(0x8000)), raw(bits))));
  }
  FEWBITS_AVX512 u32 shift_down(const u32& a, const u32& bits) {
    return as<u32>(_mm512_maskz_srlv_epi32(all, raw(a), raw(bits)));
  }

  // The two vectors' halves alternate, so that half of them need not move.
  FEWBITS_AVX512 word_halves<avx512> halves(const floats<avx512>& x) {
    constexpr __mmask64 even_lanes = 0x3333'3333'3333'3333;
    const __m512i swap = _mm512_set4_epi32(0x0d0c'0f0e, 0x0908'0b0a, 0x0504'0706, 0x0100'0302);
    return {as<u16>(_mm512_mask_shuffle_epi8(raw(x.first), ~even_lanes, raw(x.second), swap)),
            as<u16>(_mm512_mask_shuffle_epi8(raw(x.second), even_lanes, raw(x.first), swap))};
  }
  FEWBITS_AVX512 u16 in_order(const u16& a) {
    const u16 evens_then_odds = (lane_numbers() << 1) | (lane_numbers() >> 4);
    return as<u16>(_mm512_permutexvar_epi16(raw(evens_then_odds), raw(a)));
  }
  FEWBITS_AVX512 void store_bytes_in_order(void* target, const u16& a, const u16& b) {
    const __m512i unzip = _mm512_set4_epi32(0x0f0d'0b09, 0x0e0c'0a08, 0x0705'0301, 0x0604'0200);
    const __m512i fours = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i bytes = _mm512_shuffle_epi8(_mm512_packus_epi16(raw(a), raw(b)), unzip);
    _mm512_storeu_si512(target, _mm512_maskz_permutexvar_epi32(all, fours, bytes));
  }
  FEWBITS_AVX512 floats<avx512> as_high_halves(const u16& a) {
    constexpr __mmask32 odd_lanes = 0xaaaa'aaaa;
    const u16 pair = lane_numbers() >> 1;
    return {as<u32>(_mm512_maskz_permutexvar_epi16(odd_lanes, raw(pair), raw(a))),
            as<u32>(_mm512_maskz_permutexvar_epi16(odd_lanes, raw(pair + 16), raw(a)))};
  }

  FEWBITS_AVX512 u16 look_up(const std::uint8_t* table, const u16& a) {
    const __m128i row = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
    return as<u16>(_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(all, row), raw(a)));
  }

  FEWBITS_AVX512 floats<avx512> from_float16(const u16& a) {
    return {as<u32>(_mm512_maskz_cvtph_ps(all, half<0>(a))),
            as<u32>(_mm512_maskz_cvtph_ps(all, half<1>(a)))};
  }
  FEWBITS_AVX512 u16 to_float16(const floats<avx512>& x) {
    const __m256i a = _mm512_maskz_cvtps_ph(all, __m512(x.first.v), _MM_FROUND_TO_NEAREST_INT);
    const __m256i b = _mm512_maskz_cvtps_ph(all, __m512(x.second.v), _MM_FROUND_TO_NEAREST_INT);
    return as<u16>(_mm512_maskz_inserti64x4(0xff, _mm512_castsi256_si512(a), b, 1));
  }

  FEWBITS_AVX512 u32 int_to_float(const u32& a) {
    return as<u32>(_mm512_maskz_cvtepi32_ps(all, raw(a)));
  }
  FEWBITS_AVX512 u32 subtract(const u32& a, const u32& b) {
    return as<u32>(__m512(a.v) - __m512(b.v));
  }
  FEWBITS_AVX512 u32 multiply(const u32& a, const u32& b) {
    return as<u32>(__m512(a.v) * __m512(b.v));
  }
  FEWBITS_AVX512 u32 divide(const u32& a, const u32& b) {
    return as<u32>(__m512(a.v) / __m512(b.v));
  }

  FEWBITS_AVX512 u32 multiply_add(const u32& a, const u32& b, const u32& c) {
    return as<u32>(_mm512_maskz_fmadd_round_ps(all, __m512(a.v), __m512(b.v), __m512(c.v),
                                               _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
  }
  FEWBITS_AVX512 u32 at_least(const u32& a, const u32& bound) {
    return as<u32>(_mm512_maskz_range_ps(all, __m512(a.v), __m512(bound.v), 0b0011));
  }
  FEWBITS_AVX512 u32 at_most(const u32& a, const u32& bound) {
    return as<u32>(_mm512_maskz_range_ps(all, __m512(a.v), __m512(bound.v), 0b0010));
  }
  FEWBITS_AVX512 u16 capped_sum(const u16& a, const u16& b) {
    return as<u16>(_mm512_adds_epu16(raw(a), raw(b)));
  }

  FEWBITS_AVX512 std::uint32_t largest_lane(const u32& a) {
    return avx2::largest_lane(avx2::as<avx2::u32>(_mm256_max_epu32(half<0>(a), half<1>(a))));
  }

  struct subnormals_as_zero {
    unsigned callers = _mm_getcsr();
    subnormals_as_zero() noexcept { _mm_setcsr(callers | _MM_DENORMALS_ZERO_ON); }
    ~subnormals_as_zero() { _mm_setcsr(callers); }
  };

private:
  static constexpr __mmask16 all = 0xffff;

  template <int Which, class V>
  FEWBITS_AVX512 __m256i half(const V& a) {
    return _mm512_maskz_extracti64x4_epi64(0xff, raw(a), Which);
  }
  FEWBITS_AVX512 u16 lane_numbers() {
    return u16(u16::vector{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                           16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31});
  }
};

} // namespace
} // namespace fewbits::detail

#undef FEWBITS_AVX512
