// The scales of the block formats, and the one encoder and decoder that use them.
//
// Each kind of scale is a struct with:
//
//     stored, runs, narrowing                  its type, its blocks, how elements are made
//     choose(source, count, largest, scales, grid, rule)   from the blocks' largest magnitudes
//     to_narrow(scales, factors, blocks)       what `narrowing` applies to a block's values
//     to_restore(scales, factors, blocks)      what its elements are multiplied by
//
// Those two are templates over Float, which is float, so that only a caller pays to compile them.
#pragma once

#include "../bulk/convert.hpp"
#include "../types/aliases.hpp"
#include "../types/classify.hpp"
#include "arrays.hpp"
#include "magnitudes.hpp"
#include "scaling.hpp"
#include "scheme.hpp"
#include "search.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// Whether a scheme has MX's scales or NVFP4's, in blocks of their size.
constexpr bool has_standard_blocks(const scheme& held) noexcept {
  return held.is_microscaled() && held.block_rows == 1 &&
         held.block == (held.scales == scale_format::mx ? mx_block_size : nvfp4_block_size);
}

namespace {

/// Block number `index` of `count` elements.
constexpr group block_at(std::size_t index, std::size_t size, std::size_t count) noexcept {
  return {index * size, smaller(size, count - index * size)};
}

struct mx_scales {
  using stored = float8_e8m0fnu;
  static constexpr std::size_t block = mx_block_size;
  static constexpr aligned_runs runs{5};
  static constexpr scaling_op narrowing = scaling_op::multiply;

  template <class Source>
  static void choose(Source source, std::size_t count, const float* largest, stored* scales,
                     const grid& values, scale_rule rule) noexcept {
    // Only two scales can be best. Beyond the double, the grid is coarser and nothing more fits.
    // Below the standard one, the largest value loses half or more.
    static constexpr float same_or_double[candidate_count] = {1, 2, 2, 2, 2, 2, 2, 2,
                                                              2, 2, 2, 2, 2, 2, 2, 2};
    const int top_exponent = static_cast<int>(code_of(values.highest) >> 23) - 127;
    for (std::size_t b = 0; b != run_count(count, block); ++b) {
      const auto field = static_cast<int>(code_of(largest[b]) >> 23);
      int code = field == 255 ? 255 : larger(field - top_exponent, 0);
      // In float's last binade, rounding up would restore to infinity.
      if (rule != scale_rule::standard && field < 254 &&
          largest[b] * power(254 - code) > values.highest) {
        const bool stays = rule == scale_rule::least_error && is_searchable(power(code), values) &&
                           best_candidate(source, block_at(b, block, count), values,
                                          {power(code), same_or_double}) == 0;
        if (!stays) ++code;
      }
      scales[b] = from_code<stored>(code);
    }
  }

  /// The reciprocals, which are exact: 1 / 2^(code - 127) has the code 254 - code.
  template <class Float>
  static void to_narrow(const stored* scales, Float* factors, std::size_t blocks) noexcept {
    for (std::size_t b = 0; b != blocks; ++b) factors[b] = power(254 - scales[b].bits());
  }

  template <class Float>
  static void to_restore(const stored* scales, Float* factors, std::size_t blocks) noexcept {
    fewbits::convert(scales, factors, blocks);
  }

private:
  /// 2^(code - 127), which for the code 0 is a subnormal.
  static float power(int code) noexcept {
    return from_code<float>(larger(exponent_step(code), exponent_step(1) / 2));
  }
};

struct nvfp4_scales {
  using stored = float8_e4m3fn;
  static constexpr std::size_t block = nvfp4_block_size;
  static constexpr aligned_runs runs{4};
  static constexpr scaling_op narrowing = scaling_op::divide;

  float tensor_scale;

  template <class Source>
  void choose(Source source, std::size_t count, const float* largest, stored* scales,
              const grid& values, scale_rule rule) const noexcept {
    const std::size_t blocks = run_count(count, block);
    // This policy turns an infinity into the NaN that its block should get.
    convert_scaled<saturation::keep_inf>(largest, scales, blocks, values.highest * tensor_scale);
    for (std::size_t b = 0; b != blocks; ++b) {
      if (rule != scale_rule::standard && largest[b] != 0 && !isnan(scales[b])) {
        scales[b] = by_rule(source, block_at(b, block, count), largest[b], scales[b], values, rule);
      }
      constexpr stored one(1);
      if (scales[b].bits() == 0) scales[b] = one;
    }
  }

  template <class Float>
  void to_restore(const stored* scales, Float* factors, std::size_t blocks) const noexcept {
    restore_scaled(scales, factors, blocks, tensor_scale);
  }

  template <class Float>
  void to_narrow(const stored* scales, Float* factors, std::size_t blocks) const noexcept {
    to_restore(scales, factors, blocks);
  }

private:
  template <class Source>
  stored by_rule(Source source, const group& where, float largest, stored nearest,
                 const grid& values, scale_rule rule) const noexcept {
    const value_table<stored>& table = values_of<stored>;
    constexpr std::size_t last = layout_of<stored>().max_code;
    const std::size_t code = larger<std::size_t>(nearest.bits() & 0x7f, 1);
    if (rule == scale_rule::no_clipping) {
      const bool clips = largest / (table.of[code] * tensor_scale) > values.highest;
      return from_code<stored>(smaller(code + (clips ? 1 : 0), last));
    }
    if (!is_searchable(tensor_scale, values)) return nearest;
    // The codes from 4 below the nearest, which clips by a third, to more than its double.
    const std::size_t first = smaller(larger<std::size_t>(code, 5) - 4, last + 1 - candidate_count);
    return from_code<stored>(
        first + best_candidate(source, where, values, {tensor_scale, table.of + first}));
  }
};

} // namespace

/// A block with a NaN scale gets zero elements.
template <class Scales, class Source, class Target>
static void narrow_blocks(const Scales& kind, Source source, Target target,
                          const typename Scales::stored* scales, std::size_t count) noexcept {
  check_apart(source, target, count, scales, run_count(count, Scales::block));
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    const auto* const chunk_scales = scales + first / Scales::block;
    const std::size_t blocks = run_count(length, Scales::block);
    float factors[chunk_size / Scales::block];
    kind.to_narrow(chunk_scales, factors, blocks);
    apply_scales<Scales::narrowing, saturation::finite>(source + first, target + first, length,
                                                        factors, Scales::runs);
    for (std::size_t b = 0; b != blocks; ++b) {
      if (!isnan(chunk_scales[b])) continue;
      const group lost = block_at(b, Scales::block, length);
      clear(target + (first + lost.first), lost.length);
    }
  });
}

template <class Scales, class Source, class Target>
static void quantize_blocks(const Scales& kind, Source source, Target target,
                            typename Scales::stored* scales, std::size_t count,
                            scale_rule rule) noexcept {
  check_all_apart(source, target, count, scales, run_count(count, Scales::block));
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    auto* const chunk_scales = scales + first / Scales::block;
    float largest[chunk_size / Scales::block] = {};
    scan_magnitudes<non_finite::keep>(source + first, length, largest, Scales::runs);
    kind.choose(source + first, length, largest, chunk_scales, grid_in(target), rule);
    narrow_blocks(kind, source + first, target + first, chunk_scales, length);
  });
}

template <class Scales, class Source, class Target>
static void restore_blocks(const Scales& kind, Source source, Target target,
                           const typename Scales::stored* scales, std::size_t count) noexcept {
  check_apart(source, target, count, scales, run_count(count, Scales::block));
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    float factors[chunk_size / Scales::block];
    kind.to_restore(scales + first / Scales::block, factors, run_count(length, Scales::block));
    apply_scales<scaling_op::multiply, saturation::none>(source + first, target + first, length,
                                                         factors, Scales::runs);
  });
}

} // namespace fewbits::detail
