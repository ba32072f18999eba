// Decides what becomes of each tensor, before any is read.
#pragma once

#include <fewbits/safetensors/layouts.hpp>
#include <fewbits/support/globs.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// What becomes of one tensor.
struct step {
  const tensor* source;
  std::optional<reason> left{};         ///< Why it does not get the target's format.
  bool is_converted = false;            ///< It gets that format.
  std::optional<dtype> widened{};       ///< It is left, but cannot stay as narrow as it is.
  std::vector<std::uint64_t> offsets{}; ///< Of its parts, once the files are laid out.
  std::uint64_t bytes_after = 0;
  conversion_loss loss{};
};

/// The tensors that an earlier try has shown to be damaged.
using damage_list = std::map<const tensor*, reason>;

inline bool is_named_by(const std::vector<std::string>& globs, const tensor& next) {
  return !globs.empty() &&
         (matches_any(globs, next.name) || matches_any(globs, std::string(module_of(next.name))));
}

/// A weight that gets scales. A stack of experts is several.
struct matrix {
  std::string module;
  std::int64_t rows, columns;
};

/// The matrices of a tensor, in the order of their values.
inline std::vector<matrix> matrices_in(const tensor& source) {
  const integers& shape = source.shape;
  if (shape.size() == 2) return {{std::string(module_of(source.name)), shape[0], shape[1]}};
  std::vector<matrix> matrices;
  for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
    const std::string owner = text(experts_of(source.name), expert);
    if (ends_with(source.name, "down_proj")) {
      matrices.push_back({owner + ".down_proj", shape[1], shape[2]});
    } else {
      matrices.push_back({owner + ".gate_proj", shape[1] / 2, shape[2]});
      matrices.push_back({owner + ".up_proj", shape[1] / 2, shape[2]});
    }
  }
  return matrices;
}

class planner {
public:
  planner(const contents& model, const target& to, const convert_options& options)
      : model_(model), to_(to), options_(options), has_layers_(has_layers(model)) {}

  [[nodiscard]] std::vector<step> plan(const damage_list& damaged) const {
    std::vector<step> steps;
    steps.reserve(model_.tensors.size());
    for (const tensor& source : model_.tensors) {
      step& next = steps.emplace_back(step{&source});
      if (!source.format || (source.format->scheme == to_.held() && !source.source.scaled)) {
        continue;
      }
      const auto harm = damaged.find(&source);
      next.left = harm != damaged.end() ? harm->second : obstacle(source);
      next.is_converted = !next.left;
    }
    if (to_.needs_config()) leave_together(steps);
    for (step& next : steps) {
      const tensor& source = *next.source;
      // Under a config, a loader would look for the scales of a weight of 8 bits.
      const bool would_be_misread = source.source.type->bits == 8 && to_.needs_config();
      if (!next.left || !(source.source.scaled || would_be_misread)) continue;
      next.widened = damaged.count(&source) != 0 && to_.is_wide() ? dtype::float32 : to_.own_type;
    }
    if (has_scales(to_.held())) require_progress(steps);
    return steps;
  }

private:
  [[nodiscard]] std::optional<reason> obstacle(const tensor& source) const {
    if (is_named_by(options_.keep, source)) return kept_by_user();
    if (element_count(source.shape) < options_.min_elements) {
      return reason{"small", text("it has fewer than ", options_.min_elements, " elements")};
    }
    const bool is_forced = is_named_by(options_.narrow, source);
    if (to_.is_wide()) {
      // Such as the bias of DeepSeek's router, which undoing its float8 must not round.
      const bool is_exception = model_.is_quantized() && to_.own_type != dtype::float32 &&
                                source.source.type->number == dtype::float32 &&
                                source.shape.size() < 2;
      if (!is_exception || is_forced) return std::nullopt;
      return reason{"sensitive", "the model keeps it in float32 among 16-bit weights"};
    }
    const bool is_stack = to_.needs_config() && is_stack_of_experts(source, model_);
    if (!is_stack && source.shape.size() == 3 && !experts_of(source.name).empty()) {
      return reason{"experts", "no loader takes experts that are stacked like this with scales"};
    }
    if (!is_stack && !is_weight_matrix(source)) {
      return source.shape.size() < 2 ? reason{"one-dimensional", "it is a norm, a bias or the like"}
                                     : reason{"not-linear", "it is not a linear layer's weight"};
    }
    const std::string_view module = module_of(source.name);
    if (auto role = role_of(module, has_layers_); role && !is_forced) return role;
    if (!has_scales(to_.held())) return std::nullopt;
    if (is_embedding(module)) {
      return reason{"embedding", "loaders take no scales for an embedding"};
    }
    return misfit_of(source);
  }

  [[nodiscard]] std::optional<reason> misfit_of(const tensor& source) const {
    const auto columns = static_cast<std::size_t>(source.shape.back());
    auto rows = static_cast<std::size_t>(source.shape.end()[-2]);
    if (source.shape.size() == 3 && ends_with(source.name, "gate_up_proj")) rows /= 2;
    if (to_.held().is_integer && columns * std::size_t(to_.held().bits) % 32 != 0) {
      return reason{"shape", "its rows do not fill whole 32-bit words"};
    }
    return misfit(to_.how.format, rows, columns);
  }

  /// Loaders join some weights into one, so those are all narrow or all wide.
  static void leave_together(std::vector<step>& steps) {
    const auto group_of = [](const tensor& source) {
      const std::string_view experts = experts_of(source.name);
      return experts.empty() ? fused_name(source.name) : std::string(experts);
    };
    std::map<std::string, const tensor*> wide;
    for (const step& next : steps) {
      const tensor& source = *next.source;
      if (next.left && (is_weight_matrix(source) || source.shape.size() == 3)) {
        wide.emplace(group_of(source), &source);
      }
    }
    for (step& next : steps) {
      const auto other = next.is_converted ? wide.find(group_of(*next.source)) : wide.end();
      if (other == wide.end()) continue;
      next.is_converted = false;
      next.left = {"fused",
                   text("loaders join it to ", quote(other->second->name), ", which is left")};
    }
  }

  /// A config that promises scales where there are none would help nobody.
  void require_progress(const std::vector<step>& steps) const {
    if (std::any_of(steps.begin(), steps.end(), [](auto& next) { return next.is_converted; })) {
      return;
    }
    const std::string message = text("no tensor can be ", describe(to_.how.format));
    // The first matrix that was left for its shape or, failing that, the first that was left.
    const step* example = nullptr;
    for (const step& next : steps) {
      if (!next.left || !is_weight_matrix(*next.source)) continue;
      if (example == nullptr || next.left->code == "shape") example = &next;
      if (next.left->code == "shape") break;
    }
    if (example == nullptr) {
      fail("nothing-fits", message + ": none is a matrix of floats called *.weight",
           "Use a 16-bit type.");
    }
    const reason why = example->left.value_or(reason{});
    fail("nothing-fits",
         text(message, ": ", quote(example->source->name), " ", list_text(example->source->shape),
              ", for one, is left because ", why.text),
         why.code == "shape"
             ? text("Try a smaller block, or float8_e4m3fn with ", control::scale,
                    " channel in compressed-tensors.")
             : text("Choose tensors with ", control::narrow, " and ", control::keep, "."));
  }

  const contents& model_;
  const target& to_;
  const convert_options& options_;
  bool has_layers_;
};

} // namespace fewbits::safetensors::detail
