// Which constants would harm a model by far more than their own error suggests, going by what the
// model does with them.
#pragma once

#include "../graph/raw_features.hpp"
#include "../sizes/walk.hpp"
#include "weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Whether a float type has too few digits left for the weights of one of the model's inputs.
/// `largest` is the largest magnitude among all the layer's.
inline bool loses_an_input(const layer_facts& facts, const scheme& to, float largest) {
  // With no scales, float8 leaves many weights subnormal in any case.
  if (to.is_integer || (to.bits == 8 && !to.has_scales())) return false;
  const int least = fewbits::detail::layout_of(to.element).min_exponent;
  const double scale = to.has_scales() ? largest / max_of(to.element) : 1;
  constexpr int spare_digits = 5; // of float16's
  return facts.least_weights < std::ldexp(scale, least - (to.bits > 8 ? spare_digits : 0));
}

inline reason uneven() {
  return {"uneven", "its layer's inputs differ widely in size, or lie far from zero"};
}

class frailty {
public:
  /// Needs the types.
  frailty(graph_index& index, size_walk::depth reads, const work_options& work)
      : payloads_(&*index.source().payloads), layers_(index),
        sizes_(size_walk(index, layers_, reads, work).run()),
        has_raw_features_(reads_raw_features(index, layers_)) {}

  /// For a graph whose sizes are known.
  frailty(graph_index& index, value_sizes sizes)
      : payloads_(&*index.source().payloads), layers_(index), sizes_(std::move(sizes)),
        has_raw_features_(reads_raw_features(index, layers_)) {}

  [[nodiscard]] const layer_map& layers() const { return layers_; }
  [[nodiscard]] const value_sizes& sizes() const { return sizes_; }

  /// The worst that holds of the layers which read a weight.
  [[nodiscard]] layer_facts facts_of(const weight& stored) const {
    layer_facts worst;
    for (const layout_use& reader : uses_through_layout(*stored.value)) {
      if (is_factor(reader.at)) worst.take_in(sizes_.facts_of(*reader.at.node));
    }
    return worst;
  }

  /// Why a constant must stay as it is, whatever its values.
  [[nodiscard]] std::optional<reason> by_purpose(const weight& candidate) const {
    const purpose role = layers_.purpose_of(*candidate.value);
    if (role == purpose::front_end) {
      return reason{"front-end",
                    "it belongs to a spectrum or a logarithm, which magnifies its error"};
    }
    if (candidate.to.bits > 8) return std::nullopt;
    if (role == purpose::weights && has_raw_features_) {
      return reason{"unscaled", "the pipeline has no scaler, so its columns may be in any units"};
    }
    if (role == purpose::weights) {
      const std::vector<layout_use> readers = uses_through_layout(*candidate.value);
      const auto is_sharp = [this](const layout_use& reader) {
        // Half a percent of that is half a nat. GPT-2's is 123, and most models' under 70.
        constexpr float largest_term = 100;
        const graph_node& layer = *reader.at.node;
        return is_factor(reader.at) && (sizes_.makes_large_logits(layer) ||
                                        sizes_.facts_of(layer).largest_term > largest_term);
      };
      if (std::none_of(readers.begin(), readers.end(), is_sharp)) return std::nullopt;
      return reason{"logits",
                    "it makes scores or logits so large that their differences would be lost"};
    }
    return reason{"data", "it is neither a layer's weights nor an embedding"};
  }

  /// The same for one that was measured in the scheme `held`.
  [[nodiscard]] std::optional<reason> by_values(const weight& measured, const scheme& held) const {
    const conversion_loss loss = measured.report.loss.value_or(conversion_loss{});
    if (loss.max_error == 0) return std::nullopt;
    if (layers_.is_table(*measured.value) && holds_only_ids(measured, loss)) {
      return reason{"data", "it is a table of whole numbers, which would not stay exact"};
    }
    const purpose role = layers_.purpose_of(*measured.value);
    if (role == purpose::weights) return for_layer(facts_of(measured), loss, held);
    const bool has_units =
        role == purpose::input || (role == purpose::offset && loss.max_magnitude > widest_swing);
    if (!has_units) return std::nullopt;
    return reason{"data", "it is in the units of the model's inputs, results or scores"};
  }

private:
  using purpose = layer_map::purpose;

  static std::optional<reason> for_layer(const layer_facts& facts, const conversion_loss& loss,
                                         const scheme& held) {
    constexpr double most_error = 0.02;
    const float by_scales = scaling_of(held) == scaling::block ? facts.in_blocks : facts.in_rows;
    const float times = std::max(held.is_integer ? by_scales : 1, facts.by_offset);
    const bool is_magnified =
        times > usual_magnification && times * relative_error(loss) > most_error;
    if (!is_magnified && !loses_an_input(facts, held, loss.max_magnitude)) return std::nullopt;
    return uneven();
  }

  /// Whether all the values are whole numbers, and small enough for that to mean something.
  [[nodiscard]] bool holds_only_ids(const weight& table, const conversion_loss& loss) const {
    if (loss.max_magnitude > 0x1p24F) return false;
    const payload floats =
        converted_payload({payloads_->values_of(table.tensor), table.report.from}, dtype::float32);
    std::vector<float> some;
    for (std::uint64_t at = 0; at < floats.size; at += some.size() * sizeof(float)) {
      some.resize(std::min(payload::usual_grain, floats.size - at) / sizeof(float));
      floats.read(at, some.size() * sizeof(float), reinterpret_cast<char*>(some.data()));
      const auto has_fraction = [](float x) { return std::abs(x - std::trunc(x)) > 0; };
      if (std::any_of(some.begin(), some.end(), has_fraction)) return false;
    }
    return true;
  }

  const payload_store* payloads_;
  layer_map layers_;
  value_sizes sizes_;
  bool has_raw_features_;
};

} // namespace fewbits::rewriter::detail
