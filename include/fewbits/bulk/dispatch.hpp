// Runs a job on the active instruction set.
//
// A job is a small struct that does elements [begin, end) in two ways, with the same result:
//
//     void scalars(begin, end) const;
//     template <class Isa> void vectors(begin, end) const;   // a whole number of Isa::step
//     bool may_repeat() const;     // whether vectors may start anywhere, and do an element twice
#pragma once

#include "../types/config.hpp"
#include "isa.hpp"
#include "isa/doubled.hpp"
#include "isa/one_lane.hpp"
#include "widen.hpp"

#if FEWBITS_X86_KERNELS
#include "isa/avx2.hpp"
#include "isa/avx512.hpp"
#endif
#if FEWBITS_NEON_KERNELS
#include "isa/neon.hpp"
#define FEWBITS_PORTABLE_ISA neon
#endif
#if FEWBITS_PORTABLE_KERNELS && !FEWBITS_NEON_KERNELS
#include "isa/xsimd.hpp"
#if XSIMD_WITH_SSE2
#include "isa/sse2.hpp"
#define FEWBITS_PORTABLE_ISA sse2
#else
#define FEWBITS_PORTABLE_ISA generic_xsimd
#endif
#endif

#include <cstddef>
#include <type_traits>

namespace fewbits::detail {

/// How many elements to hold on the stack between two passes: within the first-level cache, or
/// what a microcontroller can spare.
inline constexpr std::size_t chunk_size = is_microcontroller ? 64 : 2048;

/// Calls visit(first, length) for each chunk of `count` elements.
template <class Visit>
static void for_each_chunk(std::size_t count, Visit visit) noexcept {
  for (std::size_t first = 0; first < count; first += chunk_size) {
    visit(first, smaller(chunk_size, count - first));
  }
}

/// A job derives from this to run on `doubled` x86 vectors.
struct wants_interleaving {};

template <class Isa, class Job>
using widened_for =
    std::conditional_t<std::is_base_of_v<wants_interleaving, Job>, doubled<Isa>, Isa>;

/// Does as much of the job as vectors can, and returns how many elements that was.
template <class Isa, class Job>
FEWBITS_INLINE static std::size_t run_vectors(const Job& job, std::size_t count) noexcept {
  const std::size_t whole_steps = count - count % Isa::step;
  Isa::run(job, 0, whole_steps);
  if (whole_steps == count || !job.may_repeat()) return whole_steps;
  Isa::run(job, count - Isa::step, count);
  return count;
}

template <class Job>
FEWBITS_INLINE static std::size_t run_best_vectors([[maybe_unused]] const Job& job,
                                                   [[maybe_unused]] std::size_t count) noexcept {
  [[maybe_unused]] const isa active = active_isa();
#if FEWBITS_X86_KERNELS
  using zmm = widened_for<avx512, Job>;
  using ymm = widened_for<avx2, Job>;
  if (active >= isa::avx512 && count >= zmm::step) return run_vectors<zmm>(job, count);
  if (active >= isa::avx2 && count >= ymm::step) return run_vectors<ymm>(job, count);
#endif
#if FEWBITS_PORTABLE_KERNELS
  if (active >= isa::portable && count >= FEWBITS_PORTABLE_ISA::step) {
    return run_vectors<FEWBITS_PORTABLE_ISA>(job, count);
  }
#endif
  return 0;
}

template <class Job>
static void run(const Job& job, std::size_t count) noexcept {
  job.scalars(run_best_vectors(job, count), count);
}

/// For a job whose vectors do not run along its elements. It has only `vectors`, which takes any
/// range and any Isa, `one_lane` included.
template <class Job>
FEWBITS_INLINE static void run_across(const Job& job, std::size_t count) noexcept {
  [[maybe_unused]] const isa active = active_isa();
#if FEWBITS_X86_KERNELS
  if (active == isa::avx512) return avx512::run(job, 0, count);
  if (active == isa::avx2) return avx2::run(job, 0, count);
#endif
#if FEWBITS_PORTABLE_KERNELS
  if (active == isa::portable) return FEWBITS_PORTABLE_ISA::run(job, 0, count);
#endif
  one_lane::run(job, 0, count);
}

} // namespace fewbits::detail
