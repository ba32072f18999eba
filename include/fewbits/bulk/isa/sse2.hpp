// xsimd on SSE2, with intrinsics for the packs and variable shifts that it would do lane by lane.
#pragma once

#include "xsimd.hpp"

#include <emmintrin.h>

namespace fewbits::detail {
namespace {

struct sse2 : xsimd_isa<sse2, xsimd::sse2> {
  static constexpr bool multiplies_nan_intact = true;
  static u16 load_bytes(const void* source) {
    const __m128i bytes = _mm_loadl_epi64(static_cast<const __m128i*>(source));
    return shorts_of(_mm_unpacklo_epi8(bytes, _mm_setzero_si128()));
  }
  static void store_bytes(void* target, const u16& a) {
    _mm_storel_epi64(static_cast<__m128i*>(target), _mm_packus_epi16(a.v, a.v));
  }

  using xsimd_isa::minimum;
  static u16 minimum(const u16& a, const u16& b) { return a - floored_difference(a, b); }

  // There are no variable shifts, so these multiply by a power of two and keep the high half.
  static u16 shift_down(const u16& a, const u16& bits) {
    return shorts_of(_mm_mulhi_epu16((a + a).v, reciprocal(bits).v));
  }
  static u16 shift_nearest(const u16& a, const u16& bits) {
    const __m128i twice_result = shift_down(a, bits - 1).v;
    return shorts_of(_mm_avg_epu16(twice_result, _mm_setzero_si128()));
  }
  static u32 shift_down(const u32& a, const u32& bits) {
    const __m128i factor = power_of_two(u32(31) - bits).v;
    const __m128i doubled = (a + a).v;
    const __m128i even = _mm_mul_epu32(doubled, factor);
    const __m128i odd = _mm_mul_epu32(_mm_srli_epi64(doubled, 32), _mm_srli_epi64(factor, 32));
    return words_of(_mm_srli_epi64(even, 32)) |
           words_of(_mm_and_si128(odd, _mm_set_epi32(-1, 0, -1, 0)));
  }

  // Signed packing is exact for values that were sign-extended from 16 bits.
  static word_halves<sse2> halves(const floats<sse2>& x) {
    const auto high_halves = [](const u32& a, const u32& b) {
      return shorts_of(_mm_packs_epi32(_mm_srai_epi32(a.v, 16), _mm_srai_epi32(b.v, 16)));
    };
    return {high_halves(x.first << 16, x.second << 16), high_halves(x.first, x.second)};
  }

private:
  static u16 shorts_of(__m128i a) { return u16(u16::vector(a)); }
  static u32 words_of(__m128i a) { return u32(u32::vector(a)); }

  /// Truncates the float 2^exponent, so a negative exponent gives zero. 2^31 is out of range,
  /// and gives 0x80000000, which is right too.
  static u32 power_of_two(const u32& exponent) {
    const u32 biased = words_of(_mm_max_epi16((exponent + 127).v, _mm_setzero_si128()));
    return words_of(_mm_cvttps_epi32(view<float>(biased << 23)));
  }

  /// 0x8000 >> bits. The floats are -2^(15 - bits), since -2^15 survives a signed pack.
  static u16 reciprocal(const u16& bits) {
    const floats<sse2> x = as_high_halves((floored_difference(127 + 15, bits) << 7) | 0x8000);
    return u16(0) - shorts_of(_mm_packs_epi32(_mm_cvttps_epi32(view<float>(x.first)),
                                              _mm_cvttps_epi32(view<float>(x.second))));
  }
};

} // namespace
} // namespace fewbits::detail
