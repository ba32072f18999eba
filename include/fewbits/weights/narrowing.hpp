// The arithmetic on one tensor: its scales, its narrow values, and what is lost.
#pragma once

#include <fewbits/bulk.hpp>
#include <fewbits/files/payload.hpp>
#include <fewbits/scaled.hpp>
#include <fewbits/weights/scale_layout.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Calls `visit` with a null pointer to the type that `type` names, one of the six main ones.
template <class Visit>
auto with_narrow_type(dtype type, const Visit& visit) {
  switch (type) {
  case dtype::float16: return visit(static_cast<float16*>(nullptr));
  case dtype::bfloat16: return visit(static_cast<bfloat16*>(nullptr));
  case dtype::float8_e4m3fn: return visit(static_cast<float8_e4m3fn*>(nullptr));
  case dtype::float8_e4m3fnuz: return visit(static_cast<float8_e4m3fnuz*>(nullptr));
  case dtype::float8_e5m2: return visit(static_cast<float8_e5m2*>(nullptr));
  default: return visit(static_cast<float8_e5m2fnuz*>(nullptr));
  }
}

/// The largest float that does not overflow a type. That is judged after rounding, so it lies
/// about half a step beyond the type's largest value.
inline float overflow_limit(dtype type) {
  return with_narrow_type(type, [](auto* tag) {
    using narrow = std::remove_pointer_t<decltype(tag)>;
    const narrow largest = std::numeric_limits<narrow>::max();
    const narrow below =
        narrow::from_bits(static_cast<decltype(largest.bits())>(largest.bits() - 1));
    const float tie = float{largest} + (float{largest} - float{below}) / 2;
    return cast<narrow>(tie) == largest ? tie : std::nextafter(tie, 0.F);
  });
}

/// How one tensor is narrowed. Everything is computed on demand, a cache's worth at a time.
class narrowing {
public:
  narrowing(payload source, dtype from, dtype to, saturation policy,
            std::optional<scale_layout> layout = std::nullopt)
      : source_(std::move(source)), from_(from), to_(to), policy_(policy),
        scaled_(layout.has_value()), layout_(layout.value_or(scale_layout())) {
    if (needs_maxima()) held_.values.resize(static_cast<std::size_t>(layout_.scale_count()));
  }

  [[nodiscard]] dtype target() const { return to_; }
  [[nodiscard]] const scale_layout* layout() const { return scaled_ ? &layout_ : nullptr; }
  [[nodiscard]] std::uint64_t count() const { return source_.size / size_of(from_); }

  /// The source, cut into pieces for threads.
  [[nodiscard]] stream_extent extent() const { return {source_.size, grain() * size_of(from_)}; }

  /// Some scales, or the largest magnitudes that they will come from. They start at number `base`,
  /// and go on from the tensor's first scale if they pass its last.
  struct window {
    std::uint64_t base = 0;
    std::vector<float> values;
  };

  /// Whether `maxima`, `merge` and `finish_scales` must come first. A channel is spread over the
  /// whole tensor, so its scale takes a pass of its own. Blocks are local and their scales many,
  /// so those are found again whenever they are needed.
  [[nodiscard]] bool needs_maxima() const { return scaled_ && layout_.block == 0; }

  [[nodiscard]] window maxima(const piece& part) const {
    const auto [first, count] = elements_of(part);
    const std::uint64_t touched = count / layout_.inner + 2;
    const bool is_all = touched >= layout_.length;
    window largest{is_all ? 0 : first / layout_.inner % layout_.length,
                   std::vector<float>(static_cast<std::size_t>(is_all ? layout_.length : touched))};
    gather_maxima(first, count, largest);
    return largest;
  }

  void merge(const window& largest) {
    auto at = static_cast<std::size_t>(largest.base);
    for (const float magnitude : largest.values) {
      held_.values[at] = std::max(held_.values[at], magnitude);
      if (++at == held_.values.size()) at = 0;
    }
  }

  void finish_scales() { to_scales(held_); }

  /// What a piece of the source loses on its way to the target type and back.
  [[nodiscard]] conversion_loss measure(const piece& part) const {
    const float limit = scaled_ ? std::numeric_limits<float>::max() : overflow_limit(to_);
    const auto [first, count] = elements_of(part);
    const window blocks = block_scales_for(first, count);
    const scratch<float> narrow(std::min(count, step));
    const scratch<float> after(std::min(count, step));
    conversion_loss loss{};
    for_each_step(first, count, [&](const batch& next) {
      encode(next, blocks, narrow.data());
      decode(next, blocks, narrow.data(), after.data());
      const conversion_loss more = measure_loss(next.floats, after.data(), next.count, limit);
      loss += more;
      // Rounding the scale up can carry the very largest values past the end of their own type.
      if (scaled_ && more.max_magnitude > std::min(max_of(from_), double{limit}) / 2) {
        for (std::size_t at = 0; at < next.count; ++at) {
          if (std::isinf(after.data()[at]) && std::isfinite(next.floats[at])) ++loss.overflow;
        }
      }
      if (from_ == dtype::float64) add_loss_to_float(next, loss);
    });
    return loss;
  }

  /// The narrow values.
  static payload values(const std::shared_ptr<const narrowing>& self) {
    const std::size_t width = size_of(self->to_);
    const auto read = [self, width](std::uint64_t offset, std::size_t size, char* target) {
      const std::uint64_t first = offset / width;
      const window blocks = self->block_scales_for(first, size / width);
      self->for_each_step(first, size / width, [&](const batch& next) {
        self->encode(next, blocks, target + (next.first - first) * width);
      });
    };
    return {self->count() * width, read, self->grain() * width};
  }

  /// The scales, as float32.
  static payload scales(const std::shared_ptr<const narrowing>& self) {
    const scale_layout& layout = self->layout_;
    const auto read = [self](std::uint64_t offset, std::size_t size, char* target) {
      const std::uint64_t inner = self->layout_.inner;
      const window blocks = self->needs_maxima()
                                ? window()
                                : self->block_scales(offset / sizeof(float) / inner,
                                                     (offset + size - 1) / sizeof(float) / inner);
      const float* first = self->find(blocks, offset / sizeof(float));
      std::copy_n(reinterpret_cast<const char*>(first), size, target);
    };
    const std::uint64_t rows = std::max<std::uint64_t>(std::min(layout.block, layout.length), 1);
    return {layout.scale_count() * sizeof(float), read,
            std::max<std::uint64_t>(self->grain() / rows, 1024) * sizeof(float)};
  }

private:
  /// Elements at a time: the floats before and after, and the narrow values, fit a core's cache.
  static constexpr std::size_t step = 32U << 10;

  /// A few elements, as they are stored and as floats.
  struct batch {
    std::uint64_t first;
    std::size_t count;
    const void* stored;
    const float* floats;
  };

  /// Elements in a piece. Whole bands, where they are not huge, since a band is read whole.
  [[nodiscard]] std::uint64_t grain() const {
    constexpr std::uint64_t usual = 512U << 10;
    constexpr std::uint64_t most = 4U << 20;
    if (layout_.block == 0) return usual;
    const std::uint64_t band = std::min(layout_.block, layout_.length) * layout_.inner;
    return std::min(std::max<std::uint64_t>(usual / band, 1) * band, most);
  }

  [[nodiscard]] std::pair<std::uint64_t, std::size_t> elements_of(const piece& part) const {
    return {part.offset / size_of(from_), part.size / size_of(from_)};
  }

  template <class Visit>
  void for_each_step(std::uint64_t first, std::uint64_t count, const Visit& visit) const {
    const auto most = static_cast<std::size_t>(std::min<std::uint64_t>(count, step));
    const std::size_t width = size_of(from_);
    const scratch<float> floats(most);
    const scratch<double> other(from_ == dtype::float32 ? 0 : most);
    void* const stored = from_ == dtype::float32 ? static_cast<void*>(floats.data()) : other.data();
    for (std::uint64_t at = first; at < first + count; at += most) {
      const auto size = static_cast<std::size_t>(std::min<std::uint64_t>(most, first + count - at));
      source_.read(at * width, size * width, static_cast<char*>(stored));
      if (from_ != dtype::float32) {
        fewbits::convert(stored, from_, floats.data(), dtype::float32, size, saturation::keep_inf);
      }
      visit(batch{at, size, stored, floats.data()});
    }
  }

  [[nodiscard]] std::size_t place_in(const window& part, std::uint64_t scale) const {
    const std::uint64_t wrapped = scale < part.base ? layout_.scale_count() : 0;
    return static_cast<std::size_t>(scale + wrapped - part.base);
  }

  /// A scale, among those of `blocks` or those that are held.
  [[nodiscard]] const float* find(const window& blocks, std::uint64_t scale) const {
    const window& scales = needs_maxima() ? held_ : blocks;
    return &scales.values[place_in(scales, scale)];
  }

  void gather_maxima(std::uint64_t first, std::uint64_t count, window& largest) const {
    for_each_step(first, count, [&](const batch& next) {
      layout_.for_each_run(next.first, next.count, [&](const scale_run& run) {
        float* const slot = &largest.values[place_in(largest, run.scale)];
        if (run.spread) {
          update_max_magnitudes(next.floats + run.offset, slot, run.count);
        } else {
          *slot = std::max(*slot, max_magnitude(next.floats + run.offset, run.count));
        }
      });
    });
  }

  void to_scales(window& largest) const {
    with_narrow_type(to_, [&largest](auto* tag) {
      for (float& value : largest.values)
        value = scale_for<std::remove_pointer_t<decltype(tag)>>(value);
    });
  }

  [[nodiscard]] window block_scales(std::uint64_t first_band, std::uint64_t last_band) const {
    const auto count = static_cast<std::size_t>((last_band + 1 - first_band) * layout_.inner);
    window scales{first_band * layout_.inner, std::vector<float>(count)};
    const std::uint64_t first = layout_.band_start(first_band);
    gather_maxima(first, layout_.band_start(last_band + 1) - first, scales);
    to_scales(scales);
    return scales;
  }

  [[nodiscard]] window block_scales_for(std::uint64_t first, std::size_t count) const {
    if (layout_.block == 0) return {};
    return block_scales(layout_.band_of(first), layout_.band_of(first + count - 1));
  }

  void encode(const batch& next, const window& blocks, void* target) const {
    // From what is stored, so that a double is rounded once.
    if (!scaled_) return fewbits::convert(next.stored, from_, target, to_, next.count, policy_);
    // No finite value can overflow once scaled, so the policies differ only for infinity.
    const auto scale = [this](const float* source, auto* result, std::size_t count, auto scales) {
      if (policy_ == saturation::finite) {
        convert_scaled<saturation::finite>(source, result, count, scales);
      } else {
        convert_scaled<saturation::keep_inf>(source, result, count, scales);
      }
    };
    with_narrow_type(to_, [&](auto* tag) {
      layout_.for_each_run(next.first, next.count, [&](const scale_run& run) {
        auto* const result = static_cast<decltype(tag)>(target) + run.offset;
        const float* const scales = find(blocks, run.scale);
        if (run.spread) return scale(next.floats + run.offset, result, run.count, scales);
        scale(next.floats + run.offset, result, run.count, *scales);
      });
    });
  }

  /// Gives what the operators will see. Overwrites `narrow`.
  void decode(const batch& next, const window& blocks, void* narrow, float* after) const {
    if (!scaled_) return fewbits::convert(narrow, to_, after, dtype::float32, next.count);
    with_narrow_type(to_, [&](auto* tag) {
      layout_.for_each_run(next.first, next.count, [&](const scale_run& run) {
        const auto* const source = static_cast<decltype(tag)>(narrow) + run.offset;
        const float* const scales = find(blocks, run.scale);
        if (run.spread) return restore_scaled(source, after + run.offset, run.count, scales);
        restore_scaled(source, after + run.offset, run.count, *scales);
      });
    });
    if (size_of(from_) >= sizeof(float)) return;
    fewbits::convert(after, dtype::float32, narrow, from_, next.count);
    fewbits::convert(narrow, from_, after, dtype::float32, next.count);
  }

  /// Losses are measured in float, so this adds what doubles lose on the way there.
  void add_loss_to_float(const batch& next, conversion_loss& loss) const {
    const auto* const doubles = static_cast<const double*>(next.stored);
    for (std::size_t at = 0; at < next.count; ++at) {
      if (!std::isfinite(doubles[at]) || double{next.floats[at]} == doubles[at]) continue;
      loss.max_error = std::max(loss.max_error, std::numeric_limits<float>::min());
      if (scaled_ && std::abs(doubles[at]) > double{std::numeric_limits<float>::max()})
        ++loss.overflow;
      if (next.floats[at] != 0) continue;
      --loss.zero;
      ++loss.underflow;
    }
  }

  payload source_;
  dtype from_, to_;
  saturation policy_;
  bool scaled_;
  scale_layout layout_;
  window held_;
};

} // namespace fewbits::rewriter::detail
