// The names that loaders look for in a model's folder.
#pragma once

#include "file.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace fewbits::rewriter::detail {

/// Globs, for `is_named`.
namespace folder_names {

/// A folder with one of these says what its weights are.
inline constexpr const char* configs =
    "config.json params.json adapter_config.json genai_config.json open_clip_config.json";

/// What a loader reads besides the config, the weights and code.
inline constexpr const char* for_loaders =
    // Tokenizers
    "tokenizer.json tokenizer.[0-9]*.json tokenizer_config.json special_tokens_map.json "
    "added_tokens.json tokenizer.model tokenizer.model.v* tokenizer_*.model *_tokenizer.model "
    "spiece.model spm*.model sentencepiece*.model tiktoken.model *.tiktoken *.spm tekken.json "
    "vocab.json vocab.txt vocab.bpe vocab-???.json *_vocab.json *_vocab.txt *_vocab_v[0-9]*.txt "
    "merges.txt bpe.codes dict.txt emoji.json normalizer.json byte_maps.json prophetnet.tokenizer "
    "word_shape.json word_pronunciation.json alphabet.json "
    // Templates and processors
    "generation_config.json chat_template.json *chat_template*.jinja SYSTEM_PROMPT.txt "
    "preprocessor_config.json "
    "video_preprocessor_config.json processor_config.json audio_tokenizer_config.json "
    "speaker_embeddings_path.json spk_dict.pt adapter.*.safetensors adapter.*.bin "
    // sentence-transformers and its kin
    "modules.json config_sentence_transformers.json sentence_*_config.json router_config.json "
    "cnn_config.json lstm_config.json wordembedding_config.json whitespacetokenizer_config.json "
    "phrasetokenizer_config.json config_setfit.json model_head.pkl colbert_linear.pt "
    "sparse_linear.pt artifact.metadata "
    // Other libraries' configs
    "configuration.json open_clip_config.json scheduler_config.json";

inline constexpr const char* card_and_licence =
    "README README.md README.txt README_??.md [Rr]eadme.md MODEL_CARD.md model_card.md "
    "modelcard.json LICEN[CS]E LICEN[CS]E.md LICEN[CS]E.txt LICEN[CS]E.rst LICEN[CS]E.pdf "
    "LICEN[CS]E-* LICEN[CS]E_*.md LICEN[CS]E_MODEL LICEN[CS]E_CODE *[-_]LICEN[CS]E "
    "*[-_]LICEN[CS]E.md *[-_]LICEN[CS]E.txt [Ll]icen[cs]e [Ll]icen[cs]e.md [Ll]icen[cs]e.txt "
    "COPYING NOTICE NOTICE.md NOTICE.txt Notice Notice.txt "
    "USE_POLICY.md USAGE_POLICY USAGE_POLICY.md";

/// What quantisers write about the weights that they made.
inline constexpr const char* of_quantization =
    "hf_quant_config.json quantize_config.json quant_config.json quantization_config.json "
    "quantization_map.json quanto_qmap.json quant_log.csv recipe.yaml recipe.yml";

inline constexpr const char* indexes = "*.index.json *.index.*.json";

} // namespace folder_names

/// The parts of a name such as "model.fp16-00001-of-00002.safetensors", or that of its index,
/// "model.safetensors.index.fp16.json".
struct weights_name {
  std::string stem;    ///< "model"
  std::string variant; ///< ".fp16"
  std::string format;  ///< "safetensors". Empty if this is no name of weights.
  bool is_shard = false;
  bool is_index = false;

  explicit weights_name(const fs::path& path) {
    constexpr const char* formats = "safetensors sft bin pt pth ckpt h5 msgpack ot onnx onnx_data";
    std::string name = without_shard_number(path.filename().string());
    is_shard = name != path.filename();
    is_index = is_named(name, folder_names::indexes);
    if (is_index || is_named(name, "*.onnx.data")) name.erase(name.rfind('.'));
    stem = name.substr(0, name.find('.'));
    bool ends_with_format = false;
    for (std::size_t dot = stem.size(), end = 0; dot < name.size(); dot = end) {
      end = std::min(name.find('.', dot + 1), name.size());
      const std::string word = name.substr(dot + 1, end - dot - 1);
      ends_with_format = is_listed(word, formats);
      if (ends_with_format) {
        format = word;
      } else if (word != "index") {
        variant += "." + word;
      }
    }
    if (stem.empty() || !(ends_with_format || is_index)) format.clear();
  }

  [[nodiscard]] bool is_safetensors() const { return is_listed(format, "safetensors sft"); }
  [[nodiscard]] bool is_onnx() const { return is_listed(format, "onnx onnx_data"); }
  [[nodiscard]] bool is_adapter() const { return stem == "adapter_model" && !format.empty(); }
  [[nodiscard]] bool is_of_training() const { return is_named(stem, "optimizer* master_weights"); }

  /// Whether some loader takes this for the weights of the folder that it is in.
  [[nodiscard]] bool is_loaded() const {
    if (is_onnx()) {
      return variant.empty() && is_listed(stem, "model encoder_model decoder_model "
                                                "decoder_model_merged decoder_with_past_model");
    }
    if (is_safetensors() && (is_shard || is_index)) return !is_of_training();
    return !format.empty() &&
           is_listed(stem, "model pytorch_model tf_model flax_model rust_model adapter_model "
                           "diffusion_pytorch_model diffusion_flax_model consolidated weights "
                           "open_clip_model open_clip_pytorch_model");
  }

private:
  static std::string without_shard_number(std::string name) {
    constexpr const char* digits = "0123456789";
    const std::size_t of = name.rfind("-of-");
    if (of == std::string::npos || of == 0) return name;
    const std::size_t first = name.find_last_not_of(digits, of - 1);
    const std::size_t end = name.find_first_not_of(digits, of + 4);
    const bool is_numbered = first < of - 1 && name[first] == '-' && end > of + 4;
    return is_numbered ? name.erase(first, end - first) : name;
  }
};

/// The first file in a folder that passes a test.
template <class Test>
std::optional<fs::path> find_in(const fs::path& folder, const std::string& globs,
                                const Test& test) {
  std::optional<fs::path> first;
  for (const fs::path& path : paths_named(folder, globs)) {
    if ((!first || path < *first) && test(path)) first = path;
  }
  return first;
}

inline std::optional<fs::path> config_in(const fs::path& folder) {
  return find_in(folder, folder_names::configs, [](const fs::path&) { return true; });
}

/// An index beside a file that lists it, other than the one called `ignored`.
inline std::optional<fs::path> index_listing(const fs::path& path, const fs::path& ignored = {}) {
  return find_in(folder_of(path), folder_names::indexes, [&](const fs::path& index) {
    if (index.filename() == ignored) return false;
    const std::string map = text_in(index), name = path.filename().string();
    return map.find(text("\"", name, "\"")) != std::string::npos ||
           map.find(text("\"./", name, "\"")) != std::string::npos;
  });
}

/// An ONNX model beside a file that has it as external data, as onnx-safetensors arranges.
inline std::optional<fs::path> onnx_model_reading(const fs::path& path) {
  const std::string name = path.filename().string();
  // The key of an external_data entry, and then its value as protobuf's field 2.
  std::string entry = "location\x12";
  entry += static_cast<char>(name.size());
  if (name.size() >= 0x80) entry += '\1';
  return find_in(folder_of(path), "*.onnx", [&](const fs::path& model) {
    return text_in(model).find(entry + name) != std::string::npos;
  });
}

/// The config or the index that makes a file of weights part of a folder's model.
inline std::optional<fs::path> file_describing(const fs::path& path) {
  if (auto index = index_listing(path)) return index;
  const weights_name name(path);
  const auto is_another = [&path](const fs::path& other) {
    const weights_name theirs(other);
    return other.filename() != path.filename() && (theirs.is_safetensors() || theirs.is_loaded());
  };
  const bool is_weights =
      name.is_loaded() || (name.is_safetensors() && !find_in(folder_of(path), "*", is_another));
  if (!is_weights) return std::nullopt;
  // A repository on the hub has its ONNX export in a folder of that name, under the same config.
  const fs::path folder = real_path(folder_of(path));
  const auto config = config_in(folder_of(path));
  return config || folder.filename() != "onnx" ? config : config_in(folder.parent_path());
}

/// Weights that a loader could pass over, or mix with others, if a new file beside them had this
/// name. Weights that come from the same folder may lie there as a variant, or under a name of
/// their own.
inline std::optional<fs::path> weights_disturbed_by(const fs::path& path, bool is_from_there) {
  const weights_name name(path);
  if (!name.is_safetensors()) return std::nullopt;
  const bool has_config = config_in(folder_of(path)).has_value();
  const bool has_index = !paths_named(folder_of(path), "*.safetensors.index.json").empty();
  return find_in(folder_of(path), "*", [&](const fs::path& other) {
    const weights_name theirs(other);
    const bool are_of_one_set = name.is_shard && theirs.is_shard && name.stem == theirs.stem;
    if (!(has_config || theirs.is_index) || !theirs.is_loaded() || theirs.is_onnx() ||
        are_of_one_set || theirs.is_adapter() != name.is_adapter()) {
      return false;
    }
    // With no index to go by, vLLM reads every safetensors file.
    if (!name.is_loaded()) return !is_from_there && !has_index && theirs.is_safetensors();
    return !is_from_there || theirs.variant == name.variant;
  });
}

/// Whether a loader of the model in this file's folder would read a file of its name.
inline bool is_read_by_loaders(const fs::path& path) {
  const fs::path name = path.filename();
  const auto is_of_model = [](const fs::path& file) {
    return weights_name(file).is_loaded() || is_named(file.filename(), folder_names::configs);
  };
  return (is_of_model(name) || is_named(name, folder_names::for_loaders) ||
          is_named(name, folder_names::of_quantization)) &&
         find_in(folder_of(path), "*", [&](const fs::path& file) {
           return file.filename() != name && is_of_model(file);
         });
}

} // namespace fewbits::rewriter::detail
