// Carries a plan out: lays out the safetensors files, and fills them in one pass over the input.
#pragma once

#include "../weights/judge.hpp"
#include "jobs.hpp"
#include "parts.hpp"
#include "steps.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// Each tensor goes to the shard that its elements came from.
class shard_writer {
public:
  struct file {
    std::string name; ///< Empty if no tensor is left for it, and it is not to be written.
    std::string header;
    std::uint64_t size;
  };

  shard_writer(const contents& model, std::vector<step>& steps, const target& to,
               job_runner runner = {})
      : model_(model), steps_(steps), to_(to), runner_(std::move(runner)) {
    std::vector<header_writer> headers;
    for (const shard& old : model.shards) {
      metadata strings = old.metadata;
      strings.erase(comfyui_metadata_key);
      strings.emplace("format", "pt"); // transformers 4 insists
      headers.emplace_back(strings);
    }
    for (const step& next : steps) {
      for (const part& made : parts_of_step(next)) {
        require_new(made.name, *next.source);
        headers[next.source->source->shard].reserve(*made.type, made.shape);
      }
    }
    for (step& next : steps) {
      for (const part& made : parts_of_step(next)) {
        next.offsets.push_back(
            headers[next.source->source->shard].add(made.name, *made.type, made.shape));
        next.bytes_after += made.size();
      }
    }
    finish_files(headers);
  }

  [[nodiscard]] const std::vector<file>& files() const { return files_; }

  /// The text of the index.
  [[nodiscard]] std::string index() const {
    document rest = model_.index;
    if (!member(rest, "metadata").is_object()) rest["metadata"] = document::object();
    std::uint64_t total = 0;
    for (const file& next : files_) total += next.size - next.header.size();
    rest["metadata"]["total_size"] = total;
    // A map of every name would take more memory than all else together, so it is added as text.
    std::string index = text(without(document_text(rest), "\n}\n"), ",\n  \"weight_map\": {");
    for (const step& next : steps_) {
      const std::string name = json_string(files_[next.source->source->shard].name);
      for (const part& made : parts_of_step(next)) {
        index += text(index.back() == '{' ? "" : ",", "\n    ", json_string(made.name), ": ", name);
      }
    }
    index += "\n  }\n}\n";
    return index;
  }

  /// Writes to an output for each of `files`, or to none for a dry run, and notes each step's loss.
  void fill(const std::vector<output_file>& outputs, const work_options& work) {
    for (std::size_t at = 0; at < outputs.size(); ++at) {
      if (!files_[at].name.empty()) outputs[at].write(0, files_[at].header);
    }
    std::uint64_t total = 0;
    for (const step& next : steps_) total += next.source->bytes;
    job_queue queue(outputs.empty() ? "measuring" : "writing", total, work, runner_);

    std::map<std::string, std::vector<step*>> families;
    for (step& next : steps_) {
      if (shares_tensor_scale(next)) families[fused_name(next.source->name)].push_back(&next);
    }
    for (step& next : steps_) {
      if (!shares_tensor_scale(next)) {
        add_alone(next, outputs, queue);
        continue;
      }
      const std::vector<step*>& family = families[fused_name(next.source->name)];
      if (family.front() != &next) continue;
      std::vector<planned_job> jobs;
      std::uint64_t bytes = 0;
      for (step* member : family) {
        jobs.push_back(std::move(jobs_for(*member, outputs).front()));
        bytes += member->source->bytes;
      }
      queue.add(std::move(jobs), bytes);
    }
    queue.finish();
  }

private:
  static bool shares_tensor_scale(const step& next) {
    return next.is_converted && next.held() == scheme::nvfp4() && next.source->shape.size() == 2;
  }

  static std::optional<dtype> plain_type(const step& next) {
    return next.is_converted ? next.held().element : next.widened;
  }

  [[nodiscard]] std::vector<part> parts_of_step(const step& next) const {
    const tensor& source = *next.source;
    if (!next.gets_scales()) {
      const std::optional<dtype> type = plain_type(next);
      return {{part::kind::elements, source.name, type ? find_type(*type) : source.source->type,
               source.shape}};
    }
    std::vector<part> all;
    for (const matrix& one : matrices_in(source, to_.loader)) {
      require_new(one.module + ".weight", source);
      for (part& made : parts_of(one, next.held(), to_.layout)) {
        all.push_back(std::move(made));
      }
    }
    return all;
  }

  void require_new(const std::string& name, const tensor& source) const {
    if (name == source.name || find_named(model_.tensors, name) == nullptr) return;
    fail("defined-twice",
         text("tensor ", quote(source.name), " needs the name ", quote(name), ", which is taken"),
         text("Leave it with ", control::keep,
              ", or start from the model before it was calibrated."));
  }

  /// Shards get new names, so nothing in the input decides where a file goes.
  void finish_files(std::vector<header_writer>& headers) {
    const std::string head = model_.origin.path.filename().string();
    const auto count =
        std::count_if(headers.begin(), headers.end(), [](auto& next) { return !next.is_empty(); });
    double number = 0;
    for (header_writer& header : headers) {
      std::string name = model_.index.is_null() ? head : "";
      if (name.empty() && !header.is_empty()) {
        name = text(stem_of(head), formatted("-%05.0f", ++number),
                    formatted("-of-%05.0f.safetensors", double(count)));
      }
      std::string bytes = name.empty() ? "" : header.finish();
      const std::uint64_t size = bytes.size() + header.data_size();
      files_.push_back({std::move(name), std::move(bytes), size});
    }
  }

  /// Takes the bytes of one of a step's parts.
  [[nodiscard]] sink sink_for(const step& next, std::size_t number,
                              const std::vector<output_file>& outputs) const {
    if (outputs.empty()) return [](std::uint64_t, std::string_view) {};
    const std::size_t shard = next.source->source->shard;
    return
        [&output = outputs[shard], start = files_[shard].header.size() + next.offsets[number]](
            std::uint64_t offset, std::string_view bytes) { output.write(start + offset, bytes); };
  }

  [[nodiscard]] encoding_job job_without_scales(step& next) const {
    const tensor& source = *next.source;
    const std::optional<dtype> type = plain_type(next);
    if (!type) return copy_job(source);
    // What has a float's range can be decoded straight into its place, with nothing to measure.
    if (source.source->scaled && (type == dtype::float32 || type == dtype::bfloat16)) {
      return plain_job(values_of(source, *type), *type);
    }
    encoding_job job = plain_job(values_of(source), *type);
    job.how = to_.how;
    job.on_done = [&next](const conversion_loss& loss, float) { next.loss = loss; };
    return job;
  }

  /// A job for each of a step's matrices. Constants are written now.
  [[nodiscard]] std::vector<planned_job> jobs_for(step& next,
                                                  const std::vector<output_file>& outputs) const {
    if (!next.gets_scales()) {
      planned_job job{job_without_scales(next), next.source, next.source->name, is_kept(next.left)};
      job.elements = sink_for(next, 0, outputs);
      return {std::move(job)};
    }
    const typed_payload values = values_of(*next.source);
    encode_options how = to_.how;
    // transformers drops the tensor scale of the experts that it joins.
    if (model_.is_folder && is_joined_expert(*next.source, to_.loader)) how.tensor_scale = 1;
    std::vector<planned_job> jobs;
    std::size_t number = 0;
    for (const matrix& one : matrices_in(*next.source, to_.loader)) {
      const auto rows = std::size_t(one.rows), columns = std::size_t(one.columns);
      const std::uint64_t size = rows * columns * size_of(values.type);
      const typed_payload own{part_of(values.bytes, jobs.size() * size, size), values.type};
      planned_job job{{{own, rows, columns}, stack_of(next.held(), rows, columns), how},
                      next.source,
                      next.source->name};
      count_from_lowest(job.target.view);
      if (next.held().has_zero_points()) pack_zero_points(job.target);
      sink global_scale;
      for (const part& made : parts_of(one, next.held(), to_.layout)) {
        sink place = sink_for(next, number++, outputs);
        switch (made.holds) {
        case part::kind::elements: job.elements = std::move(place); break;
        case part::kind::scales: job.scales = std::move(place); break;
        case part::kind::zero_points: job.zero_points = std::move(place); break;
        case part::kind::tensor_scale: global_scale = std::move(place); break;
        case part::kind::constant: place(0, made.bytes); break;
        }
      }
      job.on_done = [&next, global_scale](const conversion_loss& loss, float tensor_scale) {
        next.loss += loss;
        if (global_scale) global_scale(0, bytes_of(1 / tensor_scale)); // loaders divide by it
      };
      jobs.push_back(std::move(job));
    }
    return jobs;
  }

  /// Queues a step that shares no tensor scale with another. In a stack of experts, the gate and
  /// the up projection of each expert share one.
  void add_alone(step& next, const std::vector<output_file>& outputs, job_queue& queue) const {
    const std::vector<planned_job> jobs = jobs_for(next, outputs);
    const std::size_t families = jobs.size() == 1 ? 1 : std::size_t(next.source->shape[0]);
    const auto members = static_cast<std::ptrdiff_t>(jobs.size() / families);
    for (auto first = jobs.begin(); first != jobs.end(); first += members) {
      queue.add({first, first + members}, next.source->bytes / families);
    }
  }

  const contents& model_;
  std::vector<step>& steps_;
  const target& to_;
  job_runner runner_;
  std::vector<file> files_;
};

} // namespace fewbits::safetensors::detail
