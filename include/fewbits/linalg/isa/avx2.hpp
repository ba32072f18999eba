// AVX2 with FMA, and with AVX-VNNI. dispatch.hpp says what each function does.
#pragma once

#include "../../bulk/isa/avx2.hpp"
#include "../../scaled/elements.hpp"
#include "../../types/aliases.hpp"
#include "../integer_weights.hpp"

#include <atomic>
#include <cpuid.h>
#include <immintrin.h>

// A test or a benchmark defines it as 0, to run as on a processor that lacks it.
#ifndef FEWBITS_AVX_VNNI
#if defined(__clang__) ? __clang_major__ >= 13 : __GNUC__ >= 11
#define FEWBITS_AVX_VNNI 1
#else
#define FEWBITS_AVX_VNNI 0
#endif
#endif

#define FEWBITS_AVX2 __attribute__((target("avx2,f16c,fma"))) static
#define FEWBITS_VNNI __attribute__((target("avx2,f16c,fma,avxvnni"))) static

namespace fewbits::detail {
namespace {

enum cpuid_register { eax, ebx, ecx, edx };

/// A bit of CPUID's leaf 7. It is read once, since that takes microseconds in a virtual machine.
template <unsigned Subleaf, cpuid_register Register, int Bit>
bool has_extended_feature() noexcept {
  static std::atomic<int> known{-1};
  int answer = known.load(std::memory_order_relaxed);
  if (answer < 0) {
    unsigned r[4] = {};
    answer = __get_cpuid_count(7, Subleaf, r, r + 1, r + 2, r + 3) && (r[Register] >> Bit & 1) != 0;
    known.store(answer, std::memory_order_relaxed);
  }
  return answer != 0;
}

struct avx2_operations {
  using isa = avx2;
  using float_operations = avx2_operations;
  using u16 = avx2::u16;
  using u32 = avx2::u32;
  using f32 = reals<avx2>;
  static constexpr std::size_t registers = 16, rows_in_batch = 2, most_fused = 8;

  template <class Job>
  FEWBITS_KERNEL FEWBITS_AVX2 void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<avx2_operations>(begin, end);
  }

  template <class A, class B>
  FEWBITS_AVX2 f32 multiply_add(const A& a, const B& b, const f32& sum) {
    // With the intrinsic, GCC moves sums between registers until it runs out of them.
    __m256 result = sum.v;
    __asm__("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(result) : "x"(real(a)), "x"(real(b)));
    return f32(result);
  }

  FEWBITS_AVX2 void totals(const f32& a, const f32& b, const f32& c, const f32& d, float* out) {
    const __m256 ab = _mm256_unpacklo_ps(real(a), real(b)) + _mm256_unpackhi_ps(real(a), real(b));
    const __m256 cd = _mm256_unpacklo_ps(real(c), real(d)) + _mm256_unpackhi_ps(real(c), real(d));
    const __m256 all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee);
    _mm_storeu_ps(out, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
  }

  FEWBITS_AVX2 u16 signed_bytes(const void* source) {
    return isa::as<u16>(_mm256_cvtepi8_epi16(sixteen_bytes(source)));
  }
  template <class T>
  FEWBITS_AVX2 floats<avx2> values(const T* source) {
    return {eight_values(source), eight_values(source + 8)};
  }

  template <class Element>
  FEWBITS_AVX2 floats<avx2> nibble_values(const std::uint8_t* source, const floats<avx2>& scales) {
    return {eight_nibbles<Element>(source, scales.first),
            eight_nibbles<Element>(source + 4, scales.second)};
  }
  FEWBITS_AVX2 f32 nibble_order(const f32& a) { return a; }
  template <class V>
  FEWBITS_AVX2 V natural_order(const V& a) {
    return a;
  }

  FEWBITS_AVX2 void columns(const std::uint8_t* source, std::size_t stride, u32* four) {
    __m256i rows[4];
    FEWBITS_UNROLL
    for (std::size_t r = 0; r != 4; ++r) {
      rows[r] = _mm256_set_m128i(sixteen_bytes(source + (r + 4) * stride),
                                 sixteen_bytes(source + r * stride));
    }
    const __m256i a = _mm256_unpacklo_epi32(rows[0], rows[1]),
                  b = _mm256_unpackhi_epi32(rows[0], rows[1]);
    const __m256i c = _mm256_unpacklo_epi32(rows[2], rows[3]),
                  d = _mm256_unpackhi_epi32(rows[2], rows[3]);
    four[0] = isa::as<u32>(_mm256_unpacklo_epi64(a, c));
    four[1] = isa::as<u32>(_mm256_unpackhi_epi64(a, c));
    four[2] = isa::as<u32>(_mm256_unpacklo_epi64(b, d));
    four[3] = isa::as<u32>(_mm256_unpackhi_epi64(b, d));
  }

  FEWBITS_AVX2 void square_columns(const std::uint8_t* source, std::size_t stride, u32* square) {
    columns(source, stride, square);
    columns(source + 16, stride, square + 4);
  }

  // The instruction takes one side unsigned, and a pair of products must fit 16 bits. Whole bytes
  // would not with an offset, so they hand their signs to x.
  static constexpr int byte_offset = 0;
  static constexpr bool wants_unsigned = true;
  FEWBITS_AVX2 u32 dot(const u32& sum, const u16& weights, const u16& x) {
    const __m256i w = isa::raw(weights);
    return sum +
           pairs_added(_mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(isa::raw(x), w)));
  }
  FEWBITS_AVX2 u32 dot(const u32& sum, const u16& w0, const u16& x0, const u16& w1, const u16& x1) {
    return sum + pairs_added(_mm256_add_epi16(_mm256_maddubs_epi16(isa::raw(w0), isa::raw(x0)),
                                              _mm256_maddubs_epi16(isa::raw(w1), isa::raw(x1))));
  }

  static constexpr word_kind word_of_nibbles = word_kind::small_bytes,
                             word_of_bytes = word_kind::shorts;
  template <word_kind Kind>
  FEWBITS_AVX2 u32 add_products(const u32& sum, const u32& weights, const u32& x) {
    const __m256i w = isa::raw(weights);
    __m256i total = Kind == word_kind::shorts
                        ? _mm256_add_epi32(isa::raw(sum), _mm256_madd_epi16(w, isa::raw(x)))
                    : Kind == word_kind::bytes
                        ? isa::raw(dot(sum, as_shorts(weights), as_shorts(x)))
                        : _mm256_add_epi16(isa::raw(sum), _mm256_maddubs_epi16(w, isa::raw(x)));
    __asm__("" : "+x"(total)); // Or else the products are all made first, and spilt.
    return isa::as<u32>(total);
  }
  FEWBITS_AVX2 u32 halves_added(const u32& a) { return pairs_added(isa::raw(a)); }
  FEWBITS_AVX2 u16 high_bytes(const u16& a) {
    return isa::as<u16>(_mm256_srai_epi16(isa::raw(a), 8));
  }
  FEWBITS_AVX2 u16 as_shorts(const u32& a) { return isa::as<u16>(a.v); }
  FEWBITS_AVX2 u32 as_words(const u16& a) { return isa::as<u32>(a.v); }
  FEWBITS_AVX2 u32 from_low_float16(const u32& a) {
    const __m256i low = isa::raw(a & 0xffff);
    return bits(_mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1))));
  }

  static constexpr std::size_t spread_reach = 4;
  FEWBITS_AVX2 u32 spread(const float* scales, const u32& places) {
    const __m128 four = _mm_loadu_ps(scales);
    return bits(_mm256_permutevar_ps(_mm256_set_m128(four, four), isa::raw(places)));
  }

private:
  template <class V>
  FEWBITS_AVX2 __m256 real(const V& a) {
    return __m256(a.v);
  }
  FEWBITS_AVX2 u32 bits(__m256 a) { return isa::as<u32>(a); }

  FEWBITS_AVX2 u32 pairs_added(__m256i a) {
    return isa::as<u32>(_mm256_madd_epi16(a, _mm256_set1_epi16(1)));
  }

  FEWBITS_AVX2 __m128i sixteen_bytes(const void* source) {
    return _mm_loadu_si128(static_cast<const __m128i*>(source));
  }

  FEWBITS_AVX2 u32 eight_values(const std::int8_t* source) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(source));
    return bits(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes)));
  }
  FEWBITS_AVX2 u32 eight_values(const biased_int8* source) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(source));
    return isa::int_to_float(isa::as<u32>(_mm256_cvtepu8_epi32(bytes)) - bias_of<biased_int8>);
  }
  FEWBITS_AVX2 u32 eight_values(const float16* source) {
    return bits(_mm256_cvtph_ps(sixteen_bytes(source)));
  }
  /// The load fills both halves of the vector for free, so one shuffle within them does the rest.
  FEWBITS_AVX2 u32 eight_values(const bfloat16* source) {
    const u32 places =
        isa::as<u32>(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) * 0x0202'0000 + 0x0100'8080;
    const __m256i twice = _mm256_broadcastsi128_si256(sixteen_bytes(source));
    return isa::as<u32>(_mm256_shuffle_epi8(twice, isa::raw(places)));
  }

  template <class Element>
  FEWBITS_AVX2 u32 eight_nibbles(const std::uint8_t* source, const u32& scale) {
    int word = 0;
    __builtin_memcpy(&word, source, sizeof word);
    const __m256i all =
        isa::raw(u32(static_cast<std::uint32_t>(word)) ^ (0x1111'1111U * bias_of<Element>));
    if constexpr (is_integer<Element>) {
      const __m256i on_top = _mm256_sllv_epi32(all, _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0));
      return bits(_mm256_cvtepi32_ps(_mm256_srai_epi32(on_top, 28)) * real(scale));
    } else {
      // The low three bits pick a magnitude. Shifted to the top, the code then flips the sign, and
      // three more bits, which the table has flipped already.
      const u32 codes =
          isa::as<u32>(_mm256_srlv_epi32(all, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28)));
      const u32 table = isa::multiply(u32::load(values_of<Element>.of), scale) ^
                        (isa::as<u32>(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) << 28);
      return bits(_mm256_permutevar8x32_ps(real(table), isa::raw(codes))) ^ (codes << 28);
    }
  }
};

#if FEWBITS_AVX_VNNI
struct avx2_vnni : avx2_operations {
  static bool is_available() noexcept { return has_extended_feature<1, eax, 4>(); }

  template <class Job>
  FEWBITS_KERNEL FEWBITS_VNNI void run(Job job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<avx2_vnni>(begin, end);
  }

  static constexpr int byte_offset = 128;
  FEWBITS_VNNI u32 dot(const u32& sum, const u16& weights, const u16& x) {
    return isa::as<u32>(_mm256_dpbusd_avx_epi32(isa::raw(sum), isa::raw(weights), isa::raw(x)));
  }
  FEWBITS_VNNI u32 dot(const u32& sum, const u16& w0, const u16& x0, const u16& w1, const u16& x1) {
    return dot(dot(sum, w0, x0), w1, x1);
  }

  static constexpr word_kind word_of_nibbles = word_kind::bytes, word_of_bytes = word_kind::bytes;
  template <word_kind>
  FEWBITS_VNNI u32 add_products(const u32& sum, const u32& weights, const u32& x) {
    u32::vector total = sum.v; // As in multiply_add.
    __asm__("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+x"(total) : "x"(weights.v), "x"(x.v));
    return u32(total);
  }
};
#endif

} // namespace
} // namespace fewbits::detail

#undef FEWBITS_AVX2
#undef FEWBITS_VNNI
