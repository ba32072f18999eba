// Runs a language model of the llama, mistral, qwen2 or qwen3 family, from a folder or a GGUF file
// in any scheme. The products are exact, and all else is in float32.
#pragma once

#include <fewbits/safetensors/checkpoint.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fewbits::safetensors {

/// The most tokens that are run as one text. The model's context may allow fewer.
inline constexpr std::size_t longest_text = 2048;

/// A row for each token: the logits of the one that follows it.
std::vector<float> logits_after(const checkpoint& model, const std::vector<std::int64_t>& tokens,
                                const work_options& work = {});

struct compare_options {
  /// With none, the first model writes 2,048 tokens from a fixed seed. A long one is cut in pieces.
  token_lists inputs{};
  std::optional<double> max_kl{}, min_top1{};
  work_options work{};
};

struct compare_report {
  std::uint64_t tokens = 0;
  double kl = 0;   ///< Of the second's next token from the first's, in nats: the mean.
  double top1 = 0; ///< The share of places at which they find the same token likeliest.
  /// On the texts. NaN if none has two tokens.
  double first_perplexity = 0, second_perplexity = 0;
  std::vector<finding> findings{}; ///< An error for each criterion that is missed, and warnings.
};

/// Throws `error` if either cannot be run, if their vocabularies differ in size, or if only one has
/// an adapter. No adapter is applied.
compare_report compare(const checkpoint& first, const checkpoint& second,
                       const compare_options& options = {});

} // namespace fewbits::safetensors
