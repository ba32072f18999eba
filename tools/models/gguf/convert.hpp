// Converts a GGUF model, or a language model's folder, to GGUF.
#pragma once

#include "destination.hpp"
#include "from_folder.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

inline void require_options_for_gguf(const contents& model, const convert_options& options) {
  const auto refuse = [](control option, const char* why) {
    fail("usage", text(option, " is not for GGUF, ", why), "Leave it out.");
  };
  if (options.layout != layout::automatic && options.layout != layout::gguf)
    refuse(control::layout, "which has one");
  if (options.scale != scaling::automatic)
    refuse(control::scale, "whose types have their own blocks");
  if (options.rule) refuse(control::scale_rule, "whose scales are always searched for");
  if (options.dynamic_activations) refuse(control::dynamic_activations, "which holds only weights");
  if (model.gguf) return;
  if (!model.is_folder) {
    fail("usage", "a single safetensors file has no config or tokenizer for a GGUF file's keys",
         "Name the model's folder.", model.origin.path.string());
  }
  if (options.mix == copying) {
    fail("usage", "only a GGUF model's tensors can be copied",
         text("Give ", control::to, " a type such as bf16."));
  }
}

inline split_request split_for(const fs::path& output, const convert_options& options) {
  const split_name name(output);
  if (name.count == 0 && name.number == 0) return {options.split_bytes, 0};
  if (name.number != 1 || name.count == 0 || options.split_bytes != 0) {
    fail("usage", "the output has the name of a part of a split model",
         text("Name the first of as many parts as you want, or give a plain name and ",
              control::split, "."),
         output.string());
  }
  return {0, name.count};
}

inline std::optional<reason> damage_done(const gguf_step& next) {
  if (!next.to || next.loss.count == 0) return std::nullopt;
  return damage_in(next.loss, *next.to);
}

inline weight_report report_of(const gguf_step& next) {
  const tensor& source = next.source();
  const weight_format own = source.format.value_or(weight_format{});
  weight_report report{next.from->name,  own.scheme.element, source.shape, source.bytes,
                       next.bytes_after, std::nullopt,       next.left,    std::nullopt};
  if (next.left && next.to)
    report.left = {next.left->code, next.left->text + "; it is now float32"};
  if (next.loss.count != 0) report.loss = next.loss;
  if (!next.left && next.to)
    report.format = format_of(*next.to, source.shape.empty() ? 0 : source.shape.size() - 1);
  if (source.source->scaled) report.was = own;
  report.fallback = next.fallback;
  return report;
}

inline void warn_of_step(const gguf_step& next, finding_list& found) {
  const tensor& source = next.source();
  if (const auto damage = damage_done(next)) {
    found.warn(damage->code.c_str(), next.from->name, "converted, though " + damage->text,
               text(control::keep, " would prevent that."));
  }
  const bool was_narrow = source.source->scaled || source.source->type->bits == 8;
  if (!was_narrow || !next.to || !next.to->has_blocks() || next.codes) return;
  const bool fits_q4_1 = codes_for(*next.from, scheme::gguf(block_type::q4_1)) != nullptr;
  found.warn("requantized", next.from->name,
             text("quantised already, to ", source.type, ", so the errors add up"),
             fits_q4_1 ? "q4_1 would keep its integers."
                       : "Convert the original model instead, if you have it.");
}

/// Leaves the tensors that a try has damaged, and says whether there were none.
inline bool spare_the_damaged(std::vector<gguf_step>& steps, finding_list& found) {
  bool is_good = true;
  for (gguf_step& next : steps) {
    const std::optional<reason> damage = next.left ? std::nullopt : damage_done(next);
    if (!damage) continue;
    found.warn(damage->code.c_str(), next.from->name, "skipped, because " + damage->text,
               text(control::saturation, " would force the conversion."));
    gguf_planner::leave(next, *damage);
    is_good = false;
  }
  return is_good;
}

convert_report convert_to_gguf(const contents& source, const fs::path& output,
                               const convert_options& options, const job_runner& runner) {
  const mix& chosen = mix_for(options);
  require_options_for_gguf(source, options);
  const split_request split = split_for(output, options);
  convert_report report;
  report.layout = layout::gguf;
  report.mix = chosen.name;
  report.format = format_of(chosen.usual);
  report.input_bytes = source.weight_bytes();
  gguf_model model =
      source.gguf ? model_in_gguf(*source.gguf)
                  : about_file(source.folder(), [&] { return model_in_folder(source, report); });
  if (chosen.name != copying) {
    model.keys.set("general.quantization_version", std::uint32_t{2});
    model.keys.set("general.file_type", chosen.file_type);
  }
  std::vector<gguf_step> steps = gguf_planner(model, chosen, options).decide();

  finding_list found;
  const auto carry_out = [&](std::vector<gguf_step>& all, const job_runner& how, bool is_dry,
                             const std::function<bool()>& is_good) {
    gguf_writer files(model, all, split, how);
    const std::vector<std::uint64_t> sizes = files.sizes();
    const gguf_destination place(source, model, output, sizes.size());
    report.files.assign(place.paths().begin(), place.paths().end());
    report.output_bytes = std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
    if (is_dry) files.fill({}, options);
    return is_dry ? is_good() : place.write(files, options, is_good);
  };
  const auto is_good = [&] { return options.saturation || spare_the_damaged(steps, found); };
  while (!carry_out(steps, {}, options.dry_run || runner, is_good)) continue;
  if (runner) {
    std::vector<gguf_step> again = steps;
    carry_out(again, runner, options.dry_run, [] { return true; });
  }
  for (const gguf_step& next : steps) {
    warn_of_step(next, found);
    if (next.source().format && (next.to || next.left)) report.weights.push_back(report_of(next));
  }
  found.append_to(report.warnings);
  return report;
}

} // namespace fewbits::safetensors::detail
