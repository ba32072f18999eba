// The typed kernels against `cast`, which types/cast_test.cpp holds to the oracle.
#include "../support/kernels.hpp"

using namespace test;

namespace {

template <class From, class To>
using converter = void (*)(const From*, To*, std::size_t) noexcept;

template <class From, class To>
void check_kernels(const std::vector<From>& source, converter<From, To> run,
                   const std::vector<To>& expected) {
  for_each_kernel([&] {
    std::vector<To> target(source.size());
    run(source.data(), target.data(), source.size());
    CHECK(difference(target, expected) == "");
  });
}

template <class From, class To, saturation S = saturation::none,
          rounding R = rounding::nearest_even>
void check_pair() {
  // Repeated, so that even the 16 codes of the smallest format fill the widest vector.
  std::vector<From> source = critical_inputs<From, To>();
  for (std::size_t i = 0; source.size() < 64; ++i) source.push_back(source[i]);
  check_kernels<From, To>(source, convert<S, R, From, To>, cast_each<To, S, R>(source));
}

using main_types_and_float = joined<main_types, std::tuple<float>>;
using other_and_user_types = joined<other_types, user_types>;

} // namespace

TEST_CASE("the kernels that this machine can test", "[bulk]") {
  REQUIRE(use_isa(isa::scalar));
  for (const isa kernel : {isa::portable, isa::avx2, isa::avx512}) {
    const isa before = active_isa();
    const bool available = use_isa(kernel);
    CHECK(active_isa() == (available ? kernel : before));
    if (!available) WARN("skipped: " << name_of(kernel));
  }
#if FEWBITS_X86_KERNELS
  CHECK(use_isa(isa::avx2) == bool(__builtin_cpu_supports("avx2")));
  CHECK(use_isa(isa::avx512) == bool(__builtin_cpu_supports("avx512bw")));
#endif
}

TEMPLATE_LIST_TEST_CASE("each main pair gives cast's bits under each policy", "[bulk]",
                        main_types_and_float) {
  for_each_type<main_types_and_float>([](auto to) {
    for_each_saturation([](auto s) { check_pair<TestType, decltype(to), decltype(s)::value>(); });
  });
}

TEMPLATE_LIST_TEST_CASE("each other format gives cast's bits", "[bulk]", other_and_user_types) {
  check_pair<float, TestType>();
  check_pair<float16, TestType, saturation::finite, rounding::upward>();
  check_pair<TestType, float>();
}

TEST_CASE("each rounding mode gives cast's bits", "[bulk]") {
  for_each_rounding([](auto r) {
    check_pair<float, float16, saturation::none, decltype(r)::value>();
    check_pair<bfloat16, float8_e4m3fn, saturation::none, decltype(r)::value>();
  });
}

TEST_CASE("doubles give cast's bits", "[bulk]") {
  check_pair<double, float8_e4m3fn>();
  check_pair<double, float, saturation::finite, rounding::downward>();
  check_pair<bfloat16, double>();
}
