// Makes an instruction set's vectors twice as long, by doing each operation on two registers.
//
// Rounding is one long chain of dependent instructions, and a processor's scheduler holds too few
// chains to stay busy. Unrolling only puts one after another; this interleaves two.
#pragma once

#include "../lanes.hpp"

namespace fewbits::detail {

template <class V>
struct register_pair {
  V a, b;

#define FEWBITS_ON_BOTH(op)                                                                        \
  FEWBITS_INLINE register_pair operator op(const register_pair& y) const noexcept {                \
    return {a op y.a, b op y.b};                                                                   \
  }
  FEWBITS_ON_BOTH(+)
  FEWBITS_ON_BOTH(-)
  FEWBITS_ON_BOTH(*)
  FEWBITS_ON_BOTH(&)
  FEWBITS_ON_BOTH(|)
  FEWBITS_ON_BOTH(^)
#undef FEWBITS_ON_BOTH
  FEWBITS_INLINE register_pair operator~() const noexcept { return {~a, ~b}; }
  FEWBITS_INLINE register_pair operator<<(int n) const noexcept { return {a << n, b << n}; }
  FEWBITS_INLINE register_pair operator>>(int n) const noexcept { return {a >> n, b >> n}; }
};

template <class Isa>
struct doubled {
  static constexpr std::size_t step = 2 * Isa::step;
  static constexpr bool has_float16 = Isa::has_float16;
  static constexpr bool has_fixed_rounding = Isa::has_fixed_rounding;

  template <class T>
  struct vector {
    using type = register_pair<lanes<Isa, T>>;
  };
  template <class T>
  using of = lanes<doubled, T>;
  using u16 = of<std::uint16_t>;
  using u32 = of<std::uint32_t>;

  using single = Isa;

  template <class Job>
  FEWBITS_INLINE static void run(const Job& job, std::size_t begin, std::size_t end) noexcept {
    Isa::template run<Job, doubled>(job, begin, end);
  }

  template <class T>
  FEWBITS_INLINE static of<T> join(const lanes<Isa, T>& a, const lanes<Isa, T>& b) {
    return of<T>(typename of<T>::vector{a, b});
  }

  template <class T>
  FEWBITS_INLINE static of<T> splat(T value) {
    return join<T>(value, value);
  }
  template <class T>
  FEWBITS_INLINE static of<T> load(const void* source) {
    return join(Isa::template load<T>(source),
                Isa::template load<T>(static_cast<const char*>(source) + step));
  }
  template <class T>
  FEWBITS_INLINE static void store(void* target, const of<T>& x) {
    Isa::store(target, x.v.a);
    Isa::store(static_cast<char*>(target) + step, x.v.b);
  }
  FEWBITS_INLINE static u16 load_bytes(const void* source) {
    return join(Isa::load_bytes(source),
                Isa::load_bytes(static_cast<const char*>(source) + Isa::step));
  }
  FEWBITS_INLINE static void store_bytes(void* target, const u16& x) {
    Isa::store_bytes(target, x.v.a, x.v.b);
  }

  FEWBITS_INLINE static void store_bytes_in_order(void* target, const u16& x) {
    Isa::store_bytes_in_order(target, x.v.a, x.v.b);
  }

#define FEWBITS_ON_BOTH(name)                                                                      \
  template <class... V>                                                                            \
  FEWBITS_INLINE static auto name(const V&... x) {                                                 \
    return join(Isa::name(x.v.a...), Isa::name(x.v.b...));                                         \
  }
  FEWBITS_ON_BOTH(minimum)
  FEWBITS_ON_BOTH(maximum)
  FEWBITS_ON_BOTH(floored_difference)
  FEWBITS_ON_BOTH(if_equal)
  FEWBITS_ON_BOTH(if_greater)
  FEWBITS_ON_BOTH(shift_down)
  FEWBITS_ON_BOTH(shift_nearest)
  FEWBITS_ON_BOTH(in_order)
  FEWBITS_ON_BOTH(int_to_float)
  FEWBITS_ON_BOTH(subtract)
  FEWBITS_ON_BOTH(multiply)
  FEWBITS_ON_BOTH(divide)
  FEWBITS_ON_BOTH(multiply_add)
  FEWBITS_ON_BOTH(at_least)
  FEWBITS_ON_BOTH(at_most)
  FEWBITS_ON_BOTH(capped_sum)
#undef FEWBITS_ON_BOTH

  // Each register of shorts goes with one pair of registers of words.
  FEWBITS_INLINE static word_halves<doubled> halves(const floats<doubled>& x) {
    const word_halves<Isa> a = Isa::halves(split(x.first)), b = Isa::halves(split(x.second));
    return {join(a.low, b.low), join(a.high, b.high)};
  }
  FEWBITS_INLINE static u16 to_float16(const floats<doubled>& x) {
    return join(Isa::to_float16(split(x.first)), Isa::to_float16(split(x.second)));
  }
  FEWBITS_INLINE static floats<doubled> as_high_halves(const u16& x) {
    return {join(Isa::as_high_halves(x.v.a)), join(Isa::as_high_halves(x.v.b))};
  }
  FEWBITS_INLINE static floats<doubled> from_float16(const u16& x) {
    return {join(Isa::from_float16(x.v.a)), join(Isa::from_float16(x.v.b))};
  }

private:
  FEWBITS_INLINE static floats<Isa> split(const u32& x) { return {x.v.a, x.v.b}; }
  FEWBITS_INLINE static u32 join(const floats<Isa>& x) { return join(x.first, x.second); }
};

template <class Isa>
inline constexpr bool is_doubled = false;
template <class Isa>
inline constexpr bool is_doubled<doubled<Isa>> = true;

} // namespace fewbits::detail
