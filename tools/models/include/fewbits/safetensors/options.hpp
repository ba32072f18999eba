// What a checkpoint's conversion is asked to do, and what it did.
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/reports.hpp>

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors {

using rewriter::error;
using rewriter::finding;
using rewriter::scaling;
using rewriter::scan_options;
using rewriter::severity;
using rewriter::type_rule;
using rewriter::weight_format;
using rewriter::weight_report;
using rewriter::weight_summary;
using rewriter::work_options;

/// How elements and scales are named and shaped, which decides who can load them.
enum class layout {
  automatic,          ///< `plain` without scales. With them, `compressed_tensors` for a folder.
  plain,              ///< No scales.
  compressed_tensors, ///< For transformers and vLLM.
  deepseek,           ///< float8_e4m3fn in tiles: the `quant_method` "fp8".
  comfyui,            ///< float8 with a scale per tensor, in a lone file.
  gguf,               ///< What an output whose name ends in .gguf gets.
};

/// Texts, as a model's tokenizer gives them.
using token_lists = std::vector<std::vector<std::int64_t>>;

struct convert_options {
  scheme to = scheme::plain(dtype::bfloat16);
  safetensors::layout layout = safetensors::layout::automatic;
  /// Left to itself, it is the layout's own or else the type's usual one.
  scaling scale = scaling::automatic;
  std::uint64_t block_size = 32;
  std::optional<scale_rule> rule{}; ///< Unset, it is `usual_rule`.
  bool dynamic_activations = false; ///< Asks the loader for float8 activations too.
  /// Unset, a weight that would overflow, lose an infinity or mostly underflow is left as it is.
  /// Set, it is converted under this policy. Either way there is a warning.
  std::optional<fewbits::saturation> saturation{};
  std::uint64_t min_elements = 0;    ///< Smaller tensors are left.
  std::vector<std::string> keep{};   ///< Globs for the tensors or modules to leave.
  std::vector<std::string> narrow{}; ///< Globs for the matrices to narrow despite their names.
  bool dry_run = false;              ///< Measures and reports, and writes nothing.
  work_options work{};
  bool overwrite = false;         ///< The output may be a folder that holds another model.
  std::vector<type_rule> rules{}; ///< Each names tensors or modules. `keep` wins over them.
  std::string mix{};              ///< For GGUF, one of `mix_names`, in place of `to`.
  std::uint64_t split_bytes = 0;  ///< For GGUF, the most that a file may take, or 0 for one file.
  /// Runs a language model, and rounds each matrix to suit its inputs. It rescales the norms too.
  bool calibrate = false;
  token_lists inputs{}; ///< For `calibrate`. With none, the model writes its own.
  /// With `calibrate`, and unless it is 0: chooses each matrix's type, to lose least with an
  /// `output_bytes` of at most this. For a folder, `to` is the narrowest. For GGUF it is not used.
  std::uint64_t max_bytes = 0;
  std::filesystem::path imatrix{}; ///< llama.cpp's importance matrix, in place of `calibrate`.
};

struct convert_report {
  safetensors::layout layout = safetensors::layout::plain; ///< Never `automatic`.
  weight_format format;                                    ///< Of the weights that no rule names.
  std::vector<weight_report> weights;  ///< The tensors of floats that did not have that already.
  std::vector<std::string> not_copied; ///< What else the input's folder holds.
  std::uint64_t input_bytes = 0;       ///< Of the safetensors files, like the next.
  std::uint64_t output_bytes = 0;
  std::vector<finding> warnings;
  bool dynamic_activations = false; ///< The config has a loader round activations to float8.
  std::optional<dtype> loaded_as{}; ///< The `dtype` that the config was given, if any.
  std::string mix{};                ///< For GGUF: the name of its mix, or of its type.
  std::vector<std::string> files{}; ///< For GGUF: the file, or each part of it.
  std::optional<rewriter::calibration_report> calibration{};
};

/// The words by which users choose a layout.
inline constexpr std::array<std::pair<std::string_view, layout>, 4> layout_names{
    {{"plain", layout::plain},
     {"compressed-tensors", layout::compressed_tensors},
     {"deepseek", layout::deepseek},
     {"comfyui", layout::comfyui}}};

constexpr std::string_view layout_name(layout which) {
  for (const auto& [name, known] : layout_names) {
    if (known == which) return name;
  }
  return which == layout::gguf ? "gguf" : "auto";
}

} // namespace fewbits::safetensors
