// Stochastic rounding of arrays, reproducible from a seed.
#pragma once

#include "conversion.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits {
namespace detail {

/// Random bits for a stretch of indices that share their upper 32 bits. Each is a keyed hash of
/// its index, so no element depends on another.
class indexed_noise {
public:
  FEWBITS_ANYWHERE constexpr indexed_noise(std::uint64_t seed, std::uint64_t first_index) noexcept {
    const std::uint64_t key = mix(mix(seed + 0x9e37'79b9'7f4a'7c15) + (first_index >> 32));
    first_ = static_cast<std::uint32_t>(first_index + key);
    key_ = static_cast<std::uint32_t>(key >> 32);
  }

  FEWBITS_ANYWHERE constexpr std::uint32_t at(std::size_t offset) const noexcept {
    return hash<std::uint32_t>(counter(offset));
  }

  template <class Isa>
  FEWBITS_INLINE floats<Isa> step_at(std::size_t offset) const noexcept {
    const words<Isa> counters = lane_numbers<Isa>() + counter(offset);
    return {hash(counters), hash(counters + words<Isa>::size)};
  }

private:
  /// SplitMix64's output function.
  FEWBITS_ANYWHERE static constexpr std::uint64_t mix(std::uint64_t x) noexcept {
    x = (x ^ (x >> 30)) * 0xbf58'476d'1ce4'e5b9;
    x = (x ^ (x >> 27)) * 0x94d0'49bb'1331'11eb;
    return x ^ (x >> 31);
  }

  /// MurmurHash3's finaliser, with a key between its rounds: without it, two seeds would give
  /// the same sequence at different offsets.
  template <class Word>
  FEWBITS_ANYWHERE constexpr Word hash(const Word& counter) const noexcept {
    const Word first = (counter ^ (counter >> 16)) * 0x85eb'ca6bU;
    const Word second = (first ^ (first >> 13) ^ key_) * 0xc2b2'ae35U;
    return second ^ (second >> 16);
  }

  FEWBITS_ANYWHERE constexpr std::uint32_t counter(std::size_t offset) const noexcept {
    return first_ + static_cast<std::uint32_t>(offset);
  }

  template <class Isa>
  FEWBITS_INLINE static words<Isa> lane_numbers() noexcept {
    std::uint32_t numbers[words<Isa>::size] = {};
    for (std::uint32_t i = 0; i != words<Isa>::size; ++i) numbers[i] = i;
    return words<Isa>::load(numbers);
  }

  std::uint32_t first_ = 0;
  std::uint32_t key_ = 0;
};

} // namespace detail

/// The bits that `convert_stochastic` uses for the element at `index`. Not for cryptography.
[[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::uint32_t
random_bits(std::uint64_t seed, std::uint64_t index) noexcept {
  return detail::indexed_noise(seed, index).at(0);
}

/// Sets target[i] to `cast_stochastic<To, S>(source[i], random_bits(seed, first_index + i))`.
/// So an array may be converted in pieces, each given its own `first_index`, with the same result.
/// The buffers must not overlap.
template <saturation S = saturation::none, class From, class To>
static void convert_stochastic(const From* source, To* target, std::size_t count,
                               std::uint64_t seed, std::uint64_t first_index = 0) noexcept {
  if constexpr (detail::check_elements<From, To>()) {
    using plan = detail::fixed_plan<From, To, S, rounding::nearest_even, /*Stochastic=*/true>;
    constexpr std::uint64_t stretch = std::uint64_t{1} << 32;
    for (std::size_t done = 0; done != count;) {
      const std::uint64_t index = first_index + done;
      const auto length = static_cast<std::size_t>(
          detail::smaller<std::uint64_t>(count - done, stretch - index % stretch));
      detail::run_conversion(source + done, target + done, length, plan{},
                             detail::indexed_noise(seed, index));
      done += length;
    }
  }
}

} // namespace fewbits
