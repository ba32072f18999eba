// Takes some tokens through a layer. Activations are floats, with a row for each token.
#pragma once

#include "../support/crew.hpp"
#include "../weights/products.hpp"
#include "decoder.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace fewbits::safetensors::detail::language {

using tokens = std::vector<std::uint32_t>;

/// Some tokens of one text.
struct span {
  std::size_t row, count, position = 0;
};

/// Texts that go through the layers together.
struct passage {
  std::vector<span> spans;
  tokens ids;
  floats x{}; ///< The residual stream.

  [[nodiscard]] std::size_t size() const { return ids.size(); }

  void append(const tokens& next) {
    spans.push_back({size(), next.size()});
    ids.insert(ids.end(), next.begin(), next.end());
  }
};

/// All that a layer computes. Each token's is a row.
struct activations {
  floats attention_input, plain_queries, plain_keys, queries, keys, values, mixed;
  floats middle, mlp_input, gates, ups, hidden;
};

/// One layer's keys and values for texts that grow, as [text][position][element].
struct earlier_tokens {
  std::size_t length;
  std::vector<bfloat16> keys, values;
};

/// Tokens to a task, for the steps between the products.
constexpr std::size_t tokens_at_once = 16;

[[noreturn]] inline void fail_not_finite() {
  fail("not-finite", "the model gives infinity or NaN when it is run",
       text(control::inspect, " can look for weights that are not finite."));
}

/// Turns scores into the softmax of them times `scale`. Returns the log of what it divided by.
inline double softmax(float* scores, std::size_t count, float scale) {
  float highest = scores[0];
  for (std::size_t at = 1; at < count; ++at) highest = std::max(highest, scores[at]);
  exponentiate(scores, count, highest, scale);
  const double total = std::accumulate(scores, scores + count, 0.0);
  multiply_by(scores, count, float(1 / total));
  return std::log(total) + highest * scale;
}

inline float inverse_rms(const float* x, std::size_t size, float epsilon) {
  return 1 / std::sqrt(dot(x, x, size) / float(size) + epsilon);
}

class forward_pass {
public:
  forward_pass(const decoder& model, crew& workers) : n(model), team(workers) {}

  void embed(const matrix_view& table, passage& texts) const {
    texts.x.resize(texts.size() * n.width);
    for (std::size_t row = 0; row < texts.size(); ++row) {
      decode_to_floats(table.slice(texts.ids[row], 1), &texts.x[row * n.width]);
    }
  }

  /// With `earlier`, which it adds to, span number i goes on with text number i.
  void apply(const layer& w, passage& texts, activations& a,
             earlier_tokens* earlier = nullptr) const {
    normalise(texts.x, w.attention_norm, a.attention_input);
    multiply({{&w.query, &a.plain_queries}, {&w.key, &a.plain_keys}, {&w.value, &a.values}},
             a.attention_input);
    normalise(a.plain_queries, w.query_norm, a.queries);
    normalise(a.plain_keys, w.key_norm, a.keys);
    rotate(texts, a.queries, a.keys, 1);
    if (earlier != nullptr) remember(texts, a, *earlier);
    attend(w, texts, a, earlier);
    multiply({{&w.out, &a.middle}}, a.mixed, &texts.x);

    normalise(a.middle, w.mlp_norm, a.mlp_input);
    multiply({{&w.gate, &a.gates}, {&w.up, &a.ups}}, a.mlp_input);
    a.hidden.resize(a.gates.size());
    team.for_each_range(a.hidden.size(), tokens_at_once * n.inner,
                        [&](std::size_t first, std::size_t count) {
                          std::copy_n(&a.gates[first], count, &a.hidden[first]);
                          apply_sigmoid(&a.hidden[first], count);
                          multiply_by(&a.hidden[first], count, &a.gates[first]);
                          multiply_by(&a.hidden[first], count, &a.ups[first]);
                        });
    multiply({{&w.down, &texts.x}}, a.hidden, &a.middle);
  }

  void apply_all(passage& texts, activations& a) const {
    embed(n.embedding.matrix, texts);
    for (const layer& w : n.blocks) {
      apply(w, texts, a);
      team.advance(texts.size() * n.layer_cost());
    }
  }

  /// For `count` rows of the residual stream, from `first` on.
  [[nodiscard]] floats logits(const projection& head, const floats& x, std::size_t first,
                              std::size_t count) const {
    const float* const start = &x[first * n.width];
    floats normed, made;
    normalise({start, start + count * n.width}, n.last_norm, normed);
    multiply({{&head, &made}}, normed);
    return made;
  }

  /// Each run of as many values as there are gains. With no gains it copies them.
  void normalise(const floats& x, const vector_weight& norm, floats& y) const {
    const std::size_t size = norm.values.size();
    y = x;
    if (size == 0) return;
    const std::size_t runs = std::max<std::size_t>(tokens_at_once * n.width / size, 1);
    team.for_each_range(x.size(), 4 * runs * size, [&](std::size_t first, std::size_t count) {
      for (float* run = &y[first]; run != y.data() + first + count; run += size) {
        multiply_by(run, size, inverse_rms(run, size, n.epsilon));
        multiply_by(run, size, norm.values.data());
      }
    });
  }

  /// Turns each pair of elements by its position's angle, or with a `direction` of -1 back.
  void rotate(const passage& texts, floats& queries, floats& keys, float direction) const {
    const std::size_t half = n.head_size / 2, step = n.turns_neighbours() ? 2 : 1;
    const auto turn = [&](float* head, std::size_t heads, std::size_t position) {
      for (; heads != 0; --heads, head += n.head_size) {
        float* const other = head + (step == 2 ? 1 : half);
        for (std::size_t i = 0; i < half; ++i) {
          const float cos = n.cosines[position * half + i],
                      sin = direction * n.sines[position * half + i];
          const float a = head[step * i], b = other[step * i];
          head[step * i] = a * cos - b * sin;
          other[step * i] = b * cos + a * sin;
        }
      }
    };
    team.for_each(texts.spans.size(), [&](std::size_t number) {
      const span& own = texts.spans[number];
      for (std::size_t t = 0; t < own.count; ++t) {
        turn(&queries[(own.row + t) * n.query_width()], n.heads, own.position + t);
        turn(&keys[(own.row + t) * n.key_width()], n.key_heads, own.position + t);
      }
    });
  }

  /// One head of a text's first tokens, among keys or values.
  [[nodiscard]] matrix_view head_in(const floats& all, const span& own, std::size_t head,
                                    std::size_t count) const {
    return rewriter::detail::view_of(
        {&all[own.row * n.key_width() + head * n.head_size], n.key_width()}, count, n.head_size);
  }

  /// How much each query attends to each key. The last query is the last key's, and each before it
  /// sees `step` keys fewer.
  [[nodiscard]] floats shares(const layer& w, const matrix_view& keys,
                              float_rows<const float> queries, std::size_t count,
                              std::size_t step) const {
    const std::size_t seen = keys.rows();
    floats made(count * seen);
    add_products(keys, queries, {made.data(), seen}, count);
    for (std::size_t t = 0; t < count; ++t) {
      const std::size_t end = seen - (count - 1 - t) * step;
      const std::size_t begin = w.window != 0 && w.window < end ? end - w.window : 0;
      float* const row = &made[t * seen];
      softmax(row + begin, end - begin, score_scale());
      std::fill(row, row + begin, 0.0F);
      std::fill(row + end, row + seen, 0.0F);
    }
    return made;
  }

  [[nodiscard]] float score_scale() const { return 1 / std::sqrt(float(n.head_size)); }

  const decoder& n;
  crew& team;

private:
  struct product {
    const projection* w;
    floats* y;
  };

  /// Each result is its bias, plus `start` if there is one, plus the product with x.
  void multiply(const std::vector<product>& products, const floats& x,
                const floats* start = nullptr) const {
    constexpr std::size_t band = 64;
    const std::size_t columns = products.front().w->matrix.columns(), count = x.size() / columns;
    std::vector<std::pair<const product*, std::size_t>> tasks;
    for (const product& next : products) {
      next.y->resize(count * next.w->matrix.rows());
      for (std::size_t row = 0; row < next.w->matrix.rows(); row += band)
        tasks.emplace_back(&next, row);
    }
    team.for_each(tasks.size(), [&](std::size_t task) {
      const auto [own, row] = tasks[task];
      const floats& bias = own->w->bias.values;
      const std::size_t rows = own->w->matrix.rows(), height = std::min(band, rows - row);
      const float_rows<float> y{own->y->data() + row, rows};
      for (std::size_t t = 0; t < count; ++t) {
        start != nullptr ? std::copy_n(&(*start)[t * rows + row], height, y[t])
                         : std::fill_n(y[t], height, 0.0F);
        for (std::size_t at = 0; !bias.empty() && at < height; ++at) y[t][at] += bias[row + at];
      }
      add_products(own->w->matrix.slice(row, height), {x.data(), columns}, y, count);
    });
  }

  /// Each span has one token.
  void remember(const passage& texts, const activations& a, earlier_tokens& earlier) const {
    const std::size_t size = n.key_width();
    for (std::size_t number = 0; number < texts.spans.size(); ++number) {
      const std::size_t place = (number * earlier.length + texts.spans[number].position) * size;
      fewbits::convert(&a.keys[number * size], &earlier.keys[place], size);
      fewbits::convert(&a.values[number * size], &earlier.values[place], size);
    }
  }

  void attend(const layer& w, const passage& texts, activations& a,
              const earlier_tokens* earlier) const {
    const std::size_t size = n.head_size, width = n.query_width(), sharing = n.heads / n.key_heads;
    a.mixed.assign(a.queries.size(), 0);
    team.for_each(texts.spans.size() * n.key_heads, [&](std::size_t task) {
      const std::size_t number = task / n.key_heads, shared = task % n.key_heads;
      const span& own = texts.spans[number];
      const auto mix = [&](const matrix_view& keys, const matrix_view& values, std::size_t place,
                           std::size_t stride, std::size_t count, std::size_t step) {
        const floats weights = shares(w, keys, {&a.queries[place], stride}, count, step);
        add_transposed_products(values, {weights.data(), keys.rows()}, {&a.mixed[place], stride},
                                count);
      };
      const std::size_t first = own.row * width + shared * sharing * size;
      if (earlier != nullptr) { // The heads that share these keys are a batch.
        const auto so_far = [&](const std::vector<bfloat16>& all) {
          const matrix_view whole(dtype::bfloat16, all.size() / n.key_width(), n.key_width(),
                                  all.data());
          return whole.part(number * earlier->length, own.position + 1, shared * size, size);
        };
        return mix(so_far(earlier->keys), so_far(earlier->values), first, size, sharing, 0);
      }
      constexpr std::size_t most = 66;
      for (std::size_t t = 0; t < own.count; t += most) {
        const std::size_t count = std::min(most, own.count - t);
        for (std::size_t head = 0; head < sharing; ++head) {
          mix(head_in(a.keys, own, shared, t + count), head_in(a.values, own, shared, t + count),
              first + t * width + head * size, width, count, 1);
        }
      }
    });
  }
};

} // namespace fewbits::safetensors::detail::language
