// For test_preconditions.py. Makes the call that its argument numbers, after printing what the
// library should say of it. The first is on the edge of every rule, and breaks none.
#include <fewbits/fewbits.hpp>

#include <cstdio>
#include <string>

using namespace fewbits;
using namespace fewbits::linalg;

int main(int, char** arguments) {
  float w[128] = {}, x[64] = {}, y[64] = {};
  std::uint8_t packed[64] = {};
  float8_e8m0fnu powers[4] = {};
  float8_e4m3fn small[128] = {};
  std::int8_t bytes[2] = {0, 31};
  std::int32_t sums[2] = {};
  const auto four = grouping::per_tensor(4);
  const matrix square(w, 2, 2);

  int countdown = std::stoi(arguments[1]);
  const auto is_next = [&](const char* expected) {
    return countdown-- == 0 && std::puts(expected) >= 0 && std::fflush(stdout) == 0;
  };
  if (is_next("nothing")) {
    matvec(square, x, x + 2);
    matvec(square, w, w + 4);
    matvec(matrix(w, 2, 2, 4), x, w + 2);
    matvec(square.slice(2, 0), x, nullptr);
    matmul(square, x, x, 0);
    matmul(square, x, x + 2, 3, {4, 4, x + 12});
    matvec(mxfp4_matrix(packed, powers, 2, 64), x, y);
    quantize(x, small, x + 4, four);
    quantize_mxfp4(w, packed, reinterpret_cast<float8_e8m0fnu*>(packed + 2), 3);
  }
  if (is_next("whole blocks")) matvec(mxfp4_matrix(packed, powers, 2, 48), x, y);
  if (is_next("whole blocks")) matvec(mx_matrix(small, powers, 2, 16), x, y);
  if (is_next("whole blocks")) matvec(nvfp4_matrix(packed, small, 2, 24, 1), x, y);
  if (is_next("last row")) matvec(square.slice(1, 2), x, y);
  if (is_next("last row")) matvec(square.slice(3, 0), x, y);
  if (is_next("y overlaps x")) matvec(square, x, x);
  if (is_next("y overlaps x")) matvec(square, x + 1, x);
  if (is_next("y overlaps x")) matmul(square, x, x + 2, 2);
  if (is_next("y overlaps x")) matvec_transposed(matrix(w, 4, 2), x, x + 3);
  if (is_next("y overlaps the matrix")) matvec(matrix(w, 2, 2, 4), x, w + 5);
  if (is_next("y overlaps the matrix")) matvec(int4_matrix(packed, y, 2, 8, 4), x, y + 3);
  if (is_next("y overlaps x")) matmul(square, x, x + 2, 3, {4, 5});
  if (is_next("y_stride is less")) matmul(square, x, y, 2, {0, 1});
  if (is_next("y overlaps the bias")) matvec(square, x, y, {0, 0, y + 1});
  if (is_next("outside the matrix")) y[0] = read_element(square, 0, 2);
  if (is_next("131,071 columns")) matvec(matrix(bytes, 1, 1 << 17), bytes, sums);
  if (is_next("a shift must be")) requantize(sums, bytes, 1, {sums + 1, bytes + 1});
  if (is_next("scales are null")) matvec(scaled_matrix(small, nullptr, 2, 2), x, y);
  if (is_next("x or y is null")) matvec(square, nullptr, y);
  if (is_next("a or b is null")) y[0] = dot(x, static_cast<float*>(nullptr), 1);
  if (is_next("target overlaps the source")) restore_scaled(x, x, 4, 2.0F);
  if (is_next("target overlaps the source")) quantize_mx(small, small + 3, powers, 4);
  if (is_next("target overlaps the source")) {
    return dequantize(x + 3, y, scheme::int4(), x, dtype::float32, four) ? 0 : 1;
  }
  if (is_next("target overlaps the scales")) dequantize(small, y, y + 3, four);
  if (is_next("scales overlap the source")) quantize(x, small, x + 3, four);
  if (is_next("a tile needs")) dequantize(small, y, x, tiling{2, 2, 0, 2});
}
