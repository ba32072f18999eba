// Does a conversion's jobs a layer at a time. The texts go through the layer as it was, which gives
// the statistics of each matrix's inputs. Other texts, which were held out, go through it three
// times: as it was, as it is encoded with calibration, and as it would be without.
#pragma once

#include "../safetensors/jobs.hpp"
#include "../weights/capture.hpp"
#include "distance.hpp"
#include "fold.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail::language {

inline void add_inputs(input_statistics& to, const floats& rows, crew& team) {
  if (!to.add(rows.data(), rows.size() / to.columns(), team)) fail_not_finite();
}

/// Every later token attends to a text's first, so its keys and values count for many.
inline void add_first_tokens(input_statistics& to, const floats& rows, const passage& texts,
                             crew& team) {
  for (const span& own : texts.spans) {
    floats row(&rows[own.row * to.columns()], rows.data() + (own.row + 1) * to.columns());
    multiply_by(row.data(), row.size(), std::sqrt(0.4F * float(own.count)));
    add_inputs(to, row, team);
  }
}

class calibrator {
public:
  calibrated_tensors done;
  distance calibrated, plain; ///< From the model as it was, on the texts that were held out.

  calibrator(const decoder& model, std::vector<planned_job>& jobs, bool may_rescale, crew& team)
      : n_(model), pass_(model, team), team_(team), jobs_(jobs), may_rescale_(may_rescale) {
    for (planned_job& job : jobs) waiting_.emplace(job.of->name, &job);
  }

  static std::uint64_t cost(const decoder& n, std::size_t used, std::size_t held_out) {
    return n.layers * (used * token_cost(n) + encoding_cost(n)) + 3 * held_out * n.token_cost();
  }

  void run(const text_list& used, const text_list& held_out) {
    texts_ = passages_of(used);
    for (std::vector<passage>& version : held_out_) version = passages_of(held_out);
    for (passage& next : texts_) pass_.embed(n_.embedding.matrix, next);

    // A tied table must be encoded before the first lookup, so a few texts go ahead to the head.
    if (n_.is_tied() && quantises(n_.head)) calibrate_head(first_texts_at_head());
    versions<projection> table = encoded(n_.embedding);
    for (std::size_t v = 0; v < version_count; ++v) {
      for (passage& next : held_out_[v]) pass_.embed(table[v].matrix, next);
    }
    if (!n_.is_tied()) captured_.clear();
    const std::size_t lasting = captured_.size();
    for (const layer& next : n_.blocks) {
      const versions<layer> made = calibrate_layer(next);
      for (std::size_t v = 0; v < version_count; ++v) {
        for (passage& texts : held_out_[v]) pass_.apply(made[v], texts, activations_);
      }
      team_.advance(3 * token_count(held_out) * n_.layer_cost());
      captured_.resize(lasting);
    }
    if (!n_.is_tied() && quantises(n_.head)) calibrate_head(texts_);
    judge(n_.is_tied() ? table : encoded(n_.head));

    std::vector<planned_job> rest;
    for (const planned_job& job : jobs_) {
      if (waiting_.count(job.of->name) != 0) rest.push_back(job);
    }
    encode(rest);
  }

private:
  enum version : std::size_t { as_it_was, with_calibration, without_calibration, version_count };
  template <class Weights>
  using versions = std::array<Weights, version_count>;

  /// Of the layer, and of the sums of its inputs' squares.
  static std::uint64_t token_cost(const decoder& n) {
    return n.layer_cost() +
           (2 * n.width * n.width + n.query_width() * n.query_width() + n.inner * n.inner) / 2;
  }
  static std::uint64_t encoding_cost(const decoder& n) { return n.layer_cost() * (1000 + n.width); }

  [[nodiscard]] planned_job* job_for(const tensor* source) const {
    const auto found = source != nullptr ? waiting_.find(source->name) : waiting_.end();
    return found != waiting_.end() ? found->second : nullptr;
  }

  [[nodiscard]] bool quantises(const projection& w) const {
    return job_for(w.source) != nullptr && job_for(w.source)->quantises();
  }

  [[nodiscard]] std::vector<passage> first_texts_at_head() {
    std::vector<passage> some;
    for (std::size_t count = 0; some.size() < texts_.size() && count < 2 * n_.width;
         count += some.back().size()) {
      passage& next = some.emplace_back(texts_[some.size()]);
      for (const layer& w : n_.blocks) pass_.apply(w, next, activations_);
    }
    return some;
  }

  void calibrate_head(const std::vector<passage>& at_head) {
    input_statistics inputs(n_.width);
    for (const passage& next : at_head) {
      pass_.normalise(next.x, n_.last_norm, activations_.mlp_input);
      add_inputs(inputs, activations_.mlp_input, team_);
    }
    planned_job& job = *job_for(n_.head.source);
    if (const shared_metric metric = inputs.metric(group_size(job.target.held()), team_)) {
      job.inputs = {metric};
    }
  }

  /// The matrices that read one input, and what makes it: a norm, or another matrix's rows.
  struct shared_input {
    std::vector<projection layer::*> readers;
    floats activations::* rows;
    vector_weight layer::* norm;
    projection layer::* maker;
  };

  versions<layer> calibrate_layer(const layer& w) {
    const std::array<shared_input, 4> inputs{{
        {{&layer::query, &layer::key, &layer::value},
         &activations::attention_input,
         &layer::attention_norm,
         nullptr},
        {{&layer::out}, &activations::mixed, nullptr, &layer::value},
        {{&layer::gate, &layer::up}, &activations::mlp_input, &layer::mlp_norm, nullptr},
        {{&layer::down}, &activations::hidden, nullptr, &layer::up},
    }};
    std::vector<input_statistics> statistics;
    statistics.reserve(inputs.size());
    for (const shared_input& next : inputs)
      statistics.emplace_back((w.*next.readers.front()).matrix.columns());
    for (passage& texts : texts_) {
      pass_.apply(w, texts, activations_);
      for (std::size_t at = 0; at < inputs.size(); ++at)
        add_inputs(statistics[at], activations_.*inputs[at].rows, team_);
      add_first_tokens(statistics.front(), activations_.attention_input, texts, team_);
      team_.advance(texts.size() * token_cost(n_));
    }

    versions<layer> made{w, w, w};
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      set_metrics(made[with_calibration], inputs[at],
                  std::exchange(statistics[at], input_statistics(0)));
    }
    std::vector<versions<projection*>> all;
    all.reserve(layer::projections.size());
    for (const auto member : layer::projections) {
      all.push_back({&(made[0].*member), &(made[1].*member), &(made[2].*member)});
    }
    encode_matrices(all);
    team_.advance(encoding_cost(n_));
    return made;
  }

  /// What the user keeps stays as it is, and a kept norm keeps its whole layer from being rescaled.
  /// float8 has the same precision at any size, and would gain nothing.
  [[nodiscard]] bool may_fold(const layer& w, const shared_input& input) const {
    const auto may_change = [this](const vector_weight& next) {
      const planned_job* const job = job_for(next.source);
      return next.source == nullptr ||
             (job != nullptr && !job->is_kept && job->target.held().bits > 8);
    };
    const auto gains = [&](projection layer::* reader) {
      if (!quantises(w.*reader)) return false;
      const scheme& held = job_for((w.*reader).source)->target.held();
      return held.is_integer || held.has_blocks() || held.bits == 4;
    };
    return may_rescale_ && may_change(w.attention_norm) && may_change(w.mlp_norm) &&
           std::all_of(input.readers.begin(), input.readers.end(), gains) &&
           (input.maker == nullptr || (gains(input.maker) && may_change((w.*input.maker).bias)));
  }

  /// Returns each column's factor.
  floats fold(layer& w, const shared_input& input, const input_metric& metric) {
    std::vector<matrix_view> readers;
    readers.reserve(input.readers.size());
    for (const auto reader : input.readers) readers.push_back((w.*reader).matrix);
    // Several heads may read one head's values.
    const std::size_t columns = metric.order.size();
    const std::size_t channels = input.maker != nullptr ? (w.*input.maker).matrix.rows() : columns;
    const std::size_t sharing = columns / channels, size = n_.head_size;
    const auto channel_of = [=](std::size_t j) { return j / size / sharing * size + j % size; };
    floats factors = balancing_factors(metric, column_sizes(readers, team_), channels, channel_of);

    vector_weight& divided = input.maker != nullptr ? (w.*input.maker).bias : w.*input.norm;
    if (planned_job* const job = job_for(divided.source)) {
      const dtype type = job->target.held().element;
      divide_exactly(divided.values, factors, type);
      job->source = matrix_values::in_one_row(
          {converted_payload(float32_payload(divided.values), type), type});
    }
    if (input.maker != nullptr) rescaling_of(w.*input.maker).row_divisors = factors;
    floats of_columns(columns);
    for (std::size_t j = 0; j < columns; ++j) of_columns[j] = factors[channel_of(j)];
    for (const auto reader : input.readers) rescaling_of(w.*reader).column_factors = of_columns;
    return of_columns;
  }

  rescaled_matrix& rescaling_of(const projection& w) {
    return rescaled_.try_emplace(w.source, rescaled_matrix{w.matrix}).first->second;
  }

  void set_metrics(layer& w, const shared_input& input, input_statistics statistics) {
    floats factors;
    if (may_fold(w, input)) {
      const scheme& held = job_for((w.*input.readers.front()).source)->target.held();
      if (const shared_metric metric = statistics.metric(group_size(held), team_))
        factors = fold(w, input, *metric);
    }
    metric_cache metrics(std::move(statistics), team_, std::move(factors));
    for (const auto reader : input.readers) {
      if (!quantises(w.*reader)) continue;
      planned_job& job = *job_for((w.*reader).source);
      if (const shared_metric metric = metrics.of(job.target.held())) job.inputs = {metric};
    }
  }

  versions<projection> encoded(const projection& w) {
    versions<projection> made{w, w, w};
    encode_matrices({{&made[0], &made[1], &made[2]}});
    return made;
  }

  /// Does some matrices' jobs, and points their versions at the results.
  void encode_matrices(std::vector<versions<projection*>> matrices) {
    const auto job_of = [this](const versions<projection*>& next) {
      return job_for(next[0]->source);
    };
    matrices.erase(std::remove_if(matrices.begin(), matrices.end(),
                                  [&](const auto& next) { return job_of(next) == nullptr; }),
                   matrices.end());
    std::sort(matrices.begin(), matrices.end(),
              [&](const auto& a, const auto& b) { return job_of(a) < job_of(b); });
    std::vector<planned_job> jobs, twins;
    std::vector<std::pair<projection*, std::shared_ptr<const captured_matrix>>> results;
    for (const versions<projection*>& next : matrices) {
      planned_job& job = jobs.emplace_back(std::move(*job_of(next)));
      waiting_.erase(job.of->name);
      const bool is_copy = !is_grouped(job.target.held()) && !job.on_done;
      if (is_copy || job.codes) continue;
      planned_job& twin = twins.emplace_back(job);
      twin.elements = twin.scales = twin.zero_points = {};
      twin.on_done = {};
      twin.inputs.clear();
      twin.measures = false;
      if (const auto found = rescaled_.find(next[0]->source); found != rescaled_.end())
        job.source = found->second.values();
      if (!job.inputs.empty()) note_loss(job, done);
      results.emplace_back(next[with_calibration], capture(job));
      results.emplace_back(next[without_calibration], capture(twin));
    }
    encode(jobs);
    encode(twins);
    rescaled_.clear();
    for (const auto& [w, result] : results) {
      const matrix_view& view = result->view;
      // Plain floats were encoded as one row.
      w->matrix = is_grouped(view.held) ? view
                                        : matrix_view(view.held, w->matrix.rows(),
                                                      w->matrix.columns(), view.elements.data);
      captured_.push_back(result);
    }
  }

  void encode(const std::vector<planned_job>& jobs) const {
    driver queue("calibrating", 0, team_.options());
    add_jobs(jobs, queue, /*counts_bytes=*/false);
  }

  void judge(const versions<projection>& heads) {
    for (std::size_t at = 0; at < held_out_[as_it_was].size(); ++at) {
      const passage& texts = held_out_[as_it_was][at];
      for (std::size_t row = 0; row < texts.size(); row += logits_at_once) {
        const std::size_t count = std::min(logits_at_once, texts.size() - row);
        const auto logits_of = [&](version v) {
          return pass_.logits(heads[v], held_out_[v][at].x, row, count);
        };
        const floats expected = logits_of(as_it_was);
        calibrated.add(expected, logits_of(with_calibration), texts, row, n_.vocabulary(), team_);
        plain.add(expected, logits_of(without_calibration), texts, row, n_.vocabulary(), team_);
        team_.advance(3 * count * n_.head_cost());
      }
    }
  }

  const decoder& n_;
  forward_pass pass_;
  crew& team_;
  std::vector<planned_job>& jobs_;
  bool may_rescale_;
  std::map<std::string_view, planned_job*> waiting_; // by the names of their tensors in the input
  std::vector<passage> texts_;
  versions<std::vector<passage>> held_out_;
  activations activations_;
  std::map<const tensor*, rescaled_matrix> rescaled_;            // of the layer at hand
  std::vector<std::shared_ptr<const captured_matrix>> captured_; // likewise, after any tied table
};

} // namespace fewbits::safetensors::detail::language
