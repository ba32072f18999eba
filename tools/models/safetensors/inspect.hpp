// What is wrong with a checkpoint, and what each type would do to its weights.
#pragma once

#include "../weights/export/rearrange.hpp"
#include "../weights/range.hpp"
#include "../weights/trials.hpp"
#include "loaders.hpp"
#include "orientation.hpp"
#include "target.hpp"

#include <fewbits/safetensors.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors {
namespace detail {

/// Float8 has no scales in a folder whose library would read none.
inline scheme scheme_to_try(const scheme& type, const scan_options& options,
                            const contents& model) {
  const request asked{type, options.scale, options.block_size};
  const bool is_cast = model.is_folder && !is_for_matrices(type) && asked.has_open_groups() &&
                       !loader_of(model).reads_scales();
  return is_cast ? asked.format_in(layout::plain) : rewriter::detail::scheme_to_try(type, options);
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
  for (const scheme& type : options.types) {
    schemes.push_back(scheme_to_try(type, options, model.contents()));
  }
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

  const orientation ways(model.contents());
  driver queue("measuring", total, options.work);
  for (std::size_t at = 0; at < summaries.size(); ++at) {
    weight_summary& summary = summaries[at];
    summary.range = std::move(ranges[at]);
    const matrix_values values = as_matrices(*sources[at], ways);
    std::vector<encoding_job> jobs;
    for (std::size_t number = 0; number < schemes.size(); ++number) {
      const scheme& held = schemes[number];
      const bool fits = held.has_scales() && !misfit(held, values.rows, values.columns);
      if (held.element_bytes(1) >= size_of(summary.type) || (!fits && is_for_matrices(held))) {
        continue;
      }
      jobs.push_back(trial_of(options.types[number], fits ? held : scheme::plain(held.element),
                              values, summary));
    }
    queue.add(std::move(jobs), payloads[at].bytes.size);
  }
  queue.finish();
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
  return summary;
}

} // namespace fewbits::safetensors
