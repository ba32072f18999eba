// Decides what becomes of each tensor of a GGUF file, before any is read.
#pragma once

#include "../support/globs.hpp"
#include "../weights/judge.hpp"
#include "../weights/rules.hpp"
#include "mixes.hpp"
#include "roles.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail {

struct gguf_step {
  const gguf_tensor* from;
  std::optional<scheme> to{};                     ///< Unset if its bytes are copied.
  std::optional<reason> left{};                   ///< Why it does not get what was asked for.
  std::optional<reason> fallback{};               ///< Why it gets a type near that.
  std::shared_ptr<const stored_matrices> codes{}; ///< Set if it keeps these.
  conversion_loss loss{};
  std::uint64_t bytes_after = 0;

  [[nodiscard]] const tensor& source() const { return from->source; }

  [[nodiscard]] std::uint64_t data_bytes() const {
    return to ? to->element_bytes(element_count(source().shape)) : stored_bytes(source()).size;
  }

  [[nodiscard]] bool keeps_tensor_scales() const {
    return !from->tensor_scales.empty() && (!to || codes);
  }
};

/// The elements and scales of a tensor, if blocks of a type have room for them.
inline std::shared_ptr<const stored_matrices> codes_for(const gguf_tensor& next, const scheme& to) {
  const auto& scaled = next.source.source->scaled;
  if (!scaled || !to.has_blocks() || scaled->count != 1) return nullptr;
  const auto fits = [&to](const scheme& held) {
    return fewbits::detail::can_keep_codes(held, to.blocks);
  };
  if (fits(scaled->held())) return scaled;
  stored_matrices symmetric = *scaled;
  symmetric.view.held.offset = offset_kind::none;
  symmetric.zero_points = {};
  if (!fits(symmetric.held()) || !are_zero_points_zero(*scaled)) return nullptr;
  return std::make_shared<const stored_matrices>(std::move(symmetric));
}

class gguf_planner {
public:
  gguf_planner(const gguf_model& model, const mix& chosen, const convert_options& options)
      : model_(model), mix_(chosen), options_(options), usual_(chosen, model) {}

  [[nodiscard]] std::vector<gguf_step> decide() const {
    glob_set keep(options_.keep), narrow(options_.narrow);
    rule_set rules(options_.rules);
    std::vector<gguf_step> steps;
    for (const gguf_tensor& next : model_.tensors) {
      const std::vector<std::string> names{next.name, std::string(module_of(next.name)),
                                           next.source.name,
                                           std::string(module_of(next.source.name))};
      const auto is_named_in = [&names](glob_set& globs, std::size_t none) {
        return std::count_if(names.begin(), names.end(),
                             [&](auto& name) { return globs.note(name) != none; }) != 0;
      };
      const bool is_kept = is_named_in(keep, options_.keep.size());
      const bool is_narrowed = is_named_in(narrow, options_.narrow.size());
      const type_rule* const rule = rules.first_for(names);
      gguf_step& step = steps.emplace_back(gguf_step{&next});
      if (is_kept) {
        leave(step, kept_by_user());
      } else if (rule != nullptr || mix_.name != copying) {
        decide(step, rule != nullptr ? gguf_scheme_for(rule->to) : usual_.type_of(next),
               is_narrowed);
      }
    }
    throw_errors(unmatched_globs(control::keep, keep, "tensor"));
    throw_errors(unmatched_globs(control::narrow, narrow, "tensor"));
    rules.require_matches("tensor");
    return steps;
  }

  /// What GGUF cannot hold as it is becomes float32.
  static void leave(gguf_step& step, reason why) {
    step = {step.from, step.from->stored ? std::nullopt : std::optional(scheme()), std::move(why)};
  }

private:
  void decide(gguf_step& step, const scheme& asked, bool is_narrowed) const {
    const tensor& source = step.source();
    require_decodable(source, text("Leave it as it is with ", control::keep,
                                   ", or start from a full-precision model."));
    if (!source.format) return;
    if (const auto why = obstacle(*step.from, asked, is_narrowed)) {
      const bool is_widened = !asked.has_blocks() && source.source->scaled;
      return is_widened ? give(step, asked) : leave(step, *why);
    }
    const auto columns = std::size_t(source.shape.empty() ? 1 : source.shape.back());
    if (asked == scheme() || (source.shape.size() <= 3 && columns % usual_block == 0)) {
      return give(step, fitted(step, asked, columns));
    }
    // Loaders take a convolution's kernel in float16, and not in bfloat16.
    const bool is_kernel = source.shape.size() > 2;
    const scheme wide = asked.has_blocks() || is_kernel ? dtype::float16 : asked;
    const reason why{"shape",
                     is_kernel ? "it is a convolution's kernel" : "its rows are no multiple of 32"};
    if (wide != asked && step.from->stored && source.source->type->bits == 16 &&
        (!is_kernel || source.format->scheme == wide)) {
      return leave(step, why);
    }
    if (wide != asked) step.fallback = why;
    give(step, wide);
  }

  [[nodiscard]] std::optional<reason> obstacle(const gguf_tensor& next, const scheme& asked,
                                               bool is_narrowed) const {
    if (asked == scheme()) return std::nullopt;
    const std::uint64_t count = element_count(next.source.shape);
    if (!is_matrix(next.source.shape) || count == 0) {
      return reason{"one-dimensional", "it is a norm, a bias or the like"};
    }
    if (count < options_.min_elements) {
      return reason{"small", text("it has fewer than ", options_.min_elements, " elements")};
    }
    return is_narrowed ? std::nullopt : role_that_stays(next.name, asked.has_blocks());
  }

  static scheme fitted(gguf_step& step, const scheme& asked, std::size_t columns) {
    if (!asked.has_blocks()) return asked;
    if (columns % asked.block != 0) {
      step.fallback = {"shape", text("its rows are no multiple of ", asked.block)};
      return scheme::gguf(in_small_blocks(asked.blocks));
    }
    const auto& scaled = step.source().source->scaled;
    const bool has_tensor_scale = scaled && scaled->held() == scheme::nvfp4();
    if (asked.blocks != block_type::nvfp4 || !has_tensor_scale ||
        !step.from->tensor_scales.empty()) {
      return asked;
    }
    step.fallback = {"loader", "llama.cpp would ignore its tensor scale"};
    return scheme::gguf(block_type::q8_0);
  }

  static void give(gguf_step& step, const scheme& held) {
    if (step.from->stored && step.from->stored == gguf::number_of(held)) return;
    step.to = held;
    step.codes = codes_for(*step.from, held);
  }

  const gguf_model& model_;
  const mix& mix_;
  const convert_options& options_;
  mix_rules usual_;
};

} // namespace fewbits::safetensors::detail
