// PyTorch's scalar types (c10) in plain loops, and loops over its vector kernels (ATen).
#if defined(__AVX512BW__)
#define CPU_CAPABILITY AVX512
#define CPU_CAPABILITY_AVX512
#elif defined(__AVX2__)
#define CPU_CAPABILITY AVX2
#define CPU_CAPABILITY_AVX2
#endif

#include "../cases.hpp"

#include <ATen/cpu/vec/functional.h>
#include <ATen/cpu/vec/vec.h>
#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Float8_e5m2.h>

#include <cstdint>

namespace bench {
namespace {

using at::vec::Vectorized;

template <class Half>
void aten_narrow(const float* source, Half* target, std::size_t count) {
  constexpr std::size_t lanes = Vectorized<float>::size();
  for (std::size_t i = 0; i != count; i += 2 * lanes) {
    const auto first = Vectorized<float>::loadu(source + i);
    const auto second = Vectorized<float>::loadu(source + i + lanes);
    at::vec::convert_from_float<Half>(first, second).store(target + i);
  }
}

template <class Half>
void aten_widen(const Half* source, float* target, std::size_t count) {
  for (std::size_t i = 0; i != count; i += Vectorized<float>::size()) {
    Vectorized<float> values;
    at::vec::load_to_float(source + i, values);
    values.store(target + i);
  }
}

// ATen has float8 kernels for AVX-512 only.
#if defined(CPU_CAPABILITY_AVX512)
template <auto Kernel, class From>
void aten_to_float8(const From* source, std::uint8_t* target, std::size_t count) {
  for (std::size_t i = 0; i != count; i += 16) {
    Vectorized<float> values;
    if constexpr (std::is_same_v<From, float>) {
      values = Vectorized<float>::loadu(source + i);
    } else {
      at::vec::load_to_float(source + i, values);
    }
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target + i), Kernel(values));
  }
}

template <auto Kernel>
void aten_from_float8(const std::uint8_t* source, float* target, std::size_t count) {
  for (std::size_t i = 0; i != count; i += 16) {
    __m512 values;
    Kernel(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source + i)), values);
    _mm512_storeu_ps(target + i, values);
  }
}
#endif

} // namespace

void add_torch() {
  add(type::f32, type::f16, "c10", cast_loop<float, c10::Half>);
  add(type::f32, type::bf16, "c10", cast_loop<float, c10::BFloat16>);
  add(type::f32, type::e4m3fn, "c10", cast_loop<float, c10::Float8_e4m3fn>);
  add(type::f32, type::e5m2, "c10", cast_loop<float, c10::Float8_e5m2>);
  add(type::f16, type::f32, "c10", cast_loop<c10::Half, float>);
  add(type::bf16, type::f32, "c10", cast_loop<c10::BFloat16, float>);
  add(type::e4m3fn, type::f32, "c10", cast_loop<c10::Float8_e4m3fn, float>);
  add(type::e5m2, type::f32, "c10", cast_loop<c10::Float8_e5m2, float>);
  add(type::f16, type::e4m3fn, "c10", cast_loop<c10::Half, c10::Float8_e4m3fn>);
  add(type::bf16, type::e4m3fn, "c10", cast_loop<c10::BFloat16, c10::Float8_e4m3fn>);

  add(type::f32, type::f16, "ATen", aten_narrow<c10::Half>);
  add(type::f32, type::bf16, "ATen", aten_narrow<c10::BFloat16>);
  add(type::f16, type::f32, "ATen", aten_widen<c10::Half>);
  add(type::bf16, type::f32, "ATen", aten_widen<c10::BFloat16>);
#if defined(CPU_CAPABILITY_AVX512)
  using namespace at::vec;
  add(type::f32, type::e4m3fn, "ATen", aten_to_float8<cvtfp32_fp8e4m3, float>);
  add(type::f16, type::e4m3fn, "ATen", aten_to_float8<cvtfp32_fp8e4m3, c10::Half>);
  add(type::bf16, type::e4m3fn, "ATen", aten_to_float8<cvtfp32_fp8e4m3, c10::BFloat16>);
  add(type::f32, type::e5m2, "ATen", aten_to_float8<cvtfp32_fp8e5m2, float>);
  add(type::e4m3fn, type::f32, "ATen", aten_from_float8<cvtfp8e4m3_fp32>);
  add(type::e5m2, type::f32, "ATen", aten_from_float8<cvtfp8e5m2_fp32>);
#endif
}

} // namespace bench
