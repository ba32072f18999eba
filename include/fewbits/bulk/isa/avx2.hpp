// AVX2 with F16C: 16 elements a step. lanes.hpp says what each function does.
#pragma once

#include "../lanes.hpp"
#include "windows_stack.hpp"

#include <immintrin.h>
#include <type_traits>

#define FEWBITS_AVX2 __attribute__((target("avx2,f16c"))) static

namespace fewbits::detail {
namespace {

struct avx2 {
  static constexpr std::size_t step = 16;
  static constexpr bool has_float16 = true;
  static constexpr bool has_look_up = true;
  static constexpr bool has_fixed_rounding = false;

  template <class T>
  struct vector {
    using type __attribute__((vector_size(32))) = T;
  };
  template <class T>
  using of = lanes<avx2, T>;
  using u16 = of<std::uint16_t>;
  using u32 = of<std::uint32_t>;

  template <class Job, class Isa = avx2>
  FEWBITS_KERNEL FEWBITS_AVX2 void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<Isa>(begin, end);
  }

  template <class T>
  FEWBITS_AVX2 __m256i raw(const of<T>& a) {
    return __m256i(a.v);
  }
  template <class V, class Raw>
  FEWBITS_AVX2 V as(Raw a) {
    return V(typename V::vector(a));
  }

  template <class T>
  FEWBITS_AVX2 of<T> splat(T value) {
    return of<T>(typename of<T>::vector{} + value);
  }
  template <class T>
  FEWBITS_AVX2 of<T> load(const void* source) {
    return as<of<T>>(_mm256_loadu_si256(static_cast<const __m256i*>(source)));
  }
  template <class T>
  FEWBITS_AVX2 void store(void* target, const of<T>& a) {
    _mm256_storeu_si256(static_cast<__m256i*>(target), raw(a));
    // Keeps stores in order. On Intel, alternating between two cache lines halves their speed.
    __asm__ volatile("" : : : "memory");
  }
  FEWBITS_AVX2 u16 load_bytes(const void* source) {
    return as<u16>(_mm256_cvtepu8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(source))));
  }
  FEWBITS_AVX2 void store_bytes(void* target, const u16& a) {
    _mm_storeu_si128(static_cast<__m128i*>(target), _mm_packus_epi16(lower(a), upper(a)));
  }

  FEWBITS_AVX2 void store_bytes(void* target, const u16& a, const u16& b) {
    store(target, in_order(as<u16>(_mm256_packus_epi16(raw(a), raw(b)))));
  }

  template <class V>
  FEWBITS_AVX2 V minimum(const V& a, const V& b) {
    return as<V>(V::width == 16 ? _mm256_min_epu16(raw(a), raw(b))
                                : _mm256_min_epu32(raw(a), raw(b)));
  }
  template <class V>
  FEWBITS_AVX2 V maximum(const V& a, const V& b) {
    return as<V>(V::width == 16 ? _mm256_max_epu16(raw(a), raw(b))
                                : _mm256_max_epu32(raw(a), raw(b)));
  }
  FEWBITS_AVX2 u16 floored_difference(const u16& a, const u16& b) {
    return as<u16>(_mm256_subs_epu16(raw(a), raw(b)));
  }
  template <class V>
  FEWBITS_AVX2 V if_equal(const V& a, const V& b, const V& then, const V& otherwise) {
    return V(a.v == b.v ? then.v : otherwise.v);
  }
  template <class T>
  FEWBITS_AVX2 of<T> if_greater(const of<T>& a, const of<T>& b, const of<T>& then,
                                const of<T>& otherwise) {
    using with_sign = typename vector<std::make_signed_t<T>>::type;
    return of<T>(with_sign(a.v) > with_sign(b.v) ? then.v : otherwise.v);
  }

  // 16-bit lanes have no variable shift, so they multiply by 2^(15 - bits) instead.
  FEWBITS_AVX2 u16 shift_down(const u16& a, const u16& bits) {
    return as<u16>(_mm256_mulhi_epu16(raw(a + a), reciprocal(bits)));
  }
  FEWBITS_AVX2 u16 shift_nearest(const u16& a, const u16& bits) {
    return as<u16>(_mm256_mulhrs_epi16(raw(a), reciprocal(bits)));
  }
  FEWBITS_AVX2 u32 shift_down(const u32& a, const u32& bits) {
    return as<u32>(_mm256_srlv_epi32(raw(a), raw(bits)));
  }

  // Shuffles stay within 128 bits, so the quarters come out in the order 0, 2, 1, 3.
  FEWBITS_AVX2 word_halves<avx2> halves(const floats<avx2>& x) {
    const __m256i lows_first = twice(0x0d0c'0908'0504'0100, 0x0f0e'0b0a'0706'0302);
    const __m256i a = _mm256_shuffle_epi8(raw(x.first), lows_first);
    const __m256i b = _mm256_shuffle_epi8(raw(x.second), lows_first);
    return {as<u16>(_mm256_unpacklo_epi64(a, b)), as<u16>(_mm256_unpackhi_epi64(a, b))};
  }
  FEWBITS_AVX2 u16 in_order(const u16& a) {
    return as<u16>(_mm256_permute4x64_epi64(raw(a), _MM_SHUFFLE(3, 1, 2, 0)));
  }
  FEWBITS_AVX2 void store_bytes_in_order(void* target, const u16& a, const u16& b) {
    const __m256i fours = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    store(target, as<u16>(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(raw(a), raw(b)), fours)));
  }
  FEWBITS_AVX2 floats<avx2> as_high_halves(const u16& a) {
    const __m256i zero = _mm256_setzero_si256(), quarters = raw(in_order(a));
    return {as<u32>(_mm256_unpacklo_epi16(zero, quarters)),
            as<u32>(_mm256_unpackhi_epi16(zero, quarters))};
  }
  FEWBITS_AVX2 u16 look_up(const std::uint8_t* table, const u16& a) {
    const __m128i row = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
    return as<u16>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(row), raw(a)));
  }

  // These ignore the rounding mode and keep subnormal halves. Treating subnormal floats as zero,
  // if that is switched on, changes nothing: they round to zero anyway.
  FEWBITS_AVX2 floats<avx2> from_float16(const u16& a) {
    return {as<u32>(_mm256_cvtph_ps(lower(a))), as<u32>(_mm256_cvtph_ps(upper(a)))};
  }
  FEWBITS_AVX2 u16 to_float16(const floats<avx2>& x) {
    return as<u16>(_mm256_set_m128i(_mm256_cvtps_ph(__m256(x.second.v), _MM_FROUND_TO_NEAREST_INT),
                                    _mm256_cvtps_ph(__m256(x.first.v), _MM_FROUND_TO_NEAREST_INT)));
  }

  FEWBITS_AVX2 u32 int_to_float(const u32& a) { return as<u32>(_mm256_cvtepi32_ps(raw(a))); }
  FEWBITS_AVX2 u32 subtract(const u32& a, const u32& b) {
    return as<u32>(__m256(a.v) - __m256(b.v));
  }
  FEWBITS_AVX2 u32 multiply(const u32& a, const u32& b) {
    return as<u32>(__m256(a.v) * __m256(b.v));
  }
  FEWBITS_AVX2 u32 divide(const u32& a, const u32& b) { return as<u32>(__m256(a.v) / __m256(b.v)); }

  FEWBITS_AVX2 std::uint32_t largest_lane(const u32& a) {
    __m128i most = _mm_max_epu32(lower(a), upper(a));
    most = _mm_max_epu32(most, _mm_shuffle_epi32(most, _MM_SHUFFLE(1, 0, 3, 2)));
    most = _mm_max_epu32(most, _mm_shuffle_epi32(most, _MM_SHUFFLE(2, 3, 0, 1)));
    return static_cast<std::uint32_t>(_mm_cvtsi128_si32(most));
  }

private:
  template <class V>
  FEWBITS_AVX2 __m128i lower(const V& a) {
    return _mm256_castsi256_si128(raw(a));
  }
  template <class V>
  FEWBITS_AVX2 __m128i upper(const V& a) {
    return _mm256_extracti128_si256(raw(a), 1);
  }
  FEWBITS_AVX2 __m256i twice(long long low, long long high) {
    return _mm256_setr_epi64x(low, high, low, high);
  }

  /// 0x8000 >> bits, by looking up each byte of it in a table of 0x80 >> i. The high byte reads
  /// entry `bits` and the low byte entry `bits - 8`. Adding 0x70 sets the top bit of an index
  /// beyond the table, which reads as zero.
  FEWBITS_AVX2 __m256i reciprocal(const u16& bits) {
    const __m256i in_both_bytes =
        _mm256_shuffle_epi8(raw(bits), twice(0x0606'0404'0202'0000, 0x0e0e'0c0c'0a0a'0808));
    const __m256i index = _mm256_adds_epu8(in_both_bytes, _mm256_set1_epi16(0x7070 - 8));
    return _mm256_shuffle_epi8(twice(0x0102'0408'1020'4080, 0), index);
  }
};

} // namespace
} // namespace fewbits::detail

#undef FEWBITS_AVX2
