// A Llama-style decoder that takes one token at a time. Activations are floats.
#pragma once

#include <fewbits/fewbits.hpp>
#include <fewbits/safetensors.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

using floats = std::vector<float>;

/// What config.json says.
struct architecture {
  explicit architecture(const nlohmann::json& config)
      : layers(config.at("num_hidden_layers")), width(config.at("hidden_size")),
        inner(config.at("intermediate_size")), vocabulary(config.at("vocab_size")),
        heads(config.at("num_attention_heads")),
        key_heads(config.value("num_key_value_heads", heads)),
        head_size(config.value("head_dim", width / heads)), epsilon(config.at("rms_norm_eps")) {
    const nlohmann::json rope = config.value("rope_parameters", config);
    theta = rope.value("rope_theta", 10000.0F);
    const bool is_plain = config.at("model_type") == "llama" && heads % key_heads == 0 &&
                          config.value("hidden_act", "silu") == "silu" &&
                          rope.value("partial_rotary_factor", 1.0) == 1.0 &&
                          rope.value("rope_type", "default") == "default" &&
                          config.value("rope_scaling", nlohmann::json()).is_null() &&
                          !config.value("attention_bias", false) &&
                          !config.value("mlp_bias", false);
    if (!is_plain)
      throw std::runtime_error("only Llama with SiLU, plain RoPE and no biases is known");
  }

  std::size_t layers, width, inner, vocabulary, heads, key_heads, head_size;
  float epsilon, theta;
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

  /// Integers and 4-bit floats are fastest if x may be rounded to 8 bits.
  [[nodiscard]] floats operator*(const floats& x) const {
    floats y(view_.rows());
    fewbits::linalg::matvec<fewbits::linalg::products::int8>(view_, x.data(), y.data());
    return y;
  }

  [[nodiscard]] floats row(std::size_t number) const {
    if (number >= view_.rows()) throw std::runtime_error("a token is not in the vocabulary");
    floats values(view_.columns());
    fewbits::linalg::read_row(view_, number, values.data());
    return values;
  }

private:
  fewbits::matrix_view view_;
};

inline void add(floats& sum, const floats& more) {
  std::transform(sum.begin(), sum.end(), more.begin(), sum.begin(), std::plus<>());
}

inline floats rms_norm(floats x, const floats& gains, float epsilon) {
  const float mean_square = fewbits::linalg::dot(x.data(), x.data(), x.size()) / float(x.size());
  const float scale = 1 / std::sqrt(mean_square + epsilon);
  for (std::size_t i = 0; i != x.size(); ++i) x[i] *= scale * gains.at(i);
  return x;
}

inline void softmax(floats& scores) {
  const float highest = *std::max_element(scores.begin(), scores.end());
  for (float& score : scores) score = std::exp(score - highest);
  const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= total;
}

/// Rotary position embedding: element i of each head turns together with element i + half.
inline floats rotate(floats x, std::size_t position, const architecture& sizes) {
  const std::size_t half = sizes.head_size / 2;
  for (std::size_t i = 0; i != half; ++i) {
    const float angle = float(position) * std::pow(sizes.theta, -float(i) / float(half));
    const float cos = std::cos(angle), sin = std::sin(angle);
    for (std::size_t at = i; at < x.size(); at += sizes.head_size) {
      const float a = x[at], b = x[at + half];
      x[at] = a * cos - b * sin;
      x[at + half] = b * cos + a * sin;
    }
  }
  return x;
}

class layer {
public:
  layer(const fewbits::safetensors::checkpoint& model, const std::string& name,
        const architecture& n)
      : sizes_(n), attention_gains_(model.read<float>(name + "input_layernorm.weight")),
        mlp_gains_(model.read<float>(name + "post_attention_layernorm.weight")),
        query_(model, name + "self_attn.q_proj.weight", n.heads * n.head_size, n.width),
        key_(model, name + "self_attn.k_proj.weight", n.key_heads * n.head_size, n.width),
        value_(model, name + "self_attn.v_proj.weight", n.key_heads * n.head_size, n.width),
        out_(model, name + "self_attn.o_proj.weight", n.width, n.heads * n.head_size),
        gate_(model, name + "mlp.gate_proj.weight", n.inner, n.width),
        up_(model, name + "mlp.up_proj.weight", n.inner, n.width),
        down_(model, name + "mlp.down_proj.weight", n.width, n.inner) {}

  void apply(floats& x) {
    add(x, attend(rms_norm(x, attention_gains_, sizes_.epsilon)));
    add(x, feed_forward(rms_norm(x, mlp_gains_, sizes_.epsilon)));
  }

private:
  floats attend(const floats& x) {
    using namespace fewbits::linalg;
    const std::size_t size = sizes_.head_size, stride = sizes_.key_heads * size;
    const std::size_t position = keys_.size() / stride;
    const floats queries = rotate(query_ * x, position, sizes_);
    const floats key = rotate(key_ * x, position, sizes_), value = value_ * x;
    keys_.insert(keys_.end(), key.begin(), key.end());
    values_.insert(values_.end(), value.begin(), value.end());

    floats mixed(queries.size()), scores(position + 1);
    for (std::size_t head = 0; head != sizes_.heads; ++head) {
      // Several heads share their keys and values, which are some columns of the cache.
      const std::size_t column = head / (sizes_.heads / sizes_.key_heads) * size;
      matvec(matrix(&keys_[column], scores.size(), size, stride), &queries[head * size],
             scores.data());
      for (float& score : scores) score /= std::sqrt(float(size));
      softmax(scores);
      matvec_transposed(matrix(&values_[column], scores.size(), size, stride), scores.data(),
                        &mixed[head * size]);
    }
    return out_ * mixed;
  }

  [[nodiscard]] floats feed_forward(const floats& x) const {
    const floats gates = gate_ * x;
    floats hidden = up_ * x;
    for (std::size_t i = 0; i != hidden.size(); ++i) {
      hidden[i] *= gates[i] / (1 + std::exp(-gates[i]));
    }
    return down_ * hidden;
  }

  architecture sizes_;
  floats attention_gains_, mlp_gains_;
  weights query_, key_, value_, out_, gate_, up_, down_;
  floats keys_, values_; // a row for each token so far
};

class llama {
public:
  /// Only the norms are read now.
  explicit llama(const fewbits::safetensors::checkpoint& model)
      : model_(model), sizes_(nlohmann::json::parse(model.config())),
        gains_(model.read<float>("model.norm.weight")),
        embedding_(model, "model.embed_tokens.weight", sizes_.vocabulary, sizes_.width),
        head_(model.find("lm_head.weight")
                  ? weights(model, "lm_head.weight", sizes_.vocabulary, sizes_.width)
                  : embedding_) {
    for (std::size_t n = 0; n != sizes_.layers; ++n) {
      layers_.emplace_back(model, "model.layers." + std::to_string(n) + ".", sizes_);
    }
  }

  /// Takes the next token, and returns the logits of the one after it.
  floats next(std::size_t token) {
    floats x = embedding_.row(token);
    for (layer& each : layers_) each.apply(x);
    return head_ * rms_norm(x, gains_, sizes_.epsilon);
  }

private:
  fewbits::safetensors::checkpoint model_; // keeps the files mapped
  architecture sizes_;
  floats gains_;
  weights embedding_, head_;
  std::vector<layer> layers_;
};
