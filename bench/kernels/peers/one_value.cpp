// A user's own loops over one value at a time, with fewbits' types and with Eigen's. This is built
// twice: at plain -O2, and as the other peers are.
#include "../cases.hpp"

#include <fewbits/types.hpp>

#include <Eigen/Core>

namespace bench {
namespace {

template <class From, class To>
void convert_each(const From* __restrict source, To* __restrict target, std::size_t count) {
  for (std::size_t i = 0; i != count; ++i) target[i] = To(source[i]);
}

template <class T>
void multiply_each(const T* __restrict source, T* __restrict target, std::size_t count) {
  constexpr std::size_t apart = 256; // Too far for a compiler to widen each value only once.
  for (std::size_t i = apart; i != count; ++i) target[i] = T(source[i] * source[i - apart]);
}

template <class T>
void add_loops(type narrow, const std::string& library) {
  const std::string who = library + (BENCH_IS_TUNED ? " tuned loop" : " plain loop");
  add(type::f32, narrow, who, convert_each<float, T>, {cached});
  add(narrow, type::f32, who, convert_each<T, float>, {cached});
  add(narrow, narrow, who, multiply_each<T>, {cached});
}

} // namespace

template <>
void add_one_value<BENCH_IS_TUNED>() {
  add_loops<fewbits::float16>(type::f16, "fewbits");
  add_loops<fewbits::bfloat16>(type::bf16, "fewbits");
  add_loops<fewbits::float8_e4m3fn>(type::e4m3fn, "fewbits");
  add_loops<Eigen::half>(type::f16, "Eigen");
  add_loops<Eigen::bfloat16>(type::bf16, "Eigen");
}

} // namespace bench
