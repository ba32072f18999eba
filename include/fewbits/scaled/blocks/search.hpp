// Encodes the block types that have no counterpart among the other schemes.
#pragma once

#include "../../bulk/convert.hpp"
#include "../../bulk/tile_copy.hpp"
#include "../any_array.hpp"
#include "fields.hpp"
#include "fit.hpp"

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace fewbits::detail {

/// The largest magnitude that a type is sure to reach with its scales.
constexpr float reach_of(const block_layout& layout) noexcept {
  if (layout.kind == code_kind::float4) return layout.group == 32 ? 0x1p127F : 6 * 448;
  const int factor = layout.has_factors() ? (1 << layout.factor_bits()) / 2 - 1 : 1;
  const int number = layout.has_minimums() ? 1 : number_of(layout, (1U << layout.code_bits()) - 1);
  return 65504.0F * float(factor * number);
}

namespace {

template <bool IsLinear>
class block_search {
public:
  /// With `saturates`, an infinity or a NaN does not make its block NaN.
  block_search(const block_layout& layout, bool saturates) noexcept
      : layout_(layout), grid_(layout), saturates_(saturates) {
    groups_.length = layout.group;
    const float low = grid_.lowest, high = grid_.highest;
    if (layout.has_minimums()) {
      for (const float start : {0.0F, -0.5F, -0.25F, 0.25F}) {
        for (const float more : {0.0F, 0.5F, 0.25F, -0.25F})
          tries_[try_count_++] = {start, high + more};
      }
      return;
    }
    // The largest magnitude goes to about one end of the grid, or to about the other.
    const bool is_coarse = layout.code_bits() < 4; // Few ways to round it differ.
    const float step = !IsLinear ? 4 : is_coarse ? 0.5F : larger(0.25F, -low / 64);
    for (const float k : {0.0F, 1.0F, -1.0F, 2.0F, -2.0F, 3.0F, -3.0F, 4.0F}) {
      if (k >= -1 && k <= (is_coarse ? 1.0F : 2.0F)) tries_[try_count_++] = {0, high + k * step};
      if (!is_coarse || k * k <= 1) tries_[try_count_++] = {0, low + k * step};
    }
  }

  /// Makes whole blocks of `count` values.
  template <class Void>
  void encode(any_values<Void> source, std::size_t count, std::uint8_t* target) noexcept {
    constexpr std::size_t most = larger(chunk_size, fitted_groups * 32);
    const std::size_t together = fitted_groups * layout_.group, blocks = together / layout_.values;
    for (std::size_t first = 0; first < count; first += most) {
      const std::size_t some = smaller(most, count - first);
      alignas(64) float values[most];
      fewbits::convert((source + first).data, source.type, values, dtype::float32, some,
                       saturation::keep_inf);
      clear(values + some, run_count(some, together) * together - some);
      std::uint64_t spoilt = bound(values, some);
      for (std::size_t at = 0; at < some; at += together, spoilt >>= blocks) {
        encode_some(values + at, smaller(blocks, (some - at) / layout_.values), spoilt, target);
        target += smaller(blocks, (some - at) / layout_.values) * layout_.bytes;
      }
    }
  }

private:
  using fit = group_fit<IsLinear>;
  using rounded = typename group_rounding<IsLinear>::result;

  void encode_some(const float* values, std::size_t blocks, std::uint64_t spoilt,
                   std::uint8_t* target) noexcept {
    const unsigned length = layout_.group, groups = layout_.groups();
    copy_tile<std::uint32_t>({reinterpret_cast<const char*>(values), 4 * length, 4},
                             {reinterpret_cast<char*>(groups_.values), 4, 4 * fitted_groups},
                             fitted_groups, length);
    const minimum_kind minimums = !layout_.has_minimums() ? minimum_kind::none
                                  : layout_.has_factors() ? minimum_kind::positive
                                                          : minimum_kind::any;
    group_scales ideal, units{};
    run_across(fit{&groups_, &grid_, minimums, tries_, try_count_, &ideal}, fitted_groups);

    float16 scales[fitted_groups], lows[fitted_groups] = {};
    for (std::size_t b = 0, first = 0; b != blocks; ++b, first += groups) {
      scales[b] = share(ideal.scales + first, units.scales + first);
      if (layout_.has_minimums()) lows[b] = share(ideal.minimums + first, units.minimums + first);
    }
    rounded best;
    run_across(group_rounding<IsLinear>{&groups_, &grid_, &layout_, &ideal, &units, &best},
               fitted_groups);

    for (std::size_t b = 0, g = 0; b != blocks; ++b) {
      block_fields made;
      made.scale = (spoilt >> b & 1) != 0 ? from_code<float16>(0x7e00U) : scales[b];
      made.minimum = layout_.has_factors() ? lows[b] : -lows[b];
      for (unsigned own = 0; own != groups; ++own, ++g) {
        made.factors[own] = std::uint8_t(best.factors[0][g]);
        made.factors[groups + own] = std::uint8_t(best.factors[1][g]);
        for (unsigned word = 0; word != length / 4; word += 2) {
          put_eight_bytes(best.codes[word][g] | std::uint64_t{best.codes[word + 1][g]} << 32,
                          made.codes + own * length + 4 * word);
        }
      }
      write_block(layout_, made, target + b * layout_.bytes);
    }
  }

  /// Brings the values within reach. Returns a bit for each block that is to be NaN.
  std::uint64_t bound(float* values, std::size_t count) const noexcept {
    const std::uint32_t reach = code_of(reach_of(layout_));
    float largest = 0;
    scan_magnitudes<non_finite::keep>(values, count, &largest, aligned_runs{});
    std::uint64_t spoilt = 0;
    for (std::size_t i = 0; code_of(largest) > reach && i != count; ++i) {
      const std::uint32_t bits = code_of(values[i]), size = bits & float_magnitude;
      if (size >= float_infinity && !saturates_) spoilt |= std::uint64_t{1} << (i / layout_.values);
      values[i] =
          from_code<float>(size > float_infinity ? 0 : (bits ^ size) | smaller(size, reach));
    }
    return spoilt;
  }

  /// Returns what a block's scales or minimums are to be multiples of, and gives it to each group.
  float16 share(const float* ideal, float* units) const noexcept {
    const unsigned groups = layout_.groups();
    const int lowest = -layout_.factor_offset;
    const bool is_signed = lowest != 0 || !layout_.has_factors();
    std::uint32_t extreme = 0; // Its sign is the last bit.
    for (unsigned g = 0; g != groups; ++g) {
      const std::uint32_t bits = code_of(ideal[g]), sign = bits >> 31;
      extreme = larger(extreme, is_signed || sign == 0 ? bits << 1 | sign : 0);
    }
    float exact = from_code<float>(extreme >> 1 | extreme << 31);
    if (layout_.has_factors())
      exact /= float(lowest != 0 ? lowest : (1 << layout_.factor_bits()) - 1);
    float16 unit = cast<float16, saturation::finite>(exact);
    // It goes away from zero, so that the factors reach every group, and no scale is lost.
    const bool is_short = code_of(float(unit)) < code_of(exact) && (unit.bits() & 0x7fff) != 0x7bff;
    const bool must_reach = layout_.has_factors() || (unit.bits() & 0x7fff) == 0;
    unit = from_code<float16>(unit.bits() + unsigned(is_short & must_reach));
    const auto value = float(unit);
    for (unsigned g = 0; g != groups; ++g) units[g] = value;
    return unit;
  }

  block_layout layout_;
  code_grid grid_;
  bool saturates_;
  typename fit::stretch tries_[16];
  std::size_t try_count_ = 0;
  group_columns groups_;
};

} // namespace
} // namespace fewbits::detail
