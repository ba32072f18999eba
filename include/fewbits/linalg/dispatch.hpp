// Chooses the instructions for a product.
//
// A set of operations is a struct in isa/ that adds to one of bulk/'s instruction sets:
//
//     isa                       that instruction set, whose `lanes` it works on
//     run(job, begin, end)      calls job.vectors<Ops>(begin, end), compiled for these operations
//     rows_in_batch             how many rows' sums fit the registers beside four vectors' worth
//     multiply_add(a, b, sum)   a and b are reals, or words that hold floats' bits
//     totals(a, b, c, d, out)   stores the sum of each one's lanes, all in the same order
//     signed_bytes(source)      a step of bytes as sign-extended shorts
//     values(source)            a step of 8-bit integers, float16 or bfloat16 as floats
//     nibble_values<Element>(source, scales)   a step of packed elements times their scales, in
//                               the order that `nibble_order` gives and `natural_order` undoes
//
// One that multiplies bytes, four to a word, also has:
//
//     dot(sum, weights, x)      adds each word's four products to it; x is within -127 to 127
//     dot(sum, w0, x0, w1, x1)  the same twice, for weights of at most 24 in magnitude
//     byte_offset               what the first wants added to signed weights
//     wants_unsigned            whether the second takes no negative weights
//     spread(scales, places)    scales[place] in each word; it may read `spread_reach` of them
#pragma once

#include "../bulk/dispatch.hpp"

#if FEWBITS_X86_KERNELS
#include "isa/avx2.hpp"
#include "isa/avx512.hpp"
#endif
#if FEWBITS_PORTABLE_KERNELS
#include "isa/xsimd.hpp"
#if XSIMD_WITH_NEON64 && defined(__GNUC__)
#include "isa/neon.hpp"
#endif
#endif

#include <cstddef>

namespace fewbits::detail {

/// Returns visit(operations), which is how many columns they did, or 0 if there are none.
template <class Visit>
static std::size_t with_float_operations([[maybe_unused]] Visit visit) noexcept {
  [[maybe_unused]] const isa active = active_isa();
#if FEWBITS_X86_KERNELS
  if (active == isa::avx512) return visit(avx512_operations{});
  if (active == isa::avx2) return visit(avx2_operations{});
#endif
#if FEWBITS_PORTABLE_KERNELS
  if (active == isa::portable) return visit(xsimd_operations<FEWBITS_PORTABLE_ISA>{});
#endif
  return 0;
}

/// The same for operations that multiply bytes.
template <class Visit>
static std::size_t with_byte_operations([[maybe_unused]] Visit visit) noexcept {
  [[maybe_unused]] const isa active = active_isa();
#if FEWBITS_X86_KERNELS
  if (active == isa::avx512 && avx512_vnni::is_available()) return visit(avx512_vnni{});
#if FEWBITS_AVX_VNNI
  if (active >= isa::avx2 && avx2_vnni::is_available()) return visit(avx2_vnni{});
#endif
  if (active >= isa::avx2) return visit(avx2_operations{});
#endif
#if FEWBITS_PORTABLE_KERNELS && XSIMD_WITH_NEON64 && defined(__GNUC__)
  if (active == isa::portable) {
    return has_neon_dot_product() ? visit(neon_operations<true>{})
                                  : visit(neon_operations<false>{});
  }
#endif
  return 0;
}

} // namespace fewbits::detail
