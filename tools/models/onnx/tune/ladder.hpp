// The forms that tuning can give each weight of an integer model, and the options that ask for
// them.
#pragma once

#include "../../weights/rules.hpp"
#include "../../weights/shape.hpp"

#include <fewbits/models/reports.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

enum class rung {
  wide,
  eight_bits,
  narrowest, // 4 bits for int4, and 8 with dynamic activations for int8
};

/// Weights that get one form, because they have one name or the same values.
struct tuned_weight {
  std::vector<std::string> names;
  std::uint64_t elements = 0;
  bool is_matrix = false; // it stays narrow at run time
  rung usual = rung::eight_bits;
  rung top = rung::eight_bits;
  /// On batches, weights that are widened on loading are faster than those in blocks.
  bool is_widened_in_8_bits = false;
};

using rungs = std::vector<rung>; // by weight

class ladder {
public:
  std::vector<tuned_weight> weights;

  /// `usual` is what `asked` alone does to the model. The weights that it leaves, and those that
  /// its rules name, are not for tuning to choose.
  ladder(const convert_options& asked, const convert_report& usual) : asked_(asked) {
    rule_set rules(asked.rules);
    for (const weight_report& next : usual.weights) {
      if (next.left || !next.format || rules.first_for({next.name, next.layer}) != nullptr)
        continue;
      const std::size_t at =
          numbers_.try_emplace(next.same_as.value_or(next.name), weights.size()).first->second;
      if (at == weights.size()) weights.emplace_back();
      numbers_.emplace(next.name, at);
      tuned_weight& own = weights[at];
      own.names.push_back(next.name);
      own.elements += next.same_as ? 0 : element_count(next.shape);
      own.is_matrix = own.is_matrix || next.stays_narrow == true;
      if (is_narrowest(next)) own.usual = rung::narrowest;
      if (own.is_matrix) own.top = rung::narrowest;
    }
  }

  /// Takes note of the matrices that cannot have the narrowest form, given what asking for it did.
  void limit_to(const convert_report& narrowest) {
    for (tuned_weight& next : weights) next.top = rung::eight_bits;
    for (const weight_report& next : narrowest.weights) {
      const auto found = numbers_.find(next.name);
      if (found != numbers_.end() && is_narrowest(next))
        weights[found->second].top = rung::narrowest;
    }
  }

  [[nodiscard]] rungs up_to(rung highest) const {
    rungs chosen;
    for (const tuned_weight& next : weights) chosen.push_back(std::min(next.top, highest));
    return chosen;
  }

  [[nodiscard]] convert_options options_for(const rungs& chosen) const {
    convert_options options = asked_;
    for (std::size_t at = 0; at < weights.size(); ++at) {
      const tuned_weight& next = weights[at];
      const bool is_widened = chosen[at] == rung::eight_bits && next.is_widened_in_8_bits;
      if (chosen[at] == next.usual && !is_widened) continue;
      for (const std::string& name : next.names) {
        if (chosen[at] == rung::eight_bits) {
          options.rules.push_back(
              {glob_for(name), is_widened ? scheme::int8().per_channel() : scheme::int8()});
        } else {
          (chosen[at] == rung::wide ? options.keep : options.narrow).push_back(glob_for(name));
        }
      }
    }
    return options;
  }

  /// The share of the matrices' elements that have the narrowest form, of those that could.
  [[nodiscard]] double narrowest_share(const rungs& chosen) const {
    double some = 0, all = 0;
    for (std::size_t at = 0; at < weights.size(); ++at) {
      if (weights[at].top != rung::narrowest) continue;
      all += static_cast<double>(weights[at].elements);
      if (chosen[at] == rung::narrowest) some += static_cast<double>(weights[at].elements);
    }
    return all > 0 ? some / all : 0;
  }

  [[nodiscard]] const char* narrowest_form() const {
    return asked_.dynamic_activations ? "dynamic int8" : "4 bits";
  }

private:
  [[nodiscard]] bool is_narrowest(const weight_report& next) const {
    if (asked_.dynamic_activations) return next.activations == activation_rounding::dynamic;
    return !next.left && next.format && next.format->scheme.bits == 4;
  }

  convert_options asked_;
  std::map<std::string, std::size_t> numbers_; // by name: the place in `weights`
};

} // namespace fewbits::rewriter::detail::tuning
