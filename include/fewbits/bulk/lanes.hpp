// The vector type in which the kernels are written once, for every instruction set.
//
// An instruction set is a struct in isa/. Besides what `lanes` forwards to it, it has:
//
//     step                      elements per loop step: one vector of shorts, or two of words
//     run(job, begin, end)      calls job.vectors<Isa>(begin, end), compiled for this Isa
//     load_bytes, store_bytes   `step` bytes, to and from shorts
//     halves(floats)            the low and high 16 bits of each word, in an order of its choosing
//     in_order(shorts)          undoes that order
//     store_bytes_in_order      in_order, then store_bytes
//     as_high_halves(shorts)    each short << 16
//     to_float16(floats)        rounds to nearest even
//     from_float16(shorts)      if has_float16
//     from_halves(low, high)    if not, and multiplies_nan_intact: a product keeps a NaN's bits
//     look_up(table, shorts)    if has_look_up: table[b % 16] for each byte b, or 0 if b >= 128
//     int_to_float, subtract, multiply, divide   float arithmetic on the bits in words
//     largest_lane(words)
//
// and if has_fixed_rounding:
//
//     multiply_add(a, b, c)     rounds to nearest even, whatever the rounding mode
//     at_least, at_most         bound a float's magnitude and keep its sign
//     capped_sum(a, b)          of shorts, stopping at 0xffff
//     subnormals_as_zero        a scope in which float arithmetic reads subnormals as zero
#pragma once

#include "../types/config.hpp"

#include <cstddef>
#include <cstdint>

// Marks an instruction set's entry point. Flattening inlines the shared code, and then the
// functions with a target attribute that it calls, which always_inline could not do.
#if defined(__GNUC__)
#define FEWBITS_KERNEL __attribute__((flatten, noinline))
#else
#define FEWBITS_KERNEL
#endif

#if defined(__GNUC__) && !defined(__CUDACC__)
#define FEWBITS_UNROLL _Pragma("GCC unroll 8")
#define FEWBITS_UNROLL_ALL _Pragma("GCC unroll 16")
#define FEWBITS_UNROLL_TWICE _Pragma("GCC unroll 2")
#else
#define FEWBITS_UNROLL
#define FEWBITS_UNROLL_ALL
#define FEWBITS_UNROLL_TWICE
#endif

namespace fewbits::detail {

/// A vector of unsigned 16- or 32-bit integers, or of floats. A number converts to one, in every
/// lane.
template <class Isa, class T>
struct lanes {
  using vector = typename Isa::template vector<T>::type;
  static constexpr int width = 8 * sizeof(T);
  static constexpr std::size_t size = sizeof(vector) / sizeof(T); // NOLINT(*-sizeof-expression)

  vector v;

  lanes() = default;
  FEWBITS_INLINE explicit lanes(const vector& values) noexcept : v(values) {}
  FEWBITS_INLINE lanes(std::uint64_t value) noexcept : lanes(Isa::splat(static_cast<T>(value))) {}

  // Shared code is compiled without the instruction set's target attribute, and where it is not
  // inlined the two sides would disagree on how to pass a vector. Being non-trivial to copy makes
  // both pass it in memory.
  FEWBITS_INLINE lanes(const lanes& other) noexcept : v(other.v) {}
  FEWBITS_INLINE lanes& operator=(const lanes& other) noexcept { // NOLINT(*-self-assignment)
    v = other.v;
    return *this;
  }

  FEWBITS_INLINE static lanes load(const void* source) noexcept {
    return Isa::template load<T>(source);
  }
  FEWBITS_INLINE void store(void* target) const noexcept { Isa::store(target, *this); }

  using arg = const lanes&;
  FEWBITS_INLINE friend lanes operator+(arg a, arg b) noexcept { return lanes(a.v + b.v); }
  FEWBITS_INLINE friend lanes operator-(arg a, arg b) noexcept { return lanes(a.v - b.v); }
  FEWBITS_INLINE friend lanes operator*(arg a, arg b) noexcept { return lanes(a.v * b.v); }
  FEWBITS_INLINE friend lanes operator&(arg a, arg b) noexcept { return lanes(a.v & b.v); }
  FEWBITS_INLINE friend lanes operator|(arg a, arg b) noexcept { return lanes(a.v | b.v); }
  FEWBITS_INLINE friend lanes operator^(arg a, arg b) noexcept { return lanes(a.v ^ b.v); }
  FEWBITS_INLINE friend lanes operator~(arg a) noexcept { return lanes(~a.v); }
  FEWBITS_INLINE friend lanes operator<<(arg a, int bits) noexcept { return lanes(a.v << bits); }
  FEWBITS_INLINE friend lanes operator>>(arg a, int bits) noexcept { return lanes(a.v >> bits); }

  FEWBITS_INLINE friend lanes min(arg a, arg b) noexcept { return Isa::minimum(a, b); }
  FEWBITS_INLINE friend lanes max(arg a, arg b) noexcept { return Isa::maximum(a, b); }

  /// a - b, or zero where that would be negative.
  FEWBITS_INLINE friend lanes floored_difference(arg a, arg b) noexcept {
    if constexpr (width == 16) {
      return Isa::floored_difference(a, b);
    } else {
      return Isa::maximum(a, b) - b;
    }
  }

  FEWBITS_INLINE friend lanes if_equal(arg a, arg b, arg then, arg otherwise) noexcept {
    return Isa::if_equal(a, b, then, otherwise);
  }

  /// The top bits of a and b must be clear.
  FEWBITS_INLINE friend lanes if_greater(arg a, arg b, arg then, arg otherwise) noexcept {
    return Isa::if_greater(a, b, then, otherwise);
  }

  /// a / 2^bits, rounded down, lane by lane. The top bit of a is clear and bits is below 256.
  FEWBITS_INLINE friend lanes shift_down(arg a, arg bits) noexcept {
    return Isa::shift_down(a, bits);
  }

  /// The same, to nearest with ties up. Here bits is at least 1.
  FEWBITS_INLINE friend lanes shift_nearest(arg a, arg bits) noexcept {
    if constexpr (width == 16) {
      return Isa::shift_nearest(a, bits);
    } else {
      return (Isa::shift_down(a, bits - 1) + 1) >> 1;
    }
  }
};

template <class Isa>
using shorts = lanes<Isa, std::uint16_t>;
template <class Isa>
using words = lanes<Isa, std::uint32_t>;

/// Sums are kept as floats. As words, GCC would hold each in two registers, one of each type.
template <class Isa>
using reals = lanes<Isa, float>;

/// The bits of one step's worth of floats.
template <class Isa>
struct floats {
  words<Isa> first, second;
};

template <class Isa>
struct word_halves {
  shorts<Isa> low, high;
};

} // namespace fewbits::detail
