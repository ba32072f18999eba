// Whether narrowing a weight is worth while, and whether it does harm.
#pragma once

#include "schemes.hpp"
#include "shape.hpp"

#include <fewbits/models/reports.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

inline reason kept_by_user() { return {"kept", "you asked to keep it"}; }

inline bool is_kept(const std::optional<reason>& left) {
  return left && left->text == kept_by_user().text;
}

inline bool is_small(std::uint64_t elements, const convert_options& options) {
  return elements < std::max<std::uint64_t>(options.min_elements, 1);
}

/// The fallback of a weight whose scales could not be float32.
inline reason scales_in_own_type(dtype type) {
  return {"scales", text("loaders take scales in the model's own type, ", name_of(type))};
}

/// Why a weight of this shape is not worth what it takes to widen it again.
inline std::optional<reason> not_worthwhile(const std::vector<std::int64_t>& shape,
                                            const scheme& to, const convert_options& options) {
  if (is_small(element_count(shape), options)) {
    const std::uint64_t fewest = std::max<std::uint64_t>(options.min_elements, 1);
    return reason{"small", text("it has fewer than ", fewest, " elements")};
  }
  if (to.is_integer ? !is_matrix(shape) : to.bits == 8 && to.has_scales() && shape.size() < 2) {
    return reason{"one-dimensional", "it is 1-D, and such weights are few and sensitive"};
  }
  return std::nullopt;
}

/// The harm, beyond rounding, that a loss amounts to.
inline std::optional<reason> damage_in(const conversion_loss& loss, dtype to) {
  const auto of_all = [&loss](std::size_t some) {
    return text(some, " of ", loss.count, " values");
  };
  if (loss.overflow != 0) return reason{"overflow", of_all(loss.overflow) + " overflow"};
  if (loss.infinite != 0 && !fewbits::detail::layout_of(to).has_infinity) {
    return reason{"infinity", text(of_all(loss.infinite), " are infinite, and ", name_of(to),
                                   " has no infinity")};
  }
  if (2 * loss.underflow > loss.count - loss.zero - loss.nan - loss.infinite) {
    return reason{"underflow", of_all(loss.underflow) + " underflow to zero"};
  }
  // Twice the worst that rounding does to a normal value, in the coarsest of the types.
  constexpr double most_from_rounding = 0.25;
  if (relative_error(loss) > most_from_rounding) {
    return reason{"underflow", "its values underflow to the last few steps above zero"};
  }
  return std::nullopt;
}

/// Their scales have little range, and where that fails they lose more than their codes must.
inline std::optional<reason> damage_to_blocks(const conversion_loss& loss, const scheme& held) {
  if (loss.overflow != 0) return damage_in(loss, held.element);
  const double most_from_rounding = std::min(4.0 / (1 << code_bits(held)), 0.6);
  if (relative_error(loss) <= most_from_rounding) return std::nullopt;
  return reason{"underflow", text("its values are too small for the scales of ", held.name)};
}

/// The harm, beyond rounding, that a scheme did.
inline std::optional<reason> damage_in(const conversion_loss& loss, const scheme& held) {
  const bool is_finite = loss.nan + loss.infinite == 0;
  if (is_finite && held.has_blocks()) return damage_to_blocks(loss, held);
  if (is_finite || (!held.is_integer && !held.is_microscaled() && !held.has_blocks())) {
    return damage_in(loss, held.element);
  }
  return reason{"not-finite", text(loss.nan + loss.infinite, " of ", loss.count,
                                   " values are NaN or infinite, which ", held.name, " lacks")};
}

/// Whether a weight's infinities become finite, because the user chose a policy that clamps them.
inline bool clamps_infinity(const conversion_loss& loss, const convert_options& options) {
  return loss.infinite != 0 && options.saturation == saturation::finite;
}

/// A warning for each weight that was damaged because the user gave a saturation policy.
inline void warn_of_damage(convert_report& report, const convert_options& options) {
  for (const weight_report& weight : report.weights) {
    if (weight.left || !weight.loss) continue;
    auto damage = damage_in(*weight.loss, weight.format ? weight.format->scheme : options.to);
    if (!damage && clamps_infinity(*weight.loss, options)) {
      damage = {"infinity", "its infinities became finite"};
    }
    if (!damage) continue;
    report.warnings.push_back(
        {severity::warning, damage->code,
         text("tensor ", quote(weight.name), " was converted, though ", damage->text),
         text(control::keep, " would leave it as it is.")});
  }
}

} // namespace fewbits::rewriter::detail
