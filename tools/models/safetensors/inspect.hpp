// What is wrong with a checkpoint, and what each type would do to its weights.
#pragma once

#include "../weights/export/rearrange.hpp"
#include "../weights/range.hpp"
#include "../weights/trials.hpp"
#include "convert.hpp"
#include "orientation.hpp"

#include <fewbits/safetensors.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors {
namespace detail {

using effects_by_name = std::map<std::string, rewriter::type_effect>;

/// What `convert` would do to each weight that it gives a type of 8 bits or fewer, with the scales
/// that this model's loaders take. Nothing if it would refuse.
inline effects_by_name rehearse(const contents& source, const scheme& type,
                                const scan_options& scan) {
  if (is_wide(type) || type.has_blocks() || source.gguf) return {};
  convert_options options;
  options.to = type;
  if (takes_scaling(type, scan)) options.scale = scan.scale;
  options.block_size = scan.block_size;
  options.min_elements = scan.min_elements;
  options.work = scan.work;
  std::optional<target> to;
  std::optional<contents> rearranged;
  plan chosen;
  try {
    to = choose_target(source, options);
    rearranged = with_experts_for(source, to->loader.experts, to->layout, to->own_type);
    const contents& model = rearranged ? *rearranged : source;
    chosen = planner(model, *to, options).decide({});
    convert_report unused;
    if (!model.config.is_null()) settle_config(model, chosen, *to, options, {}, unused);
  } catch (const rewriter::error&) {
    return {};
  }
  auto& steps = chosen.steps;
  const auto is_left = [](const step& next) { return !next.is_converted; };
  steps.erase(std::remove_if(steps.begin(), steps.end(), is_left), steps.end());
  shard_writer(rearranged ? *rearranged : source, steps, *to).fill({}, options.work);
  effects_by_name found;
  for (const step& next : steps) {
    found.emplace(next.source->name,
                  rewriter::type_effect{type, next.gets_scales(), next.loss, damage_done(next)});
  }
  return found;
}

/// With a row for each output. A vector has no columns.
inline matrix_values as_matrices(const tensor& from, const orientation& ways) {
  const integers& shape = from.shape;
  if (shape.size() < 2) return {values_of(from), 0, 0};
  const arrangement order = ways.of(from);
  if (!is_any_stack(from) || order.is_row_major()) return arranged_values(values_of(from), order);
  return {values_of(from), std::size_t(shape[2]), std::size_t(shape[1]), true,
          std::size_t(shape[0])};
}

} // namespace detail

std::vector<finding> check(const std::filesystem::path& path) {
  try {
    return detail::findings_in(checkpoint(path).contents());
  } catch (const error& failure) {
    return failure.findings();
  }
}

std::vector<weight_summary> scan_weights(const checkpoint& model, const scan_options& options) {
  using namespace detail;
  throw_errors(model.contents().faults);
  std::vector<scheme> schemes;
  schemes.reserve(options.types.size());
  for (const scheme& type : options.types) schemes.push_back(scheme_to_try(type, options));
  std::vector<weight_summary> summaries;
  std::vector<typed_payload> payloads;
  std::vector<const tensor*> sources;
  std::uint64_t total = 0;
  for (const tensor& next : model.tensors()) {
    if (!next.format ||
        element_count(next.shape) < std::max<std::uint64_t>(options.min_elements, 1)) {
      continue;
    }
    const typed_payload& values = payloads.emplace_back(values_of(next));
    summaries.push_back({next.name, values.type, next.shape, {}, {}});
    sources.push_back(&next);
    total += values.bytes.size;
  }
  std::vector<rewriter::value_range> ranges = find_ranges(payloads, options.work);
  for (std::size_t at = 0; at < ranges.size(); ++at) summaries[at].range = std::move(ranges[at]);

  const orientation ways(model.contents());
  for (std::size_t number = 0; number < schemes.size(); ++number) {
    const scheme &type = options.types[number], &held = schemes[number];
    const effects_by_name known = rehearse(model.contents(), type, options);
    driver queue("measuring", total, options.work);
    for (std::size_t at = 0; at < summaries.size(); ++at) {
      weight_summary& summary = summaries[at];
      if (code_bits(held) >= 8 * int(size_of(summary.type))) continue;
      if (const auto found = known.find(summary.name); found != known.end()) {
        summary.effects.push_back(found->second);
        continue;
      }
      const matrix_values values =
          is_grouped(held) ? as_matrices(*sources[at], ways) : matrix_values{payloads[at], 0, 0};
      // Only the block formats need whole blocks, as in `export`.
      const bool fits =
          is_grouped(held) && values.columns != 0 &&
          !misfit(held.is_integer ? held.per_channel() : held, values.rows, values.columns);
      if (!fits && is_for_matrices(held)) continue;
      queue.add({trial_of(type, fits ? held : scheme::plain(held.element), values, summary)},
                payloads[at].bytes.size);
    }
    queue.finish();
  }
  return summaries;
}

checkpoint_summary inspect(const checkpoint& model) {
  using namespace detail;
  const contents& read = model.contents();
  checkpoint_summary summary;
  summary.file_bytes = read.weight_bytes();
  summary.layout = read.layout;
  summary.model_type = string_in(member(read.config, "model_type"));
  for (const shard& next : read.shards) summary.shards.push_back({next.name, next.bytes});
  for (const tensor& next : model.tensors()) {
    rewriter::type_summary& total = summary.types[next.type];
    ++total.tensors;
    total.elements += element_count(next.shape);
    total.bytes += next.bytes;
  }
  summary.is_readable = read.faults.empty();
  summary.findings = findings_in(read);
  if (read.gguf) describe_gguf(read, summary);
  return summary;
}

} // namespace fewbits::safetensors
