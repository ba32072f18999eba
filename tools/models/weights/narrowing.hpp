// Streams one tensor through the functions of scaled/: for its scales, its narrow values, and what
// is lost.
#pragma once

#include "../support/pieces.hpp"
#include "format.hpp"
#include "schemes.hpp"
#include "stretches.hpp"
#include "typed_payload.hpp"

#include <fewbits/bulk.hpp>
#include <fewbits/scaled.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The largest float that does not overflow a type. As in `convert_and_count`, a value overflows if
/// it rounds beyond the largest, so this lies about half a step further out.
inline float overflow_limit(dtype type) {
  namespace numbers = fewbits::detail;
  const numbers::layout& format = numbers::layout_of(type);
  return numbers::from_code<float>(numbers::last_rounding_to<std::uint32_t>(
      static_cast<std::int32_t>(format.max_code), false, numbers::binary32(), format, {}));
}

/// How one tensor is narrowed. Everything is computed on demand, a cache's worth at a time.
class narrowing {
public:
  /// The scheme has elements of whole bytes, and float scales or none.
  narrowing(typed_payload source, const integers& dims, const weight_format& format,
            saturation policy)
      : source_(std::move(source.bytes)), from_(source.type), format_(format),
        groups_(grouping_of(format, dims)) {
    if (format.scheme.bits < 8 || format.scheme.block != 0) {
      throw std::invalid_argument(text("fewbits: cannot stream ", format.scheme.name));
    }
    // No finite value can overflow once scaled, so the policies then differ only for infinity.
    options_.overflow = is_scaled() && policy == saturation::none ? saturation::keep_inf : policy;
    if (needs_maxima()) held_.values.resize(groups_.scale_count());
  }

  [[nodiscard]] const weight_format& format() const { return format_; }
  [[nodiscard]] const grouping& groups() const { return groups_; }
  [[nodiscard]] bool is_scaled() const { return has_scales(format_.scheme); }

  /// The source, cut into pieces for threads.
  [[nodiscard]] stream_extent extent() const { return {source_.size, grain() * size_of(from_)}; }

  /// Some scales, or the largest magnitudes that they will come from. They start at number `base`,
  /// and go on from the tensor's first scale if they pass its last.
  struct window {
    std::size_t base = 0;
    std::vector<float> values;
  };

  /// Whether `maxima`, `merge` and `finish_scales` must come first. A channel is spread over the
  /// whole tensor, so its scale takes a pass of its own. Blocks are local and their scales many,
  /// so those are found again whenever they are needed.
  [[nodiscard]] bool needs_maxima() const { return is_scaled() && groups_.block == 0; }

  [[nodiscard]] window maxima(const piece& part) const {
    const auto [first, count] = elements_of(part);
    const std::size_t touched = count / groups_.inner + 2; // with part of a row at each end
    const bool is_all = touched >= groups_.extent;
    window largest{is_all ? 0 : scale_of(groups_, first),
                   std::vector<float>(is_all ? groups_.extent : touched)};
    gather_maxima(first, count, largest);
    return largest;
  }

  void merge(const window& largest) {
    std::size_t at = largest.base;
    for (const float magnitude : largest.values) {
      held_.values[at] = std::max(held_.values[at], magnitude);
      if (++at == held_.values.size()) at = 0;
    }
  }

  void finish_scales() { to_scales(held_); }

  /// What a piece of the source loses on its way to the target type and back.
  [[nodiscard]] conversion_loss measure(const piece& part) const {
    const float limit =
        is_scaled() ? std::numeric_limits<float>::max() : overflow_limit(format_.scheme.element);
    const auto [first, count] = elements_of(part);
    const window blocks = block_scales_for(first, count);
    const scratch<float> widened(std::min(count, step));
    const scratch<float> narrow(std::min(count, step));
    const scratch<float> after(std::min(count, step));
    conversion_loss loss{};
    for_each_step(first, count, [&](const batch& next) {
      const float* const before = as_floats(next, widened.data());
      encode(next, blocks, reinterpret_cast<char*>(narrow.data()));
      decode(next, blocks, reinterpret_cast<char*>(narrow.data()), after.data());
      const conversion_loss more = measure_loss(before, after.data(), next.count, limit);
      loss += more;
      // Rounding the scale up can carry the very largest values past the end of their own type.
      if (is_scaled() && more.max_magnitude > std::min(max_of(from_), double{limit}) / 2) {
        for (std::size_t at = 0; at < next.count; ++at) {
          if (std::isinf(after.data()[at]) && std::isfinite(before[at])) ++loss.overflow;
        }
      }
      if (from_ == dtype::float64) add_loss_to_float(next, before, loss);
    });
    return loss;
  }

  /// The narrow values.
  static payload values(const std::shared_ptr<const narrowing>& self) {
    const std::size_t width = self->format_.scheme.element_bytes(1);
    const auto read = [self, width](std::uint64_t offset, std::size_t size, char* target) {
      const std::size_t first = offset / width;
      const window blocks = self->block_scales_for(first, size / width);
      self->for_each_step(first, size / width, [&](const batch& next) {
        self->encode(next, blocks, target + (next.first - first) * width);
      });
    };
    return {self->groups_.element_count() * width, read, self->grain() * width};
  }

  /// The scales, as float32.
  static payload scales(const std::shared_ptr<const narrowing>& self) {
    const grouping& groups = self->groups_;
    const auto read = [self](std::uint64_t offset, std::size_t size, char* target) {
      const std::size_t first = offset / sizeof(float);
      const std::size_t last = (offset + size - 1) / sizeof(float);
      const std::size_t per_band = self->groups_.inner;
      const window blocks =
          self->needs_maxima() ? window() : self->block_scales(first / per_band, last / per_band);
      std::copy_n(reinterpret_cast<const char*>(self->find(blocks, first)), size, target);
    };
    const std::size_t rows = std::max<std::size_t>(std::min(groups.block, groups.extent), 1);
    return {groups.scale_count() * sizeof(float), read,
            std::max<std::size_t>(self->grain() / rows, 1024) * sizeof(float)};
  }

private:
  /// Elements at a time: the floats before and after, and the narrow values, fit a core's cache.
  static constexpr std::size_t step = 32U << 10;

  /// A few elements, as the source has them.
  struct batch {
    std::size_t first;
    std::size_t count;
    const char* stored;
  };

  /// Elements in a piece. Whole bands, where they are not huge, since a band is read whole.
  [[nodiscard]] std::size_t grain() const {
    constexpr std::size_t usual = 512U << 10;
    constexpr std::size_t most = 4U << 20;
    if (groups_.block == 0) return usual;
    const std::size_t band = std::min(groups_.block, groups_.extent) * groups_.inner;
    return std::min(std::max<std::size_t>(usual / band, 1) * band, most);
  }

  [[nodiscard]] std::pair<std::size_t, std::size_t> elements_of(const piece& part) const {
    return {part.offset / size_of(from_), part.size / size_of(from_)};
  }

  template <class Visit>
  void for_each_step(std::size_t first, std::size_t count, const Visit& visit) const {
    const std::size_t width = size_of(from_);
    const scratch<char> stored(std::min(count, step) * width);
    for (std::size_t at = first; at < first + count; at += step) {
      const std::size_t size = std::min(step, first + count - at);
      source_.read(at * width, size * width, stored.data());
      visit(batch{at, size, stored.data()});
    }
  }

  [[nodiscard]] const float* as_floats(const batch& next, float* room) const {
    if (from_ == dtype::float32) return reinterpret_cast<const float*>(next.stored);
    fewbits::convert(next.stored, from_, room, dtype::float32, next.count, saturation::keep_inf);
    return room;
  }

  [[nodiscard]] std::size_t place_in(const window& part, std::size_t scale) const {
    return scale + (scale < part.base ? groups_.scale_count() : 0) - part.base;
  }

  /// A scale, among those of `blocks` or those that are held. Null if there are none.
  [[nodiscard]] const float* find(const window& blocks, std::size_t scale) const {
    const window& scales = needs_maxima() ? held_ : blocks;
    return is_scaled() ? &scales.values[place_in(scales, scale)] : nullptr;
  }

  void gather_maxima(std::size_t first, std::size_t count, window& largest) const {
    for_each_step(first, count, [&](const batch& next) {
      for_each_stretch(groups_, next.first, next.count,
                       [&](std::size_t at, const grouping& stretch, std::size_t scale) {
                         update_max_magnitudes(next.stored + at * size_of(from_), from_,
                                               &largest.values[place_in(largest, scale)], stretch);
                       });
    });
  }

  void to_scales(window& largest) const {
    for (float& value : largest.values) value = scale_for(format_.scheme, value);
  }

  [[nodiscard]] window block_scales(std::size_t first_band, std::size_t last_band) const {
    window scales{first_band * groups_.inner,
                  std::vector<float>((last_band + 1 - first_band) * groups_.inner)};
    const std::size_t first = band_start(groups_, first_band);
    gather_maxima(first, band_start(groups_, last_band + 1) - first, scales);
    to_scales(scales);
    return scales;
  }

  [[nodiscard]] window block_scales_for(std::size_t first, std::size_t count) const {
    if (groups_.block == 0) return {};
    return block_scales(band_of(groups_, first), band_of(groups_, first + count - 1));
  }

  void encode(const batch& next, const window& blocks, char* narrow) const {
    const scheme& to = format_.scheme;
    for_each_stretch(groups_, next.first, next.count,
                     [&](std::size_t at, const grouping& stretch, std::size_t scale) {
                       require_suited(quantize_with_scales(
                           next.stored + at * size_of(from_), from_, narrow + to.element_bytes(at),
                           find(blocks, scale), to, stretch, options_));
                     });
  }

  /// Gives what the operators will see. Overwrites `narrow`, which has room for as many floats.
  void decode(const batch& next, const window& blocks, char* narrow, float* after) const {
    const scheme& held = format_.scheme;
    for_each_stretch(groups_, next.first, next.count,
                     [&](std::size_t at, const grouping& stretch, std::size_t scale) {
                       require_suited(dequantize(narrow + held.element_bytes(at),
                                                 find(blocks, scale), held, after + at,
                                                 dtype::float32, stretch));
                     });
    // A scaled weight of 16 bits is multiplied in float32, and then rounded to its own type.
    if (!is_scaled() || size_of(from_) >= sizeof(float)) return;
    fewbits::convert(after, dtype::float32, narrow, from_, next.count);
    fewbits::convert(narrow, from_, after, dtype::float32, next.count);
  }

  /// Losses are measured in float, so this adds what doubles lose on the way there.
  void add_loss_to_float(const batch& next, const float* floats, conversion_loss& loss) const {
    const auto* const doubles = reinterpret_cast<const double*>(next.stored);
    for (std::size_t at = 0; at < next.count; ++at) {
      if (!std::isfinite(doubles[at]) || double{floats[at]} == doubles[at]) continue;
      loss.max_error = std::max(loss.max_error, std::numeric_limits<float>::min());
      if (is_scaled() && std::abs(doubles[at]) > double{std::numeric_limits<float>::max()}) {
        ++loss.overflow;
      }
      if (floats[at] != 0) continue;
      --loss.zero;
      ++loss.underflow;
    }
  }

  payload source_;
  dtype from_;
  weight_format format_;
  grouping groups_;
  quantize_options options_;
  window held_;
};

} // namespace fewbits::rewriter::detail
