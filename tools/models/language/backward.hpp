// Takes gradients back through a layer. A `d` is a gradient, with the shape of its value.
#pragma once

#include "forward.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>

namespace fewbits::safetensors::detail::language {

class backward_pass : public forward_pass {
public:
  using forward_pass::forward_pass;
  using observer = std::function<void(const projection&, const floats& x, const floats& d_y)>;

  /// Takes the gradient of the residual stream from after a layer to before it, where it was `x`.
  void undo(const layer& w, const passage& texts, const floats& x, const activations& a,
            floats& d_x, const observer& see) const {
    const auto through = [&](const projection& next, const floats& input, const floats& d_y,
                             floats& d_input) {
      see(next, input, d_y);
      multiply_back(next.matrix, d_y, d_input);
    };
    floats d_ups, d_input;
    through(w.down, a.hidden, d_x, d_ups);
    floats d_gates = a.gates;
    team.for_each_range(
        d_gates.size(), tokens_at_once * n.inner, [&](std::size_t first, std::size_t count) {
          apply_sigmoid(&d_gates[first], count);
          for (std::size_t at = first; at != first + count; ++at) {
            const float sigmoid = d_gates[at], gate = a.gates[at];
            d_gates[at] = d_ups[at] * a.ups[at] * sigmoid * (1 + gate * (1 - sigmoid));
            d_ups[at] *= gate * sigmoid;
          }
        });
    through(w.gate, a.mlp_input, d_gates, d_input);
    through(w.up, a.mlp_input, d_ups, d_input);
    add_to(d_x, normalise_back(a.middle, w.mlp_norm, std::exchange(d_input, {})));

    floats d_mixed, d_queries(a.queries.size()), d_keys(a.keys.size()), d_values(a.values.size());
    through(w.out, a.mixed, d_x, d_mixed);
    team.for_each(texts.spans.size() * n.key_heads, [&](std::size_t task) {
      attend_back(w, texts.spans[task / n.key_heads], task % n.key_heads, a, d_mixed, d_queries,
                  d_keys, d_values);
    });
    rotate(texts, d_queries, d_keys, -1);
    through(w.query, a.attention_input,
            normalise_back(a.plain_queries, w.query_norm, std::move(d_queries)), d_input);
    through(w.key, a.attention_input, normalise_back(a.plain_keys, w.key_norm, std::move(d_keys)),
            d_input);
    through(w.value, a.attention_input, d_values, d_input);
    add_to(d_x, normalise_back(x, w.attention_norm, std::move(d_input)));
  }

  /// Adds to `d_x`, which may be empty.
  void multiply_back(const matrix_view& w, const floats& d_y, floats& d_x) const {
    const std::size_t count = d_y.size() / w.rows(), columns = w.columns();
    d_x.resize(count * columns);
    constexpr std::size_t band = 256;
    team.for_each_range(columns, band, [&](std::size_t first, std::size_t width) {
      add_transposed_products(w.part(0, w.rows(), first, width), {d_y.data(), w.rows()},
                              {&d_x[first], columns}, count);
    });
  }

  [[nodiscard]] floats normalise_back(const floats& x, const vector_weight& norm, floats d) const {
    const std::size_t size = norm.values.size();
    for (std::size_t first = 0; size != 0 && first < x.size(); first += size) {
      const float scale = inverse_rms(&x[first], size, n.epsilon);
      multiply_by(&d[first], size, norm.values.data());
      const float along = dot(&d[first], &x[first], size) * scale * scale / float(size);
      for (std::size_t at = first; at != first + size; ++at)
        d[at] = (d[at] - along * x[at]) * scale;
    }
    return d;
  }

private:
  static void add_to(floats& sum, const floats& more) {
    std::transform(sum.begin(), sum.end(), more.begin(), sum.begin(), std::plus<>());
  }

  void attend_back(const layer& w, const span& own, std::size_t shared, const activations& a,
                   const floats& d_mixed, floats& d_queries, floats& d_keys,
                   floats& d_values) const {
    using rewriter::detail::view_of;
    const std::size_t size = n.head_size, width = n.query_width(), sharing = n.heads / n.key_heads;
    const std::size_t count = own.count, place_of_keys = own.row * n.key_width() + shared * size;
    const matrix_view keys = head_in(a.keys, own, shared, count);
    floats turned(count * count);
    const auto add_by_key = [&](const floats& square, const float* by_query, floats& sums) {
      transpose({square.data(), count}, count, count, {turned.data(), count});
      add_transposed_products(view_of({by_query, width}, count, size), {turned.data(), count},
                              {&sums[place_of_keys], n.key_width()}, count);
    };
    for (std::size_t head = shared * sharing; head != (shared + 1) * sharing; ++head) {
      const std::size_t place = own.row * width + head * size;
      const floats weights = shares(w, keys, {&a.queries[place], width}, count, 1);
      floats d_scores(count * count);
      add_products(head_in(a.values, own, shared, count), {&d_mixed[place], width},
                   {d_scores.data(), count}, count);
      for (std::size_t first = 0; first != count * count; first += count) {
        const float mean = dot(&weights[first], &d_scores[first], count), scale = score_scale();
        for (std::size_t at = first; at != first + count; ++at)
          d_scores[at] = weights[at] * (d_scores[at] - mean) * scale;
      }
      add_transposed_products(keys, {d_scores.data(), count}, {&d_queries[place], width}, count);
      add_by_key(d_scores, &a.queries[place], d_keys);
      add_by_key(weights, &d_mixed[place], d_values);
    }
  }
};

} // namespace fewbits::safetensors::detail::language
