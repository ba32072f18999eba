// Conversion of arrays, with SIMD kernels chosen at run time.
//
//     std::vector<float> weights = ...;
//     auto* small = fewbits::convert_in_place<float8_e4m3fn>(weights.data(), weights.size());
//
// Every function takes any count, needs no alignment beyond the element's, touches nothing outside
// its buffers, allocates nothing and may be called from any thread. Every kernel gives the same
// bits as `cast`, NaNs included, whatever the rounding mode, flush-to-zero or -ffast-math.
#pragma once

#include "bulk/convert.hpp"    // convert, convert_in_place, widen_in_place
#include "bulk/counting.hpp"   // convert_and_count
#include "bulk/dtype.hpp"      // dtype, dtype_of, name_of, size_of, max_of
#include "bulk/dynamic.hpp"    // convert, with types chosen at run time
#include "bulk/isa.hpp"        // isa, active_isa, use_isa
#include "bulk/nibbles.hpp"    // pack_nibbles, unpack_nibbles
#include "bulk/span.hpp"       // the overloads for std::span
#include "bulk/stochastic.hpp" // convert_stochastic, random_bits
#include "bulk/strided.hpp"    // convert_strided, matrix_strides
#include "types.hpp"
