// The number library as C functions, for the tests that compare it with ml_dtypes and NumPy.
#include <fewbits/fewbits.hpp>

#include <cstddef>
#include <cstdint>

using namespace fewbits;
using std::size_t;
using std::uint8_t;

extern "C" {

const char* type_name(dtype type) { return name_of(type); }
bool use_kernels(isa kernels) { return use_isa(kernels); }

void convert_any(const void* source, dtype from, void* target, dtype to, size_t count,
                 saturation policy) {
  convert(source, from, target, to, count, policy);
}

// Each of these quantises `values`, and then overwrites them with what comes back.

void round_trip_grouped(float* values, float8_e4m3fn* elements, float* scales,
                        const grouping* groups) {
  quantize(values, elements, scales, *groups);
  dequantize(elements, values, scales, *groups);
}

void round_trip_mxfp8_e4m3(float* values, float8_e4m3fn* elements, float8_e8m0fnu* scales,
                           size_t count) {
  quantize_mx(values, elements, scales, count);
  dequantize_mx(elements, values, scales, count);
}

void round_trip_mxfp8_e5m2(float* values, float8_e5m2* elements, float8_e8m0fnu* scales,
                           size_t count) {
  quantize_mx(values, elements, scales, count);
  dequantize_mx(elements, values, scales, count);
}

void round_trip_mxfp4(float* values, uint8_t* packed, float8_e8m0fnu* scales, size_t count) {
  quantize_mxfp4(values, packed, scales, count);
  dequantize_mxfp4(packed, values, scales, count);
}

void round_trip_nvfp4(float* values, uint8_t* packed, float8_e4m3fn* scales, size_t count,
                      float* tensor_scale) {
  *tensor_scale = quantize_nvfp4(values, packed, scales, count);
  dequantize_nvfp4(packed, values, scales, count, *tensor_scale);
}

/// `which` is int8, int4, MXFP8, MXFP4 or NVFP4. `count` is a whole number of blocks.
bool round_trip_by_rule(float* values, void* elements, void* scales, size_t count, size_t which,
                        scale_rule rule) {
  const scheme schemes[] = {scheme::int8(), scheme::int4(), scheme::mxfp8(), scheme::mxfp4(),
                            scheme::nvfp4()};
  const scheme& held = schemes[which];
  const grouping blocks = grouping::per_block(1, count, 1, held.block != 0 ? held.block : 32);
  const float tensor_scale = nvfp4_tensor_scale(max_magnitude(values, count));
  return quantize(values, dtype::float32, elements, scales, held, blocks,
                  {rule, saturation::finite, tensor_scale}) &&
         dequantize(elements, scales, held, values, dtype::float32, blocks, tensor_scale);
}
}
