// How far one model's predictions are from another's.
#pragma once

#include "texts.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace fewbits::safetensors::detail::language {

/// So many tokens' logits are held at a time.
constexpr std::size_t logits_at_once = 96;

/// Sums over tokens.
struct distance {
  std::size_t count = 0, agreeing = 0, predicted = 0;
  double kl = 0;
  double first_surprise = 0, second_surprise = 0; ///< Minus the log probability of what came next.

  /// Takes both models' logits for some rows of a passage, from `first` on.
  void add(const floats& expected, const floats& found, const passage& texts, std::size_t first,
           std::size_t words, crew& team) {
    std::vector<distance> rows(expected.size() / words);
    team.for_each(rows.size(), [&](std::size_t row) {
      const std::size_t next = first + row + 1;
      const bool is_last =
          std::any_of(texts.spans.begin(), texts.spans.end(),
                      [next](const span& own) { return own.row + own.count == next; });
      rows[row] = of_token(&expected[row * words], &found[row * words], words,
                           is_last ? nullptr : &texts.ids[next]);
    });
    for (const distance& row : rows) {
      count += row.count;
      agreeing += row.agreeing;
      predicted += row.predicted;
      kl += row.kl;
      first_surprise += row.first_surprise;
      second_surprise += row.second_surprise;
    }
  }

  [[nodiscard]] double mean_kl() const { return kl / double(count); }
  [[nodiscard]] double top1() const { return double(agreeing) / double(count); }

private:
  static distance of_token(const float* a, const float* b, std::size_t words,
                           const std::uint32_t* next) {
    floats p(a, a + words), q(b, b + words);
    const double log_a = to_probabilities(p.data(), words),
                 log_b = to_probabilities(q.data(), words);
    distance one{
        1, std::size_t(std::max_element(a, a + words) - a == std::max_element(b, b + words) - b)};
    for (std::size_t at = 0; at < words; ++at) one.kl += p[at] * (a[at] - log_a - (b[at] - log_b));
    one.kl = std::max(one.kl, 0.0);
    if (next == nullptr) return one;
    one.predicted = 1;
    one.first_surprise = log_a - a[*next];
    one.second_surprise = log_b - b[*next];
    return one;
  }
};

} // namespace fewbits::safetensors::detail::language
