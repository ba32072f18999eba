// Uses a little of each part of the number library, for the compilers to find fault with.
#include <fewbits/fewbits.hpp>
#include <fewbits/gguf.hpp>

#if __STDC_HOSTED__
#include <fewbits/math.hpp>
#include <fewbits/text.hpp>
#endif

using namespace fewbits;

float use_everything(float* values, float8_e4m3fn* small, std::uint8_t* packed, std::size_t count) {
  convert<saturation::finite>(values, small, count);
  convert_stochastic(values, small, count, 1);
  convert_strided<saturation::finite>(values, {count, 1}, small, {1, 20}, 20, count);
  const float scale = quantize_nvfp4(values, packed, small, count);
  quantize(values, small, values + count, grouping::per_channel(1, 2, count / 2));
  quantize_int4(values, packed, values + count, grouping::per_block(1, count, 1, 32),
                scale_rule::least_error);
  const linalg::nvfp4_matrix weights(packed, small, 2, count / 2, scale);
  linalg::matmul<linalg::products::int8>(weights, values, values + count, 5);
  linalg::matvec_transposed(linalg::matrix(small, 2, count / 2), values, values + count);
  values[0] = linalg::dot(small, values, count);
  const gguf::file model(packed, count);
  values[1] = linalg::read_element(model.view(model["name"].string().value_or("")), 0, 0);
  float16 x = *convert_in_place<float16>(values, count);
  x *= 2;
#if __STDC_HOSTED__
  char text[20];
  from_chars(text, to_chars(text, text + sizeof text, fma(x, x, sqrt(x))).ptr, x);
#endif
  return x < 1_f16 ? scale : float(convert_and_count(values, small, count).overflow);
}
