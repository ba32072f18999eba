// For test_embedded.py, which runs one JOB on COUNT elements under QEMU, on the example's board.
// The jobs with integers run on a Cortex-M0 too.
#include "../../examples/bare_metal/board.hpp"

#include <fewbits/fewbits.hpp>

#include <initializer_list>

#ifndef JOB
#define JOB float16_in_every_mode
#define COUNT 32
#endif

using namespace fewbits;

namespace {

/// Memory that QEMU has cleared. The jobs below take the same steps on any normal values.
template <class T>
T* memory(std::size_t which) {
  return reinterpret_cast<T*>(0x2001'0000 + 0x4000 * which); // NOLINT(*-int-to-ptr)
}

constexpr std::size_t most = 2048;
std::size_t count() {
  const volatile std::size_t hidden = COUNT;
  return hidden;
}

template <class From, class To>
[[maybe_unused]] void conversion() {
  From* const source = memory<From>(0);
  for (std::size_t i = 0; i != most; ++i) source[i] = From(1.5F);
  convert(source, memory<To>(1), count());
}

[[maybe_unused]] void float8_dot() {
  *memory<float>(2) = linalg::dot(memory<float8_e4m3fn>(0), memory<float>(1), count());
}

[[maybe_unused]] void mxfp4_dot() {
  const linalg::mxfp4_matrix row(memory<std::uint8_t>(0), memory<float8_e8m0fnu>(1), 1, count());
  linalg::matvec(row, memory<float>(2), memory<float>(3));
}

/// A matrix of 128 columns and `count()` elements, with the same bytes each time.
struct layer {
  static constexpr std::size_t columns = 128;
  std::int8_t* weights = memory<std::int8_t>(0);
  float *x = memory<float>(1), *scales = memory<float>(2), *y = memory<float>(3);
  std::size_t rows = count() / columns;

  layer() {
    for (std::size_t i = 0; i != 8192; ++i) weights[i] = static_cast<std::int8_t>(i * i / 7);
    for (std::size_t i = 0; i != 256; ++i)
      scales[i] = x[i] = float(weights[i + 300]) * 0.37F + 0.1F;
  }
};

template <linalg::products P, std::size_t Block>
[[maybe_unused]] void int8_product() {
  const layer w;
  linalg::matvec<P>(linalg::scaled_matrix(w.weights, w.scales, w.rows, w.columns, Block), w.x, w.y);
}

[[maybe_unused]] void integer_product() {
  const layer w;
  linalg::matvec(linalg::matrix(w.weights, w.rows, w.columns), w.weights, memory<std::int32_t>(3));
}

/// Both kinds of x, at every alignment and with every number of columns left over.
[[maybe_unused]] void integers_are_exact() {
  const layer w;
  bool agree = true;
  for (std::size_t columns = 1; columns != 40; ++columns) {
    const std::int8_t* const x = w.weights + 1000 + columns / 4;
    for (std::size_t c = 0; c != columns; ++c) w.x[c] = x[c];
    std::int32_t sums[3];
    const float ones[] = {1, 1, 1};
    linalg::matvec(linalg::matrix(w.weights + 50, 3, columns), x, sums);
    linalg::matvec<linalg::products::int8>(linalg::scaled_matrix(w.weights + 50, ones, 3, columns),
                                           w.x, w.y);
    for (std::size_t r = 0; r != 3; ++r) {
      std::int32_t sum = 0;
      for (std::size_t c = 0; c != columns; ++c) sum += w.weights[50 + r * columns + c] * x[c];
      agree = agree && sums[r] == sum && w.y[r] == float(sum);
    }
  }
  board::put(agree ? 'y' : 'n');
}

#if defined(__ARM_FP) || !defined(__arm__)
/// The unit's conversions against the routine that defines them, on each side of every tie.
[[maybe_unused]] void float16_in_every_mode() {
  using namespace detail;
  constexpr layout half = binary16(), single = binary32();
  bool agree = true;
  for (const std::uint32_t mode : {0U, 1U << 22, 3U << 22, 1U << 24, 1U << 25, 1U << 26}) {
    __asm__ volatile("vmsr fpscr, %0" : : "r"(mode));
    for (std::uint32_t code = 0; code != 0x10000; ++code) {
      const std::uint32_t wide = encode(decode(code, half), single, {});
      agree = agree && code_of(float(from_code<float16>(code))) == wide;
      for (const std::uint32_t x :
           {wide, wide + 0x0fff, wide + 0x1000, wide + 0x1001, code << 16}) {
        agree = agree && float16(from_code<float>(x)).bits() == encode(decode(x, single), half, {});
      }
    }
  }
  board::put(agree && FEWBITS_HAS_FLOAT16_UNIT ? 'y' : 'n');
}
#endif

[[gnu::noinline]] void job() { JOB(); }

} // namespace

void board::run() {
  *reinterpret_cast<volatile std::uint32_t*>(0xe000'ed88) = 0xf << 20; // Switches any FPU on.
  job();
}
