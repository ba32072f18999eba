// Runs a check on each kernel, and compares arrays by their bits.
#pragma once

#include "catch.hpp"
#include "formats.hpp"

#include <fewbits/bulk.hpp>

#include <random>
#include <string>
#include <vector>

namespace test {

/// Calls visit() with each instruction set that this build and CPU have, scalar first.
template <class Visit>
static void for_each_kernel(Visit visit) {
  for (const isa kernel : {isa::scalar, isa::portable, isa::avx2, isa::avx512}) {
    if (!use_isa(kernel)) continue;
    INFO("kernel " << name_of(kernel));
    visit();
  }
}

/// Empty if the arrays have the same bits; otherwise where they first differ.
template <class T>
std::string difference(const std::vector<T>& actual, const std::vector<T>& expected) {
  if (actual.size() != expected.size()) return "the sizes differ";
  for (std::size_t i = 0; i != actual.size(); ++i) {
    if (bits_of(actual[i]) == bits_of(expected[i])) continue;
    return "element " + std::to_string(i) + " is " + hex(std::uint64_t{bits_of(actual[i])}) +
           ", not " + hex(std::uint64_t{bits_of(expected[i])});
  }
  return "";
}

/// Seeded values with uniformly random bits, so that every class of number is among them.
template <class T>
std::vector<T> random_codes(std::size_t count, unsigned seed = 1) {
  std::mt19937_64 random(seed);
  std::vector<T> values(count);
  for (T& x : values) x = with_bits<T>(random());
  return values;
}

/// Every code of a narrow From; for float and double, all that is critical for a narrow To.
template <class From, class To>
std::vector<From> critical_inputs() {
  if constexpr (sizeof(From) <= 2) {
    return every_value<From>();
  } else {
    return oracle::of<std::conditional_t<sizeof(To) <= 2, To, float8_e5m2>>()
        .template boundaries<From>();
  }
}

template <class To, saturation S = saturation::none, rounding R = rounding::nearest_even,
          class From>
std::vector<To> cast_each(const std::vector<From>& source) {
  std::vector<To> target(source.size());
  for (std::size_t i = 0; i != source.size(); ++i) target[i] = cast<To, S, R>(source[i]);
  return target;
}

} // namespace test
