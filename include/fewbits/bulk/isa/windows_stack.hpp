// Makes AVX code safe with GCC on 64-bit Windows.
//
// The stack there is aligned to 16 bytes, yet GCC passes wider vectors on it with moves that fault
// unless it is aligned to 32 or 64 (GCC bug 54412). Some distributions patch that, and a header
// cannot tell which. So this has the assembler read each aligned move as its unaligned twin, which
// is as fast. It is what -Wa,-muse-unaligned-vector-move does.
#pragma once

#if defined(_WIN64) && defined(__GNUC__) && !defined(__clang__)
#define FEWBITS_READ_AS(aligned, unaligned)                                                        \
  ".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm\n"

// clang-format off
__asm__(".ifndef .Lfewbits_unaligned_moves\n" // Link-time optimisation joins source files.
        ".set .Lfewbits_unaligned_moves, 1\n"
        FEWBITS_READ_AS(vmovaps, vmovups)
        FEWBITS_READ_AS(vmovapd, vmovupd)
        FEWBITS_READ_AS(vmovdqa, vmovdqu)
        FEWBITS_READ_AS(vmovdqa32, vmovdqu32)
        FEWBITS_READ_AS(vmovdqa64, vmovdqu64)
        ".endif");
// clang-format on

#undef FEWBITS_READ_AS
#endif
