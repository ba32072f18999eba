// Finds the stored tensors that belong together, by their names.
#pragma once

#include <fewbits/safetensors/files.hpp>
#include <fewbits/safetensors/matrices.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// A checkpoint as it was read.
struct contents : checkpoint_files {
  std::vector<tensor> tensors; ///< Sorted by name.
  std::string layout = "plain";
  std::vector<finding> faults; ///< Why its quantisation cannot be read, if that is so.

  [[nodiscard]] bool is_quantized() const { return layout != "plain"; }
};

/// The endings of the names of a weight's elements and scales, and of the weight without them.
struct spelling {
  const char* layout;
  std::string_view elements, scales, restored;
};

inline constexpr std::array<spelling, 8> spellings{{
    {"compressed-tensors", "weight_packed", "weight_scale", "weight"},
    {"compressed-tensors", "weight", "weight_scale", "weight"}, // also ModelOpt's and ComfyUI's
    {"compressed-tensors", "_proj", "_proj_scale", "_proj"},    // stacked experts
    {"deepseek", "weight", "weight_scale_inv", "weight"},       // multiplied, despite the name
    {"deepseek", "weight", "scale", "weight"},
    {"deepseek", "_proj", "_proj_scale_inv", "_proj"},
    {"comfyui", "weight", "scale_weight", "weight"},
    {"gpt-oss", "_blocks", "_scales", ""},
}};

/// The layouts, by the `quant_method` of a config.
inline constexpr std::array<std::pair<std::string_view, const char*>, 6> quant_methods{
    {{"compressed-tensors", "compressed-tensors"},
     {"fp8", "deepseek"},
     {"mxfp8", "deepseek"},
     {"mxfp4", "gpt-oss"},
     {"modelopt", "modelopt"},
     {"fbgemm_fp8", "fbgemm"}}};

inline constexpr const char* comfyui_metadata_key = "_quantization_metadata";

/// Fails if the config says that the tensors mean something else than they seem to.
inline config_hints read_hints(const document& quantization) {
  if (!member(quantization, "transform_config").empty()) {
    fail_unsupported("weights that were rotated");
  }
  const std::string_view sparsity =
      string_in(member(member(quantization, "sparsity_config"), "format"));
  if (!sparsity.empty() && sparsity != "dense") fail_unsupported("sparse weights");
  const auto require_known = [](const document& owner) {
    const std::string_view format = string_in(member(owner, "format"));
    if (format.empty() || is_listed(format, "dense mixed-precision naive-quantized float-quantized "
                                            "int-quantized pack-quantized mxfp8-quantized "
                                            "mxfp4-pack-quantized nvfp4-pack-quantized")) {
      return;
    }
    fail_unsupported("the format " + quote(format));
  };
  config_hints hints;
  const auto take_tile = [&hints](const document& size) {
    if (!size.is_array() || size.size() != 2 || count_in(size[0]) == 0 || count_in(size[1]) == 0) {
      return;
    }
    hints.tile_rows = count_in(size[0]);
    hints.tile_columns = count_in(size[1]);
  };
  take_tile(member(quantization, "weight_block_size"));
  if (string_in(member(quantization, "quant_method")) != "compressed-tensors") return hints;

  require_known(quantization);
  std::set<std::uint64_t> widths;
  for (const document& group : member(quantization, "config_groups")) {
    require_known(group);
    const document& weights = member(group, "weights");
    take_tile(member(weights, "block_structure"));
    if (string_in(member(weights, "type")) == "int") {
      widths.insert(count_in(member(weights, "num_bits")));
    }
  }
  if (widths.size() == 1) hints.integer_bits = *widths.begin();
  return hints;
}

/// ComfyUI's other formats have the names of ModelOpt's, with their nibbles and scales in another
/// order. `marker` is the JSON object that it keeps for a layer.
inline void require_comfyui_float8(const document& marker) {
  const std::string_view format = string_in(member(marker, "format"));
  if (!is_listed(format, "float8_e4m3fn float8_e5m2")) {
    fail_unsupported("ComfyUI's format " + quote(format));
  }
}

class recognizer {
public:
  recognizer(contents& model, std::vector<stored_tensor> stored)
      : model_(model), stored_(std::move(stored)), is_taken_(stored_.size()) {}

  /// Fills in the model's tensors, layout and faults. After a fault, the tensors that it is about
  /// are listed as they are stored.
  void run() {
    try {
      read_config();
      for (const stored_tensor& next : stored_) join_parts(next);
    } catch (const error& failure) {
      model_.faults = failure.findings();
    }
    const bool is_understood = model_.faults.empty();
    model_.tensors.reserve(model_.tensors.size() +
                           std::size_t(std::count(is_taken_.begin(), is_taken_.end(), false)));
    for (std::size_t at = 0; at < stored_.size(); ++at) {
      stored_tensor& next = stored_[at];
      if (is_taken_[at] || ends_with(next.name, "scaled_fp8")) continue; // ComfyUI's older marker
      if (is_understood) note_if_stranded(next);
      const auto& number = next.type->number;
      model_.tensors.push_back(
          {std::move(next.name),
           next.type->name,
           std::move(next.shape),
           next.span.size,
           number ? std::optional(weight_format{scheme::plain(*number)}) : std::nullopt,
           {next.type, next.span, next.shard}});
    }
    faults_.append_to(model_.faults);
    sort_by_name(model_.tensors);
  }

private:
  void read_config() {
    const document& quantization = model_.quantization;
    if (!quantization.empty()) {
      std::string_view method = string_in(member(quantization, "quant_method"));
      if (method.empty() && quantization.contains("quant_algo")) method = "modelopt";
      const auto* const known = std::find_if(quant_methods.begin(), quant_methods.end(),
                                             [method](auto& next) { return next.first == method; });
      model_.layout = known != quant_methods.end() ? known->second : "unknown";
      if (known == quant_methods.end()) fail_unsupported("the quant_method " + quote(method));
      hints_ = read_hints(quantization);
    }
    for (const shard& next : model_.shards) {
      const auto found = next.metadata.find(comfyui_metadata_key);
      if (found == next.metadata.end()) continue;
      model_.layout = "comfyui";
      const document markers = document::parse(found->second, nullptr, false);
      if (!markers.is_object()) fail_damaged("damaged", text(comfyui_metadata_key, " is not JSON"));
      for (const document& marker : member(markers, "layers")) require_comfyui_float8(marker);
    }
  }

  [[nodiscard]] std::size_t place_of(const stored_tensor& part) const {
    return static_cast<std::size_t>(&part - stored_.data());
  }

  /// If `elements` is narrow and has scales, adds the weight that they make.
  void join_parts(const stored_tensor& elements) {
    if (elements.type->bits > 8 && elements.type->code != "I32") return;
    for (const spelling& spelt : spellings) {
      if (!ends_with(elements.name, spelt.elements)) continue;
      const std::string_view stem = without(elements.name, spelt.elements);
      const stored_tensor* const scales = find_named(stored_, text(stem, spelt.scales));
      if (scales == nullptr) continue;
      try {
        add_weight(stem, spelt, elements, *scales);
      } catch (const error& failure) {
        const finding& cause = failure.findings().front();
        faults_.add(severity::error, cause.code.c_str(), elements.name, cause.message,
                    cause.advice);
        is_refused_ = true;
      }
      return;
    }
  }

  void add_weight(std::string_view stem, const spelling& spelt, const stored_tensor& elements,
                  const stored_tensor& scales) {
    std::vector<const stored_tensor*> used{&elements, &scales};
    // Whatever this finds counts as a part of the weight, and is not listed as a tensor.
    const auto part = [&](const char* ending) {
      const stored_tensor* const found = find_named(stored_, text(stem, ending));
      if (found != nullptr) used.push_back(found);
      return found;
    };
    weight_parts parts{&elements, &scales};
    parts.multiplier = part("weight_scale_2");
    parts.divisor = part("weight_global_scale");
    parts.true_shape = part("weight_shape");
    parts.is_in_blocks = spelt.elements == "_blocks";
    // These are about activations, and mean nothing once the weight has changed.
    for (const char* ending :
         {"input_scale", "input_global_scale", "input_zero_point", "scale_input", "output_scale"}) {
      part(ending);
    }
    if (part("weight_g_idx") != nullptr) fail_unsupported("columns that were reordered");
    if (part("pre_quant_scale") != nullptr) fail_unsupported("weights with scaled inputs (AWQ)");
    if (const stored_tensor* const zeros = part("weight_zero_point")) {
      if (zeros->type->code == "I32" ||
          small_contents(*zeros).find_first_not_of('\0') != std::string::npos) {
        fail_unsupported("weights with zero points");
      }
    }
    const stored_tensor* const marker = part("comfy_quant");
    if (marker != nullptr) {
      require_comfyui_float8(document::parse(small_contents(*marker), nullptr, false));
    }

    std::string name = text(stem, spelt.restored);
    if (name != elements.name && find_named(stored_, name) != nullptr) {
      fail_damaged("defined-twice", text("there is also a tensor ", quote(name)));
    }
    tensor& made = model_.tensors.emplace_back(scaled_tensor(std::move(name), parts, hints_));
    for (const stored_tensor* next : used) {
      made.bytes += next->span.size;
      is_taken_[place_of(*next)] = true;
    }
    if (model_.is_quantized()) return;
    model_.layout = marker != nullptr             ? "comfyui"
                    : parts.multiplier != nullptr ? "modelopt"
                                                  : spelt.layout;
  }

  static std::string small_contents(const stored_tensor& part) {
    constexpr std::uint64_t most = 16U << 20;
    if (part.span.size > most) fail_unsupported(text(quote(part.name), ", which is too large"));
    return payload_in_file(part.span).read_all();
  }

  /// Notes elements that have no scales though they must, and scales that have no elements.
  void note_if_stranded(const stored_tensor& part) {
    const std::string_view name = part.name;
    if (ends_with(name, ".qweight") || contains(name, ".quant_state.") ||
        (ends_with(name, ".weight") && part.type->code == "U32")) {
      return faults_.add(severity::error, "unsupported", name,
                         "fewbits cannot read the weights of GPTQ, AWQ, MLX or bitsandbytes",
                         "Start from the model before it was quantised.");
    }
    const bool is_narrow_weight = part.type->bits <= 8 && ends_with(name, ".weight");
    const bool needs_scales =
        ends_with(name, ".weight_packed") || ends_with(name, "_proj_blocks") ||
        (is_narrow_weight && model_.is_quantized() && model_.layout != "comfyui");
    if (is_refused_ || !(needs_scales || ends_with(name, ".weight_scale_inv"))) return;
    faults_.add(severity::error, "scale-missing", name, "elements and scales do not come together",
                "If this is one shard of a model, name the folder. Otherwise get the model again.");
  }

  contents& model_;
  std::vector<stored_tensor> stored_;
  std::vector<bool> is_taken_;
  config_hints hints_;
  finding_list faults_;
  bool is_refused_ = false; // whether a weight was refused, which leaves its parts unjoined
};

inline contents read_contents(const fs::path& path) {
  contents model;
  recognizer(model, open_files(path, model)).run();
  model.faults = in_file(std::move(model.faults), path);
  return model;
}

/// The type that a loader computes in: the config's, or else its text model's, or else the one that
/// most wide values have.
inline dtype own_type(const contents& model) {
  constexpr std::array<dtype, 3> wide{dtype::bfloat16, dtype::float16, dtype::float32};
  for (const document* config : {&model.config, &member(model.config, "text_config")}) {
    for (const char* key : {"dtype", "torch_dtype"}) {
      for (const dtype type : wide) {
        if (string_in(member(*config, key)) == name_of(type)) return type;
      }
    }
  }
  std::array<std::uint64_t, wide.size()> counts{};
  for (std::size_t at = 0; at < wide.size(); ++at) {
    for (const tensor& next : model.tensors) {
      if (next.source.type->number == wide[at]) counts[at] += element_count(next.shape);
    }
  }
  return wide[std::size_t(std::max_element(counts.begin(), counts.end()) - counts.begin())];
}

} // namespace fewbits::safetensors::detail
