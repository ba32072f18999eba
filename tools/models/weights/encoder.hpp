// Gives a matrix any scheme. One read of some rows yields their elements, their scales and their
// loss together. Only scales that serve many rows need an earlier read, for the largest magnitudes.
#pragma once

#include "decoder.hpp"
#include "judge.hpp"
#include "narrowing.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Takes bytes for any offset, from any number of threads at once.
using sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

struct encoder_settings {
  weight_format format;
  scale_rule rule = scale_rule::standard;
  std::optional<saturation> policy{};
  dtype scale_type = dtype::float32;  ///< What float scales are stored as.
  bool is_offset = false;             ///< Integers count up from the lowest.
  bool has_unit_tensor_scale = false; ///< NVFP4's is 1, whatever the values are.
};

struct encoding_job {
  typed_payload source;
  std::optional<encoder_settings> how{}; ///< Unset for a copy of the bytes.
  std::size_t columns = 1;               ///< With scales, `misfit` has passed the shape.
  sink elements{};
  sink scales{};
  std::function<void(const conversion_loss&, float tensor_scale)> on_done{};
};

/// Rounds scales to their stored type, so that elements are chosen for what a loader will see.
/// They go away from zero: then none becomes zero, and none makes a value clip.
inline void store_scales(float* scales, std::size_t count, char* stored, dtype type) {
  const scratch<float> rounded(count);
  std::transform(scales, scales + count, rounded.data(), [](float x) { return std::abs(x); });
  fewbits::convert(rounded.data(), dtype::float32, stored, type, count, saturation::finite,
                   rounding::upward);
  fewbits::convert(stored, type, rounded.data(), dtype::float32, count);
  std::transform(rounded.data(), rounded.data() + count, scales, scales,
                 [](float size, float sign) { return std::copysign(size, sign); });
  fewbits::convert(scales, dtype::float32, stored, type, count);
}

class encoder {
public:
  explicit encoder(encoding_job job)
      : job_(std::move(job)), how_(job_.how.value_or(encoder_settings{})),
        row_bytes_(job_.columns * size_of(job_.source.type)),
        tiles_(tiles_of(how_.format, job_.source.bytes.size / row_bytes_, job_.columns)) {
    options_.rule = how_.rule;
    options_.overflow = how_.policy.value_or(saturation::keep_inf);
    // A scale that was rounded may leave a finite value just past the end.
    if (has_scales(to()) && options_.overflow == saturation::none) {
      options_.overflow = saturation::keep_inf;
    }
    if (has_tensor_scale()) shared_.resize(1);
    if (spans_rows(how_.format.scale)) shared_.resize(tiles_.scale_count());
  }

  /// The source, cut into pieces of whole rows.
  [[nodiscard]] stream_extent extent() const {
    const payload& bytes = job_.source.bytes;
    return {bytes.size, std::max<std::uint64_t>(bytes.grain / row_bytes_, 1) * row_bytes_};
  }

  /// Whether `maxima`, `merge` and `fix_scales` must come before `encode`.
  [[nodiscard]] bool needs_maxima() const { return !shared_.empty(); }

  /// The largest magnitude that a piece has under each shared scale.
  [[nodiscard]] std::vector<float> maxima(const piece& part) const {
    std::vector<float> largest(shared_.size());
    const scratch<char> stored(part.size);
    job_.source.bytes.read(part.offset, part.size, stored.data());
    for_each_shared(part.offset / row_bytes_, part.size / row_bytes_,
                    [&](std::size_t at, const grouping& groups, std::size_t scale) {
                      update_max_magnitudes(stored.data() + at * size_of(job_.source.type),
                                            job_.source.type, &largest[scale], groups);
                    });
    return largest;
  }

  void merge(const std::vector<float>& largest) {
    std::transform(largest.begin(), largest.end(), shared_.begin(), shared_.begin(),
                   [](float a, float b) { return std::max(a, b); });
  }

  /// The largest magnitude, if a tensor scale will come from it.
  [[nodiscard]] float tensor_maximum() const { return has_tensor_scale() ? shared_.front() : 0; }

  /// `joint_maximum` is the greatest `tensor_maximum` of the matrices that have one tensor scale.
  void fix_scales(float joint_maximum) {
    if (has_tensor_scale()) options_.tensor_scale = nvfp4_tensor_scale(joint_maximum);
    if (!spans_rows(how_.format.scale)) return;
    for (float& scale : shared_) scale = scale_for(to(), scale);
    std::string stored(shared_.size() * size_of(how_.scale_type), '\0');
    store_scales(shared_.data(), shared_.size(), stored.data(), how_.scale_type);
    if (job_.scales) job_.scales(0, stored);
  }

  /// Sends a piece to the sinks, and returns what it lost.
  [[nodiscard]] conversion_loss encode(const piece& part) const {
    const scratch<char> stored(part.size);
    job_.source.bytes.read(part.offset, part.size, stored.data());
    if (!job_.how) {
      if (job_.elements) job_.elements(part.offset, {stored.data(), part.size});
      return {};
    }
    const std::size_t first = part.offset / row_bytes_;
    const std::size_t rows = part.size / row_bytes_;
    const std::size_t element_bytes = to().element_bytes(job_.columns);
    const std::size_t scale_bytes = scale_bytes_in_row();
    const scratch<char> elements(rows * element_bytes);
    const scratch<char> scales(rows * scale_bytes);

    const std::size_t step = std::max<std::size_t>(values_at_once / job_.columns, 1);
    const scratch<float> before(step * job_.columns);
    const scratch<float> after(step * job_.columns);
    conversion_loss loss;
    for (std::size_t row = 0; row < rows; row += step) {
      const batch next{first + row,
                       std::min(step, rows - row),
                       stored.data() + row * row_bytes_,
                       before.data(),
                       elements.data() + row * element_bytes,
                       scales.data() + row * scale_bytes,
                       after.data()};
      const std::size_t count = next.rows * job_.columns;
      fewbits::convert(next.stored, job_.source.type, before.data(), dtype::float32, count,
                       saturation::keep_inf);
      there_and_back(next);
      loss += measure_loss(next.before, next.after, count, limit());
    }

    if (how_.is_offset) flip_top_bits(elements.data(), rows * element_bytes, to());
    if (job_.elements) {
      job_.elements(first * element_bytes, {elements.data(), rows * element_bytes});
    }
    if (job_.scales && scale_bytes != 0) {
      job_.scales(first * scale_bytes, {scales.data(), rows * scale_bytes});
    }
    return loss;
  }

  void finish(const conversion_loss& loss) const {
    if (job_.on_done) job_.on_done(loss, options_.tensor_scale);
  }

private:
  /// So many, before and after, stay in a core's first cache.
  static constexpr std::size_t values_at_once = 4096;

  /// A few rows in each of their forms.
  struct batch {
    std::size_t first_row, rows;
    const char* stored;
    const float* before;
    char* elements;
    char* scales;
    float* after;
  };

  [[nodiscard]] const scheme& to() const { return how_.format.scheme; }
  [[nodiscard]] bool has_tensor_scale() const {
    return to().scales == scale_format::nvfp4 && !how_.has_unit_tensor_scale;
  }

  /// Of the scales that a row has to itself.
  [[nodiscard]] std::size_t scale_bytes_in_row() const {
    if (!has_scales(to()) || spans_rows(how_.format.scale)) return 0;
    return scales_across(tiles_) * (to().block != 0 ? 1 : size_of(how_.scale_type));
  }

  /// The magnitude beyond which a value overflows. A double that is too large for a float has
  /// been clamped to the largest, so for doubles that counts too.
  [[nodiscard]] float limit() const {
    const float most = std::numeric_limits<float>::max();
    if (!has_scales(to()) && to().element != dtype::float32) return overflow_limit(to().element);
    return job_.source.type == dtype::float64 ? std::nextafter(most, 0.0F) : most;
  }

  /// Covers some rows with calls of visit(first element, grouping, first shared scale).
  template <class Visit>
  void for_each_shared(std::size_t first_row, std::size_t rows, const Visit& visit) const {
    if (shared_.size() == 1) return visit(0, grouping::per_tensor(rows * job_.columns), 0);
    for (std::size_t row = 0; row < rows; ++row) {
      visit(row * job_.columns, grouping::per_block(1, job_.columns, 1, tiles_.tile_columns),
            (first_row + row) / tiles_.tile_rows * scales_across(tiles_));
    }
  }

  /// Quantises `before` into `elements` and `scales`, and restores those into `after`.
  void there_and_back(const batch& next) const {
    const auto with_scales = [&](std::size_t at, const grouping& groups, const float* scales) {
      char* const elements = next.elements + to().element_bytes(at);
      require_suited(quantize_with_scales(next.before + at, dtype::float32, elements, scales, to(),
                                          groups, options_) &&
                     dequantize(elements, scales, to(), next.after + at, dtype::float32, groups));
    };
    if (spans_rows(how_.format.scale)) {
      return for_each_shared(next.first_row, next.rows,
                             [&](std::size_t at, const grouping& groups, std::size_t scale) {
                               with_scales(at, groups, &shared_[scale]);
                             });
    }
    const auto groups = grouping::per_block(next.rows, job_.columns, 1, tiles_.tile_columns);
    if (to().scales != scale_format::float32) {
      // A double is rounded once only if it comes as it was stored.
      const bool is_plain = !has_scales(to());
      require_suited(quantize(is_plain ? static_cast<const void*>(next.stored) : next.before,
                              is_plain ? job_.source.type : dtype::float32, next.elements,
                              next.scales, to(), groups, options_) &&
                     dequantize(next.elements, next.scales, to(), next.after, dtype::float32,
                                groups, options_.tensor_scale));
      return;
    }
    std::vector<float> scales(groups.scale_count());
    update_max_magnitudes(next.before, dtype::float32, scales.data(), groups);
    fewbits::detail::choose_scales(next.before, scales.data(), groups,
                                   fewbits::detail::grid_of(to()), how_.rule);
    store_scales(scales.data(), scales.size(), next.scales, how_.scale_type);
    with_scales(0, groups, scales.data());
  }

  encoding_job job_;
  encoder_settings how_;
  std::size_t row_bytes_;
  tiling tiles_;
  quantize_options options_;
  std::vector<float> shared_; // largest magnitudes, and then the scales that serve many rows
};

} // namespace fewbits::rewriter::detail
