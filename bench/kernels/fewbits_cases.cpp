// fewbits, built as a user would build it: plain -O2.
#include "cases.hpp"

#include <fewbits/fewbits.hpp>

#include <cmath>

namespace bench {
namespace {

using namespace fewbits;

template <class T>
constexpr type type_of() {
  switch (dtype_of<T>) {
  case dtype::float16: return type::f16;
  case dtype::bfloat16: return type::bf16;
  case dtype::float8_e4m3fn: return type::e4m3fn;
  case dtype::float8_e5m2: return type::e5m2;
  case dtype::float8_e4m3fnuz: return type::e4m3fnuz;
  case dtype::float8_e5m2fnuz: return type::e5m2fnuz;
  case dtype::float8_e8m0fnu: return type::e8m0fnu;
  case dtype::float4_e2m1fn: return type::e2m1fn;
  default: return type::f32;
  }
}

template <class From, class To>
void add_typed(const std::string& who, void (*run)(const From*, To*, std::size_t),
               const std::vector<std::size_t>& sizes = {cached}) {
  add(type_of<From>(), type_of<To>(), who, run, sizes);
}

template <class From, class To, saturation S = saturation::none,
          rounding R = rounding::nearest_even>
void add_convert(const std::string& who, const std::vector<std::size_t>& sizes = {cached}) {
  add_typed<From, To>(who, convert<S, R, From, To>, sizes);
}

/// Asking the CPU what it has can take microseconds in a virtual machine, so these cases switch
/// kernels once for many calls.
template <class From, class To>
void add_on(isa kernels) {
  const isa usual = active_isa();
  if (!use_isa(kernels)) return;
  use_isa(usual);
  const auto run = [=](const void* source, void* target, std::size_t count) {
    use_isa(kernels);
    for (std::size_t done = 0; done != count; done += cached) {
      convert(static_cast<const From*>(source), static_cast<To*>(target), cached);
    }
    use_isa(usual);
  };
  add(type_of<From>(), type_of<To>(), std::string("fewbits ") + name_of(kernels), run,
      {64 * cached});
}

/// The pairs that are compared with the peers.
template <class From, class To>
void add_headline() {
  add_convert<From, To>("fewbits", all_sizes);
  add_on<From, To>(isa::scalar);
  add_on<From, To>(isa::portable);

  add_typed<From, To>("fewbits rows of 32", [](const From* source, To* target, std::size_t count) {
    static void (*volatile const call)(const From*, To*, std::size_t) = convert;
    for (std::size_t at = 0; at != count; at += 32) call(source + at, target + at, 32);
  });
  add_typed<From, To>("fewbits run-time form",
                      [](const From* source, To* target, std::size_t count) {
                        convert(source, dtype_of<From>, target, dtype_of<To>, count);
                      });
  add_in_place(type_of<From>(), type_of<To>(), "fewbits in place",
               [](void* data, std::size_t count) {
                 if constexpr (sizeof(To) < sizeof(From)) {
                   (void)convert_in_place<To>(static_cast<From*>(data), count);
                 } else {
                   (void)widen_in_place<To, From>(data, count * sizeof(To), count);
                 }
               });
}

template <class From, class To>
void add_policies() {
  if constexpr (!std::is_same_v<From, To>) {
    add_convert<From, To>("fewbits none");
    if constexpr (!std::is_same_v<To, float>) {
      add_convert<From, To, saturation::finite>("fewbits finite");
      add_convert<From, To, saturation::keep_inf>("fewbits keep_inf");
    }
  }
}

template <class From, class... To>
void add_from() {
  (add_policies<From, To>(), ...);
}
template <class... Types>
void add_every_pair() {
  (add_from<Types, Types...>(), ...);
}

template <class To>
void add_modes() {
  add_convert<float, To, saturation::none, rounding::upward>("fewbits upward");
  add_typed<float, To>("fewbits stochastic",
                       [](const float* source, To* target, std::size_t count) {
                         convert_stochastic(source, target, count, 1);
                       });
}

std::size_t side_of_square(std::size_t count) {
  return static_cast<std::size_t>(std::sqrt(static_cast<double>(count)));
}

/// Square matrices, in each layout that the report compares with the contiguous one.
template <class From, class To>
void add_strided() {
  const auto add_layout = [](const char* name, void (*run)(const From*, To*, std::size_t)) {
    add_typed<From, To>(std::string("fewbits ") + name, run, {384 * 384, 4096 * 4096});
  };
  add_layout("contiguous", convert);
  add_layout("padded rows", [](const From* source, To* target, std::size_t count) {
    const std::size_t n = side_of_square(count);
    convert_strided(source, {n + 64, 1}, target, {n, 1}, n, n);
  });
  add_layout("every other column", [](const From* source, To* target, std::size_t count) {
    const std::size_t n = side_of_square(count);
    convert_strided(source, {2 * n, 2}, target, {n, 1}, n, n);
  });
  add_layout("transposed", [](const From* source, To* target, std::size_t count) {
    const std::size_t n = side_of_square(count);
    convert_strided(source, {n, 1}, target, {1, n}, n, n);
  });
  add_layout("transposed, run-time form", [](const From* source, To* target, std::size_t count) {
    const std::size_t n = side_of_square(count), shape[] = {n, n};
    const std::ptrdiff_t by_rows[] = {std::ptrdiff_t(n), 1}, by_columns[] = {1, std::ptrdiff_t(n)};
    convert_strided(source, dtype_of<From>, by_rows, target, dtype_of<To>, by_columns, shape, 2);
  });
}

/// The scales go after the elements, in the same buffer.
template <class Scale>
Scale* scales_after(void* elements, std::size_t count) {
  return reinterpret_cast<Scale*>(static_cast<char*>(elements) + count);
}

void add_recipes() {
  const std::vector<std::size_t> sizes{cached, uncached / 4};
  const auto add_recipe = [&](type to, const char* name,
                              void (*run)(const float*, std::uint8_t*, std::size_t)) {
    const std::string who = std::string("fewbits ") + name;
    add(type::f32, to, who, run, sizes);
    add_on_subnormals(
        type::f32, to, who, [run](const void* source, void* target, std::size_t count) {
          run(static_cast<const float*>(source), static_cast<std::uint8_t*>(target), count);
        });
  };
  add_recipe(type::e4m3fn, "per-channel",
             [](const float* source, std::uint8_t* target, std::size_t count) {
               quantize(source, reinterpret_cast<float8_e4m3fn*>(target),
                        scales_after<float>(target, count),
                        grouping::per_channel(1, count / 1024, 1024));
             });
  add_recipe(type::e4m3fn, "MXFP8",
             [](const float* source, std::uint8_t* target, std::size_t count) {
               quantize_mx(source, reinterpret_cast<float8_e4m3fn*>(target),
                           scales_after<float8_e8m0fnu>(target, count), count);
             });
  add_recipe(type::e2m1fn, "MXFP4",
             [](const float* source, std::uint8_t* target, std::size_t count) {
               quantize_mxfp4(source, target, scales_after<float8_e8m0fnu>(target, count), count);
             });
  add_recipe(
      type::e2m1fn, "NVFP4", [](const float* source, std::uint8_t* target, std::size_t count) {
        (void)quantize_nvfp4(source, target, scales_after<float8_e4m3fn>(target, count), count);
      });
}

} // namespace

void add_fewbits() {
  add_headline<float, float8_e4m3fn>();
  add_headline<float16, float8_e4m3fn>();
  add_headline<bfloat16, float8_e4m3fn>();
  add_headline<float, float8_e5m2>();
  add_headline<float, float16>();
  add_headline<float, bfloat16>();
  add_headline<float8_e4m3fn, float>();
  add_headline<float8_e5m2, float>();
  add_headline<float16, float>();
  add_headline<bfloat16, float>();
  add_strided<float, float8_e4m3fn>();
  add_strided<float, bfloat16>();
  add_strided<float8_e4m3fn, float>();
  add_recipes();
#if BENCH_PEERS // The rest takes a minute to compile, and only the full report needs it.
  add_every_pair<float, float16, bfloat16, float8_e4m3fn, float8_e5m2, float8_e4m3fnuz,
                 float8_e5m2fnuz>();
#endif
  add_modes<float16>();
  add_modes<float8_e4m3fn>();
  add_modes<float8_e8m0fnu>();
  add_modes<float4_e2m1fn>();
}

} // namespace bench
