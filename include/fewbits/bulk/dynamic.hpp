// Conversion of arrays whose types and policy are known only at run time.
//
// A kernel for every pair and policy would be thousands. Instead there is one per way of reading
// and one per way of writing, each taking its format as data, and they meet in float.
#pragma once

#include "conversion.hpp"
#include "dtype.hpp"
#include "stochastic.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

// Every function here is a template over Void, so that only a caller pays to compile it.

/// A plan with a double on one side. That has only scalar code, and so needs no route.
template <class Void>
using wide_plan = variable_plan<Void, std::uint64_t>;

template <reader Reader, writer Writer, bool Direct = false, class Void>
static void run_plan(const plan& p, const Void* source, Void* target, std::size_t count) noexcept {
  run_conversion(source, target, count, variable_plan<route<Reader, Writer, Direct>>{p});
}

template <class Void>
static void to_floats(const plan& p, const Void* source, Void* target, std::size_t count) noexcept {
  switch (reader_for(p.from)) {
  case reader::floats: return run_plan<reader::floats, writer::floats>(p, source, target, count);
  case reader::float_prefix:
    return run_plan<reader::float_prefix, writer::floats>(p, source, target, count);
  case reader::via_float16:
    return run_plan<reader::via_float16, writer::floats>(p, source, target, count);
  case reader::general: return run_plan<reader::general, writer::floats>(p, source, target, count);
  }
}

template <class Void>
static void from_floats(const plan& p, const Void* source, Void* target,
                        std::size_t count) noexcept {
  switch (writer_for(p.to, p.how)) {
  case writer::floats: return run_plan<reader::floats, writer::floats>(p, source, target, count);
  case writer::bfloat16:
    return run_plan<reader::floats, writer::bfloat16>(p, source, target, count);
  case writer::float16: return run_plan<reader::floats, writer::float16>(p, source, target, count);
  case writer::via_short:
    return run_plan<reader::floats, writer::via_short>(p, source, target, count);
  case writer::general: return run_plan<reader::floats, writer::general>(p, source, target, count);
  case writer::exponent:
    return run_plan<reader::floats, writer::exponent>(p, source, target, count);
  }
}

template <class Void>
static void convert_by_plan(const plan& p, const Void* source, Void* target,
                            std::size_t count) noexcept {
  if (p.from.bytes == 8 || p.to.bytes == 8) {
    return run_conversion(source, target, count, wide_plan<Void>{p});
  }
  if (p.to.bytes == 4) return to_floats(p, source, target, count);
  if (p.from.bytes == 4) return from_floats(p, source, target, count);
  if (narrows_directly(p.from, p.to, p.how)) {
    return run_plan<reader::general, writer::via_short, /*Direct=*/true>(p, source, target, count);
  }

  constexpr std::size_t repays_a_table = 8192; // Making one takes 256 scalar conversions.
  if (is_by_table(p) && count >= repays_a_table) {
    return translate(source, target, count, table_for(p));
  }

  // float holds every value of the source, so the detour rounds nothing.
  const plan widening{p.from, binary32(), {}};
  const plan narrowing{binary32(), p.to, p.how};
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    alignas(64) float values[chunk_size];
    const auto* from = static_cast<const char*>(source) + first * std::size_t(p.from.bytes);
    auto* to = static_cast<char*>(target) + first * std::size_t(p.to.bytes);
    to_floats<Void>(widening, from, values, length);
    from_floats<Void>(narrowing, values, to, length);
  });
}

/// `convert_stochastic` for a plan. `first_index` is a multiple of `chunk_size`, so that the
/// indices of a chunk share their upper 32 bits, as `indexed_noise` needs.
template <class Void>
static void convert_stochastic_by_plan(const plan& p, const Void* source, Void* target,
                                       std::size_t count, std::uint64_t seed,
                                       std::uint64_t first_index) noexcept {
  if (!p.how.stochastic) return convert_by_plan(p, source, target, count); // Nothing is rounded.
  using to_general = variable_plan<route<reader::floats, writer::general>>;
  using to_exponent = variable_plan<route<reader::floats, writer::exponent>>;
  const plan narrowing{binary32(), p.to, p.how};
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    const auto* from = static_cast<const char*>(source) + first * std::size_t(p.from.bytes);
    auto* to = static_cast<char*>(target) + first * std::size_t(p.to.bytes);
    const indexed_noise noise(seed, first_index + first);
    if (p.from.bytes == 8) return run_conversion(from, to, length, wide_plan<Void>{p}, noise);
    alignas(64) float values[chunk_size];
    to_floats<Void>({p.from, binary32(), {}}, from, values, length);
    if (p.to.has_zero) return run_conversion(values, to, length, to_general{narrowing}, noise);
    run_conversion(values, to, length, to_exponent{narrowing}, noise);
  });
}

} // namespace detail

/// The same as the typed `convert`, for types read from a file or bit patterns kept in integer
/// arrays. The buffers must not overlap, unless they start together and `to` is no larger than
/// `from`: that converts in place.
template <class Void = void>
static void convert(const void* source, dtype from, void* target, dtype to, std::size_t count,
                    saturation overflow = saturation::none,
                    rounding direction = rounding::nearest_even) noexcept {
  const detail::plan plan =
      detail::make_plan(detail::layout_of(from), detail::layout_of(to), {overflow, direction});
  detail::convert_by_plan<Void>(plan, source, target, count);
}

} // namespace fewbits
