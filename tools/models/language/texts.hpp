// The texts that a model is run on: the user's, or its own.
#pragma once

#include "forward.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace fewbits::safetensors::detail::language {

using text_list = std::vector<tokens>;

inline std::size_t token_count(const text_list& texts) {
  std::size_t count = 0;
  for (const tokens& next : texts) count += next.size();
  return count;
}

/// Checks the ids, and cuts each list into even pieces of at most `longest`.
inline text_list given_texts(const token_lists& lists, std::size_t vocabulary,
                             std::size_t longest) {
  text_list texts;
  for (std::size_t number = 0; number < lists.size(); ++number) {
    const std::vector<std::int64_t>& ids = lists[number];
    for (const std::int64_t id : ids) {
      if (id >= 0 && std::uint64_t(id) < vocabulary) continue;
      fail("token",
           text("text ", number, " has the token id ", id, ", and the model's are 0 to ",
                vocabulary - 1),
           "Tokenise the texts with this model's own tokenizer.");
    }
    const std::size_t pieces = block_count(ids.size(), longest);
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      texts.emplace_back(ids.data() + piece * ids.size() / pieces,
                         ids.data() + (piece + 1) * ids.size() / pieces);
    }
  }
  if (texts.empty()) fail("token", "the inputs hold no token", "Give at least one text.");
  return texts;
}

/// Groups texts, so that each group's activations are small and its products long.
inline std::vector<passage> passages_of(const text_list& texts) {
  constexpr std::size_t usual_size = 768;
  std::vector<passage> all;
  for (const tokens& next : texts) {
    if (all.empty() || all.back().size() + next.size() > usual_size) all.emplace_back();
    all.back().append(next);
  }
  return all;
}

/// Turns logits into probabilities, and returns the log of the sum of their exponentials.
inline double to_probabilities(float* logits, std::size_t count) {
  if (!std::isfinite(dot(logits, logits, count))) fail_not_finite();
  return softmax(logits, count, 1);
}

/// The standard library's distributions differ from one implementation to the next.
inline std::uint32_t draw(const float* probabilities, std::size_t count, std::mt19937_64& random) {
  double left = double(random() >> 11U) * 0x1p-53;
  std::uint32_t token = 0;
  while (token + 1 < count && (left -= probabilities[token]) >= 0) ++token;
  return token;
}

/// What the model writes at a temperature of 1. Half the texts begin with its start token, and half
/// with a random one.
class own_texts {
public:
  own_texts(const decoder& model, std::size_t count, std::uint64_t seed)
      : n_(model), count_(count), length_(std::min(usual_length, model.longest())), seed_(seed) {}

  static constexpr std::size_t usual_length = 128;

  [[nodiscard]] std::size_t size() const { return count_ * length_; }

  /// A token costs more when only a few are multiplied at a time.
  [[nodiscard]] std::uint64_t cost() const { return size() * n_.token_cost() * 5 / 4; }

  [[nodiscard]] text_list write(crew& team) const {
    constexpr std::size_t most_bytes = 3U << 29, most_texts = 72;
    const std::size_t each = n_.layers * length_ * n_.key_width() * 2 * sizeof(bfloat16);
    const std::size_t rounds =
        block_count(count_, std::clamp<std::size_t>(most_bytes / each, 4, most_texts));
    text_list texts(count_);
    for (std::size_t round = 0; round < rounds; ++round) {
      write_some(texts, round * count_ / rounds, (round + 1) * count_ / rounds, team);
    }
    return texts;
  }

private:
  void write_some(text_list& texts, std::size_t first, std::size_t end, crew& team) const {
    const forward_pass pass(n_, team);
    const std::size_t count = end - first, words = n_.vocabulary();
    std::vector<std::mt19937_64> randoms;
    passage latest;
    for (std::size_t number = first; number != end; ++number) {
      std::mt19937_64& random = randoms.emplace_back(seed_ << 32U | number);
      latest.ids.push_back(std::uint32_t(
          number % 2 == 0 && n_.start_token < words ? n_.start_token : random() % words));
      latest.spans.push_back({number - first, 1});
    }
    std::vector<earlier_tokens> earlier(n_.layers, {length_, {}, {}});
    for (earlier_tokens& next : earlier) {
      next.keys.resize(count * length_ * n_.key_width());
      next.values.resize(next.keys.size());
    }
    activations a;
    for (std::size_t position = 0;; ++position) {
      for (std::size_t at = 0; at < count; ++at) {
        texts[first + at].push_back(latest.ids[at]);
        latest.spans[at].position = position;
      }
      team.advance(cost() / size() * count);
      if (position + 1 == length_) return;
      pass.embed(n_.embedding.matrix, latest);
      for (std::size_t at = 0; at < n_.layers; ++at)
        pass.apply(n_.blocks[at], latest, a, &earlier[at]);
      floats logits = pass.logits(n_.head, latest.x, 0, count);
      team.for_each(count, [&](std::size_t at) {
        to_probabilities(&logits[at * words], words);
        latest.ids[at] = draw(&logits[at * words], words, randoms[at]);
      });
    }
  }

  const decoder& n_;
  std::size_t count_, length_;
  std::uint64_t seed_;
};

} // namespace fewbits::safetensors::detail::language
