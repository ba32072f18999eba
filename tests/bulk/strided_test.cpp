// Strided matrices. dynamic_test.cpp has the form with run-time types, whose kernels it shares.
#include "strided_arrays.hpp"

using namespace test;

namespace {

template <class From, class To, saturation S>
void check_matrix(std::size_t rows, std::size_t columns, const array_layout& from,
                  const array_layout& to) {
  INFO(rows << " by " << columns);
  check_strided<From, To>({rows, columns}, from, to, S, rounding::nearest_even,
                          [&](const From* source, auto* a, To* target, auto* b) {
                            convert_strided<S>(source, {a[0], a[1]}, target, {b[0], b[1]}, rows,
                                               columns);
                          });
}

} // namespace

TEST_CASE("a matrix is transposed as it is converted", "[bulk]") {
  // Around the sizes of a square, a strip and a tile, and large enough to read ahead.
  for (const shape& s :
       {shape{1, 1}, {1, 40}, {3, 700}, {16, 16}, {17, 33}, {129, 271}, {520, 515}}) {
    const array_layout by_rows{{std::ptrdiff_t(s[1]), 1}, 0, s[0] * s[1]};
    const array_layout by_columns{{1, std::ptrdiff_t(s[0])}, 0, s[0] * s[1]};
    check_matrix<float, float8_e4m3fn, saturation::finite>(s[0], s[1], by_rows, by_columns);
    check_matrix<float16, float, saturation::none>(s[0], s[1], by_rows, by_columns);
  }
}

TEST_CASE("a matrix may have any strides", "[bulk]") {
  std::mt19937 random(1);
  for_each_kernel([&] {
    for (int round = 0; round != 25; ++round) {
      const shape s{1 + random() % 90, 1 + random() % 300};
      const array_layout from = random_layout(s, random, true),
                         to = random_layout(s, random, false);
      check_matrix<float, float8_e4m3fn, saturation::finite>(s[0], s[1], from, to);
    }
  });
}

TEST_CASE("an empty matrix is not touched", "[bulk]") {
  const array_layout one_element{{0, 0}};
  check_matrix<float16, float, saturation::none>(5, 0, one_element, one_element);
  check_matrix<float16, float, saturation::none>(0, 5, one_element, one_element);
}
