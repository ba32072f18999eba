// Writes a model, streaming each payload to its place.
#pragma once

#include <fewbits/onnx/io/destination.hpp>
#include <fewbits/onnx/io/model.hpp>
#include <fewbits/onnx/io/wire.hpp>

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// Where the tensors from 1 KiB up are written.
enum class external_data {
  automatic,  ///< `none` for a model that was one file and still fits in 2 GiB, else `single`.
  none,       ///< In the model file.
  single,     ///< In one file, OUT.data.
  per_tensor, ///< In a file each, in the folder OUT.data.
};

/// How to save a model.
struct save_options {
  external_data layout = external_data::automatic;
  bool dry_run = false; ///< Work out the sizes, and write nothing.
  work_options work{};
};

/// What `save` wrote.
struct save_report {
  std::uint64_t bytes = 0;    ///< Of all the files together.
  std::filesystem::path data; ///< The data file or folder; empty if there is none.
  /// Data files of the model that was replaced. They were left, since another may share them.
  std::vector<std::filesystem::path> left_behind;
};

namespace detail {

/// A file name that is safe everywhere and distinct by its number, whatever the tensor is called.
inline std::string tensor_file_name(std::size_t number, std::string_view tensor) {
  constexpr std::size_t longest = 64;
  std::string name = text(number, "_");
  for (const char c : tensor.substr(0, longest)) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    name += plain ? c : '_';
  }
  return name + ".bin";
}

/// Decides which bytes go where, and then writes them.
class output_plan {
public:
  output_plan(model source, external_data layout, const destination& place)
      : model_(std::move(source)), place_(place), layout_(layout) {
    for_each_tensor(model_.skeleton, [this](onnx::TensorProto& tensor, tensor_site) {
      model_.payloads.adopt(tensor);
    });
    if (layout_ == external_data::automatic) {
      const bool stays_single = model_.origin.locations.empty() && fits_in_one_file();
      layout_ = stays_single ? external_data::none : external_data::single;
    }
    add_file(place_.model_file());
    for_each_tensor(model_.skeleton, [this](auto& tensor, auto site) { allot(tensor, site); });
    lay_out_model_file();
  }

  [[nodiscard]] bool has_data() const { return files_.size() > 1; }
  [[nodiscard]] const std::vector<output_file>& files() const { return files_; }

  [[nodiscard]] std::uint64_t bytes() const {
    std::uint64_t total = 0;
    for (const std::uint64_t size : sizes_) total += size;
    return total;
  }

  void write(const work_options& work) const {
    if (has_data() && layout_ == external_data::per_tensor) place_.create_data_folder();
    for (std::size_t file = 0; file < files_.size(); ++file) files_[file].create(sizes_[file]);
    std::vector<stream_extent> extents;
    extents.reserve(parts_.size());
    for (const part& next : parts_) extents.push_back(next.contents.extent());
    for_each_piece(extents, "writing", work, [this](const piece& job) {
      const part& whole = parts_[job.stream];
      const scratch<char> bytes(job.size);
      whole.contents.read(job.offset, job.size, bytes.data());
      files_[whole.file].write(whole.offset + job.offset, {bytes.data(), job.size});
    });
  }

private:
  struct part {
    std::size_t file;
    std::uint64_t offset;
    payload contents;
  };

  bool fits_in_one_file() {
    // A reference to a payload is longer than the field header that takes its place.
    std::uint64_t size = model_.skeleton.ByteSizeLong();
    for_each_tensor(model_.skeleton, [&](const onnx::TensorProto& tensor, tensor_site) {
      if (is_external(tensor)) size += byte_count(tensor);
    });
    return size <= limits::file_bytes;
  }

  void add_file(output_file file) {
    files_.push_back(std::move(file));
    sizes_.push_back(0);
  }

  std::uint64_t append(std::size_t file, payload contents, std::uint64_t alignment = 1) {
    const std::uint64_t offset = (sizes_[file] + alignment - 1) / alignment * alignment;
    sizes_[file] = offset + contents.size;
    parts_.push_back({file, offset, std::move(contents)});
    return offset;
  }

  void allot(onnx::TensorProto& tensor, tensor_site site) {
    if (!is_external(tensor)) return;
    const payload values = model_.payloads.values_of(tensor);
    if (layout_ == external_data::none || !site.may_be_external) {
      tensor.clear_data_location(); // `embed` replaces the reference, once it is serialised
      return;
    }
    std::string location = place_.data_name();
    if (layout_ == external_data::per_tensor) {
      const std::string member = tensor_file_name(files_.size() - 1, name_at(tensor, site));
      add_file(place_.data_file(member));
      location += "/" + member;
    } else if (!has_data()) {
      add_file(place_.data_file());
    }
    // Runtimes map data that starts on a page. Windows wants 64 KiB, which large tensors can spare.
    const std::uint64_t alignment = values.size >= (4U << 20) ? 64U << 10 : 4U << 10;
    const std::uint64_t offset = append(files_.size() - 1, values, alignment);
    tensor.clear_external_data();
    add_external_key(tensor, "location", location);
    add_external_key(tensor, "offset", text(offset));
    add_external_key(tensor, "length", text(values.size));
  }

  /// Turns a serialised reference to a payload into a raw_data field that holds it.
  [[nodiscard]] std::optional<splice> embed(const std::string& bytes,
                                            const wire_field& field) const {
    onnx::StringStringEntryProto entry;
    if (!entry.ParseFromString(bytes.substr(field.body, field.size()))) return std::nullopt;
    const payload* values = model_.payloads.find(entry);
    if (values == nullptr) return std::nullopt;
    return splice{field.start, field.end,
                  field_header(onnx::TensorProto::kRawDataFieldNumber, values->size), values};
  }

  void lay_out_model_file() {
    require_small_enough(model_.skeleton.ByteSizeLong());
    const std::string bytes = model_.skeleton.SerializeAsString();
    google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()));
    const auto splices = wire_walk(stream, bytes.size(), [&](const tensor_fields& fields) {
                           return embed(bytes, fields.external_entry);
                         }).run();
    require_small_enough(spliced_size(bytes.size(), splices));

    std::string between_payloads;
    std::uint64_t position = 0;
    for (const splice& change : splices) {
      between_payloads.append(bytes, position, change.start - position).append(change.inserted);
      position = change.end;
      if (change.contents == nullptr) continue;
      append(0, payload_in_memory(std::exchange(between_payloads, {})));
      append(0, *change.contents);
    }
    append(0, payload_in_memory(between_payloads + bytes.substr(position)));
  }

  void require_small_enough(std::uint64_t size) const {
    if (size <= limits::file_bytes) return;
    fail("too-large", text("the model file would have ", size, " bytes, which is over 2 GiB"),
         "Use --external-data single.", place_.model_file().shown.string());
  }

  model model_;
  const destination& place_;
  external_data layout_;
  std::vector<output_file> files_; // the model file first
  std::vector<std::uint64_t> sizes_;
  std::vector<part> parts_;
};

} // namespace detail

/// Writes a model to `path`, which may be the path that it was loaded from. Whatever happens,
/// the path holds the old model or the new one, whole and with its data. Memory does not grow
/// with the weights. Move the model in if it is not needed afterwards, to spare a copy of the
/// skeleton. Throws `error` if a file cannot be read or written.
inline save_report save(model source, const std::filesystem::path& path,
                        const save_options& options = {}) {
  const detail::model_origin origin = source.origin;
  detail::destination place(path, origin);
  const detail::output_plan plan(std::move(source), options.layout, place);
  save_report report;
  report.bytes = plan.bytes();
  if (plan.has_data()) report.data = path.parent_path() / place.data_name();
  if (options.dry_run) return report;

  plan.write(options.work);
  place.prepare(plan.files());
  for (const auto& file : origin.files) file->require_unchanged();
  // The caller's last chance to stop.
  if (options.work.on_progress) options.work.on_progress({"writing", report.bytes, report.bytes});
  report.left_behind = place.commit();
  return report;
}

} // namespace fewbits::rewriter
