// Compares fewbits with CUDA's own conversions, on the host and on a GPU if there is one.
#include <fewbits/cuda.hpp>
#include <fewbits/fewbits.hpp>
#include <fewbits/math.hpp>

#include <cstdio>
#include <cstdlib>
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

/// Each type of ours to and from CUDA's, against CUDA's own conversions.
__host__ __device__ unsigned check_types(float x) {
  const __half h = __float2half_rn(x);
  const __nv_bfloat16 b = __float2bfloat16_rn(x);
  const __nv_fp8_e4m3 e4m3(x);
  const __nv_fp8_e5m2 e5m2(x);
  return differs(float16(h), __half_raw(h).x) + differs(bfloat16(b), __nv_bfloat16_raw(b).x) +
         differs(float8_e4m3fn(e4m3), e4m3.__x) + differs(float8_e5m2(e5m2), e5m2.__x) +
         differs(float16(x), __half_raw(cast<__half>(float16(x))).x) +
         differs(float16(x), __half_raw(__half(float16(x))).x) +
         differs(bfloat16(x), __nv_bfloat16_raw(__nv_bfloat16(bfloat16(x))).x) +
         differs(float8_e4m3fn(x), cast<__nv_fp8_e4m3>(float8_e4m3fn(x)).__x) +
         differs(float8_e4m3fn(x), __nv_fp8_e4m3(float8_e4m3fn(x)).__x) +
         differs(float8_e5m2(x), cast<__nv_fp8_e5m2>(float8_e5m2(x)).__x) +
         differs(cast<float8_e4m3fn, saturation::finite>(h), __nv_fp8_e4m3(h).__x) +
         differs(bfloat16(e5m2), __nv_bfloat16_raw(__float2bfloat16_rn(float(e5m2))).x) +
         differs(float16(b), __half_raw(__float2half_rn(__bfloat162float(b))).x);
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
    differences += check_types(x) + differs(h, __half_raw(__float2half_rn(x)).x) +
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

/// Some weights in NVFP4, in int4 with zero points and in GGUF's blocks, and what the host decodes
/// them to.
struct stored_weights {
  static constexpr std::size_t rows = 4, columns = 64, count = rows * columns;
  std::uint8_t floats[count / 2], integers[count / 2], zero_points[rows], blocks[count];
  float8_e4m3fn small_scales[count / 16];
  float scales[count / 32], expected[3][count];

  void fill() {
    float values[count];
    for (std::size_t i = 0; i != count; ++i) values[i] = float(i * i % 97) / 8 - 3;
    tensor_scale = quantize_nvfp4(values, floats, small_scales, count);
    dequantize_nvfp4(floats, expected[0], small_scales, count, tensor_scale);
    writable_matrix_view target(held(), rows, columns, integers, scales, zero_points);
    if (!encode(values, dtype::float32, target)) std::abort();
    decode(target, expected[1], dtype::float32);
    target = {scheme::gguf(block_type::q5_1), rows, columns, blocks};
    if (!encode(values, dtype::float32, target)) std::abort();
    decode(target, expected[2], dtype::float32);
  }

  static scheme held() { return scheme::int4().per_block(32).with_zero_points(); }
  float tensor_scale;
};

/// Views of the weights, wherever a copy of them lies.
struct views {
  linalg::nvfp4_matrix typed;
  matrix_view floats, integers, blocks;
  const stored_weights* weights;

  views(const stored_weights* w, float tensor_scale)
      : typed(w->floats, w->small_scales, w->rows, w->columns, tensor_scale), floats(typed),
        integers(w->held(), w->rows, w->columns, w->integers, w->scales, w->zero_points),
        blocks(scheme::gguf(block_type::q5_1), w->rows, w->columns, w->blocks), weights(w) {}

  __host__ __device__ unsigned check(unsigned i) const {
    const std::size_t row = i / floats.columns(), column = i % floats.columns();
    return (linalg::read_element(typed, row, column) != weights->expected[0][i]) +
           (linalg::read_element(floats, row, column) != weights->expected[0][i]) +
           (linalg::read_element(integers, row, column) != weights->expected[1][i]) +
           (linalg::read_element(blocks, row, column) != weights->expected[2][i]);
  }
};

__global__ void check_views(views all) { atomicAdd(&device_differences, all.check(threadIdx.x)); }

int main() {
  stored_weights weights{};
  weights.fill();
  unsigned differences = 0;
  for (unsigned i = 0; i != weights.count; ++i)
    differences += views(&weights, weights.tensor_scale).check(i);
  const float ones[stored_weights::columns] = {1};
  float first[stored_weights::rows];
  linalg::matmul<linalg::products::int8>(views(&weights, weights.tensor_scale).typed, ones, first,
                                         1);
  differences += first[0] != weights.expected[0][0];
  __half halves[2] = {__half(0.3F), __half(1000.0F)};
  __nv_fp8_e4m3 small[2];
  convert<saturation::finite>(halves, small, 2);
  differences += (float(small[0]) != 0.3125F) + (float(small[1]) != 448);
  for (unsigned top = 0; top != tops; ++top) differences += check(top);
  std::printf("host: %u differences\n", differences);

  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return std::puts("no GPU") < 0;
  stored_weights* copy = nullptr;
  if (cudaMalloc(&copy, sizeof weights) != cudaSuccess ||
      cudaMemcpy(copy, &weights, sizeof weights, cudaMemcpyHostToDevice) != cudaSuccess) {
    return 1;
  }
  check_views<<<1, stored_weights::count>>>(views(copy, weights.tensor_scale));
  check_all<<<tops / 256, 256>>>();
  if (cudaGetLastError() != cudaSuccess) return 1;
  if (cudaMemcpyFromSymbol(&differences, device_differences, sizeof differences) != cudaSuccess) {
    return 1;
  }
  std::printf("device: %u differences\n", differences);
}
