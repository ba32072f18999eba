// What float32 weights cost: OpenBLAS, merely reading them, and merely multiplying.
#include "../product.hpp"

#include <fewbits/bulk/isa.hpp>

#include <cblas.h>

#include <cstdint>
#include <cstring>
#include <vector>

namespace bench {
namespace {

std::vector<cache_line> copy_of(const problem& p) {
  std::vector<cache_line> lines(p.rows * p.columns / 16);
  std::memcpy(lines.data(), p.weights, 64 * lines.size());
  return lines;
}

} // namespace

product openblas_product(const problem& p) {
  openblas_set_num_threads(1);
  const auto rows = static_cast<int>(p.rows), columns = static_cast<int>(p.columns);
  const auto run = [=, lines = copy_of(p)](const float* x, float* y) {
    const auto* const w = reinterpret_cast<const float*>(lines.data());
    if (p.batch == 1) {
      cblas_sgemv(CblasRowMajor, CblasNoTrans, rows, columns, 1, w, columns, x, 1, 0, y, 1);
    } else {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, static_cast<int>(p.batch), rows, columns,
                  1, x, columns, w, columns, 0, y, rows);
    }
  };
  return {run, p.rows * p.columns * sizeof(float)};
}

product multiply_adds([[maybe_unused]] const problem& p) {
#if defined(__x86_64__)
#define TWELVE_SUMS(kind)                                                                          \
  "vzeroall; 1: .irp n,0,1,2,3,4,5,6,7,8,9,10,11; vfmadd231ps %%" kind "14, %%" kind "15, %%" kind \
  "\\n; .endr; dec %0; jnz 1b; vzeroupper"
  const bool is_wide = fewbits::active_isa() == fewbits::isa::avx512;
  return {[=](const float*, float*) {
    std::size_t rounds = p.rows * p.columns * p.batch / 12 / (is_wide ? 16 : 8);
    if (is_wide) __asm__ volatile(TWELVE_SUMS("zmm") : "+r"(rounds));
    if (!is_wide) __asm__ volatile(TWELVE_SUMS("ymm") : "+r"(rounds));
  }};
#else
  return {};
#endif
}

product reading(const problem& p, std::size_t streams) {
  const auto run = [streams, lines = copy_of(p)](const float*, float* y) {
    const std::size_t length = lines.size() / streams, ahead = 64;
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i != length; ++i) {
      for (std::size_t at = i; at < lines.size(); at += length) {
        if (i + ahead < length) __builtin_prefetch(&lines[at + ahead]);
        sum += lines[at].words[0];
      }
    }
    y[0] = static_cast<float>(sum);
  };
  return {run, p.rows * p.columns * sizeof(float)};
}

} // namespace bench
