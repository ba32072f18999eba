// Finds the stored tensors that belong together, by their names.
#pragma once

#include "files.hpp"
#include "leftovers.hpp"
#include "settings.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

struct gguf_source;

/// A checkpoint as it was read.
struct contents : checkpoint_files {
  std::vector<tensor> tensors; ///< Sorted by name.
  std::string layout = "plain";
  std::vector<finding> faults;             ///< Why its quantisation cannot be read, if that is so.
  std::shared_ptr<const gguf_source> gguf; ///< Set for a GGUF model, which counts as one shard.

  [[nodiscard]] bool is_quantized() const { return layout != "plain"; }
};

/// The endings of the names of a weight's elements and scales, and of the weight without them.
struct spelling {
  const char* layout;
  std::string_view elements, scales, restored;
  std::string_view stem_end{}; ///< What comes before "weight_scale_2" and its kin.
};

inline constexpr std::array<spelling, 10> spellings{{
    {"compressed-tensors", "weight_packed", "weight_scale", "weight"},
    {"compressed-tensors", "weight", "weight_scale", "weight"}, // also ModelOpt's and ComfyUI's
    {"compressed-tensors", "_proj", "_proj_scale", "_proj"},    // stacked experts
    {"deepseek", "weight", "weight_scale_inv", "weight"},       // multiplied, despite the name
    {"deepseek", "weight", "scale", "weight"},
    {"deepseek", "_proj", "_proj_scale_inv", "_proj"},
    {"modelopt", "_proj", "_proj_weight_scale", "_proj", "_proj_"},
    {"mistral", "weight", "qscale_weight", "weight"},
    {"comfyui", "weight", "scale_weight", "weight"},
    {"gpt-oss", "_blocks", "_scales", ""},
}};

inline constexpr const char* comfyui_metadata_key = "_quantization_metadata";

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
      if (faults_.empty()) account_for_the_rest();
    } catch (const error& failure) {
      model_.faults = failure.findings();
    }
    model_.tensors.reserve(model_.tensors.size() +
                           std::size_t(std::count(is_taken_.begin(), is_taken_.end(), false)));
    for (std::size_t at = 0; at < stored_.size(); ++at) {
      if (is_taken_[at]) continue;
      stored_tensor& next = stored_[at];
      const auto& number = next.type->number;
      model_.tensors.push_back(
          {std::move(next.name), next.type->name, std::move(next.shape), next.span.size,
           number ? std::optional(weight_format{scheme::plain(*number)}) : std::nullopt,
           std::make_shared<const tensor_source>(tensor_source{next.type, next.span, next.shard})});
    }
    faults_.append_to(model_.faults);
    sort_by_name(model_.tensors);
  }

private:
  void read_config() {
    for (const document& quantization : model_.quantizations) {
      const quant_method* const method = find_method(quantization);
      if (!model_.is_quantized()) model_.layout = method != nullptr ? method->layout : "unknown";
      add_settings(quantization, settings_);
    }
    constexpr std::size_t most_groups = 1000;
    if (settings_.groups.size() > most_groups) {
      fail("limit", "a config may have at most 1000 groups", "Check that this is the right file.");
    }
    if (settings_.groups.empty()) settings_.groups.emplace_back();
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
    if (settings_.gptq && ends_with(elements.name, ".qweight")) {
      return noting_faults(elements, [&] { add_gptq_weight(elements, *settings_.gptq); });
    }
    for (const spelling& spelt : spellings) {
      if (!ends_with(elements.name, spelt.elements)) continue;
      const std::string_view stem = without(elements.name, spelt.elements);
      const stored_tensor* const scales = find_named(stored_, text(stem, spelt.scales));
      if (scales == nullptr) continue;
      return noting_faults(elements, [&] { add_weight(stem, spelt, elements, *scales); });
    }
  }

  template <class Work>
  void noting_faults(const stored_tensor& elements, const Work& work) {
    try {
      work();
    } catch (const error& failure) {
      const finding& cause = failure.findings().front();
      faults_.add(severity::error, cause.code.c_str(), elements.name, cause.message, cause.advice);
    }
  }

  void add_gptq_weight(const stored_tensor& elements, gptq_settings settings) {
    const std::string_view stem = without(elements.name, "qweight");
    const auto part = [&](const char* ending) { return find_named(stored_, text(stem, ending)); };
    const gptq_parts parts{&elements, part("scales"), part("qzeros"), part("g_idx")};
    if (parts.scales == nullptr) return note_apart(elements.name);
    settings.has_conv1d =
        is_listed(string_in(member(model_.config, "model_type")), "gpt2 openai-gpt") &&
        stem != "lm_head.";
    add_tensor(gptq_tensor(text(stem, "weight"), parts, settings),
               {&elements, parts.scales, parts.zero_points, parts.groups});
  }

  /// The first of the parts that it is made of is its elements. Others may be null.
  void add_tensor(tensor made, const std::vector<const stored_tensor*>& parts) {
    if (made.name != parts.front()->name && find_named(stored_, made.name) != nullptr) {
      fail_damaged("defined-twice", text("there is also a tensor ", quote(made.name)));
    }
    for (const stored_tensor* next : parts) {
      if (next == nullptr) continue;
      made.bytes += next->span.size;
      is_taken_[place_of(*next)] = true;
    }
    narrow_.add(parts.front()->name, /*has_scales=*/true);
    model_.tensors.push_back(std::move(made));
  }

  void add_weight(std::string_view stem, const spelling& spelt, const stored_tensor& elements,
                  const stored_tensor& scales) {
    std::vector<const stored_tensor*> used{&elements, &scales};
    // Whatever this finds counts as a part of the weight, and is not listed as a tensor.
    const auto part = [&](const char* ending) {
      const stored_tensor* const found = find_named(stored_, text(stem, spelt.stem_end, ending));
      if (found != nullptr) used.push_back(found);
      return found;
    };
    weight_parts parts{&elements, &scales};
    parts.multiplier = part("weight_scale_2");
    parts.divisor = part("weight_global_scale");
    parts.true_shape = part("weight_shape");
    parts.zero_points = part("weight_zero_point");
    parts.is_in_blocks = spelt.elements == "_blocks";
    if (part("weight_g_idx") != nullptr) fail_unsupported("columns that were reordered");
    if (part("pre_quant_scale") != nullptr) fail_unsupported("weights with scaled inputs (AWQ)");
    parts.are_shifted =
        parts.zero_points != nullptr &&
        (parts.zero_points->type->code == "I32" ||
         small_contents(*parts.zero_points).find_first_not_of('\0') != std::string::npos);
    const stored_tensor* const marker = part("comfy_quant");
    if (marker != nullptr) {
      require_comfyui_float8(document::parse(small_contents(*marker), nullptr, false));
    }

    add_tensor(by_its_group(text(stem, spelt.restored), parts), used);
    if (model_.is_quantized()) return;
    model_.layout = marker != nullptr             ? "comfyui"
                    : parts.multiplier != nullptr ? "modelopt"
                                                  : spelt.layout;
  }

  /// Reads a weight under each group of the config that its shapes allow. Targets are the loader's
  /// names, which may not be the file's, so they decide only where the readings differ.
  tensor by_its_group(const std::string& name, const weight_parts& parts) {
    using reading = std::pair<tensor, module_list*>;
    std::vector<reading> readings;
    std::exception_ptr first_fault;
    for (config_group& group : settings_.groups) {
      try {
        readings.emplace_back(scaled_tensor(name, parts, group.hints), &group.targets);
      } catch (const error&) {
        if (!first_fault) first_fault = std::current_exception();
      }
    }
    if (readings.empty()) std::rethrow_exception(first_fault);
    const auto agree = [&readings](auto end) {
      return std::all_of(readings.begin(), end, [&](const reading& next) {
        return is_read_alike(next.first, readings.front().first);
      });
    };
    const auto gather = [&readings](const auto& test) {
      return std::partition(readings.begin(), readings.end(), test);
    };
    if (agree(readings.end())) return std::move(readings.front().first);
    const std::string_view module = module_of(name);
    auto end = gather([module](reading& next) { return next.second->has(module) == true; });
    if (end == readings.begin()) {
      end = gather([module](reading& next) {
        return next.second->has_class("Linear") || !next.second->has(module);
      });
    }
    if (end == readings.begin() || !agree(end)) {
      fail_unsupported("a weight that suits several of the config's groups, with another group or "
                       "block size in each");
    }
    return std::move(readings.front().first);
  }

  static std::string small_contents(const stored_tensor& part) {
    constexpr std::uint64_t most = 16U << 20;
    if (part.span.size > most) fail_unsupported(text(quote(part.name), ", which is too large"));
    return payload_in_file(part.span).read_all();
  }

  /// Drops what only a loader of the quantised model needs, and notes what nothing explains.
  void account_for_the_rest() {
    const auto for_each_left = [this](const auto& visit) {
      for (const stored_tensor& next : stored_) {
        if (!is_taken_[place_of(next)]) visit(next);
      }
    };
    for_each_left([this](const stored_tensor& next) { note_if_unscaled(next); });
    if (!faults_.empty()) return;
    for_each_left([this](const stored_tensor& next) {
      if (ends_with(next.name, "scaled_fp8") || // ComfyUI's older marker
          (model_.is_quantized() && is_about_activations(next.name)) ||
          (settings_.is_only_calibrated && is_about_a_weight(next.name))) {
        is_taken_[place_of(next)] = true;
      } else if (may_be_elements(next)) {
        narrow_.add(next.name, /*has_scales=*/false);
      }
    });
    for_each_left([this](const stored_tensor& next) { note_if_unclaimed(next.name); });
    for (const std::string& name : model_.elsewhere) {
      if (is_about_activations(name)) continue;
      if (const auto owner = narrow_.owner_of(name)) note_apart(*owner);
    }
  }

  /// Notes elements that have no scales though they must.
  void note_if_unscaled(const stored_tensor& part) {
    const std::string_view name = part.name;
    if (settings_.gptq && ends_with(name, ".act.scales")) {
      return faults_.add(severity::error, "unsupported", name,
                         "fewbits cannot read AWQ's scaled activations",
                         "Start from the model before it was quantised.");
    }
    if (ends_with(name, ".qweight")) {
      return faults_.add(
          severity::error, "unsupported", name,
          "no config says whether this is of GPTQ or of AWQ, and how its zero points are stored",
          "Name the model's folder, with its config.json.");
    }
    if (contains(name, ".quant_state.") ||
        (ends_with(name, ".weight") && part.type->code == "U32")) {
      return faults_.add(severity::error, "unsupported", name,
                         "fewbits cannot read the weights of MLX or bitsandbytes",
                         "Start from the model before it was quantised.");
    }
    const bool is_weight =
        ends_with(name, ".weight") || ends_with(name, "_proj") ||
        (part.type->number && part.shape.size() >= 2 && !contains(name, "scale"));
    const bool is_promised = model_.is_quantized() && model_.layout != "comfyui";
    if (ends_with(name, ".weight_packed") || ends_with(name, "_proj_blocks") ||
        (part.type->bits <= 8 && is_weight && is_promised)) {
      note_apart(name);
    }
  }

  void note_if_unclaimed(std::string_view name) {
    if (const auto owner = narrow_.owner_of(name)) {
      faults_.add(
          severity::error, "unsupported", *owner,
          text("its values may depend on ", quote(name), ", which fewbits does not know"),
          "Dequantise the model with the tool that quantised it, or start from the original.");
    } else if (ends_with(name, ".weight_scale_inv") ||
               (model_.is_quantized() &&
                (is_about_a_weight(name) || is_listed(last_of(name), "qzeros g_idx")))) {
      note_apart(name);
    }
  }

  void note_apart(std::string_view name) {
    faults_.add(
        severity::error, "scale-missing", name,
        "quantised elements and their scales do not come together, under names that fewbits "
        "knows",
        "If this is one shard of a model, name the folder. Otherwise get the model again.");
  }

  contents& model_;
  std::vector<stored_tensor> stored_;
  std::vector<bool> is_taken_;
  quantization_settings settings_;
  narrow_tensors narrow_;
  finding_list faults_;
};

inline contents read_contents(const fs::path& path) {
  contents model;
  recognizer(model, open_files(path, model)).run();
  model.faults = in_file(std::move(model.faults), path);
  return model;
}

inline constexpr std::array<dtype, 3> wide_types{dtype::bfloat16, dtype::float16, dtype::float32};

/// The type that most wide values have.
inline dtype commonest_type(const contents& model) {
  std::array<std::uint64_t, wide_types.size()> counts{};
  for (std::size_t at = 0; at < wide_types.size(); ++at) {
    for (const tensor& next : model.tensors) {
      if (next.source->type->number == wide_types[at]) counts[at] += element_count(next.shape);
    }
  }
  return wide_types[std::size_t(std::max_element(counts.begin(), counts.end()) - counts.begin())];
}

/// The type that a config names, or else its text model's.
inline std::optional<dtype> type_in_config(const document& whole) {
  for (const document* config : {&whole, &member(whole, "text_config")}) {
    for (const char* key : {"dtype", "torch_dtype"}) {
      for (const dtype type : wide_types) {
        if (string_in(member(*config, key)) == name_of(type)) return type;
      }
    }
  }
  return std::nullopt;
}

/// The type that a loader computes in.
inline dtype own_type(const contents& model) {
  const std::optional<dtype> named = type_in_config(model.config);
  return named ? *named : commonest_type(model);
}

} // namespace fewbits::safetensors::detail
