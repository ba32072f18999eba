// Registers array conversions with Google Benchmark, all on the same data.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace bench {

/// An element type, by the short name that the report uses.
enum class type { f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, e8m0fnu, e2m1fn };

using kernel = std::function<void(const void* source, void* target, std::size_t count)>;

inline constexpr std::size_t cached = 64 << 10;
inline constexpr std::size_t uncached = 64 << 20;
inline const std::vector<std::size_t> all_sizes{4 << 10, cached, uncached};

/// Adds cases named "from>to/who/count/spread", on normal data of spread 1 and 0.02.
void add(type from, type to, const std::string& who, const kernel& run,
         const std::vector<std::size_t>& sizes = all_sizes);

/// The same for a function on typed pointers.
template <class From, class To>
void add(type from, type to, const std::string& who, void (*run)(const From*, To*, std::size_t),
         const std::vector<std::size_t>& sizes = all_sizes) {
  const auto untyped = [run](const void* source, void* target, std::size_t count) {
    run(static_cast<const From*>(source), static_cast<To*>(target), count);
  };
  add(from, to, who, untyped, sizes);
}

/// Adds a case of spread 1e-40, where every float is subnormal.
void add_on_subnormals(type from, type to, const std::string& who, const kernel& run);

/// Adds a case that overwrites its source, which is refilled off the clock.
void add_in_place(type from, type to, const std::string& who, void (*run)(void*, std::size_t));

/// A loop that the compiler is left to vectorise.
template <class From, class To>
void cast_loop(const From* __restrict source, To* __restrict target, std::size_t count) {
  for (std::size_t i = 0; i != count; ++i) target[i] = To(static_cast<float>(source[i]));
}

void add_fewbits();
void add_move_only();
void add_eigen();
void add_highway();
void add_torch();

template <bool IsTuned>
void add_one_value();
template <>
void add_one_value<false>();
template <>
void add_one_value<true>();

} // namespace bench
