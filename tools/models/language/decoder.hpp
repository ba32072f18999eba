// A language model's weights, where they lie in its mapped files. Every tensor is accounted for.
#pragma once

#include "../safetensors/views.hpp"
#include "architecture.hpp"

#include <fewbits/safetensors/language.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail::language {

/// A norm's gains, or a bias. Either may be missing.
struct vector_weight {
  const tensor* source = nullptr;
  floats values{};
};

struct projection {
  const tensor* source = nullptr;
  std::string gguf_name{};
  matrix_view matrix{};
  vector_weight bias{};
};

struct layer {
  vector_weight attention_norm, query_norm, key_norm, mlp_norm;
  projection query, key, value, out, gate, up, down;
  std::size_t window = 0; ///< Unless it is 0, a token attends only to so many.

  static constexpr std::array projections{&layer::query, &layer::key, &layer::value, &layer::out,
                                          &layer::gate,  &layer::up,  &layer::down};
};

class decoder : public architecture {
public:
  projection embedding, head; ///< The same, if they are tied.
  std::vector<layer> blocks;
  vector_weight last_norm;
  floats cosines, sines; ///< For each position, a row with one for each pair.

  /// The model must outlive this.
  explicit decoder(const contents& model) : architecture(model), model_(model) {
    const tensor* const table = find("model.embed_tokens", "token_embd", ".weight");
    const std::size_t words =
        table != nullptr && !table->shape.empty() ? std::size_t(table->shape[0]) : 1;
    embedding = matrix("model.embed_tokens", "token_embd", std::max<std::size_t>(words, 1), width);
    for (std::size_t number = 0; number < layers; ++number) blocks.push_back(read_layer(number));
    last_norm = vector("model.norm", "output_norm", ".weight", width);
    read_head();
    for (const tensor& next : model.tensors) {
      if (taken_.count(&next) != 0 || next.name == "rope_freqs.weight" ||
          ends_with(next.name, "rotary_emb.inv_freq"))
        continue;
      fail_to_run(text("it has the tensor ", quote(next.name)));
    }
    for (std::size_t position = 0; position < longest(); ++position) {
      for (const double frequency : frequencies) {
        cosines.push_back(float(rotation_gain * std::cos(double(position) * frequency)));
        sines.push_back(float(rotation_gain * std::sin(double(position) * frequency)));
      }
    }
  }

  [[nodiscard]] std::size_t vocabulary() const { return embedding.matrix.rows(); }
  [[nodiscard]] std::size_t longest() const { return std::min(context, longest_text); }
  [[nodiscard]] bool is_tied() const { return head.source == embedding.source; }

  /// The multiply-adds that a token takes in a layer, in the head, and in all.
  [[nodiscard]] std::uint64_t layer_cost() const {
    return width * (2 * query_width() + 2 * key_width() + 3 * inner);
  }
  [[nodiscard]] std::uint64_t head_cost() const { return width * vocabulary(); }
  [[nodiscard]] std::uint64_t token_cost() const { return layers * layer_cost() + head_cost(); }

private:
  [[nodiscard]] const tensor* find(const std::string& own, const std::string& theirs,
                                   const char* ending) const {
    return find_named(model_.tensors, (is_gguf ? theirs : own) + ending);
  }

  const tensor& take(const std::string& own, const std::string& theirs, const char* ending,
                     const integers& shape) {
    const tensor* const found = find(own, theirs, ending);
    if (found == nullptr)
      fail_to_run(text("it has no tensor ", quote((is_gguf ? theirs : own) + ending)));
    require_decodable(*found);
    require_floats_of(*found, shape);
    taken_.insert(found);
    return *found;
  }

  vector_weight vector(const std::string& own, const std::string& theirs, const char* ending,
                       std::size_t size) {
    const tensor& found = take(own, theirs, ending, {std::int64_t(size)});
    return {&found, floats_in(values_of(found))};
  }

  projection matrix(const std::string& own, const std::string& theirs, std::size_t rows,
                    std::size_t columns) {
    const tensor& found = take(own, theirs, ".weight", {std::int64_t(rows), std::int64_t(columns)});
    return {&found, theirs + ".weight", detail::view_of(found, std::nullopt)};
  }

  layer read_layer(std::size_t number) {
    layer made;
    if (number < windows.size()) made.window = windows[number];
    for_each_layer_name(*kind, [&](const std::string& own_name, const std::string& role) {
      const std::string own = text("model.layers.", number, ".", own_name),
                        theirs = text("blk.", number, ".", role);
      const auto norm = [&](vector_weight& place, const char* name, std::size_t size) {
        if (role == name) place = vector(own, theirs, ".weight", size);
      };
      const auto product = [&](projection& place, const char* name, std::size_t rows,
                               std::size_t columns) {
        if (role != name) return;
        place = matrix(own, theirs, rows, columns);
        if (find(own, theirs, ".bias") != nullptr) place.bias = vector(own, theirs, ".bias", rows);
      };
      norm(made.attention_norm, "attn_norm", width);
      norm(made.query_norm, "attn_q_norm", head_size);
      norm(made.key_norm, "attn_k_norm", head_size);
      norm(made.mlp_norm, "ffn_norm", width);
      product(made.query, "attn_q", query_width(), width);
      product(made.key, "attn_k", key_width(), width);
      product(made.value, "attn_v", key_width(), width);
      product(made.out, "attn_output", width, query_width());
      product(made.gate, "ffn_gate", inner, width);
      product(made.up, "ffn_up", inner, width);
      product(made.down, "ffn_down", width, inner);
    });
    return made;
  }

  /// A folder may hold a tied head all the same.
  void read_head() {
    const bool may_tie = is_gguf || member(model_.config, "tie_word_embeddings") == true;
    const bool has_own = !may_tie || find("lm_head", "output", ".weight") != nullptr;
    head = has_own ? matrix("lm_head", "output", vocabulary(), width) : embedding;
    if (has_own && may_tie && !is_gguf && have_equal_values(*head.source, *embedding.source))
      head = embedding;
  }

  const contents& model_;
  std::set<const tensor*> taken_;
};

/// Errors name the model's file.
inline decoder decoder_of(const contents& model) {
  throw_errors(model.faults);
  return about_file(model.origin.path, [&] { return decoder(model); });
}

} // namespace fewbits::safetensors::detail::language
