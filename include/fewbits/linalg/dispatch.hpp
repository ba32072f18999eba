// Chooses the instructions for a product.
//
// A set of operations is a struct in isa/ that adds to one of bulk/'s instruction sets:
//
//     isa                       that instruction set, whose `lanes` it works on
//     run(job, begin, end)      calls job.vectors<Ops>(begin, end), compiled for these operations
//     float_operations          the base that has all but the products of bytes
//     registers                 how many the processor has
//     most_fused                the largest batch for the exact fused kernel
//     rows_in_batch             how many rows' sums fit the registers beside four vectors' worth
//     multiply_add(a, b, sum)   a and b are reals, or words that hold floats' bits
//     totals(a, b, c, d, out)   stores the sum of each one's lanes, all in the same order
//     signed_bytes(source)      a step of bytes as sign-extended shorts
//     values(source)            a step of 8-bit integers, float16 or bfloat16 as floats
//     nibble_values<Element>(source, scales)   a step of packed elements times their scales, in
//                               the order that `nibble_order` gives and `natural_order` undoes
//     columns(source, stride, four)   16 bytes of a register's worth of rows, a word to a register
//
// One that multiplies bytes, four to a word, also has:
//
//     dot(sum, weights, x)      adds each word's four products to it; x is within -127 to 127
//     dot(sum, w0, x0, w1, x1)  the same twice, for weights of at most 63 in magnitude
//     byte_offset               what the first wants added to signed weights
//     wants_unsigned            whether the second takes no negative weights
//     spread(scales, places)    scales[place] in each word; it may read `spread_reach` of them
//     add_products<Kind>(sum, weights, x)   `dot` for the words of a panel
//     word_of_bytes, word_of_nibbles        the Kind that each width of weights has there
//
// and in its `float_operations`:
//
//     as_shorts(words), as_words(shorts)    the same bits
//     square_columns(source, stride, square)   `columns`, for a register of bytes of each row
//     from_low_float16(words)   the low half of each, as a float
//
// and for the Kinds that need them:
//
//     halves_added(sums)        the sum of each word's two signed halves
//     high_bytes(shorts)        each one's high byte, sign-extended
#pragma once

#include "../bulk/dispatch.hpp"
#include "integer_weights.hpp"

#if FEWBITS_X86_KERNELS
#include "isa/avx2.hpp"
#include "isa/avx512.hpp"
#endif
#if FEWBITS_NEON_KERNELS
#include "isa/neon.hpp"
#endif
#if FEWBITS_PORTABLE_KERNELS && !FEWBITS_NEON_KERNELS
#include "isa/xsimd.hpp"
#endif

namespace fewbits::detail {

/// Calls visit(operations), and returns true.
template <class Ops, class Visit>
FEWBITS_INLINE bool with_operations(Visit& visit) noexcept {
  visit(Ops{});
  return true;
}

/// Each of these calls visit(operations) if such are active, and says whether they are. These are
/// the only ones that multiply no bytes.
template <class Visit>
static bool with_xsimd_operations([[maybe_unused]] Visit visit) noexcept {
#if FEWBITS_PORTABLE_KERNELS && !FEWBITS_NEON_KERNELS
  return active_isa() >= isa::portable &&
         with_operations<xsimd_operations<FEWBITS_PORTABLE_ISA>>(visit);
#else
  return false;
#endif
}

template <class Visit>
static bool with_float_operations(Visit visit) noexcept {
  [[maybe_unused]] const isa active = active_isa();
#if FEWBITS_X86_KERNELS
  if (active == isa::avx512) return with_operations<avx512_operations>(visit);
  if (active == isa::avx2) return with_operations<avx2_operations>(visit);
#elif FEWBITS_NEON_KERNELS
  if (active == isa::portable) return with_operations<neon_operations>(visit);
#endif
  return with_xsimd_operations(visit);
}

template <class Visit>
static bool with_byte_operations([[maybe_unused]] Visit visit) noexcept {
  [[maybe_unused]] const isa active = active_isa();
#if FEWBITS_X86_KERNELS
  if (active == isa::avx512 && avx512_vnni::is_available())
    return with_operations<avx512_vnni>(visit);
#if FEWBITS_AVX_VNNI
  if (active >= isa::avx2 && avx2_vnni::is_available()) return with_operations<avx2_vnni>(visit);
#endif
  if (active >= isa::avx2) return with_operations<avx2_operations>(visit);
#elif FEWBITS_NEON_KERNELS
  if (active == isa::portable) {
    return has_neon_dot_product() ? with_operations<neon_bytes<true>>(visit)
                                  : with_operations<neon_bytes<false>>(visit);
  }
#endif
  return false;
}

} // namespace fewbits::detail
