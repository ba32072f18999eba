// The ways in which a well-formed checkpoint fails to load, or loads and is wrong.
//
// What goes wrong in transformers, which such a folder is for, is an error. What goes wrong only in
// vLLM, or cannot be tested, is a warning.
#pragma once

#include "digits.hpp"
#include "gguf_files.hpp"
#include "groups.hpp"
#include "library.hpp"
#include "roles.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

inline constexpr const char* convert_again = "Convert the model, or the one that it was made from.";

/// The warning for what transformers loads, and vLLM stops at in any form.
inline std::optional<finding> lack_of_kernel(const scheme& held, const loader_facts& loader) {
  if (loader.has(is_wide_in_vllm)) {
    return finding{severity::warning, "kernel",
                   text("transformers loads it, but vLLM cannot quantise the layers of ",
                        quote(loader.model_type)),
                   "For vLLM, use a 16-bit type."};
  }
  if (!held.is_integer || scaling_of(held) != scaling::block ||
      is_listed(text(held.block), "32 64 128 256")) {
    return std::nullopt;
  }
  return finding{severity::warning, "kernel",
                 text("transformers loads ", describe(held), ", but vLLM has no kernel for it"),
                 "For vLLM, use a group size of 32, 64 or 128."};
}

inline bool is_widened_on_loading(const document& quantization) {
  return member(quantization, "dequantize") == true;
}

/// Whether any group of a config passes a test.
template <class Test>
bool any_group(const document& quantization, const Test& test) {
  const document& groups = member(quantization, "config_groups");
  return std::any_of(groups.begin(), groups.end(), test);
}

/// Whether a config group takes every module of a class.
inline bool targets_all(const document& quantization, std::string_view kind) {
  return any_group(quantization, [kind](const document& group) {
    const document& targets = member(group, "targets");
    return std::any_of(targets.begin(), targets.end(),
                       [kind](const document& name) { return string_in(name) == kind; });
  });
}

/// The linear layers that are wide, though the config makes a loader expect them narrow, and those
/// that are narrow though it does not.
inline void note_unlisted(const contents& model, const document& quantization,
                          finding_list& found) {
  module_list ignored(member(quantization, "ignore"));
  const bool takes_all = targets_all(quantization, "Linear");
  const auto judge = [&](std::string_view module, bool is_narrow) {
    if (!is_narrow && !takes_all) return;
    const std::string name = text(module, ".weight");
    const std::optional<bool> is_ignored = ignored.has(module);
    if (!is_ignored) {
      found.warn("untested", name, "the config's `ignore` has a pattern that fewbits cannot try",
                 "See for yourself that it matches the unquantised layers, and no others.");
    } else if (is_narrow && *is_ignored) {
      found.add(severity::error, "ignored", name,
                "quantised, but in the config's `ignore`, so a loader drops the scales",
                "Take the module out of `ignore`.");
    } else if (!is_narrow && !*is_ignored) {
      found.add(severity::error, "not-ignored", name,
                "unquantised, but not in the config's `ignore`, so a loader fails or gives NaN",
                "Add the module to `ignore`.");
    }
  };
  for (const tensor& next : model.tensors) {
    if (!is_weight_matrix(next)) continue;
    const std::string_view module = module_of(next.name);
    const bool is_linear = !role_of(module, {}) && is_surely_linear(module);
    if (next.source->scaled || is_linear || module == "lm_head")
      judge(module, !!next.source->scaled);
  }
  const document& classes = member(model.config, "architectures");
  const bool is_causal = std::any_of(classes.begin(), classes.end(), [](const document& name) {
    return ends_with(string_in(name), "ForCausalLM");
  });
  if (find_named(model.tensors, "lm_head.weight") == nullptr && is_causal &&
      member(model.config, "tie_word_embeddings") != false) {
    judge("lm_head", /*is_narrow=*/false);
  }
}

/// What the loaders make of an expert that has scales in the compressed-tensors layout.
inline void note_expert_traps(const tensor& next, const weight_format& format,
                              const document& quantization, const loader_facts& loader,
                              finding_list& found) {
  const auto refuse = [&](const char* fault) {
    found.add(severity::error, "loader", next.name, fault, convert_again);
  };
  const auto has_activations = [](const document& group) {
    return member(group, "input_activations").is_object();
  };
  if (is_scaled(format.scheme, dtype::float8_e4m3fn) && !any_group(quantization, has_activations)) {
    found.warn("loader", next.name, "vLLM takes float8 experts only with float8 activations",
               "For vLLM, convert the model that this one was made from.");
  }
  if (next.shape.size() > 2 || loader.experts == experts_form::stacked) {
    return refuse("transformers takes no scales for the experts of this model");
  }
  if (loader.experts == experts_form::linear_or_turned) return;
  if (next.source->scaled->view.tensor_divisor != 1) {
    refuse("transformers drops the tensor scale of NVFP4 experts, and gives wrong results");
  }
  if (format.scheme.has_zero_points()) refuse("transformers drops the zero points of experts");
  if (format.scale == scaling::tile || format.scheme == scheme::mxfp8()) {
    refuse("transformers cannot load float8 experts with block or group scales from "
           "compressed-tensors");
  }
}

/// Whether loaders would decode a weight by its own group, in a config that has several.
inline void note_wrong_group(const tensor& next, config_groups& groups, bool is_widened,
                             const loader_facts& loader, finding_list& found) {
  const std::optional<bool> by_name = groups.suit_by_name(next);
  const bool is_renamed =
      loader.has(renames_layers) || (loader.has(renames_owners) && by_name != true);
  const bool is_expert = is_joined_expert(next, loader);
  const bool is_joined = is_expert && loader.joins_experts();
  const bool as_layer =
      is_widened ? suits(groups.for_the_rest(), next) : is_renamed || by_name != false;
  if (!(is_expert && suits(groups.for_experts(), next)) && (is_joined || !as_layer)) {
    found.add(
        severity::error, "wrong-group", next.name,
        "transformers decodes it by a group of the config that has another scheme",
        is_joined ? "It has one scheme for all experts. Convert the model again."
        : is_widened
            ? R"(It has one scheme for all linear layers under "dequantize". Take that key out.)"
            : "Mend the groups' `targets`.");
  } else if (is_renamed && !is_widened && !is_joined) {
    found.warn("untested", next.name,
               "transformers renames it, and the config's `targets` go by the new name",
               "Load the model, and see that no weight is missing.");
  } else if (by_name == false && !is_renamed) {
    found.warn("wrong-group", next.name,
               "vLLM decodes it by a group of the config that has another scheme",
               "For vLLM, mend the groups' `targets`.");
  }
}

/// vLLM joins some projections, and then has one scheme and one tensor scale for them.
inline void note_unequal_fused(const contents& model, finding_list& found) {
  std::map<std::string, const stored_matrices*> firsts;
  const auto is_alike = [](const scheme& a, const scheme& b) {
    const bool is_by_row = a.block_rows == 1; // A matrix of one tile does not show the tiles' size.
    return a.has_elements_of(b) && a.offset == b.offset && is_by_row == (b.block_rows == 1) &&
           (!is_by_row || a.block == b.block);
  };
  for (const tensor& next : model.tensors) {
    if (!is_weight_matrix(next)) continue;
    const stored_matrices* const mine = next.source->scaled.get();
    const stored_matrices* const first = firsts.emplace(fused_name(next.name), mine).first->second;
    if ((mine == nullptr) != (first == nullptr)) {
      found.warn("fused", next.name, "vLLM joins projections, and only some of these are quantised",
                 "Convert the model again, with all or none of them.");
    } else if (mine != nullptr && !is_alike(mine->held(), first->held())) {
      found.warn("fused", next.name, "vLLM joins projections, and these have different schemes",
                 "Convert the model again, with one type for them.");
    } else if (mine != nullptr && (mine->view.tensor_divisor != first->view.tensor_divisor ||
                                   mine->view.tensor_scale != first->view.tensor_scale)) {
      found.warn("fused", next.name,
                 "vLLM joins projections and keeps one tensor scale, but these differ",
                 "Convert the model again: fewbits gives them one scale.");
    }
  }
}

inline void note_compressed_traps(const contents& model, const document& quantization,
                                  const loader_facts& loader, finding_list& found) {
  const dtype own = own_type(model);
  const bool takes_embeddings = targets_all(quantization, "Embedding");
  const bool is_widened = is_widened_on_loading(quantization);
  config_groups groups(quantization);
  const document& for_experts = member(groups.for_experts(), "weights");
  const bool lets_wide_through =
      member(for_experts, "type") == "float" && member(for_experts, "num_bits") == 8;
  for (const tensor& next : model.tensors) {
    if (!next.format) continue;
    const std::string_view module = module_of(next.name);
    const char* const again = convert_again;
    if (!next.source->scaled) {
      const bool is_turned = loader.experts == experts_form::linear_or_turned;
      if ((!lets_wide_through && is_rearranged(next, loader)) ||
          (is_turned && is_any_stack(next))) {
        found.add(severity::error, "loader", next.name,
                  "transformers drops these unquantised weights under this config", again);
      }
      continue;
    }
    if (groups.size() > 1) note_wrong_group(next, groups, is_widened, loader, found);
    if (!experts_of(next.name).empty()) {
      note_expert_traps(next, *next.format, quantization, loader, found);
    }
    if (has_ending(module, loader.wide)) {
      found.add(severity::error, "loader", next.name,
                "a loader would not apply the scales of this module", again);
    }
    if (is_block_format(next.format->scheme) && own != dtype::bfloat16 && !is_widened &&
        !is_joined_expert(next, loader)) {
      found.add(severity::error, "loader", next.name,
                text("transformers dequantises ", next.type, " to bfloat16, and the model is ",
                     name_of(own)),
                R"(Add "dequantize": true to quantization_config.)");
    }
    if (const auto lack = lack_of_kernel(next.format->scheme, loader)) {
      found.warn("kernel", next.name, lack->message, lack->advice);
    }
    if (is_conv1d(next)) {
      found.add(severity::error, "conv1d", next.name,
                "compressed-tensors loads GPT-2's Conv1D wrongly", again);
    }
    if (is_embedding(module) && !takes_embeddings) {
      found.add(severity::error, "narrow-embedding", next.name,
                "an embedding with scales, which a loader takes only for linear layers", again);
    }
    const tensor_source& stored = *next.source;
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
  note_unlisted(model, quantization, found);
}

/// A loader casts every tensor to the type that the config names.
inline void note_overflow(const contents& model, finding_list& found) {
  const std::optional<dtype> type = type_in_config(model.config);
  if (!type) return;
  std::vector<const tensor*> all;
  all.reserve(model.tensors.size());
  for (const tensor& next : model.tensors) all.push_back(&next);
  if (const tensor* large = first_to_overflow(all, *type, {})) {
    found.add(severity::error, "overflow", large->name,
              text("a loader casts it to the config's ", name_of(*type), ", which overflows"),
              "Set the config's dtype to bfloat16 or float32.");
  }
}

/// What is wrong with a checkpoint whose files can be read.
inline std::vector<finding> findings_in(const contents& model) {
  if (model.gguf) return gguf_findings(model);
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
  if (model.is_folder && model.is_quantized() && model.quantizations.empty()) {
    findings.push_back(
        {severity::error, "no-config",
         "tensors have scales, but the config does not say so, and a loader would ignore them",
         "Get the model's own config.json, or convert the model."});
  }
  finding_list found;
  note_overflow(model, found);
  if (model.quantizations.empty() || model.config.is_null()) {
    found.append_to(findings);
    return findings;
  }

  const document& quantization = model.quantizations.front();
  const loader_facts loader = loader_of(model);
  const bool is_for_transformers = is_listed(model.layout, "compressed-tensors deepseek");
  if (is_for_transformers && !loader.reads_scales()) {
    findings.push_back(
        {severity::error, "loader",
         text(loader.library_name(), " cannot load this model in the ", model.layout, " format"),
         "Convert it to a 16-bit type."});
  } else if (!loader.is_tested) {
    findings.push_back(untested(loader));
  } else if (is_for_transformers && !loader.has(runs_narrow) &&
             !is_widened_on_loading(quantization)) {
    warn("untested",
         text("transformers is known to load a quantised ", quote(loader.model_type),
              " only if it dequantises the weights at once"),
         R"(Add "dequantize": true to quantization_config.)");
  }
  note_unequal_fused(model, found);
  if (model.layout == "compressed-tensors") {
    note_compressed_traps(model, quantization, loader, found);
  }
  if (model.layout == "modelopt") {
    warn("loader", "transformers cannot load ModelOpt's format",
         "Load the model in vLLM, or convert it.");
  }
  for (const tensor& next : model.tensors) {
    if (model.layout != "deepseek" || !next.source->scaled) continue;
    const writable_matrix_view& view = next.source->scaled->view;
    if (!misfit(view.held, view.rows(), view.columns())) continue;
    found.warn("loader", next.name,
               "the last 2-D blocks are short, which transformers on a CPU reads wrongly",
               "Load the model in vLLM, or convert it to bfloat16.");
  }
  found.append_to(findings);
  return findings;
}

} // namespace fewbits::safetensors::detail
