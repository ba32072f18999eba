// Converts a checkpoint.
#pragma once

#include "config.hpp"
#include "destination.hpp"
#include "experts.hpp"
#include "loaders.hpp"
#include "plan.hpp"

#include <fewbits/safetensors.hpp>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

inline std::optional<reason> damage_done(const step& next) {
  if (next.loss.count == 0) return std::nullopt;
  return damage_in(next.loss, next.widened ? scheme::plain(*next.widened) : next.held());
}

/// A loader casts every tensor to the config's type. So that becomes the target's only if this
/// spares the tensors that do not have it, and is otherwise one with a float's range.
inline std::optional<dtype> type_to_load(const std::vector<step>& steps, const target& to,
                                         const damage_list& damaged, const work_options& work) {
  if (!is_wide(to.usual())) return std::nullopt;
  std::vector<const tensor*> left;
  for (const step& next : steps) {
    if (next.left || next.held() != to.usual()) left.push_back(next.source);
  }
  // A bias that underflows is as good as zero.
  const bool spoils_a_matrix = std::any_of(damaged.begin(), damaged.end(), [](const auto& entry) {
    return entry.first->shape.size() >= 2 && !is_mask(entry.first->name);
  });
  const dtype type = to.usual().element;
  if (!spoils_a_matrix && first_to_overflow(left, type, work) == nullptr) return type;
  return to.own_type == type ? dtype::float32 : to.own_type;
}

/// All that a user would not expect of one step.
inline void warn_of_step(const step& next, const target& to, const damage_list& damaged,
                         finding_list& found) {
  const tensor& source = *next.source;
  if (next.left && damaged.count(&source) != 0) {
    found.warn(next.left->code.c_str(), source.name, "skipped, because " + next.left->text,
               text(control::saturation, " would force the conversion."));
  } else if (const auto damage = damage_done(next)) {
    found.warn(damage->code.c_str(), source.name, "converted, though " + damage->text,
               text(control::keep, " would prevent that."));
  } else if (next.loss.infinite != 0 && to.how.overflow == saturation::finite) {
    found.warn("infinity", source.name, "infinities became finite",
               text(control::keep, " would prevent that."));
  }
  if (const auto& why = next.left ? next.left : next.to->fallback; why && why->code == "experts") {
    found.warn("experts", source.name, text("skipped, because ", why->text),
               "Most of the model stays in full precision. Use its publisher's quantised version, "
               "if there is one.");
  }
  if (!next.is_converted || is_wide(next.held())) return;
  if (source.source->scaled || source.source->type->bits == 8) {
    found.warn("requantized", source.name,
               text("quantised already, to ", source.type, ", so the errors add up"),
               "Convert the original model instead, if you have it.");
  }
  constexpr double mxfp4_error = 0.115;
  if (next.held() == scheme::nvfp4() && is_joined_expert(source, to.loader) &&
      rewriter::relative_error(next.loss) > mxfp4_error) {
    found.warn(
        "accuracy", source.name,
        "too small to do well with a tensor scale of 1, which transformers needs for experts",
        "int4 or mxfp4 would lose less.");
  }
}

/// What the result as a whole needs, beyond what was tested.
inline void warn_of_loaders(const contents& model, const std::vector<step>& steps, const target& to,
                            convert_report& report) {
  const auto warn = [&report](const char* code, const std::string& message, const char* advice) {
    report.warnings.push_back({severity::warning, code, message, advice});
  };
  if (report.loaded_as && report.loaded_as != to.usual().element) {
    warn("dtype",
         text("the config says ", name_of(*report.loaded_as), ", since a loader's cast to ",
              to.usual().name, " cannot hold a tensor that was skipped"),
         "Load the model in that type.");
  }
  if (!to.needs_config()) return;
  if (!model.is_folder) {
    return warn("no-config",
                text("loaders read the ", layout_name(to.layout), " format only with a config"),
                "Convert the model's folder to get one.");
  }
  if (!to.loader.is_tested) report.warnings.push_back(untested(to.loader));
  for (const step& next : steps) {
    auto lack = next.gets_scales() ? lack_of_kernel(next.held(), to.loader) : std::nullopt;
    if (lack) return report.warnings.push_back(std::move(*lack));
  }
  const step* const first = find_step(steps, [](const step& next) { return next.gets_scales(); });
  const auto differs = [first](const step& next) {
    return next.gets_scales() && next.held() != first->held();
  };
  if (is_listed(to.loader.model_type, types_that_vllm_cannot_mix) &&
      find_step(steps, differs) != nullptr) {
    warn("kernel",
         text("transformers loads it, but vLLM may fail on several schemes in ",
              quote(to.loader.model_type)),
         "For vLLM, use one type.");
  }
}

inline weight_report report_of(step& next) {
  const tensor& source = *next.source;
  const weight_format own = source.format.value_or(weight_format{});
  weight_report report;
  report.name = source.name;
  report.from = own.scheme.element;
  report.shape = source.shape;
  report.bytes_before = source.bytes;
  report.bytes_after = next.bytes_after;
  report.left = std::move(next.left);
  if (report.left && next.widened) {
    report.left->text += text("; it is now ", name_of(*next.widened));
  }
  if (next.loss.count != 0) report.loss = next.loss;
  if (next.is_converted) {
    report.format = format_of(next.held());
    report.fallback = next.to->fallback;
    if (!report.fallback && next.gets_scales() && !is_block_format(next.held()) &&
        next.held().scales != next.to->asked_scales) {
      report.fallback = rewriter::detail::scales_in_own_type(next.held().scale_type());
    }
  }
  if (source.source->scaled) report.was = own;
  return report;
}

/// Fits a plan to the type that loaders will cast its tensors to, and returns the new config.
inline document settle_config(const contents& model, plan& chosen, const target& to,
                              const convert_options& options, const damage_list& damaged,
                              convert_report& report) {
  const std::vector<step>& steps = chosen.steps;
  report.loaded_as = type_to_load(steps, to, damaged, options.work);
  if (to.layout == layout::compressed_tensors) {
    const dtype type = report.loaded_as.value_or(to.own_type);
    for (choice& next : chosen.choices) {
      if (next.held.has_scales() && !is_block_format(next.held))
        next.held = next.held.with_scales(type);
    }
    require_loadable_mixture(steps, model, to, type);
  }
  report.dynamic_activations = std::any_of(steps.begin(), steps.end(), [&](const step& next) {
    return rounds_activations(next, to, options.dynamic_activations);
  });
  return converted_config(model, steps, to, options.dynamic_activations, report.loaded_as);
}

/// Fills a plan's files, and keeps them if `is_good` then says so.
inline bool carry_out(const contents& model, plan& chosen, const target& to,
                      const destination& place, const convert_options& options,
                      const damage_list& damaged, convert_report& report, const job_runner& runner,
                      const std::function<bool()>& is_good) {
  const document config = model.config.is_null()
                              ? document()
                              : settle_config(model, chosen, to, options, damaged, report);
  shard_writer shards(model, chosen.steps, to, runner);
  report.output_bytes = 0;
  for (const shard_writer::file& next : shards.files()) report.output_bytes += next.size;
  if (options.dry_run) {
    shards.fill({}, options.work);
    return is_good();
  }
  return place.write(shards, config, options.work, is_good);
}

/// Adds the tensors that some steps have damaged, and says whether there were none.
inline bool note_damage(const std::vector<step>& steps, damage_list& damaged) {
  const std::size_t known = damaged.size();
  for (const step& next : steps) {
    auto damage = next.is_converted ? damage_done(next) : std::nullopt;
    if (damage) damaged.emplace(next.source, std::move(*damage));
  }
  return damaged.size() == known;
}

convert_report convert_with(const checkpoint& source, const fs::path& output,
                            const convert_options& options, const job_runner& runner) {
  throw_errors(source.contents().faults);
  if (has_gguf_name(output)) return convert_to_gguf(source.contents(), output, options, runner);
  if (!options.mix.empty() || options.split_bytes != 0 || options.layout == layout::gguf) {
    const std::string asked =
        !options.mix.empty() ? options.mix
                             : text(options.split_bytes != 0 ? control::split : control::layout);
    fail("usage", text(asked, " is for GGUF files"), "Name a .gguf file.");
  }
  for (const tensor& next : source.tensors()) require_decodable(next);
  const target to = choose_target(source.contents(), options);
  const std::optional<contents> rearranged =
      with_experts_for(source.contents(), to.loader.experts, to.layout,
                       is_wide(to.usual()) ? dtype::float32 : to.own_type);
  const contents& model = rearranged ? *rearranged : source.contents();
  convert_report report;
  report.layout = to.layout;
  report.input_bytes = model.weight_bytes();
  const destination place(model, output, options.overwrite, report);

  const planner planning(model, to, options);
  damage_list damaged;
  plan chosen = planning.decide(damaged);
  convert_options trial = options;
  trial.dry_run = options.dry_run || runner;
  const auto is_good = [&] { return options.saturation || note_damage(chosen.steps, damaged); };
  while (!carry_out(model, chosen, to, place, trial, damaged, report, {}, is_good)) {
    chosen = planning.decide(damaged);
  }
  if (runner) {
    plan again = planning.decide(damaged);
    carry_out(model, again, to, place, options, damaged, report, runner, [] { return true; });
  }

  finding_list found;
  report.format = format_of(chosen.choices.front().held);
  report.weights.reserve(chosen.steps.size());
  for (step& next : chosen.steps) {
    warn_of_step(next, to, damaged, found);
    if (next.is_converted || next.left) report.weights.push_back(report_of(next));
  }
  found.append_to(report.warnings);
  warn_of_loaders(model, chosen.steps, to, report);
  return report;
}

} // namespace fewbits::safetensors::detail
