// All 2^32 floats, on every kernel.
#include "../support/kernels.hpp"

#include <algorithm>
#include <numeric>

using namespace test;

namespace {

/// Fills in the oracle's answers for consecutive floats of one sign. Rounding is monotonic, so
/// where two of them give one code, so does each between them. NaNs all give one code.
template <class T>
void fill_expected(const std::uint32_t* bits, T* codes, std::size_t count, saturation policy) {
  const oracle& to = oracle::of<T>();
  const std::uint32_t first = to.round(value_of_float_bits(bits[0]), policy);
  const bool spans_infinity = count > 1 && bits[0] << 1 == 0xff00'0000;
  if (!spans_infinity && first == to.round(value_of_float_bits(bits[count - 1]), policy)) {
    std::fill_n(codes, count, with_bits<T>(first));
  } else {
    fill_expected(bits, codes, count / 2, policy);
    fill_expected(bits + count / 2, codes + count / 2, count - count / 2, policy);
  }
}

template <class T, saturation S>
void sweep() {
  constexpr std::size_t block = 1 << 16;
  std::vector<std::uint32_t> bits(block);
  std::vector<float> source(block);
  std::vector<T> expected(block), actual(block);
  for (std::uint64_t start = 0; start >> 32 == 0; start += block) {
    std::iota(bits.begin(), bits.end(), static_cast<std::uint32_t>(start));
    std::memcpy(source.data(), bits.data(), block * sizeof(float));
    fill_expected(bits.data(), expected.data(), block, S);
    for_each_kernel([&] {
      convert<S>(source.data(), actual.data(), block);
      if (std::memcmp(actual.data(), expected.data(), block * sizeof(T)) == 0) return;
      for (std::size_t i = 0; i != block; ++i) {
        if (!oracle::of<T>().same(actual[i].bits(), expected[i].bits())) {
          FAIL(hex(std::uint64_t{bits[i]}));
        }
      }
      expected = actual; // Only NaN payloads differ. The next kernels must have these very bits.
      if (active_isa() != isa::scalar) {
        FAIL("a NaN differs from the scalar kernel's, from " << hex(start));
      }
    });
  }
  SUCCEED();
}

} // namespace

TEMPLATE_LIST_TEST_CASE("all floats match the oracle under each policy", "[long]", main_types) {
  for_each_saturation([](auto s) { sweep<TestType, decltype(s)::value>(); });
}
