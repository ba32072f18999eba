// A Llama-style decoder that takes any number of tokens at a time. Activations are floats, with a
// row for each token.
#pragma once

#include "architecture.hpp"
#include "functions.hpp"
#include "workers.hpp"

#include <fewbits/fewbits.hpp>
#include <fewbits/safetensors.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

/// The threads, and the buffers that all the layers use in turn.
struct engine {
  explicit engine(std::size_t count)
      : threads(count), workspaces(threads.size()), scores(threads.size()) {}

  workers threads;
  std::vector<std::vector<char>> workspaces; // one for each thread, like the next
  std::vector<floats> scores;
  floats normed, queries, keys, values, mixed, gates, hidden;
};

/// A matrix where it lies in the checkpoint's file, in whatever scheme it has there.
class weights {
public:
  weights(const fewbits::safetensors::checkpoint& model, const std::string& name, std::size_t rows,
          std::size_t columns)
      : view_(model.view(name)) {
    if (view_.rows() != rows || view_.columns() != columns) {
      throw std::runtime_error(name + " does not suit the config");
    }
  }

  /// Each thread takes a slice of the rows, and writes its part of every token's result.
  void multiply(engine& with, const floats& x, floats& y, bool accumulate = false) const {
    using namespace fewbits::linalg;
    constexpr products kind = products::int8; // Integers and 4-bit floats are fastest so.
    const std::size_t tokens = x.size() / view_.columns(), rows = view_.rows();
    const std::size_t share = (rows / with.threads.size() / 32 + 1) * 32;
    y.resize(tokens * rows);
    with.threads.for_each((rows + share - 1) / share, [&](std::size_t task, std::size_t worker) {
      std::vector<char>& workspace = with.workspaces[worker];
      workspace.resize(std::max(workspace.size(), workspace_bytes<kind>(view_, tokens)));
      product_options options;
      options.y_stride = rows;
      options.accumulate = accumulate;
      options.workspace = workspace.data();
      const std::size_t first = task * share;
      matmul<kind>(view_.slice(first, std::min(share, rows - first)), x.data(), &y[first], tokens,
                   options);
    });
  }

  void append_row(std::size_t number, floats& rows) const {
    if (number >= view_.rows()) throw std::runtime_error("a token is not in the vocabulary");
    rows.resize(rows.size() + view_.columns());
    fewbits::linalg::read_row(view_, number, &rows[rows.size() - view_.columns()]);
  }

private:
  fewbits::matrix_view view_;
};

/// Keys or values in int8, laid out as [token][head], with a scale for each block of a head.
class cache {
public:
  explicit cache(const architecture& n)
      : size_(n.head_size), width_(n.key_heads * size_), block_(size_ % 32 == 0 ? 32 : size_) {}

  void append(const floats& rows) {
    const std::size_t first = elements_.size();
    elements_.resize(first + rows.size());
    scales_.resize(elements_.size() / block_);
    fewbits::quantize(rows.data(), &elements_[first], &scales_[first / block_],
                      fewbits::grouping::per_block(1, rows.size(), 1, block_));
  }

  /// One head of the first tokens: some columns of the elements, and some of the scales.
  [[nodiscard]] fewbits::linalg::scaled_matrix<std::int8_t> head(std::size_t number,
                                                                 std::size_t tokens) const {
    const std::size_t first = number * size_;
    return {&elements_[first], &scales_[first / block_], tokens, size_, block_, width_,
            width_ / block_};
  }

private:
  std::size_t size_, width_, block_;
  std::vector<std::int8_t> elements_;
  floats scales_;
};

inline floats gains_in(const fewbits::safetensors::checkpoint& model, const std::string& name,
                       std::size_t width) {
  floats gains = model.read<float>(name);
  if (gains.size() != width) throw std::runtime_error(name + " does not suit the config");
  return gains;
}

class layer {
public:
  layer(const fewbits::safetensors::checkpoint& model, std::size_t at, const architecture& n)
      : sizes_(n),
        attention_gains_(gains_in(model, n.name(at, "input_layernorm", "attn_norm"), n.width)),
        mlp_gains_(gains_in(model, n.name(at, "post_attention_layernorm", "ffn_norm"), n.width)),
        query_(model, n.name(at, "self_attn.q_proj", "attn_q"), n.heads * n.head_size, n.width),
        key_(model, n.name(at, "self_attn.k_proj", "attn_k"), n.key_heads * n.head_size, n.width),
        value_(model, n.name(at, "self_attn.v_proj", "attn_v"), n.key_heads * n.head_size, n.width),
        out_(model, n.name(at, "self_attn.o_proj", "attn_output"), n.width, n.heads * n.head_size),
        gate_(model, n.name(at, "mlp.gate_proj", "ffn_gate"), n.inner, n.width),
        up_(model, n.name(at, "mlp.up_proj", "ffn_up"), n.inner, n.width),
        down_(model, n.name(at, "mlp.down_proj", "ffn_down"), n.width, n.inner), keys_(n),
        values_(n) {}

  /// The tokens of x follow `earlier` ones.
  void apply(engine& e, floats& x, std::size_t earlier, const rotations& turns) {
    rms_norm(x, attention_gains_, sizes_.epsilon, e.normed);
    query_.multiply(e, e.normed, e.queries);
    key_.multiply(e, e.normed, e.keys);
    value_.multiply(e, e.normed, e.values);
    turns.apply(e.queries);
    turns.apply(e.keys);
    keys_.append(e.keys);
    values_.append(e.values);
    const std::size_t tokens = x.size() / sizes_.width;
    attend(e, earlier, tokens);
    out_.multiply(e, e.mixed, x, /*accumulate=*/true);

    rms_norm(x, mlp_gains_, sizes_.epsilon, e.normed);
    gate_.multiply(e, e.normed, e.gates);
    up_.multiply(e, e.normed, e.hidden);
    const std::size_t share = e.hidden.size() / e.threads.size() + 1;
    e.threads.for_each((e.hidden.size() + share - 1) / share, [&](std::size_t task, std::size_t) {
      const std::size_t first = task * share;
      apply_gates(&e.gates[first], &e.hidden[first], std::min(share, e.hidden.size() - first));
    });
    down_.multiply(e, e.hidden, x, /*accumulate=*/true);
  }

private:
  /// A task is one head of some tokens.
  void attend(engine& e, std::size_t earlier, std::size_t tokens) const {
    using namespace fewbits::linalg;
    constexpr std::size_t most = 96;
    const std::size_t size = sizes_.head_size, heads = sizes_.heads, width = heads * size;
    e.mixed.resize(tokens * width);
    e.threads.for_each(
        (tokens + most - 1) / most * heads, [&](std::size_t task, std::size_t worker) {
          const std::size_t head = task % heads, first = task / heads * most;
          const std::size_t count = std::min(most, tokens - first), seen = earlier + first + count;
          const std::size_t shared = head / (heads / sizes_.key_heads),
                            place = first * width + head * size;
          floats& scores = e.scores[worker];
          scores.resize(std::max(scores.size(), count * seen));
          matmul(keys_.head(shared, seen), &e.queries[place], scores.data(), count,
                 {/*x_stride=*/width});
          for (std::size_t t = 0; t != count; ++t) {
            float* const row = &scores[t * seen];
            const std::size_t visible = earlier + first + t + 1;
            softmax(row, visible, 1 / std::sqrt(float(size)));
            std::fill(row + visible, row + seen, 0.0F);
          }
          matmul_transposed(values_.head(shared, seen), scores.data(), &e.mixed[place], count,
                            {0, /*y_stride=*/width});
        });
  }

  const architecture& sizes_;
  floats attention_gains_, mlp_gains_;
  weights query_, key_, value_, out_, gate_, up_, down_;
  cache keys_, values_;
};

class llama {
public:
  /// Only the norms are read now.
  llama(const fewbits::safetensors::checkpoint& model, std::size_t threads)
      : model_(model), sizes_(model), engine_(threads),
        gains_(gains_in(model, sizes_.name("model.norm", "output_norm"), sizes_.width)),
        embedding_(model, sizes_.name("model.embed_tokens", "token_embd"), sizes_.vocabulary,
                   sizes_.width),
        head_(
            model.find(sizes_.name("lm_head", "output"))
                ? weights(model, sizes_.name("lm_head", "output"), sizes_.vocabulary, sizes_.width)
                : embedding_) {
    for (std::size_t n = 0; n != sizes_.layers; ++n) layers_.emplace_back(model, n, sizes_);
  }

  /// Takes the next tokens, and returns the logits that follow each, or only the last.
  floats next(const std::vector<std::size_t>& tokens, bool after_each = false) {
    constexpr std::size_t most = 192; // at a time, so that their activations stay in the cache
    floats x, wanted, logits;
    for (std::size_t first = 0; first < tokens.size(); first += most) {
      const std::size_t count = std::min(most, tokens.size() - first);
      x.clear();
      for (std::size_t t = 0; t != count; ++t) embedding_.append_row(tokens[first + t], x);
      const rotations turns(position_, count, sizes_.head_size, sizes_.theta, sizes_.is_gguf);
      for (layer& each : layers_) each.apply(engine_, x, position_, turns);
      position_ += count;
      if (!after_each) wanted.clear();
      wanted.insert(wanted.end(), after_each ? x.begin() : x.end() - std::ptrdiff_t(sizes_.width),
                    x.end());
    }
    rms_norm(wanted, gains_, sizes_.epsilon, engine_.normed);
    head_.multiply(engine_, engine_.normed, logits);
    return logits;
  }

  [[nodiscard]] std::size_t vocabulary() const { return sizes_.vocabulary; }

private:
  fewbits::safetensors::checkpoint model_; // keeps the files mapped
  architecture sizes_;
  engine engine_;
  floats gains_;
  weights embedding_, head_;
  std::vector<layer> layers_;
  std::size_t position_ = 0;
};
