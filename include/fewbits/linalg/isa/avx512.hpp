// AVX-512, and with VNNI. dispatch.hpp says what each function does.
#pragma once

#include "../../bulk/isa/avx512.hpp"
#include "../../scaled/elements.hpp"
#include "avx2.hpp"

#include <immintrin.h>

#define FEWBITS_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,f16c,fma"))) static
#define FEWBITS_VNNI __attribute__((target("avx512f,avx512bw,avx512dq,f16c,fma,avx512vnni"))) static

namespace fewbits::detail {
namespace {

// Masked intrinsics with every lane enabled are here for the reason given in bulk/isa/avx512.hpp.
struct avx512_operations {
  using isa = avx512;
  using float_operations = avx512_operations;
  using u16 = avx512::u16;
  using u32 = avx512::u32;
  using f32 = reals<avx512>;
  static constexpr std::size_t registers = 32, rows_in_batch = 4, most_fused = 20;

  template <class Job>
  FEWBITS_KERNEL FEWBITS_AVX512 void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<avx512_operations>(begin, end);
  }

  template <class A, class B>
  FEWBITS_AVX512 f32 multiply_add(const A& a, const B& b, const f32& sum) {
    return f32(_mm512_fmadd_ps(real(a), real(b), sum.v));
  }

  FEWBITS_AVX512 void totals(const f32& a, const f32& b, const f32& c, const f32& d, float* out) {
    avx2_operations::totals(folded(a), folded(b), folded(c), folded(d), out);
  }

  FEWBITS_AVX512 u16 signed_bytes(const void* source) {
    return isa::as<u16>(_mm512_cvtepi8_epi16(half_vector(source)));
  }
  template <class T>
  FEWBITS_AVX512 floats<avx512> values(const T* source) {
    return {sixteen_values(source), sixteen_values(source + 16)};
  }

  template <class Element>
  FEWBITS_AVX512 floats<avx512> nibble_values(const std::uint8_t* source,
                                              const floats<avx512>& scales) {
    const u32 table = u32::load(values_of<Element>.of);
    return {sixteen_nibbles(source, isa::multiply(table, scales.first)),
            sixteen_nibbles(source + 8, isa::multiply(table, scales.second))};
  }
  FEWBITS_AVX512 f32 nibble_order(const f32& a) {
    return pick(a, _mm512_setr_epi32(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
  }
  template <class V>
  FEWBITS_AVX512 V natural_order(const V& a) {
    return pick(a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
  }

  FEWBITS_AVX512 void columns(const std::uint8_t* source, std::size_t stride, u32 (&four)[4]) {
    __m512i rows[4];
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != 4; ++r, source += stride) {
      rows[r] = _mm512_maskz_broadcast_i32x4(all, quarter_vector(source));
      rows[r] = _mm512_mask_broadcast_i32x4(rows[r], 0x00f0, quarter_vector(source + 4 * stride));
      rows[r] = _mm512_mask_broadcast_i32x4(rows[r], 0x0f00, quarter_vector(source + 8 * stride));
      rows[r] = _mm512_mask_broadcast_i32x4(rows[r], 0xf000, quarter_vector(source + 12 * stride));
    }
    turn_quarters(rows, four);
  }
  FEWBITS_AVX512 void square_columns(const std::uint8_t* source, std::size_t stride, u32* square) {
    __m512i quarters[4][4];
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != 4; ++r, source += stride) {
      FEWBITS_UNROLL
      for (std::size_t half = 0; half != 2; ++half) {
        const __m512i a = two_halves(source + 32 * half, 4 * stride),
                      b = two_halves(source + 32 * half + 8 * stride, 4 * stride);
        quarters[2 * half][r] = _mm512_maskz_shuffle_i32x4(all, a, b, 0x88);
        quarters[2 * half + 1][r] = _mm512_maskz_shuffle_i32x4(all, a, b, 0xdd);
      }
    }
    FEWBITS_UNROLL
    for (std::size_t i = 0; i != 4; ++i) turn_quarters(quarters[i], square + 4 * i);
  }

  FEWBITS_AVX512 u16 as_shorts(const u32& a) { return isa::as<u16>(a.v); }
  FEWBITS_AVX512 u32 as_words(const u16& a) { return isa::as<u32>(a.v); }
  FEWBITS_AVX512 u32 from_low_float16(const u32& a) {
    return bits(_mm512_maskz_cvtph_ps(all, _mm512_maskz_cvtepi32_epi16(all, isa::raw(a))));
  }

protected:
  static constexpr __mmask16 all = 0xffff;

  template <class V>
  FEWBITS_AVX512 __m512 real(const V& a) {
    return __m512(a.v);
  }
  FEWBITS_AVX512 u32 bits(__m512 a) { return isa::as<u32>(a); }

  template <class V>
  FEWBITS_AVX512 V pick(const V& a, __m512i places) {
    return isa::as<V>(_mm512_maskz_permutexvar_ps(all, places, real(a)));
  }

  FEWBITS_AVX512 __m512i two_halves(const std::uint8_t* source, std::size_t stride) {
    return _mm512_maskz_inserti64x4(0xff, _mm512_castsi256_si512(half_vector(source)),
                                    half_vector(source + stride), 1);
  }

  /// Transposes four words of four registers, in each quarter.
  FEWBITS_AVX512 void turn_quarters(const __m512i (&rows)[4], u32* four) {
    const __m512i a = _mm512_maskz_unpacklo_epi32(all, rows[0], rows[1]),
                  b = _mm512_maskz_unpackhi_epi32(all, rows[0], rows[1]);
    const __m512i c = _mm512_maskz_unpacklo_epi32(all, rows[2], rows[3]),
                  d = _mm512_maskz_unpackhi_epi32(all, rows[2], rows[3]);
    four[0] = isa::as<u32>(_mm512_maskz_unpacklo_epi64(0xff, a, c));
    four[1] = isa::as<u32>(_mm512_maskz_unpackhi_epi64(0xff, a, c));
    four[2] = isa::as<u32>(_mm512_maskz_unpacklo_epi64(0xff, b, d));
    four[3] = isa::as<u32>(_mm512_maskz_unpackhi_epi64(0xff, b, d));
  }

  FEWBITS_AVX512 reals<avx2> folded(const f32& a) {
    return reals<avx2>(_mm512_maskz_extractf32x8_ps(0xff, real(a), 0) +
                       _mm512_maskz_extractf32x8_ps(0xff, real(a), 1));
  }

  FEWBITS_AVX512 __m128i quarter_vector(const void* source) {
    return _mm_loadu_si128(static_cast<const __m128i*>(source));
  }
  FEWBITS_AVX512 __m256i half_vector(const void* source) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(source));
  }

  FEWBITS_AVX512 u32 sixteen_values(const std::int8_t* source) {
    return isa::int_to_float(isa::as<u32>(_mm512_maskz_cvtepi8_epi32(all, quarter_vector(source))));
  }
  FEWBITS_AVX512 u32 sixteen_values(const biased_int8* source) {
    return isa::int_to_float(isa::as<u32>(_mm512_maskz_cvtepu8_epi32(all, quarter_vector(source))) -
                             bias_of<biased_int8>);
  }
  FEWBITS_AVX512 u32 sixteen_values(const float16* source) {
    return bits(_mm512_maskz_cvtph_ps(all, half_vector(source)));
  }
  FEWBITS_AVX512 u32 sixteen_values(const bfloat16* source) {
    return isa::as<u32>(_mm512_maskz_cvtepu16_epi32(all, half_vector(source))) << 16;
  }

  /// Every pair of lanes loads all 16, for free, and shifts two of them into place.
  FEWBITS_AVX512 u32 sixteen_nibbles(const std::uint8_t* source, const u32& table) {
    long long pair = 0;
    __builtin_memcpy(&pair, source, sizeof pair);
    const __m512i shifts = _mm512_setr_epi64(0, 4, 8, 12, 16, 20, 24, 28);
    return pick(table, _mm512_maskz_srlv_epi64(0xff, _mm512_set1_epi64(pair), shifts));
  }
};

struct avx512_vnni : avx512_operations {
  static bool is_available() noexcept { return has_extended_feature<0, ecx, 11>(); }

  template <class Job>
  FEWBITS_KERNEL FEWBITS_VNNI void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<avx512_vnni>(begin, end);
  }

  static constexpr int byte_offset = 128;
  static constexpr bool wants_unsigned = true;
  FEWBITS_VNNI u32 dot(const u32& sum, const u16& weights, const u16& x) {
    return isa::as<u32>(_mm512_dpbusd_epi32(isa::raw(sum), isa::raw(weights), isa::raw(x)));
  }
  FEWBITS_VNNI u32 dot(const u32& sum, const u16& w0, const u16& x0, const u16& w1, const u16& x1) {
    return dot(dot(sum, w0, x0), w1, x1);
  }

  static constexpr word_kind word_of_nibbles = word_kind::bytes, word_of_bytes = word_kind::bytes;
  template <word_kind>
  FEWBITS_VNNI u32 add_products(const u32& sum, const u32& weights, const u32& x) {
    u32::vector total = sum.v; // With the intrinsic, GCC copies each sum to and fro.
    __asm__("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(weights.v), "v"(x.v));
    return u32(total);
  }

  static constexpr std::size_t spread_reach = 8;
  FEWBITS_VNNI u32 spread(const float* scales, const u32& places) {
    return pick(bits(_mm512_castps256_ps512(_mm256_loadu_ps(scales))), isa::raw(places));
  }
};

} // namespace
} // namespace fewbits::detail

#undef FEWBITS_AVX512
#undef FEWBITS_VNNI
