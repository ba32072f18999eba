// Low-precision floating-point types. Needs only freestanding C++17, and works in CUDA kernels.
//
//     using namespace fewbits;
//     constexpr auto w = cast<float8_e4m3fn, saturation::finite>(500.0f);
//     static_assert(w == 448 && w.bits() == 0x7e);
//
// Every conversion rounds once, from the exact source value, and keeps subnormals. Conversions,
// classification and comparisons within a type do not depend on flush-to-zero, the rounding mode,
// -ffast-math or byte order. Arithmetic assumes the default floating-point environment.
#pragma once

// The single header holds a copy of this file. The guard lets math.hpp and text.hpp use either.
#ifndef FEWBITS_TYPES_HPP
#define FEWBITS_TYPES_HPP

#include "types/aliases.hpp"     // float16, bfloat16, float8_e4m3fn and the rest
#include "types/basic_float.hpp" // the value type, its arithmetic and comparisons
#include "types/cast.hpp"        // cast, cast_stochastic
#include "types/classify.hpp"    // isnan, isinf, isfinite, isnormal, signbit, abs, copysign
#include "types/format.hpp"      // float_format, encoding: for a format of your own
#include "types/hash.hpp"        // std::hash
#include "types/limits.hpp"      // std::numeric_limits
#include "types/literals.hpp"    // 1.5_f16
#include "types/math_declarations.hpp"
#include "types/round.hpp" // saturation, rounding
#include "version.hpp"

#endif
