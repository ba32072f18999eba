// Eigen and fmt. They share a file because each file costs seconds to compile and to lint.
#include "../support/kernels.hpp"

#include <fewbits/eigen.hpp>
#include <fewbits/fmt.hpp>

#include <sstream>

using namespace test;

namespace {

template <class Ours, class Theirs>
void check_against_eigen() {
  for (const Ours x : every_value<Ours>()) {
    if (isnan(x)) continue;
    const auto theirs = static_cast<Theirs>(x);
    const bool right = bits_of(theirs) == x.bits() && Ours(theirs).bits() == x.bits() &&
                       bits_of(cast<Theirs>(x)) == x.bits() && double(theirs) == exact(x);
    if (!right) FAIL(hex(exact(x)));
  }

  const std::vector<float> source = critical_inputs<float, Ours>();
  std::vector<Theirs> target(source.size());
  convert(source.data(), target.data(), source.size());
  for (std::size_t i = 0; i != source.size(); ++i) {
    if (!oracle::of<Ours>().same(bits_of(target[i]), bits_of(Theirs(source[i])))) {
      FAIL(hex(exact(source[i])));
    }
  }
  SUCCEED();
}

using random_types = std::tuple<float16, float8_e4m3fn, float8_e8m0fnu>;

} // namespace

TEST_CASE("Eigen's 16-bit types convert to and from ours", "[eigen]") {
  check_against_eigen<float16, Eigen::half>();
  check_against_eigen<bfloat16, Eigen::bfloat16>();
  static_assert(dtype_of<Eigen::bfloat16> == dtype::bfloat16);

  const Eigen::Vector2<Eigen::half> halves(Eigen::half(0.3F), Eigen::half(448));
  const Eigen::Vector2<float8_e4m3fn> narrow = halves.cast<float8_e4m3fn>();
  CHECK((narrow[0] == 0.3125 && narrow[1] == 448));
  CHECK(float(narrow.cast<Eigen::half>()[0]) == 0.3125F);
}

TEMPLATE_LIST_TEST_CASE("setRandom is uniform up to 1", "[eigen]", random_types) {
  std::srand(1);
  Eigen::VectorX<TestType> values(4000);
  values.setRandom();
  int small = 0, negative = 0;
  for (const TestType x : values) {
    if (!(std::fabs(exact(x)) <= 1)) FAIL(hex(exact(x)));
    small += std::fabs(exact(x)) <= 0.0625;
    negative += exact(x) < 0;
  }
  CHECK((small > 180 && small < 450));
  CHECK(std::abs(negative - (std::numeric_limits<TestType>::is_signed ? 2000 : 0)) < 150);
}

TEST_CASE("a matrix of a narrow type computes, compares and prints", "[eigen]") {
  const Eigen::Matrix2<float16> m{{1_f16, 4_f16}, {9_f16, 0.25_f16}};
  std::ostringstream text;
  text << m.cwiseSqrt() * m.col(0);
  CHECK(text.str() == " 19\n7.5");
  CHECK(m.isApprox(m * 1.005_f16));
  CHECK(!m.isApprox(m * 1.05_f16));
}

TEST_CASE("a matrix of bytes computes by coefficient, and multiplies once cast", "[eigen]") {
  using matrix = Eigen::Matrix2<float8_e4m3fn>;
  const matrix m = matrix::Constant(24_e4m3fn);
  matrix other = (m + m) / 8_e4m3fn;
  other -= matrix::Identity();
  CHECK(other.cwiseProduct(m)(0, 0) == 120);
  CHECK((m.cast<float>() * m.cast<float>())(0, 0) == 1152);
}

TEST_CASE("fmt prints the shortest text unless asked for digits", "[fmt]") {
  CHECK(fmt::format("{}", 0.1_e4m3fn) == "0.1");
  CHECK(fmt::format("{:.>+6}", 0.1_e4m3fn) == "..+0.1");
  CHECK(fmt::format("{:.7f} {:e}", 0.1_e4m3fn, 0.1_e4m3fn) == "0.1015625 1.015625e-01");
  CHECK(fmt::format("{:{field}}", 3.14159_bf16, fmt::arg("field", 5)) == " 3.14");
  CHECK_THROWS_AS(fmt::format(fmt::runtime("{:d}"), 1_f16), fmt::format_error);
}
