// Strided conversion, against the oracle and plain index arithmetic.
#include "../support/kernels.hpp"

#include <numeric>

using namespace test;

namespace {

using shape = std::vector<std::size_t>;

/// An array somewhere in a buffer.
struct array_layout {
  std::vector<std::ptrdiff_t> strides;
  std::ptrdiff_t first = 0;
  std::size_t buffer_size = 1;

  /// Where the element lies that comes `number`th in row-major order.
  std::size_t place(const shape& sizes, std::size_t number) const {
    std::ptrdiff_t at = first;
    for (std::size_t i = sizes.size(); i-- != 0; number /= sizes[i]) {
      at += std::ptrdiff_t(number % sizes[i]) * strides[i];
    }
    return std::size_t(at);
  }
};

/// The axes in any order, each most often dense, and else padded, spaced, reversed or repeated.
array_layout random_layout(const shape& sizes, std::mt19937& random, bool may_repeat) {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random() % (i + 1)]);

  array_layout result{std::vector<std::ptrdiff_t>(sizes.size())};
  for (const std::size_t i : order) {
    const auto kind = random() % 10;
    if (kind == 0 && may_repeat) continue;
    const std::size_t stride = result.buffer_size * (kind == 1 ? 2 : 1) + (kind == 2 ? 3 : 0);
    result.buffer_size += stride * (sizes[i] - 1);
    result.strides[i] = kind == 3 ? -std::ptrdiff_t(stride) : std::ptrdiff_t(stride);
    if (kind == 3) result.first += std::ptrdiff_t(stride * (sizes[i] - 1));
  }
  return result;
}

template <class To, class From>
bool is_right(To actual, From x, saturation overflow, rounding direction) {
  if constexpr (sizeof(To) <= 2) {
    const oracle& to = oracle::of<To>();
    return to.same(actual.bits(), to.round(exact(x), overflow, direction));
  } else {
    return std::isnan(exact(x)) ? std::isnan(actual) : bits_of(exact(actual)) == bits_of(exact(x));
  }
}

/// Calls run(source, its strides, target, its strides), which must convert each element and leave
/// the gaps between them alone.
template <class From, class To, class Run>
void check(const shape& sizes, const array_layout& from, const array_layout& to,
           saturation overflow, rounding direction, Run run) {
  const std::vector<From> source = random_codes<From>(from.buffer_size);
  const std::vector<To> filler = random_codes<To>(to.buffer_size, 2);
  std::vector<To> target = filler;
  run(source.data() + from.first, from.strides.data(), target.data() + to.first, to.strides.data());

  const std::size_t count =
      std::accumulate(sizes.begin(), sizes.end(), std::size_t{1}, std::multiplies<>());
  for (std::size_t number = 0; number != count; ++number) {
    const std::size_t at = to.place(sizes, number);
    if (!is_right(target[at], source[from.place(sizes, number)], overflow, direction))
      FAIL("element " << number << " of " << count);
    target[at] = filler[at];
  }
  CHECK(difference(target, filler) == "");
}

template <class From, class To, saturation S>
void check_matrix(std::size_t rows, std::size_t columns, const array_layout& from,
                  const array_layout& to) {
  INFO(rows << " by " << columns);
  check<From, To>({rows, columns}, from, to, S, rounding::nearest_even,
                  [&](const From* source, auto* a, To* target, auto* b) {
                    convert_strided<S>(source, {a[0], a[1]}, target, {b[0], b[1]}, rows, columns);
                  });
}

template <class From, class To>
void check_any_rank(const shape& sizes, std::mt19937& random, saturation overflow,
                    rounding direction) {
  const array_layout from = random_layout(sizes, random, true);
  const array_layout to = random_layout(sizes, random, false);
  check<From, To>(sizes, from, to, overflow, direction,
                  [&](const From* source, auto* a, To* target, auto* b) {
                    convert_strided(source, dtype_of<From>, a, target, dtype_of<To>, b,
                                    sizes.data(), sizes.size(), overflow, direction);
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

TEST_CASE("an array of any rank converts, with types chosen at run time", "[bulk]") {
  std::mt19937 random(2);
  for (unsigned round = 0; round != 120; ++round) {
    INFO("round " << round);
    shape sizes(round % 6);
    const std::size_t longest[] = {0, 20000, 150, 40, 12, 6};
    for (std::size_t& size : sizes) size = 1 + random() % longest[sizes.size()];
    const saturation overflow = saturations[random() % saturations.size()];
    const rounding direction = roundings[random() % roundings.size()];
    check_any_rank<double, bfloat16>(sizes, random, overflow, direction);
    check_any_rank<float8_e5m2, float8_e4m3fn>(sizes, random, overflow, direction);
    check_any_rank<float, double>(sizes, random, saturation::none, direction);
    check_any_rank<double, double>(sizes, random, saturation::none, direction);
  }
}

TEST_CASE("an empty array is not touched, and dimensions of 1 cost nothing", "[bulk]") {
  convert_strided(static_cast<const float*>(nullptr), {0, 1}, static_cast<float16*>(nullptr),
                  {1, 5}, 5, 0);
  shape sizes(100, 1);
  sizes[70] = 3;
  const array_layout dense{std::vector<std::ptrdiff_t>(sizes.size(), 1), 0, 3};
  check<float, float16>(sizes, dense, dense, saturation::none, rounding::nearest_even,
                        [&](const float* source, auto* a, float16* target, auto* b) {
                          convert_strided(source, dtype::float32, a, target, dtype::float16, b,
                                          sizes.data(), sizes.size());
                        });
}
