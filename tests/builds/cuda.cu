// Compares fewbits with CUDA's own conversions, on the host and on a GPU if there is one.
#include <fewbits/fewbits.hpp>
#include <fewbits/math.hpp>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdio>
#include <cstring>

using namespace fewbits;

template <class T>
__host__ __device__ bool differs(T ours, unsigned theirs) {
  const T same = T::from_bits(static_cast<typename T::bits_type>(theirs));
  return isnan(ours) ? !isnan(same) : ours.bits() != theirs;
}

template <class T, class Real>
__host__ __device__ unsigned check_float8(Real x, __nv_fp8_interpretation_t kind) {
  const T ours = cast<T, saturation::finite>(x);
  const __half widened = __nv_cvt_fp8_to_halfraw(ours.bits(), kind);
  return differs(ours, __nv_cvt_double_to_fp8(x, __NV_SATFINITE, kind)) +
         differs(cast<T>(x), __nv_cvt_double_to_fp8(x, __NV_NOSAT, kind)) +
         differs(float16(ours), __half_raw(widened).x);
}

/// Tries the floats with these top 20 bits, with the others all clear, all set, and 1.
__host__ __device__ unsigned check(unsigned top) {
  unsigned differences = 0;
  const unsigned lows[] = {0, 1, 0xfff};
  for (const unsigned low : lows) {
    const unsigned bits = top << 12 | low;
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    const float16 h(x);
    const double nudged = x * (1 + 0x1p-40);
    differences += differs(h, __half_raw(__float2half_rn(x)).x) +
                   differs(cast<float16, saturation::none, rounding::upward>(x),
                           __half_raw(__float2half_ru(x)).x) +
                   differs(bfloat16(x), __nv_bfloat16_raw(__float2bfloat16_rn(x)).x) +
                   differs(cast<bfloat16, saturation::none, rounding::toward_zero>(x),
                           __nv_bfloat16_raw(__float2bfloat16_rz(x)).x) +
                   differs(float16(nudged), __half_raw(__double2half(nudged)).x) +
                   differs(h * h, __half_raw(__float2half_rn(float(h) * float(h))).x) +
                   differs(sqrt(abs(h)), __half_raw(__float2half_rn(sqrtf(fabsf(h)))).x) +
                   ((h > 0) != (float(h) > 0)) + (float8_e5m2(3) * float8_e5m2(3) != 9) +
                   check_float8<float8_e4m3fn>(x, __NV_E4M3) +
                   check_float8<float8_e5m2>(x, __NV_E5M2) +
                   check_float8<float8_e4m3fn>(nudged, __NV_E4M3);
  }
  return differences;
}

constexpr unsigned tops = 1 << 20;
__device__ unsigned device_differences;

__global__ void check_all() {
  atomicAdd(&device_differences, check(blockIdx.x * blockDim.x + threadIdx.x));
}

int main() {
  unsigned differences = 0;
  for (unsigned top = 0; top != tops; ++top) differences += check(top);
  std::printf("host: %u differences\n", differences);

  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return std::puts("no GPU") < 0;
  check_all<<<tops / 256, 256>>>();
  if (cudaGetLastError() != cudaSuccess) return 1;
  if (cudaMemcpyFromSymbol(&differences, device_differences, sizeof differences) != cudaSuccess) {
    return 1;
  }
  std::printf("device: %u differences\n", differences);
}
