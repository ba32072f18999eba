// Conversion with given scales.
#pragma once

#include "../bulk/dispatch.hpp"
#include "../bulk/narrow.hpp"
#include "../bulk/widen.hpp"
#include "../types/preconditions.hpp"
#include "elements.hpp"
#include "runs.hpp"

#include <cstddef>
#include <type_traits>

namespace fewbits {
namespace detail {

enum class scaling_op { divide, multiply };

template <class Source, class Target, class Scale>
FEWBITS_INLINE void check_apart(Source source, Target target, std::size_t count,
                                const Scale* scales, std::size_t scale_count) noexcept {
  FEWBITS_REQUIRE(!overlap(addresses_of(target, count), addresses_of(source, count)),
                  "the target overlaps the source, and scaling does not work in place");
  FEWBITS_REQUIRE(!overlap(addresses_of(scales, scale_count), addresses_of(target, count)),
                  "the target overlaps the scales");
}

/// For a call that writes the scales too.
template <class Source, class Target, class Scale>
FEWBITS_INLINE void check_all_apart(Source source, Target target, std::size_t count,
                                    const Scale* scales, std::size_t scale_count) noexcept {
  check_apart(source, target, count, scales, scale_count);
  FEWBITS_REQUIRE(!overlap(addresses_of(scales, scale_count), addresses_of(source, count)),
                  "the scales overlap the source");
}

template <scaling_op Op, saturation S, class From, class To, class Runs>
struct scaling : wants_interleaving {
  const From* source;
  To* target;
  const float* scales;
  Runs runs;

  FEWBITS_INLINE bool may_repeat() const noexcept {
    return runs.is_single() || std::is_same_v<Runs, unit_runs>;
  }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; ++i) {
      const float x = value_of(source[i]), scale = scales[runs.run_of(i)];
      const float scaled = Op == scaling_op::divide ? x / scale : x * scale;
      if constexpr (is_integer<To>) {
        target[i] = static_cast<To>(round_to_integer<To>(words<one_lane>(code_of(scaled))).v);
      } else {
        target[i] = cast_value<To, S>(scaled);
      }
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; i += Isa::step) {
      const floats<Isa> x = read_values<Isa>(source, i);
      const floats<Isa> scaled{apply(x.first, i), apply(x.second, i + words<Isa>::size)};
      if constexpr (is_integer<To>) {
        const floats<Isa> codes{round_to_integer<To>(scaled.first),
                                round_to_integer<To>(scaled.second)};
        Isa::store_bytes_in_order(target + i, Isa::halves(codes).low);
      } else {
        constexpr layout to = layout_of<To>();
        constexpr policy how{S};
        write<Isa, writer_for(to, how)>(target, i, scaled, binary32(), to, how);
      }
    }
  }

private:
  template <class Isa>
  FEWBITS_INLINE words<Isa> scales_from(std::size_t index) const noexcept {
    if constexpr (std::is_same_v<Runs, unit_runs>) {
      return words<Isa>::load(scales + index);
    } else if constexpr (is_doubled<Isa>) {
      return Isa::template join<std::uint32_t>(scale_at(index),
                                               scale_at(index + words<Isa>::size / 2));
    } else {
      return scale_at(index);
    }
  }

  FEWBITS_INLINE std::uint32_t scale_at(std::size_t index) const noexcept {
    return load<std::uint32_t>(scales, runs.run_of(index));
  }

  template <class Isa>
  FEWBITS_INLINE words<Isa> apply(const words<Isa>& x, std::size_t index) const noexcept {
    const words<Isa> scale = scales_from<Isa>(index);
    return Op == scaling_op::divide ? Isa::divide(x, scale) : Isa::multiply(x, scale);
  }
};

template <scaling_op Op, saturation S, class From, class To, class Runs>
static void apply_scales(const From* source, To* target, std::size_t count, const float* scales,
                         Runs runs) noexcept {
  // Only the narrow side may be an integer.
  constexpr bool narrows = Op == scaling_op::divide;
  if constexpr (check_scalable<std::conditional_t<is_integer<From> && !narrows, float, From>,
                               std::conditional_t<is_integer<To> && narrows, float, To>>()) {
    run(scaling<Op, S, From, To, Runs>{{}, source, target, scales, runs}, count);
  }
}

} // namespace detail

/// Sets target[i] to `cast<To, S>(float(source[i]) / scale)`, as ONNX's QuantizeLinear does.
/// To may also be std::int8_t: that rounds to nearest even within -127 to 127, and NaN gives 0.
template <saturation S = saturation::finite, class From, class To>
static void convert_scaled(const From* source, To* target, std::size_t count,
                           float scale) noexcept {
  using namespace detail;
  check_apart(source, target, count, &scale, 1);
  apply_scales<scaling_op::divide, S>(source, target, count, &scale, aligned_runs{});
}

/// The same, with a scale for each element.
template <saturation S = saturation::finite, class From, class To>
static void convert_scaled(const From* source, To* target, std::size_t count,
                           const float* scales) noexcept {
  using namespace detail;
  check_apart(source, target, count, scales, count);
  apply_scales<scaling_op::divide, S>(source, target, count, scales, unit_runs{});
}

/// Sets target[i] to `cast<To>(float(source[i]) * scale)`, which undoes `convert_scaled`.
template <class From, class To>
static void restore_scaled(const From* source, To* target, std::size_t count,
                           float scale) noexcept {
  using namespace detail;
  check_apart(source, target, count, &scale, 1);
  apply_scales<scaling_op::multiply, saturation::none>(source, target, count, &scale,
                                                       aligned_runs{});
}

/// The same, with a scale for each element.
template <class From, class To>
static void restore_scaled(const From* source, To* target, std::size_t count,
                           const float* scales) noexcept {
  using namespace detail;
  check_apart(source, target, count, scales, count);
  apply_scales<scaling_op::multiply, saturation::none>(source, target, count, scales, unit_runs{});
}

} // namespace fewbits
