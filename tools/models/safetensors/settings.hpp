// What a model's config says of its quantisation. Any key could change what the tensors mean, so
// one that is not listed here is refused.
#pragma once

#include "gptq.hpp"
#include "module_list.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors::detail {

struct quant_method {
  std::string_view name;
  const char* layout;
  std::string_view keys; ///< Besides `common_keys`.
};

/// Who wrote the model, which layers are wide, and how a loader is to run it. The tensors show all
/// of that which matters.
inline constexpr std::string_view common_keys =
    "quant_method version producer quant_library ignore ignored_layers modules_to_not_convert "
    "modules_to_convert exclude_modules activation_scheme kv_cache_scheme kv_cache_dtype "
    "dequantize run_compressed use_optimized_inference";

inline constexpr std::string_view deepseek_keys =
    "fmt weight_block_size scale_fmt expert_dtype store_dtype is_checkpoint_fp8_serialized "
    "weight_per_tensor act_per_tensor";

inline constexpr std::array<quant_method, 9> quant_methods{{
    {"compressed-tensors", "compressed-tensors",
     "format config_groups quantization_status global_compression_ratio sparsity_config "
     "registry_requires_subclass"},
    {"fp8", "deepseek", deepseek_keys},
    {"mxfp8", "deepseek", deepseek_keys},
    {"mxfp4", "gpt-oss", ""},
    {"modelopt", "modelopt",
     "quant_algo quant_type kv_cache_quant_algo group_size config_groups quantized_layers "
     "with_input_scale"},
    {"fbgemm_fp8", "fbgemm", "activation_scale_ub"},
    {"mistral", "mistral", "qformat_weight qscheme_act"},
    {"gptq", "gptq",
     "bits group_size desc_act sym checkpoint_format format pack_dtype dynamic lm_head meta method "
     // How it was calibrated, and which kernels are to run it.
     "damp_percent damp_auto_increment true_sequential static_groups act_group_aware mse dataset "
     "tokenizer batch_size model_name_or_path model_file_base_name block_name_to_quantize "
     "module_name_preceding_first_block modules_in_block_to_quantize model_seqlen pad_token_id "
     "cache_block_outputs use_cuda_fp16 use_exllama disable_exllama exllama_config "
     "max_input_length "
     "backend autoround_version provider data_type iters lr minmax_lr nsamples seqlen amp train_bs "
     "gradient_accumulate_steps scale_dtype low_gpu_mem_usage enable_minmax_tuning "
     "enable_quanted_input enable_norm_bias_tuning to_quant_block_names quant_block_list"},
    {"awq", "awq",
     "bits w_bit group_size q_group_size zero_point sym format checkpoint_format pack_dtype "
     "lm_head "
     "desc_act meta method backend do_fuse fuse_max_seq_len modules_to_fuse exllama_config"},
}};

inline constexpr std::string_view compressed_formats =
    "dense mixed-precision naive-quantized float-quantized int-quantized pack-quantized "
    "mxfp8-quantized mxfp4-pack-quantized nvfp4-pack-quantized";

/// A key that is null, false or empty asks for nothing.
inline void require_known_keys(const document& object, std::string_view known,
                               std::string_view more = {}) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.items()) {
    if (value.empty() || value == false || is_listed(key, known) || is_listed(key, more)) continue;
    fail_unsupported(key == "transform_config" ? "weights that were rotated"
                                               : "weights with the setting " + quote(key));
  }
}

inline void require_known_value(const document& object, const char* key, std::string_view known) {
  const std::string_view value = string_in(member(object, key));
  if (!value.empty() && !is_listed(value, known)) {
    fail_unsupported(text("the ", key, " ", quote(value)));
  }
}

/// ComfyUI's other formats have the names of ModelOpt's, with their nibbles and scales in another
/// order. `marker` is the JSON object that it keeps for a layer.
inline void require_comfyui_float8(const document& marker) {
  const std::string_view format = string_in(member(marker, "format"));
  if (!is_listed(format, "float8_e4m3fn float8_e5m2")) {
    fail_unsupported("ComfyUI's format " + quote(format));
  }
  require_known_keys(marker, "format full_precision_matrix_mult orig_dtype orig_shape");
}

/// ModelOpt, Mistral and the older files of GPTQ and AWQ may leave the method unsaid.
inline std::string_view method_of(const document& quantization) {
  const std::string_view method = string_in(member(quantization, "quant_method"));
  if (method == "compressed_tensors") return "compressed-tensors";
  if (!method.empty()) return method;
  if (quantization.contains("quant_algo")) return "modelopt";
  if (quantization.contains("w_bit")) return "awq";
  if (quantization.contains("desc_act")) return "gptq";
  return quantization.contains("qformat_weight") ? "mistral" : "";
}

inline const quant_method* find_method(const document& quantization) {
  const std::string_view name = method_of(quantization);
  const auto* const found = std::find_if(quant_methods.begin(), quant_methods.end(),
                                         [name](auto& next) { return next.name == name; });
  return found != quant_methods.end() ? found : nullptr;
}

/// How some of the weights are quantised.
struct config_group {
  config_hints hints;
  module_list targets{document()};
};

struct quantization_settings {
  std::vector<config_group> groups;
  bool is_only_calibrated = false;   ///< There are scales, but they were never applied.
  std::optional<gptq_settings> gptq; ///< Set for GPTQ and AWQ.
};

/// Takes [rows, columns], and ignores anything else.
inline void take_tile(const document& size, config_hints& hints) {
  if (!size.is_array() || size.size() != 2 || count_in(size[0]) == 0 || count_in(size[1]) == 0) {
    return;
  }
  hints.is_told = true;
  hints.tile_rows = count_in(size[0]);
  hints.tile_columns = count_in(size[1]);
}

inline config_hints read_group(const document& weights) {
  require_known_keys(weights, "type num_bits symmetric strategy group_size block_structure dynamic "
                              "actorder observer observer_kwargs scale_dtype zp_dtype");
  require_known_value(weights, "strategy", "tensor channel group tensor_group block");
  config_hints hints;
  hints.is_told = !member(weights, "strategy").is_null();
  take_tile({1U, member(weights, "group_size")}, hints);
  take_tile(member(weights, "block_structure"), hints);
  if (string_in(member(weights, "type")) == "int") {
    hints.integer_bits = count_in(member(weights, "num_bits"));
  }
  hints.has_zero_points = member(weights, "symmetric") == false;
  return hints;
}

inline void add_compressed(const document& quantization, quantization_settings& settings) {
  const std::string_view sparsity =
      string_in(member(member(quantization, "sparsity_config"), "format"));
  if (!sparsity.empty() && sparsity != "dense") fail_unsupported("sparse weights");
  require_known_value(quantization, "format", compressed_formats);
  settings.is_only_calibrated = string_in(member(quantization, "format")) == "dense" ||
                                is_listed(string_in(member(quantization, "quantization_status")),
                                          "initialized calibration frozen decompressed");
  for (const document& group : member(quantization, "config_groups")) {
    require_known_keys(group, "targets format weights input_activations output_activations");
    require_known_value(group, "format", compressed_formats);
    if (const document& weights = member(group, "weights"); weights.is_object()) {
      settings.groups.push_back({read_group(weights), module_list(member(group, "targets"))});
    }
  }
}

inline gptq_settings read_gptq(document told, bool is_awq) {
  gptq_settings made{is_awq};
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    std::string word(string_in(member(told, key)));
    for (char& letter : word) letter = char(std::tolower(static_cast<unsigned char>(letter)));
    told[key] = word;
    if (is_awq || key[0] != 'v') require_known_value(told, key, is_awq ? "gemm" : "gptq gptq_v2");
  }
  require_known_value(told, "pack_dtype", "int32");
  require_known_value(told, "data_type", "int");
  if (member(told, "backend") == "llm-awq") fail_unsupported("the backend 'llm-awq'");
  const bool is_second = told["checkpoint_format"] == "gptq_v2" || told["format"] == "gptq_v2";
  if (!is_awq && !is_second) {
    const bool is_gptqmodels =
        contains(member(member(told, "meta"), "quantizer").dump(), "gptqmodel");
    made.zeros = is_gptqmodels ? zero_storage::words_less_ones : zero_storage::each_less_one;
  }
  if (!member(told, "dynamic").empty()) return made;
  made.bits = unsigned(count_in(member(told, told.contains("bits") ? "bits" : "w_bit")));
  const document& size = member(told, told.contains("group_size") ? "group_size" : "q_group_size");
  made.group_size = size == -1 ? scheme::whole : count_in(size);
  made.is_reordered = !is_awq && member(told, "desc_act") == true && size != -1 &&
                      member(told, "static_groups") != true;
  return made;
}

/// Adds what one config says. Throws `error` for what fewbits cannot account for.
inline void add_settings(const document& quantization, quantization_settings& settings) {
  const quant_method* const method = find_method(quantization);
  if (method == nullptr) fail_unsupported("the quant_method " + quote(method_of(quantization)));
  require_known_keys(quantization, common_keys, method->keys);
  require_known_value(quantization, "qformat_weight", "fp8_e4m3");
  require_known_value(quantization, "quant_algo",
                      "FP8 FP8_PER_CHANNEL_PER_TOKEN FP8_PB_WO MXFP8 NVFP4 W4A16_NVFP4 "
                      "MIXED_PRECISION");
  if (is_listed(method->name, "gptq awq"))
    settings.gptq = read_gptq(quantization, method->name == "awq");
  if (method->name == "compressed-tensors") return add_compressed(quantization, settings);
  take_tile(member(quantization, "weight_block_size"), settings.groups.emplace_back().hints);
}

} // namespace fewbits::safetensors::detail
