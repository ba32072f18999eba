// The job that converts an array, for formats known at compile time or at run time.
#pragma once

#include "dispatch.hpp"
#include "elements.hpp"
#include "narrow.hpp"
#include "read_ahead.hpp"
#include "translation.hpp"
#include "widen.hpp"

namespace fewbits::detail {

struct plan {
  layout from;
  layout to;
  policy how;
};

/// Where the target holds every finite value, most choices make no difference, and the default
/// ones have the fastest code.
static constexpr plan make_plan(const layout& from, const layout& to, const policy& how) noexcept {
  const auto least_exponent = [](const layout& f) { return f.min_exponent - f.mantissa_bits; };
  const bool is_exact = to.has_infinity && to.mantissa_bits >= from.mantissa_bits &&
                        to.max_exponent >= from.max_exponent &&
                        least_exponent(to) <= least_exponent(from);
  if (!is_exact) return {from, to, how};
  const bool clamps = from.has_infinity && how.overflow == saturation::finite;
  return {from, to, {clamps ? saturation::finite : saturation::none}};
}

/// Picks the vector code for a plan. All else in the plan is data to that code.
template <reader Reader, writer Writer, bool Direct = false>
struct route {
  static constexpr reader reads = Reader;
  static constexpr writer writes = Writer;
  static constexpr bool direct = Direct; ///< See `narrows_directly`.
};

/// A plan that the compiler folds into the kernel.
template <class From, class To, saturation S, rounding R, bool Stochastic = false>
struct fixed_plan {
  static constexpr plan value = make_plan(layout_of<From>(), layout_of<To>(), {S, R, Stochastic});
  using word = word_for<From, To>;
  using path = route<reader_for(value.from), writer_for(value.to, value.how),
                     narrows_directly(value.from, value.to, value.how)>;
};

/// A plan that the kernel reads, so that a few kernels serve every pair of formats.
template <class Route, class Word = std::uint32_t>
struct variable_plan {
  plan value;
  using word = Word;
  using path = Route;
};

/// Stands in for the random bits of stochastic rounding.
struct no_noise {
  FEWBITS_INLINE static std::uint32_t at(std::size_t) noexcept { return 0; }
  template <class Isa>
  FEWBITS_INLINE static floats<Isa> step_at(std::size_t) noexcept {
    return {0, 0};
  }
};

/// Each step reads all its elements before it writes any, so `target` may equal `source` if its
/// elements are no larger.
template <class Plan, class Noise = no_noise>
struct conversion : wants_interleaving, Plan, Noise {
  using path = typename Plan::path;

  const void* source;
  void* target;

  FEWBITS_INLINE bool may_repeat() const noexcept { return source != target; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    const plan& p = this->value;
    const void* const from = source;
    void* const to = target;
    for (std::size_t i = begin; i != end; ++i) {
      const auto code = load_code<typename Plan::word>(from, i, p.from);
      store_code(to, i, p.to, transcode(code, p.from, p.to, p.how, this->at(i)));
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    if constexpr (Isa::has_fixed_rounding && path::writes == writer::via_short && !path::direct) {
      const typename Isa::single::subnormals_as_zero scope; // See round_by_adding.hpp.
      steps<Isa>(begin, end);
    } else {
      steps<Isa>(begin, end);
    }
  }

  template <class Isa>
  FEWBITS_INLINE void steps(std::size_t begin, std::size_t end) const noexcept {
    const plan& p = this->value;
    const read_ahead ahead(end);
    for (std::size_t i = begin; i != end; i += Isa::step) {
      if (ahead.applies_at(i)) {
        read_ahead::fetch<Isa>(source, p.from.bytes, i);
        read_ahead::fetch<Isa>(target, p.to.bytes, i);
      }
      if constexpr (path::direct) {
        const auto x = shorts<Isa>::load(static_cast<const std::uint16_t*>(source) + i);
        Isa::store_bytes(static_cast<std::uint8_t*>(target) + i, narrow(x, p.from, p.to, p.how));
      } else {
        write<Isa, path::writes>(target, i, read<Isa, path::reads>(source, i, p.from), p.from, p.to,
                                 p.how, this->template step_at<Isa>(i));
      }
    }
  }
};

/// Doubles have no vector kernels.
template <class Plan, class Noise = no_noise>
FEWBITS_INLINE static void run_conversion(const void* source, void* target, std::size_t count,
                                          const Plan& plan = {}, const Noise& noise = {}) noexcept {
  const conversion<Plan, Noise> job{{}, plan, noise, source, target};
  if constexpr (sizeof(typename Plan::word) == 8) {
    job.scalars(0, count);
  } else {
    run(job, count);
  }
}

/// A microcontroller is better off with the arithmetic than with a table in its flash.
static constexpr bool is_by_table(const plan& p) noexcept {
  return !is_microcontroller && p.from.bytes == 1 && p.to.bytes == 1;
}

static constexpr byte_table table_for(const plan& p) noexcept {
  byte_table table;
  for (std::uint32_t code = 0; code != 256; ++code) {
    table.answers[code] = static_cast<std::uint8_t>(transcode(code, p.from, p.to, p.how));
  }
  table.arrange_rows();
  return table;
}

template <class From, class To, saturation S, rounding R>
FEWBITS_INLINE static void convert_typed(const void* source, void* target,
                                         std::size_t count) noexcept {
  using fixed = fixed_plan<From, To, S, R>;
  if constexpr (is_by_table(fixed::value)) {
    static constexpr byte_table table = table_for(fixed::value);
    translate(source, target, count, table);
  } else {
    run_conversion<fixed>(source, target, count);
  }
}

} // namespace fewbits::detail
