// The ways in which a well-formed checkpoint fails to load, or loads and is wrong.
//
// What is said of transformers was seen with 5.27 and compressed-tensors 0.21 on a CPU. What is
// said of vLLM comes from its source.
#pragma once

#include <fewbits/safetensors/roles.hpp>

#include <regex.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// What transformers makes of a weight that has this format in the compressed-tensors layout.
inline void note_format_traps(std::string_view name, const weight_format& format, dtype own_type,
                              finding_list& found) {
  const bool is_expert = !experts_of(name).empty();
  if (is_expert && format.scheme == scheme::nvfp4()) {
    found.warn("loader", name,
               "transformers drops the tensor scale of NVFP4 experts, and gives wrong results",
               "Load the model in vLLM, or use mxfp4 or int4.");
  }
  if (is_expert && format.scale == scaling::tile) {
    found.warn("loader", name, "transformers cannot load experts in tiles from compressed-tensors",
               text("Load the model in vLLM, or use ", control::layout, " deepseek."));
  }
  if (is_expert && format.scheme == scheme::mxfp8()) {
    found.warn("loader", name, "transformers cannot load MXFP8 experts",
               "Load the model in vLLM, or use float8_e4m3fn.");
  }
  if (format.scheme.block != 0 && own_type != dtype::bfloat16) {
    found.warn("loader", name,
               text("transformers widens ", format.scheme.name, " to bfloat16, and the model is ",
                    name_of(own_type)),
               "Load it with dtype=\"bfloat16\".");
  }
}

/// The `ignore` list of compressed-tensors: names, and Python's regular expressions after "re:".
class ignore_list {
public:
  explicit ignore_list(const document& entries) {
    for (const document& entry : entries) {
      const std::string_view words = string_in(entry);
      if (starts_with(words, "re:")) {
        patterns_.emplace_back(words.substr(3));
      } else {
        names_.insert(words);
      }
    }
  }

  /// Those of the modules that are surely not on the list: none, if a pattern cannot be tried.
  [[nodiscard]] std::vector<std::string> missing(std::vector<std::string> modules) const {
    const auto drop = [&modules](const auto& is_listed) {
      modules.erase(std::remove_if(modules.begin(), modules.end(), is_listed), modules.end());
    };
    drop([this](const std::string& module) { return names_.count(module) != 0; });
    constexpr std::size_t most_patterns = 100;
    if (modules.empty() || patterns_.size() > most_patterns) return {};
    for (const std::string& pattern : patterns_) {
      regex_t compiled;
      if (!is_plain(pattern) ||
          ::regcomp(&compiled, text("^(", pattern, ")").c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
        return {};
      }
      drop([&compiled](const std::string& module) {
        return ::regexec(&compiled, module.c_str(), 0, nullptr, 0) == 0;
      });
      ::regfree(&compiled);
    }
    return modules;
  }

private:
  /// Whether POSIX reads a pattern as Python does, and quickly.
  static bool is_plain(std::string_view pattern) {
    for (std::size_t at = 0; (at = pattern.find('\\', at)) != std::string_view::npos; at += 2) {
      if (pattern.substr(at, 2) != "\\.") return false;
    }
    const auto repeats = std::count_if(pattern.begin(), pattern.end(),
                                       [](char c) { return contains("*+?", {&c, 1}); });
    constexpr std::size_t longest = 2000;
    constexpr int most_repeats = 6;
    return pattern.size() <= longest && repeats <= most_repeats && !contains(pattern, "{") &&
           !contains(pattern, "(?");
  }

  std::set<std::string_view> names_;
  std::vector<std::string> patterns_;
};

/// Whether a config group takes every module of a class.
inline bool targets_all(const document& quantization, std::string_view kind) {
  for (const document& group : member(quantization, "config_groups")) {
    for (const document& target : member(group, "targets")) {
      if (string_in(target) == kind) return true;
    }
  }
  return false;
}

/// The linear layers that are wide, though the config makes a loader expect them narrow.
inline void note_unlisted(const contents& model, finding_list& found) {
  if (!targets_all(model.quantization, "Linear")) return;
  std::vector<std::string> wide;
  for (const tensor& next : model.tensors) {
    const std::string_view module = module_of(next.name);
    if (is_weight_matrix(next) && !next.source.scaled && !role_of(module, /*has_layers=*/true)) {
      wide.emplace_back(module);
    }
  }
  const tensor* const head = find_named(model.tensors, "lm_head.weight");
  const document& classes = member(model.config, "architectures");
  const bool is_causal = std::any_of(classes.begin(), classes.end(), [](const document& name) {
    return ends_with(string_in(name), "ForCausalLM");
  });
  const bool is_tied =
      head == nullptr && is_causal && member(model.config, "tie_word_embeddings") != false;
  if (is_tied || (head != nullptr && !head->source.scaled)) wide.emplace_back("lm_head");
  for (const std::string& module :
       ignore_list(member(model.quantization, "ignore")).missing(wide)) {
    // Other modules may be listed under the names that a loader gives them.
    const bool is_head = module == "lm_head";
    found.add(is_head ? severity::error : severity::warning, "not-ignored", module + ".weight",
              "wide, but not in the config's `ignore`, so the model loads and gives NaN",
              is_head ? "Add \"lm_head\" to `ignore`." : "Add the module to `ignore`.");
  }
}

/// vLLM joins some projections, and then has one scheme and one tensor scale for them.
inline void note_unequal_fused(const contents& model, finding_list& found) {
  std::map<std::string, const stored_matrices*> firsts;
  for (const tensor& next : model.tensors) {
    if (!is_weight_matrix(next)) continue;
    const stored_matrices* const mine = next.source.scaled.get();
    const stored_matrices* const first = firsts.emplace(fused_name(next.name), mine).first->second;
    if ((mine == nullptr) != (first == nullptr)) {
      found.warn("fused", next.name, "vLLM joins projections, and only some of these are narrow",
                 "Convert the model again, with all or none of them.");
    } else if (mine != nullptr &&
               (mine->divisor != first->divisor || mine->multiplier != first->multiplier)) {
      found.warn("fused", next.name,
                 "vLLM joins projections and keeps one tensor scale, but these differ",
                 "Convert the model again: fewbits gives them one scale.");
    }
  }
}

inline void note_compressed_traps(const contents& model, finding_list& found) {
  const dtype own = own_type(model);
  const bool takes_embeddings = targets_all(model.quantization, "Embedding");
  for (const tensor& next : model.tensors) {
    if (!next.source.scaled || !next.format) continue;
    note_format_traps(next.name, *next.format, own, found);
    const std::string_view module = module_of(next.name);
    constexpr const char* again = "Convert the model that this one was made from.";
    if (is_conv1d(next)) {
      found.add(severity::error, "conv1d", next.name,
                "compressed-tensors loads GPT-2's Conv1D wrongly", again);
    }
    if (is_embedding(module) && !takes_embeddings) {
      found.add(severity::error, "narrow-embedding", next.name,
                "an embedding with scales, which a loader takes only for linear layers", again);
    }
    const tensor_source& stored = next.source;
    if (stored.scale_type->code == "F8_E8M0") {
      found.add(severity::error, "scale-type", next.name,
                "transformers misreads scales of F8_E8M0, and wants the same bytes as U8", again);
    }
    if (stored.scale_type->number == dtype::float32 && own != dtype::float32) {
      found.warn("scale-type", next.name,
                 text("transformers rounds these float32 scales to ", name_of(own)),
                 "Expect a little more error, or load the model in float32.");
    }
    if (stored.scale_rank == 1 && next.format->scale == scaling::channel) {
      found.add(severity::error, "scale-shape", next.name,
                "transformers wants a scale per channel in the shape [rows, 1]", again);
    }
  }
  note_unlisted(model, found);
}

/// What is wrong with a checkpoint whose files can be read.
inline std::vector<finding> findings_in(const contents& model) {
  std::vector<finding> findings = model.faults;
  if (!findings.empty()) return findings;
  const auto warn = [&findings](const char* code, const std::string& message, const char* advice) {
    findings.push_back({severity::warning, code, message, advice});
  };
  const auto lacks_format = [](const shard& next) {
    return !next.metadata.empty() && next.metadata.count("format") == 0;
  };
  if (model.is_folder && std::any_of(model.shards.begin(), model.shards.end(), lacks_format)) {
    warn("metadata", "transformers 4 refuses metadata that has no \"format\"",
         "Converting the model adds it.");
  }
  if (!model.index.is_null() && !member(model.index, "metadata").is_object()) {
    warn("index", "transformers needs \"metadata\" in the index", "Converting the model adds it.");
  }
  if (model.is_folder && model.is_quantized() && model.quantization.empty()) {
    findings.push_back(
        {severity::error, "no-config",
         "tensors have scales, but the config does not say so, and a loader would ignore them",
         "Get the model's own config.json, or convert the model."});
  }
  if (model.quantization.empty()) return findings;

  finding_list found;
  note_unequal_fused(model, found);
  if (model.layout == "compressed-tensors") note_compressed_traps(model, found);
  if (model.layout == "modelopt") {
    warn("loader", "transformers cannot load ModelOpt's layout",
         "Load the model in vLLM, or convert it.");
  }
  for (const tensor& next : model.tensors) {
    if (model.layout != "deepseek" || !next.source.scaled) continue;
    const tiling& tiles = next.source.scaled->tiles;
    if (tiles.rows % tiles.tile_rows == 0 && tiles.columns % tiles.tile_columns == 0) continue;
    found.warn("loader", next.name,
               "the last tiles are short, which transformers on a CPU reads wrongly",
               "Load the model in vLLM, or convert it to bfloat16.");
  }
  found.append_to(findings);
  return findings;
}

} // namespace fewbits::safetensors::detail
