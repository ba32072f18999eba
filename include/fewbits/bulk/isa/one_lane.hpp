// A "vector" of one word, so that arithmetic on words is written once for the scalar kernel too.
// lanes.hpp says what each function does.
#pragma once

#include "../elements.hpp"
#include "../lanes.hpp"

namespace fewbits::detail {
namespace {

struct one_lane {
  template <class T>
  struct vector {
    using type = T;
  };
  using u32 = lanes<one_lane, std::uint32_t>;
  using arg = const u32&;

  template <class Job>
  static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    job.template vectors<one_lane>(begin, end);
  }

  FEWBITS_INLINE static u32 splat(std::uint32_t value) { return u32(value); }
  template <class T>
  FEWBITS_INLINE static u32 load(const void* source) {
    return u32(detail::load<T>(source, 0));
  }
  FEWBITS_INLINE static void store(void* target, arg a) { detail::store(target, 0, a.v); }

  FEWBITS_INLINE static u32 minimum(arg a, arg b) { return u32(smaller(a.v, b.v)); }
  FEWBITS_INLINE static u32 maximum(arg a, arg b) { return u32(larger(a.v, b.v)); }
  FEWBITS_INLINE static u32 if_equal(arg a, arg b, arg then, arg otherwise) {
    return a.v == b.v ? then : otherwise;
  }
  FEWBITS_INLINE static u32 if_greater(arg a, arg b, arg then, arg otherwise) {
    return a.v > b.v ? then : otherwise;
  }

  FEWBITS_INLINE static u32 subtract(arg a, arg b) { return u32(code_of(real(a) - real(b))); }
  FEWBITS_INLINE static u32 multiply(arg a, arg b) { return u32(code_of(real(a) * real(b))); }
  FEWBITS_INLINE static u32 divide(arg a, arg b) { return u32(code_of(real(a) / real(b))); }
  FEWBITS_INLINE static std::uint32_t largest_lane(arg a) { return a.v; }

private:
  FEWBITS_INLINE static float real(arg a) { return from_code<float>(a.v); }
};

} // namespace
} // namespace fewbits::detail
