// The value type, with its arithmetic and comparisons.
#pragma once

#include "cast.hpp"
#include "conditional.hpp"

#include <type_traits>

#if defined(__cpp_impl_three_way_comparison)
#include <compare>
#endif

namespace fewbits {
namespace detail {

/// The type in which + - * / of two T can be done and then rounded to T, with the same result as
/// one rounding. That takes twice T's digits and two more (Figueroa, 1995), and room for a whole
/// product below T's least value.
template <class Format, int Digits = Format::mantissa_bits + 1>
using arithmetic_type =
    std::conditional_t<2 * Digits + 2 <= 24 && 2 - Format::bias - 3 * Digits >= -149, float,
                       double>;

/// What computing on a T gives. Under 16 bits that is a float, as it is an int for a char: the
/// product of two ordinary values would often overflow T, or vanish.
template <class T>
using promoted = std::conditional_t<(layout_of<T>().width < 16), float, T>;

// A namespace of its own keeps the rest of `detail` out of argument-dependent lookup.
namespace bits_only {

/// The bits are public in a base class, because GCC warns of a `memcpy` into a private member.
template <class Bits>
struct FEWBITS_MAY_ALIAS bits_holder {
  Bits bits_;
};

} // namespace bits_only

template <class Format>
using bits_holder_for = bits_only::bits_holder<unsigned_of<layout_of<basic_float<Format>>().bytes>>;

} // namespace detail

/// A floating-point number in a `float_format`: trivial, and as large as its storage.
///
/// It widens to float implicitly and exactly; narrowing is explicit. `T op T` gives a correctly
/// rounded T if that has 16 bits. With a double the result is a double, and otherwise a float.
///
/// Like `char`, it may alias any object, which is what makes conversion in place safe.
template <class Format>
class FEWBITS_MAY_ALIAS basic_float : public detail::bits_holder_for<Format> {
  static_assert(detail::check_format<Format>());
  using bits_holder = detail::bits_holder_for<Format>;
  using bits_holder::bits_;
  using promoted = detail::promoted<basic_float>;
  using negated = std::conditional_t<detail::layout_of<basic_float>().has_zero, basic_float, float>;

public:
  using format_type = Format;
  using bits_type = decltype(bits_holder::bits_);

  /// Leaves the value indeterminate, as for a float. `T{}` has all bits zero.
  basic_float() = default;

  FEWBITS_BEGIN_EXTENSION
  /// The same as `cast<basic_float>(x)`.
  template <class From,
            std::enable_if_t<detail::is_float<From> || std::is_arithmetic_v<From>, int> = 0>
  FEWBITS_HOST_DEVICE constexpr FEWBITS_EXPLICIT_FOR(From) basic_float(From x) noexcept
      : bits_holder{fewbits::cast<basic_float>(x).bits()} {}

  // These refuse `c ? x : 0`, as conditional.hpp explains. Compilers quote the lines.
  basic_float(detail::integer_would_truncate&) = delete; // In `c ? x : 0`, write 0.0F for 0.
  basic_float(detail::write_a_float_instead&) = delete;  // In `x = 1`, name the type: T(1).
  template <class... I, detail::if_integer<I...> = 0>
  FEWBITS_UNLESS_NEAR_MATCH(I)
  basic_float(I...) = delete; // In `c ? x : 0`, write 0.0F for 0.
  template <class... I, detail::if_integer<I...> = 0, class = void>
  FEWBITS_UNLESS_NEAR_MATCH(I)
  basic_float(I...) = delete; // In `f(x, 0)`, write 0.0F or T(0).
  FEWBITS_END_EXTENSION

  /// A format narrower than its storage uses the low bits, and the others are dropped.
  [[nodiscard]] FEWBITS_ANYWHERE static constexpr basic_float from_bits(bits_type bits) noexcept {
    constexpr auto mask = static_cast<bits_type>((1UL << layout().width) - 1);
    basic_float result{};
    result.bits_ = bits & mask;
    return result;
  }

  [[nodiscard]] FEWBITS_ANYWHERE constexpr bits_type bits() const noexcept { return bits_; }

  FEWBITS_HOST_DEVICE constexpr operator float() const noexcept {
    return fewbits::cast<float>(*this);
  }

  /// To the compiler's own _Float16, __fp16 or std::bfloat16_t.
  template <class To,
            std::enable_if_t<detail::is_float<To> && !detail::is_basic_float<To> && sizeof(To) == 2,
                             int> = 0>
  FEWBITS_HOST_DEVICE constexpr explicit operator To() const noexcept {
    return fewbits::cast<To>(*this);
  }

  FEWBITS_HOST_DEVICE friend constexpr basic_float operator+(basic_float x) noexcept { return x; }

  /// An FNUZ zero stays as it is. A format with no sign gives a float.
  FEWBITS_HOST_DEVICE friend constexpr negated operator-(basic_float x) noexcept {
    constexpr detail::layout f = layout();
    if constexpr (f.has_zero) {
      if (f.kind == encoding::fnuz && (x.bits_ & f.magnitude_mask) == 0) return x;
      return from_bits(static_cast<bits_type>(x.bits_ ^ f.sign_bit));
    } else {
      return -float(x);
    }
  }

  FEWBITS_HOST_DEVICE friend constexpr promoted operator+(basic_float a, basic_float b) noexcept {
    return promoted(a.widened() + b.widened());
  }
  FEWBITS_HOST_DEVICE friend constexpr promoted operator-(basic_float a, basic_float b) noexcept {
    return promoted(a.widened() - b.widened());
  }
  FEWBITS_HOST_DEVICE friend constexpr promoted operator*(basic_float a, basic_float b) noexcept {
    return promoted(a.widened() * b.widened());
  }
  FEWBITS_HOST_DEVICE friend constexpr promoted operator/(basic_float a, basic_float b) noexcept {
    return promoted(a.widened() / b.widened());
  }

  template <class T>
  FEWBITS_HOST_DEVICE constexpr basic_float& operator+=(T x) noexcept {
    return *this = basic_float(*this + operand(x));
  }
  template <class T>
  FEWBITS_HOST_DEVICE constexpr basic_float& operator-=(T x) noexcept {
    return *this = basic_float(*this - operand(x));
  }
  template <class T>
  FEWBITS_HOST_DEVICE constexpr basic_float& operator*=(T x) noexcept {
    return *this = basic_float(*this * operand(x));
  }
  template <class T>
  FEWBITS_HOST_DEVICE constexpr basic_float& operator/=(T x) noexcept {
    return *this = basic_float(*this / operand(x));
  }

  FEWBITS_HOST_DEVICE constexpr basic_float& operator++() noexcept { return *this += 1; }
  FEWBITS_HOST_DEVICE constexpr basic_float& operator--() noexcept { return *this -= 1; }
  FEWBITS_HOST_DEVICE constexpr basic_float operator++(int) noexcept {
    const basic_float before = *this;
    ++*this;
    return before;
  }
  FEWBITS_HOST_DEVICE constexpr basic_float operator--(int) noexcept {
    const basic_float before = *this;
    --*this;
    return before;
  }

  // Comparisons work on the bits, so flush-to-zero and -ffast-math cannot change them.
  FEWBITS_HOST_DEVICE friend constexpr bool operator==(basic_float a, basic_float b) noexcept {
    return ordered(a, b) && a.rank() == b.rank();
  }
  FEWBITS_HOST_DEVICE friend constexpr bool operator!=(basic_float a, basic_float b) noexcept {
    return !(a == b);
  }
  FEWBITS_HOST_DEVICE friend constexpr bool operator<(basic_float a, basic_float b) noexcept {
    return ordered(a, b) && a.rank() < b.rank();
  }
  FEWBITS_HOST_DEVICE friend constexpr bool operator<=(basic_float a, basic_float b) noexcept {
    return ordered(a, b) && a.rank() <= b.rank();
  }
  FEWBITS_HOST_DEVICE friend constexpr bool operator>(basic_float a, basic_float b) noexcept {
    return b < a;
  }
  FEWBITS_HOST_DEVICE friend constexpr bool operator>=(basic_float a, basic_float b) noexcept {
    return b <= a;
  }
#if defined(__cpp_impl_three_way_comparison)
  friend constexpr std::partial_ordering operator<=>(basic_float a, basic_float b) noexcept {
    return ordered(a, b) ? a.rank() <=> b.rank() : std::partial_ordering::unordered;
  }
#endif

  // An integer counts as a float, as it does for the built-in operators. Without these, the
  // deleted constructors would make those ambiguous with the ones above.
  // NOLINTBEGIN(bugprone-macro-parentheses): an operator cannot be bracketed
#define FEWBITS_BESIDE_INTEGER(op)                                                                 \
  template <class I, detail::if_integer<I> = 0>                                                    \
  FEWBITS_HOST_DEVICE friend constexpr auto operator op(basic_float a, I b) noexcept {             \
    return float(a) op float(b);                                                                   \
  }                                                                                                \
  template <class I, detail::if_integer<I> = 0>                                                    \
  FEWBITS_HOST_DEVICE friend constexpr auto operator op(I a, basic_float b) noexcept {             \
    return float(a) op float(b);                                                                   \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  FEWBITS_BESIDE_INTEGER(+)
  FEWBITS_BESIDE_INTEGER(-)
  FEWBITS_BESIDE_INTEGER(*)
  FEWBITS_BESIDE_INTEGER(/)
  FEWBITS_BESIDE_INTEGER(==)
  FEWBITS_BESIDE_INTEGER(!=)
  FEWBITS_BESIDE_INTEGER(<)
  FEWBITS_BESIDE_INTEGER(<=)
  FEWBITS_BESIDE_INTEGER(>)
  FEWBITS_BESIDE_INTEGER(>=)
#if defined(__cpp_impl_three_way_comparison)
  FEWBITS_BESIDE_INTEGER(<=>)
#endif
#undef FEWBITS_BESIDE_INTEGER

private:
  FEWBITS_ANYWHERE static constexpr detail::layout layout() noexcept {
    return detail::layout_of<basic_float>();
  }

  FEWBITS_ANYWHERE static constexpr bool ordered(basic_float a, basic_float b) noexcept {
    constexpr detail::layout f = layout();
    return !detail::is_nan_code(a.bits_, f) && !detail::is_nan_code(b.bits_, f);
  }

  /// Counts values from zero, so it sorts as they do and both zeros are equal.
  FEWBITS_ANYWHERE constexpr std::int32_t rank() const noexcept {
    constexpr detail::layout f = layout();
    const auto magnitude = static_cast<std::int32_t>(bits_ & f.magnitude_mask);
    return (bits_ & f.sign_bit) != 0 ? -magnitude : magnitude;
  }

  FEWBITS_ANYWHERE constexpr auto widened() const noexcept {
    return fewbits::cast<detail::arithmetic_type<Format>>(*this);
  }

  /// Keeps `T op= T` from being rounded to float on the way, where that would change it.
  template <class T>
  FEWBITS_ANYWHERE static constexpr auto operand(T x) noexcept {
    if constexpr (std::is_same_v<T, basic_float>) {
      return x.widened();
    } else {
      return x;
    }
  }
};

} // namespace fewbits

#undef FEWBITS_BEGIN_EXTENSION
#undef FEWBITS_END_EXTENSION
#undef FEWBITS_EXPLICIT_FOR
#undef FEWBITS_UNLESS_NEAR_MATCH
