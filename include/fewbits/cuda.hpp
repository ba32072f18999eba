// CUDA's 16-bit and float8 types in fewbits, on the host and in device code.
//
//     const fewbits::float8_e4m3fn small(half);       // from __half, rounded once
//     const auto same = fewbits::cast<__nv_fp8_e4m3>(small);
#pragma once

#include "types.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace fewbits::detail {

// With these, `cast`, the constructors and the bulk functions take CUDA's types.
template <>
struct format_of<__half> : format_of<float16> {};
template <>
struct format_of<__nv_bfloat16> : format_of<bfloat16> {};
template <>
struct format_of<__nv_fp8_e4m3> : format_of<float8_e4m3fn> {};
template <>
struct format_of<__nv_fp8_e5m2> : format_of<float8_e5m2> {};

} // namespace fewbits::detail
