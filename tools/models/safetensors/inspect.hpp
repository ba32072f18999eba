// What is wrong with a checkpoint, and what each type would do to its weights.
#pragma once

#include "../weights/range.hpp"
#include "../weights/trials.hpp"
#include "loaders.hpp"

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
  std::uint64_t total = 0;
  for (const tensor& next : model.tensors()) {
    if (!next.format ||
        element_count(next.shape) < std::max<std::uint64_t>(options.min_elements, 1)) {
      continue;
    }
    const typed_payload& values = payloads.emplace_back(values_of(next));
    summaries.push_back({next.name, values.type, next.shape, {}, {}});
    total += values.bytes.size;
  }
  std::vector<rewriter::value_range> ranges = find_ranges(payloads, options.work);

  driver queue("measuring", total, options.work);
  for (std::size_t at = 0; at < summaries.size(); ++at) {
    weight_summary& summary = summaries[at];
    summary.range = std::move(ranges[at]);
    const std::size_t columns = summary.shape.size() < 2 ? 0 : std::size_t(summary.shape.back());
    const std::size_t rows = columns != 0 ? element_count(summary.shape) / columns : 0;
    std::vector<encoding_job> jobs;
    for (std::size_t number = 0; number < schemes.size(); ++number) {
      const scheme& held = schemes[number];
      const bool fits = held.has_scales() && !misfit(held, rows, columns);
      if (held.element_bytes(1) >= size_of(summary.type) || (!fits && is_for_matrices(held))) {
        continue;
      }
      jobs.push_back(trial_of(options.types[number], fits ? held : scheme::plain(held.element),
                              {payloads[at], rows, columns}, summary));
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
