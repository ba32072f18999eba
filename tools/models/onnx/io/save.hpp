// Writes a model, streaming each payload to its place.
#pragma once

#include "model.hpp"
#include "output_place.hpp"
#include "replaced_data.hpp"
#include "shape_operands.hpp"
#include "wire.hpp"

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

/// Decides which bytes of a model go where in a transaction.
class output_plan {
public:
  output_plan(model source, external_data layout, transaction& files, std::string data_name)
      : model_(std::move(source)), files_(files), data_name_(std::move(data_name)),
        layout_(layout) {}

  void run() && {
    for_each_tensor(model_.skeleton, [this](onnx::TensorProto& tensor, tensor_site) {
      model_.payloads->adopt(tensor);
    });
    if (layout_ == external_data::automatic) {
      const bool stays_single = model_.origin->locations.empty() && fits_in_one_file();
      layout_ = stays_single ? external_data::none : external_data::single;
    }

    const shape_operands shapes(model_.skeleton);
    for_each_tensor(model_.skeleton, [&](onnx::TensorProto& tensor, tensor_site site) {
      site.may_be_external = site.may_be_external && !shapes.has(tensor, site);
      allot(tensor, site);
    });
    lay_out_model_file();
  }

private:
  bool fits_in_one_file() {
    // A reference to a payload is longer than the field header that takes its place.
    std::uint64_t size = model_.skeleton.ByteSizeLong();
    for_each_tensor(model_.skeleton, [&](const onnx::TensorProto& tensor, tensor_site) {
      if (is_external(tensor)) size += byte_count(tensor);
    });
    return size <= limits::file_bytes;
  }

  void allot(onnx::TensorProto& tensor, tensor_site site) {
    if (!is_external(tensor)) return;
    const payload values = model_.payloads->values_of(tensor);
    if (layout_ == external_data::none || !site.may_be_external) {
      tensor.clear_data_location(); // `embed` replaces the reference, once it is serialised
      return;
    }
    std::string location = data_name_;
    if (layout_ == external_data::per_tensor) {
      const std::string member = tensor_file_name(files_.file_count() - 1, name_at(tensor, site));
      data_file_ = files_.add_file(data_name_, member);
      location += "/" + member;
    } else if (data_file_ == transaction::head) {
      data_file_ = files_.add_file(data_name_);
    }
    // Runtimes map data that starts on a page. Windows wants 64 KiB, which large tensors can spare.
    const std::uint64_t alignment = values.size >= (4U << 20) ? 64U << 10 : 4U << 10;
    const std::uint64_t offset = files_.append(data_file_, values, alignment);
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
    const payload* values = model_.payloads->find(entry);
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
      files_.append(transaction::head, payload_in_memory(std::exchange(between_payloads, {})));
      files_.append(transaction::head, *change.contents);
    }
    files_.append(transaction::head, payload_in_memory(between_payloads + bytes.substr(position)));
  }

  void require_small_enough(std::uint64_t size) const {
    if (size <= limits::file_bytes) return;
    fail("too-large", text("the model file would have ", size, " bytes, which is over 2 GiB"),
         text("Use ", control::single_data_file, "."), files_.head_path().string());
  }

  model model_;
  transaction& files_;
  std::string data_name_;
  external_data layout_;
  transaction::file_number data_file_ = transaction::head; // the latest, once there is one
};

} // namespace detail

save_report save(model source, const std::filesystem::path& path, const save_options& options) {
  using namespace detail;
  const model_origin origin = *source.origin;
  const file_place place = place_for_model(source, path);
  // A killed run may have left data under the name that we would choose.
  if (!options.dry_run) temporary_names::clear_leftovers(folder_of(path));
  const std::string data_name = free_data_name(path);
  transaction files(place);
  output_plan(std::move(source), options.layout, files, data_name).run();
  save_report report;
  report.bytes = files.total_bytes();
  if (files.file_count() > 1) report.data = path.parent_path() / data_name;
  if (options.dry_run) return report;

  files.write(options.work);
  for (const auto& file : origin.files) file->require_unchanged();
  // The caller's last chance to stop.
  if (options.work.on_progress) options.work.on_progress({"writing", report.bytes, report.bytes});
  const replaced_data old(path, origin, files);
  if (place.is_input) origin.require_in_place();
  const std::optional<file_stamp> written = files.new_head();
  files.commit();
  if (place.is_input) *origin.successor = written;
  old.retire(files, data_name, report);
  return report;
}

} // namespace fewbits::rewriter
