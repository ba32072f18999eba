// Carries a plan out: lays out one GGUF file or several, and fills them in one pass over the input.
#pragma once

#include "plan.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// With neither, there is one file.
struct split_request {
  std::uint64_t most_bytes = 0;
  std::size_t count = 0;
};

/// llama.cpp rotates neighbours, where transformers rotates a head's two halves.
constexpr std::size_t interleaved_row(std::size_t row, std::size_t head_size) {
  const std::size_t within = row % head_size, half = head_size / 2;
  return row - within + 2 * (within % half) + within / half;
}

class gguf_writer {
public:
  gguf_writer(const gguf_model& model, std::vector<gguf_step>& steps, const split_request& split,
              job_runner runner = {})
      : model_(model), steps_(steps), runner_(std::move(runner)) {
    for (gguf_step& next : steps) {
      const std::uint64_t scale_bytes =
          next.keeps_tensor_scales() ? 4 * next.from->tensor_scales.size() : 0;
      next.bytes_after = next.data_bytes() + scale_bytes;
      tensor_count_ += scale_bytes != 0 ? 2 : 1;
    }
    share_out(split);
    for (std::size_t number = 0; number < parts_.size(); ++number) lay_out(number);
  }

  [[nodiscard]] std::vector<std::uint64_t> sizes() const {
    std::vector<std::uint64_t> all;
    all.reserve(parts_.size());
    for (const part& next : parts_) all.push_back(next.size);
    return all;
  }

  /// Writes to an output for each of `sizes`, or to none for a dry run, and notes each step's loss.
  void fill(const std::vector<output_file>& outputs, const convert_options& options) {
    std::uint64_t total = 0;
    for (const gguf_step& next : steps_) total += next.source().bytes;
    job_queue queue(outputs.empty() ? "measuring" : "writing", total, options.work, runner_);
    for (std::size_t number = 0; number < parts_.size(); ++number) {
      const part& own = parts_[number];
      const auto sink_at = [&](std::uint64_t start) -> sink {
        if (outputs.empty()) return [](std::uint64_t, std::string_view) {};
        return [&output = outputs[number], start](std::uint64_t offset, std::string_view bytes) {
          output.write(start + offset, bytes);
        };
      };
      sink_at(0)(0, own.header);
      std::uint64_t offset = padded(own.header.size());
      for (std::size_t at = own.first; at < own.end; ++at) {
        gguf_step& next = steps_[at];
        planned_job job{job_for(next, options), &next.source(), next.from->name,
                        is_kept(next.left)};
        job.elements = in_rows_of(next, sink_at(offset));
        queue.add({std::move(job)}, next.source().bytes);
        if (next.keeps_tensor_scales()) {
          const auto* const scales = reinterpret_cast<const char*>(next.from->tensor_scales.data());
          sink_at(offset +
                  padded(next.data_bytes()))(0, {scales, next.bytes_after - next.data_bytes()});
        }
        offset += room_for(next);
      }
    }
    queue.finish();
  }

private:
  struct part {
    std::size_t first, end; ///< Of the steps.
    std::string header{};
    std::uint64_t size = 0;
  };

  [[nodiscard]] std::uint64_t padded(std::uint64_t size) const {
    return block_count(size, model_.alignment) * model_.alignment;
  }

  [[nodiscard]] std::uint64_t room_for(const gguf_step& next) const {
    return padded(next.data_bytes()) + padded(next.bytes_after - next.data_bytes());
  }

  void share_out(const split_request& split) {
    if (split.count > std::max<std::size_t>(steps_.size(), 1)) {
      fail("usage", text(counted(steps_.size(), "tensor"), " cannot fill ", split.count, " files"),
           "Ask for fewer.");
    }
    std::uint64_t total = 0, done = 0;
    for (const gguf_step& next : steps_) total += room_for(next);
    constexpr std::size_t for_split_keys = 256, for_entries = 256;
    std::string keys;
    if (split.most_bytes != 0) model_.keys.append_to(keys);
    std::uint64_t taken = keys.size() + for_split_keys + model_.alignment;
    parts_.push_back({0, 0});
    for (const gguf_step& next : steps_) {
      const std::size_t at = parts_.back().end,
                        to_come = split.count - std::min(split.count, parts_.size());
      const std::uint64_t size = room_for(next) + for_entries + 2 * next.from->name.size();
      const bool has_some = at != parts_.back().first;
      const bool is_full =
          split.most_bytes != 0 && taken + size > split.most_bytes && (has_some || at == 0);
      const bool has_share = to_come != 0 && has_some &&
                             (steps_.size() - at == to_come ||
                              done + room_for(next) / 2 > total / split.count * parts_.size());
      if (is_full || has_share) {
        parts_.push_back({at, at});
        taken = for_split_keys + model_.alignment;
      }
      ++parts_.back().end;
      taken += size;
      done += room_for(next);
    }
    constexpr std::size_t most_parts = 65535;
    if (parts_.size() > most_parts)
      fail("limit", "a model may have at most 65535 parts", "Ask for larger ones.");
  }

  void lay_out(std::size_t number) {
    part& own = parts_[number];
    gguf_keys more;
    if (parts_.size() > 1) {
      more.set("split.no", std::uint16_t(number));
      more.set("split.count", std::uint16_t(parts_.size()));
      more.set("split.tensors.count", std::int32_t(tensor_count_));
    }
    if (number != 0 && model_.alignment != gguf::usual_alignment) {
      more.set("general.alignment", std::uint32_t(model_.alignment));
    }
    std::string entries;
    std::uint64_t count = 0, offset = 0;
    const auto add = [&](const std::string& name, const integers& shape, std::uint32_t type,
                         std::uint64_t size) {
      append_value(entries, name);
      append_value(entries, std::uint32_t(shape.size()));
      for (auto axis = shape.rbegin(); axis != shape.rend(); ++axis) append_value(entries, *axis);
      append_value(entries, type);
      append_value(entries, std::exchange(offset, offset + padded(size)));
      ++count;
    };
    for (std::size_t at = own.first; at < own.end; ++at) {
      const gguf_step& next = steps_[at];
      const gguf_tensor& from = *next.from;
      add(from.name, from.source.shape,
          (next.to ? gguf::number_of(*next.to) : from.stored).value_or(0), next.data_bytes());
      if (!next.keeps_tensor_scales()) continue;
      add(text(module_of(from.name), ".scale"), {std::int64_t(from.tensor_scales.size())}, 0,
          next.bytes_after - next.data_bytes());
    }
    own.header = gguf_start(count, more.size() + (number == 0 ? model_.keys.size() : 0));
    if (number == 0) model_.keys.append_to(own.header);
    more.append_to(own.header);
    own.header += entries;
    own.size = padded(own.header.size()) + offset;
  }

  static encoding_job job_for(gguf_step& next, const convert_options& options) {
    const tensor& source = next.source();
    if (!next.to) return copy_job(source);
    encoding_job job = plain_job(values_of(source), next.to->element);
    if (next.to->has_blocks()) {
      const auto columns = std::size_t(source.shape.back());
      const std::size_t rows = element_count(source.shape) / columns;
      job = {{values_of(source), rows, columns}, stack_of(*next.to, rows, columns)};
      job.codes = next.codes;
    }
    job.how = {options.rule, options.saturation.value_or(saturation::keep_inf)};
    job.on_done = [&next](const conversion_loss& loss, float) { next.loss = loss; };
    return job;
  }

  /// Sends each row to its place among those of its head.
  static sink in_rows_of(const gguf_step& next, sink whole) {
    const std::size_t head_size = next.from->head_size;
    if (head_size == 0) return whole;
    const std::uint64_t row_bytes = next.data_bytes() / std::uint64_t(next.source().shape.front());
    return [=](std::uint64_t offset, std::string_view bytes) {
      while (!bytes.empty()) {
        const std::string_view some = bytes.substr(0, row_bytes - offset % row_bytes);
        whole(interleaved_row(offset / row_bytes, head_size) * row_bytes + offset % row_bytes,
              some);
        offset += some.size();
        bytes.remove_prefix(some.size());
      }
    };
  }

  const gguf_model& model_;
  std::vector<gguf_step>& steps_;
  job_runner runner_;
  std::vector<part> parts_;
  std::size_t tensor_count_ = 0;
};

} // namespace fewbits::safetensors::detail
