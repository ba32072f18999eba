// Estimates the KL divergence that each matrix would add in each of some schemes.
//
// If the next tokens are drawn from the model itself, and g is the gradient of their surprise at a
// matrix's outputs, then a small error e there adds (g e)^2 / 2 on average. So a few texts go
// forward through the model, and their gradients come back. On the way, a few rows of each matrix
// are really calibrated to each scheme, which gives e.
#pragma once

#include "backward.hpp"
#include "calibrator.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail::language {

/// A matrix's schemes, and for each of them the sum of the KL divergence over the tokens.
struct scheme_trials {
  std::vector<scheme> schemes;
  std::vector<double> losses{};
};

using trials_by_tensor = std::map<const tensor*, scheme_trials>;

class loss_estimator {
public:
  loss_estimator(const decoder& model, trials_by_tensor& trials, crew& team)
      : n_(model), pass_(model, team), team_(team), trials_(trials) {}

  static constexpr std::size_t most_tokens = 2048;

  static std::uint64_t cost(const decoder& n, std::size_t count) {
    return count * (5 * n.layers * n.layer_cost() + 2 * n.head_cost());
  }

  /// Fills in the trials' losses, from the first of the texts.
  void run(const text_list& all) {
    passage texts;
    for (const tokens& next : all) {
      if (texts.size() + next.size() > most_tokens) break;
      texts.append(next);
    }
    activations a;
    std::vector<floats> before;
    pass_.embed(n_.embedding.matrix, texts);
    for (const layer& w : n_.blocks) {
      before.push_back(texts.x);
      pass_.apply(w, texts, a);
      team_.advance(texts.size() * n_.layer_cost());
    }
    floats d_x = through_head(texts.x);
    for (auto w = n_.blocks.rbegin(); w != n_.blocks.rend(); ++w, before.pop_back()) {
      texts.x = before.back();
      pass_.apply(*w, texts, a);
      pass_.undo(*w, texts, before.back(), a, d_x,
                 [&](const projection& next, const floats& x, const floats& d_y) {
                   if (trials_.count(next.source) == 0) return;
                   floats stakes;
                   add_stakes(row_energies(next.matrix), d_y, stakes);
                   try_schemes(next, x, stakes, &x == &a.attention_input ? &texts : nullptr);
                 });
      team_.advance(4 * texts.size() * n_.layer_cost());
    }
    add_lookups(texts, d_x);
  }

private:
  static constexpr std::size_t rows_tried = 32;

  [[nodiscard]] floats row_energies(const matrix_view& w) const {
    floats energies(w.rows());
    team_.for_each_range(w.rows(), 256, [&](std::size_t first, std::size_t count) {
      floats row(w.columns());
      for (std::size_t at = first; at != first + count; ++at) {
        decode_to_floats(w.slice(at, 1), row.data());
        energies[at] = dot(row.data(), row.data(), row.size());
      }
    });
    return energies;
  }

  /// A row's errors are in proportion to its length. So this gives each token the cost of a
  /// relative error of 1 in every output.
  static void add_stakes(const floats& energies, floats d_y, floats& stakes) {
    multiply_by(d_y.data(), d_y.size(), floats(d_y).data());
    for (std::size_t first = 0; first < d_y.size(); first += energies.size()) {
      stakes.push_back(dot(&d_y[first], energies.data(), energies.size()) / 2);
    }
  }

  floats through_head(const floats& x) {
    const std::size_t words = n_.vocabulary(), count = x.size() / n_.width;
    const floats energies = row_energies(n_.head.matrix);
    std::mt19937_64 random;
    floats d_input, stakes, input;
    for (std::size_t row = 0; row < count; row += logits_at_once) {
      const std::size_t some = std::min(logits_at_once, count - row);
      floats d_logits = pass_.logits(n_.head, x, row, some), d_some;
      team_.for_each(some, [&](std::size_t at) { to_probabilities(&d_logits[at * words], words); });
      for (float* p = d_logits.data(); p != d_logits.data() + d_logits.size(); p += words)
        p[draw(p, words, random)] -= 1;
      // The many tokens of no chance would make subnormal products, which are slow.
      std::replace_if(
          d_logits.begin(), d_logits.end(), [](float d) { return std::abs(d) < 0x1p-40F; }, 0.0F);
      add_stakes(energies, d_logits, stakes);
      pass_.multiply_back(n_.head.matrix, d_logits, d_some);
      d_input.insert(d_input.end(), d_some.begin(), d_some.end());
      team_.advance(2 * some * n_.head_cost());
    }
    pass_.normalise(x, n_.last_norm, input);
    if (trials_.count(n_.head.source) != 0) try_schemes(n_.head, input, stakes, nullptr);
    return pass_.normalise_back(x, n_.last_norm, std::move(d_input));
  }

  /// For each scheme, the errors of some rows, each as a share of its row's length.
  std::vector<floats> errors_in(const projection& w, metric_cache* metrics) {
    const std::size_t rows = std::min(rows_tried, w.matrix.rows()), columns = w.matrix.columns();
    floats values(rows * columns);
    for (std::size_t row = 0; row < rows; ++row) {
      // A prime step meets every place in a head.
      decode_to_floats(w.matrix.slice((row * 7919 + 1) % w.matrix.rows(), 1),
                       &values[row * columns]);
    }
    const std::vector<scheme>& schemes = trials_.at(w.source).schemes;
    std::vector<encoding_job> jobs;
    for (const scheme& held : schemes) {
      encoding_job& job = jobs.emplace_back(
          encoding_job{{float32_payload(values), rows, columns}, stack_of(held, rows, columns)});
      job.inputs = {metrics != nullptr ? metrics->of(held) : nullptr};
    }
    std::vector<floats> errors(schemes.size(), floats(values.size()));
    team_.for_each(jobs.size(), [&](std::size_t at) {
      const auto made = capture(jobs[at]);
      driver alone("calibrating", 0, {1});
      alone.add({jobs[at]}, 0);
      alone.finish();
      floats& error = errors[at];
      decode_to_floats(made->view, error.data());
      std::transform(error.begin(), error.end(), values.begin(), error.begin(), std::minus<>());
      for (std::size_t first = 0; first < error.size(); first += columns) {
        const float energy = dot(&values[first], &values[first], columns);
        multiply_by(&error[first], columns,
                    std::isnormal(energy) ? 1 / std::sqrt(energy * float(rows)) : 0);
      }
    });
    return errors;
  }

  /// `attended` is set for the input of attention.
  void try_schemes(const projection& w, const floats& x, const floats& stakes,
                   const passage* attended) {
    const std::size_t columns = w.matrix.columns();
    input_statistics inputs(columns);
    add_inputs(inputs, x, team_);
    if (attended != nullptr) add_first_tokens(inputs, x, *attended, team_);
    metric_cache metrics(std::move(inputs), team_);
    const std::vector<floats> errors = errors_in(w, &metrics);
    std::vector<double>& losses = trials_.at(w.source).losses;
    losses.resize(errors.size());
    team_.for_each(errors.size(), [&](std::size_t at) {
      const std::size_t rows = errors[at].size() / columns;
      floats off(stakes.size() * rows);
      add_products(rewriter::detail::view_of({errors[at].data(), columns}, rows, columns),
                   {x.data(), columns}, {off.data(), rows}, stakes.size());
      for (std::size_t t = 0; t < stakes.size(); ++t)
        losses[at] += double{stakes[t]} * dot(&off[t * rows], &off[t * rows], rows);
    });
    if (w.source == n_.embedding.source) table_errors_ = errors;
  }

  void add_lookups(const passage& texts, const floats& d_x) {
    const auto found = trials_.find(n_.embedding.source);
    if (found == trials_.end()) return;
    if (table_errors_.empty()) table_errors_ = errors_in(n_.embedding, nullptr);
    const std::size_t width = n_.width;
    double stake = 0;
    floats row(width);
    for (std::size_t t = 0; t < texts.size(); ++t) {
      decode_to_floats(n_.embedding.matrix.slice(texts.ids[t], 1), row.data());
      stake += double{dot(&d_x[t * width], &d_x[t * width], width)} *
               dot(row.data(), row.data(), width) / double(2 * width);
    }
    std::vector<double>& losses = found->second.losses;
    losses.resize(table_errors_.size());
    for (std::size_t at = 0; at < losses.size(); ++at) {
      losses[at] +=
          stake * dot(table_errors_[at].data(), table_errors_[at].data(), table_errors_[at].size());
    }
  }

  const decoder& n_;
  backward_pass pass_;
  crew& team_;
  trials_by_tensor& trials_;
  std::vector<floats> table_errors_;
};

} // namespace fewbits::safetensors::detail::language
